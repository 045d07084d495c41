//! Commands that return once they are sent.

use std::ffi::{c_char, c_int};

use super::arguments::{self, Converted, Parameters, Values};
use super::boundary::Oid;
use super::connection::{PGconn, on_link};
use crate::link::Command;
use crate::protocol::frontend::Target;

/// PQexec() without the wait. Call PQgetResult() until it returns NULL. Not allowed in pipeline
/// mode. Every call of this kind returns 1 if the command is sent or queued, and otherwise 0. Its
/// arguments may be overwritten as soon as it returns.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendQuery(conn: *mut PGconn, query: *const c_char) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `query` is NULL or a C string.
    unsafe { send(conn, || arguments::simple(query)) }
}

/// PQexecParams() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendQueryParams(
    conn: *mut PGconn,
    command: *const c_char,
    nParams: c_int,
    paramTypes: *const Oid,
    paramValues: *const *const c_char,
    paramLengths: *const c_int,
    paramFormats: *const c_int,
    resultFormat: c_int,
) -> c_int {
    let parameters = Parameters {
        count: nParams,
        values: paramValues,
        lengths: paramLengths,
        formats: paramFormats,
        result_format: resultFormat,
    };
    let values = &mut Values::new();
    // SAFETY: `conn` is NULL or live and exclusive, `command` is NULL or a C string, and each array
    // is NULL or describes `nParams` parameters.
    unsafe {
        send(conn, move || {
            parameters.for_query(command, paramTypes, values)
        })
    }
}

/// PQprepare() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendPrepare(
    conn: *mut PGconn,
    stmtName: *const c_char,
    query: *const c_char,
    nParams: c_int,
    paramTypes: *const Oid,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, `stmtName` and `query` are NULL or C strings,
    // and `paramTypes` is NULL or has `nParams` items.
    unsafe {
        send(conn, || {
            arguments::prepare(stmtName, query, nParams, paramTypes)
        })
    }
}

/// PQexecPrepared() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendQueryPrepared(
    conn: *mut PGconn,
    stmtName: *const c_char,
    nParams: c_int,
    paramValues: *const *const c_char,
    paramLengths: *const c_int,
    paramFormats: *const c_int,
    resultFormat: c_int,
) -> c_int {
    let parameters = Parameters {
        count: nParams,
        values: paramValues,
        lengths: paramLengths,
        formats: paramFormats,
        result_format: resultFormat,
    };
    let values = &mut Values::new();
    // SAFETY: `conn` is NULL or live and exclusive, `stmtName` is NULL or a C string, and each
    // array is NULL or describes `nParams` parameters.
    unsafe { send(conn, move || parameters.for_statement(stmtName, values)) }
}

/// PQdescribePrepared() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendDescribePrepared(
    conn: *mut PGconn,
    stmt: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `stmt` is NULL or a C string.
    unsafe { send(conn, || arguments::describe(Target::Statement, stmt)) }
}

/// PQdescribePortal() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendDescribePortal(
    conn: *mut PGconn,
    portal: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `portal` is NULL or a C string.
    unsafe { send(conn, || arguments::describe(Target::Portal, portal)) }
}

/// PQclosePrepared() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendClosePrepared(
    conn: *mut PGconn,
    stmt: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `stmt` is NULL or a C string.
    unsafe { send(conn, || arguments::close(Target::Statement, stmt)) }
}

/// PQclosePortal() without the wait.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendClosePortal(
    conn: *mut PGconn,
    portal: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `portal` is NULL or a C string.
    unsafe { send(conn, || arguments::close(Target::Portal, portal)) }
}

/// # Safety
/// `conn` is NULL or live and exclusive.
unsafe fn send<'a, C: Command<'a>>(
    conn: *mut PGconn,
    convert: impl FnOnce() -> Converted<C>,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.send_command(convert).is_ok().into()) }
}
