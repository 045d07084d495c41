//! Keeps `pthread_cancel` out of code that is not prepared for it.

use std::ffi::c_int;
use std::ptr;

const DISABLED: c_int = 1;

unsafe extern "C-unwind" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Runs `work` with cancellation put off until the next blocking call after it. `std::fs` needs
/// this: it declares that `open`, `read` and `close` never unwind, so a cancellation could abort.
pub(crate) fn postponed<T>(work: impl FnOnce() -> T) -> T {
    let mut previous = 0;
    // SAFETY: `previous` is writable.
    unsafe { pthread_setcancelstate(DISABLED, &raw mut previous) };
    let outcome = work();
    // SAFETY: the state came from the call above, and glibc and musl allow NULL.
    unsafe { pthread_setcancelstate(previous, ptr::null_mut()) };
    outcome
}
