//! Handlers for `fork` and `exit`. Call `stay_loaded` first, since they cannot be removed.

use super::memory::OutOfMemory;

type Handler = extern "C" fn();

/// All three run on the thread that forks.
pub(crate) fn on_fork(
    before: Handler,
    in_parent: Handler,
    in_child: Handler,
) -> Result<(), OutOfMemory> {
    // SAFETY: the handlers are safe functions.
    let code = unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
    (code == 0).then_some(()).ok_or(OutOfMemory)
}

/// Handlers run in the reverse of the order in which they were added.
pub(crate) fn on_exit(handler: Handler) -> Result<(), OutOfMemory> {
    // SAFETY: the handler is a safe function.
    let code = unsafe { libc::atexit(handler) };
    (code == 0).then_some(()).ok_or(OutOfMemory)
}
