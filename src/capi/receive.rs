//! Collecting the results of commands that were sent, and notifications.

use std::ffi::{c_char, c_int};
use std::num::NonZeroUsize;
use std::ptr;

use bytes::BufMut;

use super::connection::{Conn, PGconn, on_conn, on_link};
use super::result::{PGresult, into_raw_result};
use crate::client::Handle;
use crate::client::query::next_result;
use crate::link::Link;
use crate::session::{Notification, RowMode};
use crate::sys::memory::{MallocBytes, OutOfMemory};

/// A NOTIFY that has arrived. It is one block: free it with PQfreemem().
#[repr(C)]
pub struct pgNotify {
    /// The channel.
    pub relname: *mut c_char,
    /// The server process that sent it.
    pub be_pid: c_int,
    /// The payload.
    pub extra: *mut c_char,
    /// Always NULL.
    pub next: *mut pgNotify,
}

pub type PGnotify = pgNotify;

/// Waits for the next result. NULL ends each command's results; none follows PGRES_PIPELINE_SYNC.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetResult(conn: *mut PGconn) -> *mut PGresult {
    let next = |conn: &mut Conn<'_>| into_raw_result(next_result(conn));
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, ptr::null_mut(), next) }
}

/// Returns 1 if PQgetResult() would have to wait. It reads nothing: see PQconsumeInput().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQisBusy(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, 0, |conn| conn.run(Link::is_busy).into()) }
}

/// Makes each row of the current query a result of its own. Call it before any of the reply is
/// parsed; later it returns 0.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetSingleRowMode(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.set_row_mode(RowMode::Single).into()) }
}

/// Like PQsetSingleRowMode(), with up to `chunkSize` rows to a result.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetChunkedRowsMode(conn: *mut PGconn, chunkSize: c_int) -> c_int {
    let Some(size) = usize::try_from(chunkSize).ok().and_then(NonZeroUsize::new) else {
        return 0;
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_link(conn, 0, |link| {
            link.set_row_mode(RowMode::Chunks(size)).into()
        })
    }
}

/// Takes the oldest notification, or returns NULL. It reads nothing: see PQconsumeInput().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQnotifies(conn: *mut PGconn) -> *mut PGnotify {
    let take = |link: &mut Link| {
        link.parse()?;
        // Without memory for the block, the notification stays for the next call.
        let block = link.take_notification(|oldest| pack(&oldest).ok());
        Ok(block.unwrap_or_default())
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, ptr::null_mut(), |conn| conn.run(take)) }
}

/// Programs built against old headers call this; the header has a macro in its place.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfreeNotify(notification: *mut PGnotify) {
    // SAFETY: `notification` is NULL or a block from malloc, and is not used again.
    unsafe { libc::free(notification.cast()) }
}

/// Copies a notification into one block from malloc: the struct, and then its two strings.
fn pack(notification: &Notification<'_>) -> Result<*mut PGnotify, OutOfMemory> {
    let channel = notification.channel.to_bytes_with_nul();
    let payload = notification.payload.to_bytes_with_nul();
    let mut block =
        MallocBytes::with_capacity(size_of::<PGnotify>() + channel.len() + payload.len())?;
    block.put_bytes(0, size_of::<PGnotify>());
    block.put_slice(channel);
    block.put_slice(payload);
    let head = block.into_raw::<PGnotify>();
    let relname = head.wrapping_add(1).cast::<c_char>();
    let fields = PGnotify {
        relname,
        be_pid: notification.process_id,
        extra: relname.wrapping_add(channel.len()),
        next: ptr::null_mut(),
    };
    // SAFETY: the block begins with room for the struct, and malloc aligned it.
    unsafe { head.write(fields) };
    Ok(head)
}
