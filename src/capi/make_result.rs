//! Results that the application builds or copies.

use std::ffi::{c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;

use super::boundary::{Oid, c_array, c_str, entry, enum_value};
use super::connection::{PGconn, read_conn};
use super::events::fire_result_copy;
use super::notice::raise_notice;
use super::outcome::ExecStatusType;
use super::result::{
    OwnedResult, PGresult, change_result, into_raw_result, read_result, try_read_result,
};
use super::rows::{OutOfRange, checked_index, column_index};
use crate::result::{Column, Columns, ResultBox, ResultMut, RowError, Status};
use crate::sys::memory::OutOfMemory;
use crate::text::encoding::Encoding;

/// PQcopyResult(): copy the column descriptions.
pub const PG_COPYRES_ATTRS: c_int = 0x01;
/// PQcopyResult(): copy the rows, and so the column descriptions too.
pub const PG_COPYRES_TUPLES: c_int = 0x02;
/// PQcopyResult(): copy the event procedures, without their instance data.
pub const PG_COPYRES_EVENTS: c_int = 0x04;
/// PQcopyResult(): copy the notice hooks.
pub const PG_COPYRES_NOTICEHOOKS: c_int = 0x08;

/// Describes a column, for PQsetResultAttrs().
#[repr(C)]
pub struct pgresAttDesc {
    pub name: *mut c_char,
    /// As PQftable() gives it.
    pub tableid: Oid,
    /// As PQftablecol() gives it.
    pub columnid: c_int,
    /// As PQfformat() gives it.
    pub format: c_int,
    /// As PQftype() gives it.
    pub typid: Oid,
    /// As PQfsize() gives it.
    pub typlen: c_int,
    /// As PQfmod() gives it.
    pub atttypmod: c_int,
}

pub type PGresAttDesc = pgresAttDesc;

impl From<&PGresAttDesc> for Column {
    fn from(description: &PGresAttDesc) -> Self {
        Self {
            table: description.tableid,
            number_in_table: description.columnid,
            format: description.format,
            type_oid: description.typid,
            type_size: description.typlen,
            type_modifier: description.atttypmod,
        }
    }
}

/// Makes a result with no columns. If `conn` is not NULL, the result gets its hooks and, for an
/// error status, its error message. Returns NULL without memory.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQmakeEmptyPGresult(
    conn: *mut PGconn,
    status: MaybeUninit<ExecStatusType>,
) -> *mut PGresult {
    // SAFETY: `status` was passed by C, so it is initialised.
    let status = Status(unsafe { enum_value(status) });
    let for_conn = |conn: &PGconn| conn.hooks.attach_to(conn.client.link.empty_result(status)?);
    let alone = || ResultBox::new(status, Encoding::SQL_ASCII).map(OwnedResult::from);
    // SAFETY: `conn` is NULL or live.
    let made = unsafe { read_conn(conn, None, |conn| Some(for_conn(conn))) };
    entry(|| into_raw_result(made.unwrap_or_else(alone).ok()))
}

/// Makes a PGRES_TUPLES_OK result with the tag of `src`, and whatever the PG_COPYRES flags name.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcopyResult(src: *const PGresult, flags: c_int) -> *mut PGresult {
    // SAFETY: `src` is NULL or live.
    let Some(mut copy) = (unsafe { read_result(src, None, |source| copy_result(source, flags)) })
    else {
        return ptr::null_mut();
    };
    // SAFETY: `src` is live, and the borrow of it has ended.
    entry(|| unsafe { fire_result_copy(src, &mut copy) });
    into_raw_result(Some(copy))
}

fn copy_result(source: &PGresult, flags: c_int) -> Option<OwnedResult> {
    let wants = |flag| flags & flag != 0;
    let mut copy = source
        .copy(wants(PG_COPYRES_ATTRS), wants(PG_COPYRES_TUPLES))
        .ok()?;
    if wants(PG_COPYRES_NOTICEHOOKS) {
        copy.edit().set_notice_hooks(source.notice_hooks);
    }
    if wants(PG_COPYRES_EVENTS) {
        copy.edit().inherit_events(source.events()).ok()?;
    }
    Some(copy.into())
}

/// Gives a result that has no columns a copy of these. Returns 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetResultAttrs(
    res: *mut PGresult,
    numAttributes: c_int,
    attDescs: *mut PGresAttDesc,
) -> c_int {
    let describe = |mut result: ResultMut<'_>| {
        if result.table.column_count() > 0 {
            return false;
        }
        // SAFETY: `attDescs` is NULL or has `numAttributes` items.
        let described = unsafe { c_array(attDescs, numAttributes.try_into().unwrap_or(0)) };
        let columns = Columns::from_named(described.unwrap_or_default(), |description| {
            // SAFETY: each name is NULL or a C string.
            let name = unsafe { c_str(description.name) };
            (name.unwrap_or_default(), Column::from(description))
        });
        columns.is_ok_and(|columns| result.set_columns(&columns).is_ok())
    };
    // SAFETY: `res` is NULL or live and exclusive.
    unsafe { change_result(res, false, describe) }.into()
}

/// Sets a value to a copy of `len` bytes, or to NULL if `len` is -1 or `value` is NULL. A `tup_num`
/// equal to PQntuples() adds a row. Earlier values stay where they are. Returns 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetvalue(
    res: *mut PGresult,
    tup_num: c_int,
    field_num: c_int,
    value: *mut c_char,
    len: c_int,
) -> c_int {
    let locate = |result: &PGresult| {
        let column = column_index(result, field_num)?;
        let row = checked_index("row", tup_num, result.table.row_count() + 1)?;
        Ok::<_, OutOfRange>((row, column, result.notice_hooks))
    };
    // SAFETY: `res` is NULL or live.
    let Some((row, column, hooks)) = (unsafe { try_read_result(res, locate) }) else {
        return 0;
    };
    // SAFETY: `res` is live and exclusive, and `value` is NULL or has `len` bytes.
    let stored = unsafe {
        let bytes = c_array(value.cast(), len.try_into().unwrap_or(0)).filter(|_| len != -1);
        change_result(res, Ok(()), |mut result| {
            result.set_value(row, column, bytes)
        })
    };
    entry(|| match stored {
        Ok(()) => {}
        Err(RowError::OutOfMemory) => raise_notice(hooks, OutOfMemory),
        Err(error) => raise_notice(hooks, error),
    });
    stored.is_ok().into()
}

/// Aligned memory that is freed with the result, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultAlloc(res: *mut PGresult, nBytes: usize) -> *mut c_void {
    // SAFETY: `res` is NULL or live and exclusive.
    unsafe { change_result(res, None, |mut result| result.allocate(nBytes).ok()) }
        .map_or(ptr::null_mut(), |place| place.as_ptr().cast())
}

/// The bytes that the result holds.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultMemorySize(res: *const PGresult) -> usize {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, 0, PGresult::memory_size) }
}
