//! What a result says about its command: status, error and tag.

use std::ffi::{CStr, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use super::boundary::{Oid, as_char_ptr, entry, enum_holding, enum_value, malloc_copy};
use super::control::{PGContextVisibility, PGVerbosity};
use super::result::{OwnedResult, PGresult, read_result, try_read_result};
use crate::result::{ContextVisibility, OUT_OF_MEMORY, Status, Style, Verbosity};

/// What kind of outcome a result is.
#[repr(C)]
#[expect(
    dead_code,
    reason = "names for C; `result::Status` carries the numbers"
)]
pub enum ExecStatusType {
    PGRES_EMPTY_QUERY,
    /// A command that returns no rows has succeeded.
    PGRES_COMMAND_OK,
    /// A query has succeeded. In a row mode this result ends the rows, and has none.
    PGRES_TUPLES_OK,
    PGRES_COPY_OUT,
    PGRES_COPY_IN,
    PGRES_BAD_RESPONSE,
    /// A notice.
    PGRES_NONFATAL_ERROR,
    PGRES_FATAL_ERROR,
    PGRES_COPY_BOTH,
    /// One row, in single-row mode.
    PGRES_SINGLE_TUPLE,
    /// A sync point in a pipeline.
    PGRES_PIPELINE_SYNC,
    /// A command that was skipped, because an earlier one in the pipeline failed.
    PGRES_PIPELINE_ABORTED,
    /// Some rows, in chunked mode.
    PGRES_TUPLES_CHUNK,
}

/// cbindgen:ignore
const STATUS_NAMES: [&CStr; 13] = [
    c"PGRES_EMPTY_QUERY",
    c"PGRES_COMMAND_OK",
    c"PGRES_TUPLES_OK",
    c"PGRES_COPY_OUT",
    c"PGRES_COPY_IN",
    c"PGRES_BAD_RESPONSE",
    c"PGRES_NONFATAL_ERROR",
    c"PGRES_FATAL_ERROR",
    c"PGRES_COPY_BOTH",
    c"PGRES_SINGLE_TUPLE",
    c"PGRES_PIPELINE_SYNC",
    c"PGRES_PIPELINE_ABORTED",
    c"PGRES_TUPLES_CHUNK",
];

/// The same names as C pointers, for programs that index the array themselves.
///
/// cbindgen:ignore
#[unsafe(no_mangle)]
#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
pub static pgresStatus: [&c_char; STATUS_NAMES.len()] = {
    let mut names = [&0; _];
    let mut index = 0;
    while index < names.len() {
        // SAFETY: a C string literal has at least one byte, and lives for ever.
        names[index] = unsafe { &*STATUS_NAMES[index].as_ptr() };
        index += 1;
    }
    names
};

/// The result's status; PGRES_FATAL_ERROR for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultStatus(
    res: *const PGresult,
) -> MaybeUninit<ExecStatusType> {
    // SAFETY: `res` is NULL or live.
    enum_holding(unsafe { read_result(res, Status::FATAL_ERROR, |result| result.status) }.0)
}

/// The name of a status.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresStatus(status: MaybeUninit<ExecStatusType>) -> *mut c_char {
    // SAFETY: `status` was passed by C, so it is initialised.
    let index = usize::try_from(unsafe { enum_value(status) }).ok();
    let name = index.and_then(|index| STATUS_NAMES.get(index).copied());
    as_char_ptr(name.or(Some(c"invalid ExecStatusType code")))
}

/// The error's text, or "" if there was none.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultErrorMessage(res: *const PGresult) -> *mut c_char {
    // SAFETY: `res` is NULL or live.
    unsafe {
        read_result(res, as_char_ptr(c""), |result| {
            as_char_ptr(result.message())
        })
    }
}

/// The error's text at another verbosity. Free it with PQfreemem().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultVerboseErrorMessage(
    res: *const PGresult,
    verbosity: MaybeUninit<PGVerbosity>,
    show_context: MaybeUninit<PGContextVisibility>,
) -> *mut c_char {
    // SAFETY: `res` is NULL or live, and both enums were passed by C, so they are initialised.
    let (result, style) = unsafe {
        let style = Style {
            verbosity: Verbosity(enum_value(verbosity)),
            context: ContextVisibility(enum_value(show_context)),
        };
        (res.as_ref(), style)
    };
    let is_error =
        |result: &&PGresult| matches!(result.status, Status::FATAL_ERROR | Status::NONFATAL_ERROR);
    entry(
        || match result.filter(is_error).map(|error| error.render(style)) {
            Some(Ok(text)) => malloc_copy(&text),
            Some(Err(_)) => malloc_copy(OUT_OF_MEMORY.to_bytes()),
            None => malloc_copy(b"PGresult is not an error result\n"),
        },
    )
}

/// One of the error's PG_DIAG fields, or NULL if it has no such field.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultErrorField(
    res: *const PGresult,
    fieldcode: c_int,
) -> *mut c_char {
    let field = |result: &PGresult| {
        let code = c_char::try_from(fieldcode).ok()?;
        let value = result.report()?.unmeasured_field(code as u8)?;
        Some(value.as_ptr().cast_mut().cast())
    };
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, None, field) }.unwrap_or(ptr::null_mut())
}

/// The command's tag, such as "INSERT 0 3".
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcmdStatus(res: *mut PGresult) -> *mut c_char {
    // SAFETY: `res` is NULL or live.
    unsafe {
        read_result(res, ptr::null_mut(), |result| {
            as_char_ptr(result.tag.as_c_str())
        })
    }
}

/// The number of rows that the command touched, in digits; "" for a command that has no count.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQcmdTuples(res: *mut PGresult) -> *mut c_char {
    let count = |result: &PGresult| result.tag.row_count().map(as_char_ptr);
    // SAFETY: `res` is NULL or live.
    unsafe { try_read_result(res, count) }.unwrap_or(as_char_ptr(c""))
}

/// The object id in an INSERT's tag, which servers since version 12 always give as InvalidOid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQoidValue(res: *const PGresult) -> Oid {
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, None, |result| result.tag.oid()) }.unwrap_or(0)
}

/// Obsolete. PQoidValue() in digits, in a buffer that the next call reuses; "" for other commands.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQoidStatus(res: *const PGresult) -> *mut c_char {
    static DIGITS: [AtomicU8; 24] = [const { AtomicU8::new(0) }; _];
    let copy = |result: &PGresult| {
        let Some((digits, _)) = result.tag.oid_digits() else {
            return as_char_ptr(c"");
        };
        let [places @ .., _nul] = &DIGITS;
        for (place, &byte) in places.iter().zip(digits.iter().chain(&[0])) {
            place.store(byte, Relaxed);
        }
        DIGITS.as_ptr().cast_mut().cast()
    };
    // SAFETY: `res` is NULL or live.
    unsafe { read_result(res, as_char_ptr(c""), copy) }
}

/// Frees a result, and with it every pointer that came from it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQclear(res: *mut PGresult) {
    // SAFETY: `res` is NULL or live and exclusive, and the application does not use it again.
    entry(|| drop(unsafe { OwnedResult::from_raw(res) }));
}
