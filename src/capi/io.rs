//! Non-blocking I/O.

use std::ffi::c_int;
use std::time::{Duration, SystemTime};

use super::boundary::entry;
use super::connection::{PGconn, on_link, read_link};
use crate::link::Link;
use crate::sys::poll::{Interest, poll_once};
use crate::transport::Flushed;

/// Microseconds since the Unix epoch.
pub type pg_usec_time_t = i64;

/// Reads what has arrived, without waiting; in non-blocking mode it also flushes.
/// Returns 0 on error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconsumeInput(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.consume_input().is_ok().into()) }
}

/// Sends what is buffered. Returns 0 when all has gone, -1 on error, and 1 if some remains, which
/// only happens in non-blocking mode: then wait for the socket to be writable or readable.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQflush(conn: *mut PGconn) -> c_int {
    let flush = |link: &mut Link| match (!link.is_broken()).then(|| link.flush()) {
        Some(Ok(Flushed::All)) => 0,
        Some(Ok(Flushed::Partly)) => 1,
        Some(Err(_)) | None => -1,
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, -1, flush) }
}

/// In non-blocking mode, sending buffers what the socket will not take instead of waiting.
/// Returns 0, or -1 if the connection is bad or its buffer could not be flushed first.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetnonblocking(conn: *mut PGconn, arg: c_int) -> c_int {
    let set = |link: &mut Link| !link.is_broken() && link.set_nonblocking(arg != 0);
    // SAFETY: `conn` is NULL or live and exclusive.
    if unsafe { on_link(conn, false, set) } {
        0
    } else {
        -1
    }
}

/// Returns 1 in non-blocking mode.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQisnonblocking(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        read_link(conn, false, |link| {
            !link.is_broken() && link.is_nonblocking()
        })
    }
    .into()
}

/// Waits for a socket until `end_time`; -1 waits for ever and 0 not at all. Returns 1 if it is
/// ready, 0 if not, and -1 with errno set on an error or a signal.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQsocketPoll(
    sock: c_int,
    forRead: c_int,
    forWrite: c_int,
    end_time: pg_usec_time_t,
) -> c_int {
    let interest = match (forRead != 0, forWrite != 0) {
        (true, true) => Interest::Either,
        (true, false) => Interest::Read,
        (false, true) => Interest::Write,
        (false, false) => return 0,
    };
    entry(|| {
        let remaining = || end_time.saturating_sub(now()).try_into().unwrap_or(0);
        let timeout = (end_time != -1).then(|| Duration::from_micros(remaining()));
        poll_once(sock, interest, timeout).map_or(-1, c_int::from)
    })
}

/// The current time, on the clock that PQsocketPoll() uses.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQgetCurrentTimeUSec() -> pg_usec_time_t {
    entry(now)
}

fn now() -> pg_usec_time_t {
    let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    since_epoch.as_micros() as pg_usec_time_t
}
