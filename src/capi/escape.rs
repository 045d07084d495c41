//! Putting strings and binary data into SQL text, and reading `bytea` back.

use std::ffi::{c_char, c_int, c_uchar};
use std::mem::MaybeUninit;
use std::{ptr, slice};

use bytes::BufMut;

use super::boundary::{bytes_at, c_str, c_str_within, entry, store};
use super::connection::{PGconn, on_link};
use crate::session::{Server, last_reported_dialect};
use crate::sys::memory::MallocBytes;
use crate::text::encoding::Encoding;
use crate::text::escape::{Backslash, EscapeError, bytea, string};

/// Quotes at most `len` bytes of `str` as a string literal. Free it with PQfreemem().
/// Returns NULL, with the reason in PQerrorMessage(), if they are invalid in the client encoding.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeLiteral(
    conn: *mut PGconn,
    str: *const c_char,
    len: usize,
) -> *mut c_char {
    // SAFETY: `conn` is NULL or live and exclusive, and `str` is NULL or has a NUL or `len` bytes.
    unsafe {
        let literal = escape_for(conn, |server| {
            string::literal(text_at(str, len)?, server.encoding)
        });
        into_raw_with_size(literal, ptr::null_mut())
    }
}

/// Like PQescapeLiteral(), but quotes a name, such as that of a table.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeIdentifier(
    conn: *mut PGconn,
    str: *const c_char,
    len: usize,
) -> *mut c_char {
    // SAFETY: `conn` is NULL or live and exclusive, and `str` is NULL or has a NUL or `len` bytes.
    unsafe {
        let name = escape_for(conn, |server| {
            string::identifier(text_at(str, len)?, server.encoding)
        });
        into_raw_with_size(name, ptr::null_mut())
    }
}

/// Escapes at most `length` bytes of `from` for use between single quotes, into `to`, which needs
/// room for 2 * length + 1 bytes. Returns the length written, without the NUL. Sets `*error`, if
/// given, to 1 for text that is invalid in the client encoding; the server will reject the output.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeStringConn(
    conn: *mut PGconn,
    to: *mut c_char,
    from: *const c_char,
    length: usize,
    error: *mut c_int,
) -> usize {
    let mut written = 0;
    // SAFETY: `conn` is NULL or live and exclusive, and `from` is NULL or has a NUL or `length`
    // bytes. `to` is NULL or has 2 * `length` + 1 bytes, and `error` is NULL or writable.
    unsafe {
        store(to, 0);
        let outcome = escape_for(conn, |server| {
            let backslash = Backslash::under(server.has_standard_strings);
            escape_into(
                to,
                &mut written,
                text_at(from, length)?,
                server.encoding,
                backslash,
            )
        });
        store(error, outcome.is_none().into());
    }
    written
}

/// PQescapeStringConn() by the settings that any server last reported to this process, and with
/// no report of errors. Unsafe in a program whose connections differ in those.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeString(
    to: *mut c_char,
    from: *const c_char,
    length: usize,
) -> usize {
    entry(|| {
        let (encoding, has_standard_strings) = last_reported_dialect();
        let backslash = Backslash::under(has_standard_strings);
        let mut written = 0;
        // SAFETY: `from` is NULL or has a NUL or `length` bytes, and `to` is NULL or has 2 *
        // `length` + 1 bytes.
        let _unreportable = unsafe {
            let text = text_at(from, length).unwrap_or_default();
            escape_into(to, &mut written, text, encoding, backslash)
        };
        written
    })
}

/// Escapes binary data for use between single quotes, as a bytea. Free it with PQfreemem().
/// `*to_length` counts the final NUL. Returns NULL, with the reason in PQerrorMessage(), on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeByteaConn(
    conn: *mut PGconn,
    from: *const c_uchar,
    from_length: usize,
    to_length: *mut usize,
) -> *mut c_uchar {
    const FIRST_WITH_HEX: c_int = 9_00_00;
    // SAFETY: `conn` is NULL or live and exclusive, `from` is NULL or has `from_length` bytes, and
    // `to_length` is NULL or writable.
    unsafe {
        let escaped = escape_for(conn, |server| {
            let encode = match server.version {
                FIRST_WITH_HEX.. => bytea::to_hex,
                _ => bytea::to_octal,
            };
            encode(
                data_at(from, from_length)?,
                Backslash::under(server.has_standard_strings),
            )
        });
        into_raw_with_size(escaped, to_length)
    }
}

