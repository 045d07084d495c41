//! Notice processing.

use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::ptr;

use super::boundary::c_str;
use super::connection::{Hooks, PGconn, on_conn};
use super::result::{OwnedResult, PGresult};
use crate::result::{Hook, NoticeHooks, ResultBox};
use crate::sys::stdio;

/// Receives each notice as a result, which is freed when it returns.
pub type PQnoticeReceiver =
    Option<unsafe extern "C-unwind" fn(arg: *mut c_void, res: *const PGresult)>;

/// Receives the text of each notice from the default receiver.
pub type PQnoticeProcessor =
    Option<unsafe extern "C-unwind" fn(arg: *mut c_void, message: *const c_char)>;

// SAFETY: both functions are our own, and ignore their first argument.
pub(super) const DEFAULT_HOOKS: NoticeHooks = unsafe {
    NoticeHooks {
        receiver: Hook::new(Some(pass_to_processor), ptr::null_mut()),
        processor: Hook::new(Some(print_notice), ptr::null_mut()),
    }
};

/// Installs a notice receiver and returns the old one. With a NULL `proc`, only returns it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetNoticeReceiver(
    conn: *mut PGconn,
    proc: PQnoticeReceiver,
    arg: *mut c_void,
) -> PQnoticeReceiver {
    // SAFETY: the application keeps `proc` callable with `arg` while the connection or any of its
    // results exists.
    let hook = unsafe { Hook::new(proc, arg) };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_conn(conn, None, |conn| {
            conn.hooks().notice.receiver.replace(hook)
        })
    }
}

/// Installs a notice processor and returns the old one. With a NULL `proc`, only returns it.
/// The default one prints to stderr.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetNoticeProcessor(
    conn: *mut PGconn,
    proc: PQnoticeProcessor,
    arg: *mut c_void,
) -> PQnoticeProcessor {
    // SAFETY: the application keeps `proc` callable with `arg` while the connection or any of its
    // results exists.
    let hook = unsafe { Hook::new(proc, arg) };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_conn(conn, None, |conn| {
            conn.hooks().notice.processor.replace(hook)
        })
    }
}

/// Prepares a connection's notice for [`deliver`]. Without memory, the notice is dropped.
pub(super) fn with_hooks(hooks: &Hooks, notice: ResultBox) -> Option<OwnedResult> {
    hooks.attach_to(notice).ok()
}

/// Calls the notice receiver that `notice` carries.
pub(super) fn deliver(mut notice: OwnedResult) {
    if let Some((receive, argument)) = notice.notice_hooks.receiver.function_and_argument() {
        // SAFETY: a hook's function expects its argument, and the notice is live and not borrowed.
        unsafe { receive(argument, notice.as_ptr()) };
    }
}

/// Tells the application that it misused a result that has these `hooks`.
pub(super) fn raise_notice(hooks: NoticeHooks, text: impl Display) {
    if let Ok(mut notice) = ResultBox::notice(text) {
        notice.edit().set_notice_hooks(hooks);
        deliver(notice.into());
    }
}

/// The default notice receiver.
///
/// # Safety
/// `notice` is NULL or a live result.
unsafe extern "C-unwind" fn pass_to_processor(_: *mut c_void, notice: *const PGresult) {
    // SAFETY: `notice` is NULL or live.
    if let Some(notice) = unsafe { notice.as_ref() }
        && let Some((process, argument)) = notice.notice_hooks.processor.function_and_argument()
    {
        // SAFETY: a hook's function expects its argument, and the message is a C string.
        unsafe { process(argument, notice.message().as_ptr()) };
    }
}

/// The default notice processor.
///
/// # Safety
/// `message` is NULL or a C string.
unsafe extern "C-unwind" fn print_notice(_: *mut c_void, message: *const c_char) {
    // SAFETY: `message` is NULL or a C string.
    stdio::warn(unsafe { c_str(message) }.unwrap_or_default().to_bytes());
}
