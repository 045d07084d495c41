//! Environment variables, read in place: a copy could fail, or leave a password behind.

use std::ffi::CStr;

use super::memory::c_str;

/// Calls `reader` with the variable's value, if it is set.
pub(crate) fn read<T>(name: &CStr, reader: impl FnOnce(&[u8]) -> T) -> Option<T> {
    // SAFETY: getenv returns NULL or a C string. As with any C library, the application must not
    // change the environment from another thread meanwhile.
    let value = unsafe { c_str(libc::getenv(name.as_ptr())) };
    value.map(|value| reader(value.to_bytes()))
}

/// Whether the program has privileges that whoever set its environment may lack, as a set-user-ID
/// program does.
pub(crate) fn is_untrusted() -> bool {
    // SAFETY: getauxval takes any number, and only reads what the kernel passed at exec.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}
