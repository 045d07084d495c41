//! Cancelling queries in progress.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::boundary::{as_char_ptr, entry};
use super::connect::PostgresPollingStatusType;
use super::connection::{PGconn, on_conn, on_link, read_client};
use super::status::{ConnStatusType, NULL_CONNECTION};
use crate::client::cancel::{
    CancelConnection as PGcancelConn, PreparedCancel as PGcancel, SendError,
};
use crate::client::{Client, Handle};
use crate::connect::{PollStatus, Status};
use crate::sys::errno::Errno;

/// Prepares a request that cancels whatever `conn` is running when the request arrives. It is
/// encrypted as `conn` is, and may be used from another thread.
///
/// Check PQcancelStatus(), and call PQcancelFinish() whatever it says. NULL without memory.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelCreate(conn: *mut PGconn) -> *mut PGcancelConn {
    let create = |client: &Client| Some(create_request(Some(client)));
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, None, create) }.unwrap_or_else(|| entry(|| create_request(None)))
}

/// Sends the request and waits. 1 means that the server got it, not that it stopped anything.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelBlocking(cancelConn: *mut PGcancelConn) -> c_int {
    // SAFETY: `cancelConn` is NULL or live and exclusive.
    unsafe { on_request(cancelConn, false, PGcancelConn::send_and_wait) }.into()
}

/// Begins to send the request. On 1, wait until PQcancelSocket() is writable, and poll.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelStart(cancelConn: *mut PGcancelConn) -> c_int {
    // SAFETY: `cancelConn` is NULL or live and exclusive.
    unsafe { on_request(cancelConn, false, PGcancelConn::start) }.into()
}

/// PQconnectPoll() for a cancel request.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelPoll(
    cancelConn: *mut PGcancelConn,
) -> PostgresPollingStatusType {
    // SAFETY: `cancelConn` is NULL or live and exclusive.
    unsafe { on_request(cancelConn, PollStatus::Failed, PGcancelConn::poll) }.into()
}

/// CONNECTION_ALLOCATED before the request is started, and CONNECTION_OK once it is delivered.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelStatus(cancelConn: *const PGcancelConn) -> ConnStatusType {
    // SAFETY: `cancelConn` is NULL or live.
    unsafe { cancelConn.as_ref() }
        .map_or(Status::Bad, PGcancelConn::status)
        .into()
}

/// The descriptor to wait on, or -1. It may change between polls.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelSocket(cancelConn: *const PGcancelConn) -> c_int {
    // SAFETY: `cancelConn` is NULL or live.
    unsafe { cancelConn.as_ref() }
        .and_then(PGcancelConn::descriptor)
        .unwrap_or(-1)
}

/// Why the request failed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelErrorMessage(
    cancelConn: *const PGcancelConn,
) -> *mut c_char {
    // SAFETY: `cancelConn` is NULL or live.
    let errors = unsafe { cancelConn.as_ref() }.map(PGcancelConn::errors);
    as_char_ptr(errors.map_or(NULL_CONNECTION, |errors| errors.as_c_str()))
}

/// Makes the request ready to be sent again.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelReset(cancelConn: *mut PGcancelConn) {
    // SAFETY: `cancelConn` is NULL or live and exclusive.
    unsafe { on_request(cancelConn, (), PGcancelConn::reset) }
}

/// Frees the request. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancelFinish(cancelConn: *mut PGcancelConn) {
    // SAFETY: `cancelConn` is NULL or came from `PQcancelCreate`, and is not used again.
    unsafe { free_boxed(cancelConn) }
}

/// What PQcancel() needs, to free with PQfreeCancel(). NULL if `conn` is not open.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetCancel(conn: *mut PGconn) -> *mut PGcancel {
    // SAFETY: `conn` is NULL or live.
    match unsafe { read_client(conn, Ok(None), PGcancel::new) } {
        Ok(cancel) => cancel.map_or(ptr::null_mut(), Box::into_raw),
        Err(error) => {
            // SAFETY: `conn` is live. Logging the error changes it, so it must be exclusive too.
            unsafe { on_link(conn, (), |link| _ = link.fail(error)) };
            ptr::null_mut()
        }
    }
}

/// Frees what PQgetCancel() returned. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfreeCancel(cancel: *mut PGcancel) {
    // SAFETY: `cancel` is NULL or came from `PQgetCancel`, and is not used again.
    unsafe { free_boxed(cancel) }
}

/// Sends a cancel request, unencrypted, and waits. It is safe in a signal handler and keeps errno.
///
/// Returns 1, or 0 with a message in `errbuf`, for which 256 bytes are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcancel(
    cancel: *mut PGcancel,
    errbuf: *mut c_char,
    errbufsize: c_int,
) -> c_int {
    let errno = Errno::last();
    // SAFETY: `cancel` is NULL or came from `PQgetCancel`, and nothing ever changes it.
    let cancel = unsafe { cancel.as_ref() };
    let sent = entry(|| cancel.ok_or(SendError::NoRequest)?.send());
    if let (Err(error), Ok(size @ 1..)) = (&sent, usize::try_from(errbufsize))
        && !errbuf.is_null()
    {
        let message = error.message(size - 1);
        // SAFETY: `errbuf` has `size` bytes, and the message is shorter than that.
        unsafe {
            errbuf.copy_from_nonoverlapping(message.as_ptr().cast(), message.len());
            errbuf.add(message.len()).write(0);
        }
    }
    errno.set();
    sent.is_ok().into()
}

/// Obsolete: PQcancel() with its message in PQerrorMessage(), and so not safe in a signal handler.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQrequestCancel(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, false, |conn| conn.client().request_cancel()) }.into()
}

/// # Safety
/// `request` is NULL or live and exclusive.
unsafe fn on_request<T>(
    request: *mut PGcancelConn,
    if_null: T,
    body: fn(&mut PGcancelConn) -> T,
) -> T {
    // SAFETY: `request` is NULL or live, and nothing else refers to it during `body`.
    unsafe { request.as_mut() }.map_or(if_null, |request| entry(|| body(request)))
}

fn create_request(session: Option<&Client>) -> *mut PGcancelConn {
    PGcancelConn::new(session).map_or(ptr::null_mut(), Box::into_raw)
}

/// # Safety
/// `value` is NULL or came from a `Box`, and is not used again.
unsafe fn free_boxed<T>(value: *mut T) {
    if !value.is_null() {
        // SAFETY: `value` came from `Box::into_raw`, and this is its last use.
        entry(|| drop(unsafe { Box::from_raw(value) }));
    }
}
