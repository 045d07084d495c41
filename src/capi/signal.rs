//! `pqsignal`, which programs built before PostgreSQL 9.3 import from libpq.

use std::ffi::c_int;
use std::mem;

use libc::sighandler_t;

/// Like signal(): sets a handler and returns the one before, or SIG_ERR. System calls that the
/// signal interrupts start again, except for SIGALRM, whose purpose is to interrupt them.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pqsignal(signal: c_int, handler: sighandler_t) -> sighandler_t {
    // SAFETY: zeroes are a valid sigaction, with an empty mask.
    let [mut action, mut previous]: [libc::sigaction; 2] = unsafe { mem::zeroed() };
    action.sa_sigaction = handler;
    action.sa_flags = match signal {
        libc::SIGALRM => 0,
        libc::SIGCHLD => libc::SA_RESTART | libc::SA_NOCLDSTOP,
        _ => libc::SA_RESTART,
    };
    // SAFETY: both structs are valid, and the application keeps `handler` callable.
    match unsafe { libc::sigaction(signal, &action, &mut previous) } {
        0 => previous.sa_sigaction,
        _ => libc::SIG_ERR,
    }
}
