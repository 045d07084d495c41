//! What the application's locale and time zone say.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ptr;
use std::time::{SystemTime, UNIX_EPOCH};

/// Shows `look` the name of the process's character set, such as `UTF-8`.
pub fn with_codeset<T>(look: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
    // LC_GLOBAL_LOCALE: what setlocale() chose, whatever this thread has chosen since.
    let global: libc::locale_t = ptr::without_provenance_mut(usize::MAX);
    // SAFETY: duplocale accepts LC_GLOBAL_LOCALE.
    let locale = unsafe { libc::duplocale(global) };
    if locale.is_null() {
        return None;
    }
    // SAFETY: the name is a C string that lives as long as the locale.
    let found =
        look(unsafe { CStr::from_ptr(libc::nl_langinfo_l(libc::CODESET, locale)) }.to_bytes());
    // SAFETY: the copy is ours, and nothing borrows from it any more.
    unsafe { libc::freelocale(locale) };
    found
}

pub fn is_printable(byte: u8) -> bool {
    // SAFETY: isprint accepts every unsigned char.
    unsafe { libc::isprint(c_int::from(byte)) != 0 }
}

/// The time on the wall clock, and the microseconds past its second.
pub fn local_time() -> (libc::tm, u32) {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default();
    let seconds = now.as_secs().try_into().unwrap_or_default();
    let mut time = MaybeUninit::zeroed();
    // SAFETY: both pointers are valid, and zeroes are a valid `tm` should the call fail.
    let time = unsafe {
        libc::localtime_r(&seconds, time.as_mut_ptr());
        time.assume_init()
    };
    (time, now.subsec_micros())
}
