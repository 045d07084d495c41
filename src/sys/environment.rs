//! Environment variables, read in place: a copy could fail, or leave a password behind.

use std::ffi::{CStr, c_char};
use std::iter;

use super::dynamic;
use super::memory::c_str;

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

/// Calls `reader` with the variable's value, if it is set.
pub(crate) fn read<T>(name: &CStr, reader: impl FnOnce(&[u8]) -> T) -> Option<T> {
    // SAFETY: getenv returns NULL or a C string. As with any C library, the application must not
    // change the environment from another thread meanwhile.
    let value = unsafe { c_str(libc::getenv(name.as_ptr())) };
    value.map(|value| reader(value.to_bytes()))
}

/// Calls `reader` with every `NAME=value`.
pub(crate) fn read_all<T>(reader: impl FnOnce(&mut dyn Iterator<Item = &CStr>) -> T) -> T {
    // SAFETY: as in `read`, nobody changes the environment meanwhile.
    let mut next = unsafe { environ };
    // SAFETY: `environ` is NULL, or a list of C strings that ends with NULL.
    reader(&mut iter::from_fn(|| unsafe {
        let variable = c_str(*next.as_ref()?)?;
        next = next.add(1);
        Some(variable)
    }))
}

/// Whether the program has privileges that whoever set its environment may lack, as a set-user-ID
/// program does.
pub(crate) fn is_untrusted() -> bool {
    // SAFETY: getauxval takes any number, and only reads what the kernel passed at exec.
    unsafe { libc::getauxval(libc::AT_SECURE) != 0 }
}

/// Whether the program is a PostgreSQL server, which connects wherever its users say.
pub(crate) fn is_server() -> bool {
    dynamic::is_exported(c"PostmasterPid")
}

/// The last part of the path that was executed. Unlike `argv[0]`, a program's title leaves it alone.
pub(crate) fn program_name() -> Option<&'static [u8]> {
    // SAFETY: the entry is absent, or a C string that the kernel put on the first stack.
    let path = unsafe { c_str(libc::getauxval(libc::AT_EXECFN) as *const c_char) }?;
    path.to_bytes().rsplit(|&byte| byte == b'/').next()
}
