//! Sending and receiving the rows of a COPY.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use bytes::BufMut;
use libc::EOF;

use super::boundary::{buffer_at, bytes_at, c_str, store};
use super::connection::{Conn, PGconn, on_conn, on_link};
use crate::client::Handle;
use crate::client::copy::{end_copy, read_line};
use crate::link::{Link, Queued};
use crate::protocol::frontend::CopyEnd;
use crate::session::{CopyOut, Misuse};
use crate::sys::memory::MallocBytes;

/// Sends `nbytes` of COPY data, which need not be whole rows. The buffer may be overwritten as soon
/// as the call returns. Returns 1, or -1 on error. In non-blocking mode it returns 0 if the data
/// could not be queued: wait until the socket is writable, and try again.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQputCopyData(
    conn: *mut PGconn,
    buffer: *const c_char,
    nbytes: c_int,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `buffer` is NULL or has `nbytes` bytes.
    match unsafe { put(conn, bytes_at(buffer, size(nbytes))) } {
        Some(Queued::Yes) => 1,
        Some(Queued::NotYet) => 0,
        None => -1,
    }
}

/// Ends a COPY FROM STDIN, or makes it fail with `errormsg`. Returns 1, or -1 on error. In
/// non-blocking mode, follow it with PQflush(). PQgetResult() gives the outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQputCopyEnd(conn: *mut PGconn, errormsg: *const c_char) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `errormsg` is NULL or a C string.
    unsafe {
        let end = c_str(errormsg).map_or(CopyEnd::Done, CopyEnd::Fail);
        on_link(conn, -1, |link| link.put_copy_end(end).map_or(-1, |_| 1))
    }
}

/// Stores the next row in `*buffer`, to be freed with PQfreemem(), and returns its length. Returns
/// -1 after the last row, -2 on error, and 0 if `nowait` is set and no whole row has arrived.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetCopyData(
    conn: *mut PGconn,
    buffer: *mut *mut c_char,
    nowait: c_int,
) -> c_int {
    let step = |link: &mut Link| {
        Ok(match link.get_copy_data(nowait == 0)? {
            // SAFETY: `get` has checked that `buffer` is not NULL, so it is writable.
            Ok(CopyOut::Row(row)) => unsafe { store_row(row, buffer) },
            Ok(CopyOut::NeedInput) => 0,
            Ok(CopyOut::Ended) => -1,
            Err(_) => -2,
        })
    };
    let get = |conn: &mut Conn<'_>| {
        if buffer.is_null() {
            conn.link().fail(Misuse::NullData);
            return -2;
        }
        conn.run(step)
    };
    // SAFETY: `conn` is NULL or live and exclusive, and `buffer` is NULL or writable.
    unsafe {
        store(buffer, ptr::null_mut());
        on_conn(conn, -2, get)
    }
}

/// Stores `row` in `*buffer` for the caller to free, and returns its length without the final NUL.
///
/// # Safety
/// `buffer` is writable.
unsafe fn store_row(row: MallocBytes, buffer: *mut *mut c_char) -> c_int {
    let len = row.len() - 1;
    // SAFETY: `buffer` is writable.
    unsafe { buffer.write(row.into_raw()) };
    len as c_int
}

/// Obsolete. Reads a line of a text COPY, without its newline; the line after the last is `\.`.
/// Returns 0, or 1 if the line is longer than the buffer, or EOF on error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetline(
    conn: *mut PGconn,
    buffer: *mut c_char,
    length: c_int,
) -> c_int {
    const END_MARK: &[u8] = b"\\.\0";
    // SAFETY: `buffer` is NULL or has `length` bytes.
    let mut output = unsafe { buffer_at(buffer, size(length)) }.unwrap_or_default();
    let Some(first) = output.first_mut() else {
        return EOF;
    };
    first.write(0);
    if output.len() < END_MARK.len() {
        return EOF;
    }
    let longest_line = output.len() - 1;
    // SAFETY: `conn` is NULL or live and exclusive.
    match unsafe {
        on_conn(conn, None, |conn| {
            read_line(conn, &mut (&mut *output).limit(longest_line)).ok()
        })
    } {
        None => EOF,
        Some(None) => {
            output.put_slice(END_MARK);
            0
        }
        // SAFETY: `len` bytes were just written, at least one, and the buffer has room for more.
        Some(Some(len)) => unsafe {
            let is_whole = buffer.add(len - 1).read() as u8 == b'\n';
            buffer.add(len - usize::from(is_whole)).write(0);
            (!is_whole).into()
        },
    }
}

/// Obsolete. Reads as much of a row as fits, without waiting and without adding a NUL. Returns its
/// length, 0 if no whole row has arrived, or -1 after the last.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetlineAsync(
    conn: *mut PGconn,
    buffer: *mut c_char,
    bufsize: c_int,
) -> c_int {
    // SAFETY: `buffer` is NULL or has `bufsize` bytes.
    let mut output = unsafe { buffer_at(buffer, size(bufsize)) }.unwrap_or_default();
    let mut step = |link: &mut Link| {
        if !link.can_get_copy_data() {
            return Ok(None);
        }
        link.read_copy_data(&mut output, false).map(Result::ok)
    };
    let read = |conn: &mut Conn<'_>| match conn.run(&mut step)? {
        CopyOut::Row(len) => Some(len as c_int),
        CopyOut::NeedInput => Some(0),
        CopyOut::Ended => None,
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, None, read) }.unwrap_or(-1)
}

/// Obsolete. PQputCopyData() for a string; returns 0, or EOF on error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQputline(conn: *mut PGconn, string: *const c_char) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `string` is NULL or a C string.
    if unsafe { put(conn, c_str(string).map(CStr::to_bytes)) } == Some(Queued::Yes) {
        0
    } else {
        EOF
    }
}

/// Obsolete. PQputCopyData(), but returns 0, or EOF on error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQputnbytes(
    conn: *mut PGconn,
    buffer: *const c_char,
    nbytes: c_int,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `buffer` is NULL or has `nbytes` bytes.
    if unsafe { put(conn, bytes_at(buffer, size(nbytes))) } == Some(Queued::Yes) {
        0
    } else {
        EOF
    }
}

/// Obsolete. Ends a COPY in either direction and takes its result. Returns 0 if it succeeded.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQendcopy(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, 0, |conn| (!end_copy(conn)).into()) }
}

/// # Safety
/// `conn` is NULL or live and exclusive.
#[inline]
unsafe fn put(conn: *mut PGconn, data: Option<&[u8]>) -> Option<Queued> {
    let data = data.ok_or(Misuse::NullData);
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_conn(conn, None, |conn| {
            conn.run(|link| link.put_copy_data(data)).ok()
        })
    }
}

/// Treats a negative count as 0.
fn size(count: c_int) -> usize {
    count.try_into().unwrap_or(0)
}