/// PQescapeByteaConn() in the older, longer format, by the settings that any server last reported
/// to this process. Unsafe in a program whose connections differ in those.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQescapeBytea(
    from: *const c_uchar,
    from_length: usize,
    to_length: *mut usize,
) -> *mut c_uchar {
    entry(|| {
        let (_, has_standard_strings) = last_reported_dialect();
        let encode = |bytes| bytea::to_octal(bytes, Backslash::under(has_standard_strings));
        // SAFETY: `from` is NULL or has `from_length` bytes, and `to_length` is NULL or writable.
        unsafe { into_raw_with_size(data_at(from, from_length).and_then(encode).ok(), to_length) }
    })
}

/// Turns the text of a bytea value, as PQgetvalue() gives it, into `*retbuflen` bytes.
/// Free them with PQfreemem(). Returns NULL without memory.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQunescapeBytea(
    strtext: *const c_uchar,
    retbuflen: *mut usize,
) -> *mut c_uchar {
    entry(|| {
        // SAFETY: `strtext` is NULL or a C string.
        let text = unsafe { c_str(strtext.cast()) };
        let Some(Ok(bytes)) = text.map(|text| bytea::decode(text.to_bytes())) else {
            return ptr::null_mut();
        };
        // SAFETY: `retbuflen` is NULL or writable.
        unsafe { store(retbuflen, bytes.len() - 1) };
        bytes.into_raw()
    })
}

/// Runs `escape` by the server's settings, and makes its failure the connection's error.
///
/// # Safety
/// `conn` is NULL or live and exclusive.
unsafe fn escape_for<T>(
    conn: *mut PGconn,
    escape: impl FnOnce(&Server) -> Result<T, EscapeError>,
) -> Option<T> {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_link(conn, None, |link| {
            link.clear_old_errors();
            escape(link.server()).map_err(|error| link.fail(error)).ok()
        })
    }
}

/// # Safety
/// `to` is NULL, or has room for twice `text` and a NUL.
unsafe fn escape_into(
    to: *mut c_char,
    written: &mut usize,
    text: &[u8],
    encoding: Encoding,
    backslash: Backslash,
) -> Result<(), EscapeError> {
    if to.is_null() {
        return Err(EscapeError::NullPointer);
    }
    let room = 2 * text.len() + 1;
    // SAFETY: `to` is not NULL, so it has room for twice `text` and a NUL.
    let mut out: &mut [MaybeUninit<u8>] = unsafe { slice::from_raw_parts_mut(to.cast(), room) };
    let outcome = string::contents(&mut out, text, encoding, backslash);
    *written = room - out.len();
    out.put_u8(0);
    outcome
}

/// # Safety
/// `text` is NULL, or has a NUL or `limit` bytes, and lives for `'a`.
unsafe fn text_at<'a>(text: *const c_char, limit: usize) -> Result<&'a [u8], EscapeError> {
    match limit {
        0 => Ok(&[]),
        // SAFETY: `text` is NULL, or has a NUL or `limit` bytes.
        _ => unsafe { c_str_within(text, limit) }.ok_or(EscapeError::NullPointer),
    }
}

/// A `length` above `isize::MAX` is an error.
///
/// # Safety
/// `data` is NULL or has `length` bytes that live for `'a`.
unsafe fn data_at<'a>(data: *const c_uchar, length: usize) -> Result<&'a [u8], EscapeError> {
    isize::try_from(length).map_err(|_| EscapeError::ByteaTooLong)?;
    // SAFETY: `data` is NULL or has `length` bytes.
    unsafe { bytes_at(data.cast(), length) }.ok_or(EscapeError::NullPointer)
}

/// # Safety
/// `size` is NULL or writable.
unsafe fn into_raw_with_size<T>(bytes: Option<MallocBytes>, size: *mut usize) -> *mut T {
    bytes.map_or(ptr::null_mut(), |bytes| {
        // SAFETY: `size` is NULL or writable.
        unsafe { store(size, bytes.len()) };
        bytes.into_raw()
    })
}
