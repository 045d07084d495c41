//! Commands that wait for their result.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::arguments::{self, Converted, Parameters, Values};
use super::boundary::Oid;
use super::connection::{PGconn, on_conn};
use super::result::{PGresult, into_raw_result};
use crate::client::query::execute;
use crate::link::Command;
use crate::protocol::frontend::Target;

/// The most parameters that a statement can have.
#[expect(dead_code, reason = "only for the header")]
pub const PQ_QUERY_PARAM_MAX_LIMIT: c_int = 65535;

/// Runs one or more SQL statements, and returns the last one's result. Returns NULL if they could
/// not be sent; see PQerrorMessage(). Not allowed in pipeline mode, nor is any call of this kind.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQexec(conn: *mut PGconn, query: *const c_char) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `query` is NULL or a C string.
    unsafe { exec(conn, || arguments::simple(query)) }
}

/// Runs one statement with the parameters $1, $2 and so on. Any of the arrays may be NULL: then the
/// server infers the types, all values are NULL, or all are text. Format 1 means binary, and only
/// binary values need a length.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQexecParams(
    conn: *mut PGconn,
    command: *const c_char,
    nParams: c_int,
    paramTypes: *const Oid,
    paramValues: *const *const c_char,
    paramLengths: *const c_int,
    paramFormats: *const c_int,
    resultFormat: c_int,
) -> *mut PGresult {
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
        exec(conn, move || {
            parameters.for_query(command, paramTypes, values)
        })
    }
}

/// Prepares a statement under a name; "" replaces the unnamed one.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQprepare(
    conn: *mut PGconn,
    stmtName: *const c_char,
    query: *const c_char,
    nParams: c_int,
    paramTypes: *const Oid,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, `stmtName` and `query` are NULL or C strings,
    // and `paramTypes` is NULL or has `nParams` items.
    unsafe {
        exec(conn, || {
            arguments::prepare(stmtName, query, nParams, paramTypes)
        })
    }
}

/// Runs a prepared statement, with parameters as for PQexecParams().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQexecPrepared(
    conn: *mut PGconn,
    stmtName: *const c_char,
    nParams: c_int,
    paramValues: *const *const c_char,
    paramLengths: *const c_int,
    paramFormats: *const c_int,
    resultFormat: c_int,
) -> *mut PGresult {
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
    unsafe { exec(conn, move || parameters.for_statement(stmtName, values)) }
}

/// Fetches a prepared statement's parameter types and columns.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdescribePrepared(
    conn: *mut PGconn,
    stmt: *const c_char,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `stmt` is NULL or a C string.
    unsafe { exec(conn, || arguments::describe(Target::Statement, stmt)) }
}

/// Fetches the columns of a portal, such as a cursor.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdescribePortal(
    conn: *mut PGconn,
    portal: *const c_char,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `portal` is NULL or a C string.
    unsafe { exec(conn, || arguments::describe(Target::Portal, portal)) }
}

/// Frees a prepared statement on the server. An unknown name is no error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQclosePrepared(
    conn: *mut PGconn,
    stmt: *const c_char,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `stmt` is NULL or a C string.
    unsafe { exec(conn, || arguments::close(Target::Statement, stmt)) }
}

/// Closes a portal on the server. An unknown name is no error.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQclosePortal(
    conn: *mut PGconn,
    portal: *const c_char,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `portal` is NULL or a C string.
    unsafe { exec(conn, || arguments::close(Target::Portal, portal)) }
}

/// # Safety
/// `conn` is NULL or live and exclusive.
unsafe fn exec<'a, C: Command<'a>>(
    conn: *mut PGconn,
    convert: impl FnOnce() -> Converted<C>,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe {
        on_conn(conn, ptr::null_mut(), |conn| {
            into_raw_result(execute(conn, convert))
        })
    }
}
