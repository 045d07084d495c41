//! Settings of a connection: client encoding, the wording of errors, and tracing.

use std::ffi::{c_char, c_int};
use std::mem::MaybeUninit;

use libc::FILE;

use super::boundary::{c_str, enum_holding, enum_value};
use super::connection::{PGconn, on_conn, on_link, read_link};
use crate::client::query::set_client_encoding;
use crate::result::{ContextVisibility, Style, Verbosity};
use crate::sys::stdio::CFile;

/// PQsetTraceFlags(): leave out the time stamps.
#[expect(dead_code, reason = "only for the header")]
pub const PQTRACE_SUPPRESS_TIMESTAMPS: c_int = 1 << 0;
/// PQsetTraceFlags(): mask what differs from run to run, such as object ids.
#[expect(dead_code, reason = "only for the header")]
pub const PQTRACE_REGRESS_MODE: c_int = 1 << 1;

/// How much the text of an error or notice says.
#[repr(C)]
#[expect(
    dead_code,
    reason = "names for C; `result::Verbosity` carries the numbers"
)]
pub enum PGVerbosity {
    /// Severity, message and position, on one line.
    PQERRORS_TERSE,
    /// Also the detail, the hint and the context.
    PQERRORS_DEFAULT,
    /// Every field.
    PQERRORS_VERBOSE,
    /// Severity and SQLSTATE alone.
    PQERRORS_SQLSTATE,
}

/// When the text of an error or notice shows its CONTEXT.
#[repr(C)]
#[expect(
    dead_code,
    reason = "names for C; `result::ContextVisibility` carries the numbers"
)]
pub enum PGContextVisibility {
    PQSHOW_CONTEXT_NEVER,
    /// In errors but not in notices, which is the default.
    PQSHOW_CONTEXT_ERRORS,
    PQSHOW_CONTEXT_ALWAYS,
}

/// The id of the connection's client encoding, or -1 if it is not connected.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQclientEncoding(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        read_link(conn, None, |link| {
            link.is_open().then(|| link.server().encoding.id())
        })
    }
    .unwrap_or(-1)
}

/// Asks the server for another client encoding; "auto" means the locale's. Returns 0, or -1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetClientEncoding(
    conn: *mut PGconn,
    encoding: *const c_char,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, and `encoding` is NULL or a C string.
    let is_set = unsafe {
        c_str(encoding)
            .is_some_and(|name| on_conn(conn, false, |conn| set_client_encoding(conn, name)))
    };
    if is_set { 0 } else { -1 }
}

/// Sets how much later errors and notices say, and returns the old setting.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetErrorVerbosity(
    conn: *mut PGconn,
    verbosity: MaybeUninit<PGVerbosity>,
) -> MaybeUninit<PGVerbosity> {
    // SAFETY: `conn` is NULL or live and exclusive, and `verbosity` was passed by C, so it is
    // initialised.
    let Verbosity(old) = unsafe {
        let new = Verbosity(enum_value(verbosity));
        on_link(conn, Style::default().verbosity, |link| {
            link.set_verbosity(new)
        })
    };
    enum_holding(old)
}

/// Sets when later errors and notices show their CONTEXT, and returns the old setting.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetErrorContextVisibility(
    conn: *mut PGconn,
    show_context: MaybeUninit<PGContextVisibility>,
) -> MaybeUninit<PGContextVisibility> {
    // SAFETY: `conn` is NULL or live and exclusive, and `show_context` was passed by C, so it is
    // initialised.
    let ContextVisibility(old) = unsafe {
        let new = ContextVisibility(enum_value(show_context));
        on_link(conn, Style::default().context, |link| {
            link.set_context_visibility(new)
        })
    };
    enum_holding(old)
}

/// Writes a line to `debug_port` for each protocol message, and clears the trace flags.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQtrace(conn: *mut PGconn, debug_port: *mut FILE) {
    // SAFETY: `conn` is NULL or live and exclusive, and the file stays open while it is traced to.
    unsafe { on_link(conn, (), |link| link.trace_to(CFile::new(debug_port))) }
}

/// Stops tracing, and flushes the file.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQuntrace(conn: *mut PGconn) {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, (), |link| link.trace_to(None)) }
}

/// Sets the PQTRACE flags. Call it after PQtrace().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetTraceFlags(conn: *mut PGconn, flags: c_int) {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, (), |link| link.set_trace_flags(flags)) }
}
