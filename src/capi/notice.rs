//! Notice processing.

use std::ffi::{c_char, c_void};
use std::fmt::Display;
use std::ptr;

use super::boundary::c_str;
use super::connection::{PGconn, on_conn};
use super::published::{PGresult, Published};
use crate::result::{Hook, NoticeHooks, ResultBox};
use crate::sys::stdio;

/// Receives each notice as a result, which is freed when it returns.
pub type PQnoticeReceiver =
    Option<unsafe extern "C-unwind" fn(arg: *mut c_void, res: *const PGresult)>;

/// Receives the text of each notice from the default receiver.
pub type PQnoticeProcessor =
    Option<unsafe extern "C-unwind" fn(arg: *mut c_void, message: *const c_char)>;

pub(super) const DEFAULT_HOOKS: NoticeHooks = NoticeHooks {
    receiver: Hook {
        function: Some(pass_to_processor),
        argument: ptr::null_mut(),
    },
    processor: Hook {
        function: Some(print_notice),
        argument: ptr::null_mut(),
    },
};

/// Installs a notice receiver and returns the old one. With a NULL `proc`, only returns it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetNoticeReceiver(
    conn: *mut PGconn,
    proc: PQnoticeReceiver,
    arg: *mut c_void,
) -> PQnoticeReceiver {
    // SAFETY: the contract.
    unsafe {
        on_conn(conn, None, |conn| {
            conn.hooks(|hooks| hooks.notice.receiver.replace(proc, arg))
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
    // SAFETY: the contract.
    unsafe {
        on_conn(conn, None, |conn| {
            conn.hooks(|hooks| hooks.notice.processor.replace(proc, arg))
        })
    }
}

pub(super) fn deliver(notice: &Published) {
    let Hook { function, argument } = notice.notice_hooks.receiver;
    if let Some(receive) = function {
        // SAFETY: the application installed the function to be called like this.
        unsafe { receive(argument, notice.as_ptr()) };
    }
}

/// Tells the application that it misused a result that has these `hooks`.
#[cold]
pub(super) fn complain(hooks: &NoticeHooks, text: impl Display) {
    if let Ok(mut notice) = ResultBox::notice(text) {
        notice.edit().set_notice_hooks(*hooks);
        deliver(&notice.into());
    }
}

unsafe extern "C-unwind" fn pass_to_processor(_: *mut c_void, notice: *const PGresult) {
    // SAFETY: the contract, and the application installed the processor to be called like this.
    unsafe {
        if let Some(notice) = notice.as_ref()
            && let Hook {
                function: Some(process),
                argument,
            } = notice.notice_hooks.processor
        {
            process(argument, notice.message().as_ptr());
        }
    }
}

unsafe extern "C-unwind" fn print_notice(_: *mut c_void, message: *const c_char) {
    // SAFETY: the contract.
    stdio::warn(unsafe { c_str(message) }.unwrap_or_default().to_bytes());
}
