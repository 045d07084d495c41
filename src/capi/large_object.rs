//! Large objects. A descriptor lasts until the end of its transaction.

use std::ffi::{c_char, c_int};

use super::boundary::{Oid, buffer_at, bytes_at, c_str};
use super::connection::{Conn, PGconn, on_conn};
use crate::client::large_object::{LargeObjects, export, import};
use crate::session::Logged;

/// cbindgen:ignore
const INVALID_OID: Oid = 0;

/// Creates a large object and returns its id, or InvalidOid. The mode is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_creat(conn: *mut PGconn, mode: c_int) -> Oid {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, INVALID_OID, |objects| objects.create_any(mode)) }
}

/// Creates a large object with this id, or with any if that is InvalidOid. Returns the id, or
/// InvalidOid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_create(conn: *mut PGconn, lobjId: Oid) -> Oid {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, INVALID_OID, |objects| objects.create(lobjId)) }
}

/// Deletes a large object. Returns 1, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_unlink(conn: *mut PGconn, lobjId: Oid) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.unlink(lobjId)) }
}

/// Opens a large object until the end of the transaction, with INV_READ or INV_WRITE from
/// libpq/libpq-fs.h. Returns a descriptor, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_open(conn: *mut PGconn, lobjId: Oid, mode: c_int) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.open(lobjId, mode)) }
}

/// Closes a descriptor. Returns 0, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_close(conn: *mut PGconn, fd: c_int) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.close(fd)) }
}

/// Reads up to `len` bytes. Returns how many, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_read(
    conn: *mut PGconn,
    fd: c_int,
    buf: *mut c_char,
    len: usize,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `buf` is NULL or has `len` bytes.
    unsafe {
        on_objects(conn, -1, |objects| {
            let wanted = objects.checked_length("lo_read", len)?;
            let room = buffer_at(buf, len).ok_or_else(|| objects.fail_for_null())?;
            objects.read(fd, wanted, room).map(|count| count as c_int)
        })
    }
}

/// Writes `len` bytes. Returns how many, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_write(
    conn: *mut PGconn,
    fd: c_int,
    buf: *const c_char,
    len: usize,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `buf` is NULL or has `len` bytes.
    unsafe {
        on_objects(conn, -1, |objects| {
            objects.checked_length("lo_write", len)?;
            let bytes = bytes_at(buf, len).ok_or_else(|| objects.fail_for_null())?;
            objects.write(fd, bytes)
        })
    }
}

/// Moves the position as lseek() does. Returns the new one, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_lseek(
    conn: *mut PGconn,
    fd: c_int,
    offset: c_int,
    whence: c_int,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.seek(fd, offset, whence)) }
}

/// lo_lseek() for positions past 2 GB.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_lseek64(
    conn: *mut PGconn,
    fd: c_int,
    offset: i64,
    whence: c_int,
) -> i64 {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.seek64(fd, offset, whence)) }
}

/// The position, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_tell(conn: *mut PGconn, fd: c_int) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.tell(fd)) }
}

/// lo_tell() for positions past 2 GB.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_tell64(conn: *mut PGconn, fd: c_int) -> i64 {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.tell64(fd)) }
}

/// Cuts the object, or pads it with zeroes, to `len` bytes. Returns 0, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_truncate(conn: *mut PGconn, fd: c_int, len: usize) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.truncate(fd, len)) }
}

/// lo_truncate() for lengths past 2 GB.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_truncate64(conn: *mut PGconn, fd: c_int, len: i64) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_objects(conn, -1, |objects| objects.truncate64(fd, len)) }
}

/// Stores a file of the client's as a new large object. Returns its id, or InvalidOid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_import(conn: *mut PGconn, filename: *const c_char) -> Oid {
    // SAFETY: `conn` is NULL or live and exclusive, and `filename` is NULL or a C string.
    unsafe {
        on_objects(conn, INVALID_OID, |objects| {
            let path = c_str(filename).ok_or_else(|| objects.fail_for_null())?;
            import(objects, path, None)
        })
    }
}

/// lo_import() under this id, or under any if that is InvalidOid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_import_with_oid(
    conn: *mut PGconn,
    filename: *const c_char,
    lobjId: Oid,
) -> Oid {
    // SAFETY: `conn` is NULL or live and exclusive, and `filename` is NULL or a C string.
    unsafe {
        on_objects(conn, INVALID_OID, |objects| {
            let path = c_str(filename).ok_or_else(|| objects.fail_for_null())?;
            import(objects, path, (lobjId != INVALID_OID).then_some(lobjId))
        })
    }
}

/// Writes a large object to a file of the client's. Returns 1, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn lo_export(
    conn: *mut PGconn,
    lobjId: Oid,
    filename: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `filename` is NULL or a C string.
    unsafe {
        on_objects(conn, -1, |objects| {
            let path = c_str(filename).ok_or_else(|| objects.fail_for_null())?;
            export(objects, lobjId, path).map(|()| 1)
        })
    }
}

/// # Safety
/// `conn` is NULL or live and exclusive.
unsafe fn on_objects<T>(
    conn: *mut PGconn,
    on_failure: T,
    body: impl FnOnce(&mut LargeObjects<'_, Conn<'_>>) -> Result<T, Logged>,
) -> T {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, None, |conn| body(&mut LargeObjects(conn)).ok()) }.unwrap_or(on_failure)
}
