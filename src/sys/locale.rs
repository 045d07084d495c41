//! Calls that follow the application's locale or time zone.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::ptr;

use rustix::time::{ClockId, clock_gettime};

use super::memory::OutOfMemory;

/// Calls `look` with the name of the process's character set, such as `UTF-8`.
pub(crate) fn with_codeset<T>(look: impl FnOnce(&[u8]) -> Option<T>) -> Option<T> {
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

pub(crate) fn is_printable(byte: u8) -> bool {
    // Locales differ only beyond ASCII.
    if byte.is_ascii() {
        return !byte.is_ascii_control();
    }
    // SAFETY: isprint accepts every unsigned char.
    unsafe { libc::isprint(c_int::from(byte)) != 0 }
}

/// The time on the wall clock, and the microseconds past its second.
pub(crate) fn local_time() -> (libc::tm, u32) {
    let now = clock_gettime(ClockId::Realtime);
    let mut time = MaybeUninit::zeroed();
    // SAFETY: both pointers are valid, and zeroes are a valid `tm` should the call fail.
    let time = unsafe {
        libc::localtime_r(&now.tv_sec, time.as_mut_ptr());
        time.assume_init()
    };
    (time, now.tv_nsec as u32 / 1000)
}

/// A number as `printf` shows it under `%e`, `%E`, `%g`, `%G` or else `%f`, with the locale's
/// decimal point.
pub(crate) fn format_double(
    number: f64,
    style: u8,
    precision: Option<usize>,
) -> Result<Vec<u8>, OutOfMemory> {
    /// The digits of the largest double, with room to spare for a sign, a point and a NUL.
    const ROOM_BESIDE_FRACTION: usize = f64::MAX_10_EXP as usize + 32;

    let format = match style {
        b'e' => c"%.*e",
        b'E' => c"%.*E",
        b'g' => c"%.*g",
        b'G' => c"%.*G",
        _ => c"%.*f",
    };
    let precision = precision.unwrap_or(6);
    let digits = c_int::try_from(precision).or(Err(OutOfMemory))?;
    let mut text: Vec<u8> = Vec::new();
    text.try_reserve_exact(precision + ROOM_BESIDE_FRACTION)?;
    let room = text.capacity();
    // SAFETY: the format takes an int and a double, and at most `room` bytes are written.
    let length = unsafe {
        libc::snprintf(
            text.as_mut_ptr().cast(),
            room,
            format.as_ptr(),
            digits,
            number,
        )
    };
    let length = usize::try_from(length)
        .ok()
        .filter(|&length| length < room)
        .ok_or(OutOfMemory)?;
    // SAFETY: snprintf wrote that many.
    unsafe { text.set_len(length) };
    Ok(text)
}
