//! A result's rows, columns and parameter types. An index out of range raises a notice.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::boundary::{Oid, as_char_ptr, c_str};
use super::result::{PGresult, read_result, try_read_result};
use crate::result::{Cell, Column};

/// The number of rows.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQntuples(res: *const PGresult) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, 0, |result| result.table.row_count() as c_int) }
}

/// The number of columns.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQnfields(res: *const PGresult) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, 0, |result| result.table.column_count() as c_int) }
}

/// Returns 1 if every column is binary, or for a binary COPY.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQbinaryTuples(res: *const PGresult) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, 0, |result| result.binary) }
}

/// A column's name. Rows and columns count from 0.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfname(res: *const PGresult, field_num: c_int) -> *mut c_char {
    let name = |result: &PGresult| {
        column_index(result, field_num).map(|index| as_char_ptr(result.table.column_name(index)))
    };
    // SAFETY: `res` is NULL or live.
    unsafe { try_read_result(res, name) }.unwrap_or_default()
}

/// The number of the first column with this name, or -1. As in SQL, case counts only in quotes.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfnumber(
    res: *const PGresult,
    field_name: *const c_char,
) -> c_int {
    // SAFETY: `res` is NULL or live, and `field_name` is NULL or a C string.
    let position = unsafe {
        let name = c_str(field_name).filter(|name| !name.is_empty());
        read_result(res, None, |result| result.table.find_column(name?))
    };
    position.map_or(-1, |index| index as c_int)
}

/// The table that a column comes from, or InvalidOid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQftable(res: *const PGresult, field_num: c_int) -> Oid {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.table) }
}

/// A column's number in the table that it comes from, counting from 1; or 0.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQftablecol(res: *const PGresult, field_num: c_int) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.number_in_table) }
}

/// A column's format: 0 for text, 1 for binary.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfformat(res: *const PGresult, field_num: c_int) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.format) }
}

/// A column's data type.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQftype(res: *const PGresult, field_num: c_int) -> Oid {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.type_oid) }
}

/// The size of a column's type on the server; negative if that varies.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfsize(res: *const PGresult, field_num: c_int) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.type_size) }
}

/// A column's type modifier, such as a length limit; -1 if it has none.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfmod(res: *const PGresult, field_num: c_int) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_column(res, field_num, |column| column.type_modifier) }
}

/// A value, valid until PQclear(). Every value ends in NUL, a binary one is aligned to 8 bytes,
/// and SQL's NULL reads as "".
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetvalue(
    res: *const PGresult,
    tup_num: c_int,
    field_num: c_int,
) -> *mut c_char {
    // SAFETY: `res` is NULL or live.
    unsafe { read_cell(res, tup_num, field_num, ptr::null(), Cell::as_ptr) }.cast_mut()
}

/// A value's length in bytes, without the NUL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetlength(
    res: *const PGresult,
    tup_num: c_int,
    field_num: c_int,
) -> c_int {
    let length = |cell: &Cell| cell.length().unwrap_or(0) as c_int;
    // SAFETY: `res` is NULL or live.
    unsafe { read_cell(res, tup_num, field_num, 0, length) }
}

/// Returns 1 if a value is SQL's NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetisnull(
    res: *const PGresult,
    tup_num: c_int,
    field_num: c_int,
) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe {
        read_cell(res, tup_num, field_num, 1, |cell| {
            cell.length().is_none().into()
        })
    }
}

/// The number of parameters, in a result from PQdescribePrepared().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQnparams(res: *const PGresult) -> c_int {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, 0, |result| result.parameter_types().len() as c_int) }
}

/// A parameter's data type, in a result from PQdescribePrepared().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQparamtype(res: *const PGresult, param_num: c_int) -> Oid {
    let type_of = |result: &PGresult| {
        let types = result.parameter_types();
        checked_index("parameter", param_num, types.len()).map(|index| types.get(index).copied())
    };
    // SAFETY: `res` is NULL or live.
    unsafe { try_read_result(res, type_of) }
        .flatten()
        .unwrap_or(0)
}

#[derive(Debug, thiserror::Error)]
#[error("{what} number {number} is out of range 0..{last}")]
pub(super) struct OutOfRange {
    what: &'static str,
    number: c_int,
    last: isize,
}

/// Converts `number` to an index below `count`.
pub(super) fn checked_index(
    what: &'static str,
    number: c_int,
    count: usize,
) -> Result<usize, OutOfRange> {
    let index = usize::try_from(number).ok().filter(|&index| index < count);
    let last = count as isize - 1;
    index.ok_or(OutOfRange { what, number, last })
}

pub(super) fn column_index(result: &PGresult, number: c_int) -> Result<usize, OutOfRange> {
    checked_index("column", number, result.table.column_count())
}

/// Reads one fact about a column. Returns 0 if there is no such column.
///
/// # Safety
/// `res` is NULL or live.
unsafe fn read_column<T: Default>(
    res: *const PGresult,
    number: c_int,
    read: impl FnOnce(&Column) -> T,
) -> T {
    let find = |result: &PGresult| {
        column_index(result, number).map(|index| result.table.column(index).map(read))
    };
    // SAFETY: `res` is NULL or live.
    unsafe { try_read_result(res, find) }
        .flatten()
        .unwrap_or_default()
}

/// Reads one value, or raises a notice and returns `otherwise`. Drivers call the value accessors
/// millions of times, so the notice has a function of its own, and the rest needs no stack frame.
///
/// # Safety
/// `res` is NULL or live.
unsafe fn read_cell<T>(
    res: *const PGresult,
    row: c_int,
    column: c_int,
    otherwise: T,
    read: impl FnOnce(&Cell) -> T,
) -> T {
    #[cold]
    unsafe fn report_out_of_range<T>(
        res: *const PGresult,
        row: c_int,
        column: c_int,
        otherwise: T,
    ) -> T {
        let check = |result: &PGresult| {
            checked_index("row", row, result.table.row_count())?;
            column_index(result, column)
        };
        // SAFETY: `res` is NULL or live.
        unsafe { try_read_result(res, check) };
        otherwise
    }
    // A negative number becomes one that is out of range.
    let (row_index, column_index) = (
        row.cast_unsigned() as usize,
        column.cast_unsigned() as usize,
    );
    // SAFETY: `res` is NULL or live.
    unsafe {
        match res
            .as_ref()
            .and_then(|result| result.table.cell(row_index, column_index))
        {
            Some(cell) => read(cell),
            None => report_out_of_range(res, row, column, otherwise),
        }
    }
}
