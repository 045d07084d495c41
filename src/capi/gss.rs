//! GSSAPI: facts about a connection.

use std::ffi::{c_int, c_void};
use std::ptr;

use super::connection::{PGconn, read_client};
use crate::sys::gss::Context;

/// 1 if the connection is encrypted by GSSAPI.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgssEncInUse(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, false, |client| client.is_gss_encrypted()) }.into()
}

/// The `gss_ctx_id_t` that encrypts the connection or that authenticated it, or else NULL.
/// It belongs to the connection.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQgetgssctx(conn: *mut PGconn) -> *mut c_void {
    // SAFETY: `conn` is NULL or live.
    let handle = unsafe {
        read_client(conn, None, |client| {
            client.gss_context().map(Context::handle)
        })
    };
    handle.unwrap_or(ptr::null_mut())
}
