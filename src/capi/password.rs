//! Setting passwords without sending them in the clear.

use std::ffi::c_char;
use std::ptr;

use super::boundary::{c_str, entry, malloc_copy};
use super::connection::{PGconn, on_conn};
use super::result::{PGresult, into_raw_result};
use crate::auth::md5;
use crate::client::Handle;
use crate::client::password::{self, Credentials};
use crate::sys::memory::MallocBytes;

/// The MD5 form of a password, to free with PQfreemem(); NULL without memory.
/// Prefer PQencryptPasswordConn().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQencryptPassword(
    passwd: *const c_char,
    user: *const c_char,
) -> *mut c_char {
    // SAFETY: `passwd` and `user` are NULL or C strings.
    entry(|| match unsafe { (c_str(passwd), c_str(user)) } {
        (Some(password), Some(user)) => {
            let verifier = md5::verifier(password.to_bytes(), user.to_bytes());
            verifier.map_or(ptr::null_mut(), |verifier| malloc_copy(&verifier))
        }
        _ => ptr::null_mut(),
    })
}

/// The form of a password that the server stores, to free with PQfreemem(); NULL on failure.
///
/// `algorithm` is "scram-sha-256" or "md5". If it is NULL, a blocking query asks the server.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQencryptPasswordConn(
    conn: *mut PGconn,
    passwd: *const c_char,
    user: *const c_char,
    algorithm: *const c_char,
) -> *mut c_char {
    // SAFETY: `conn` is NULL or live and exclusive, and `passwd`, `user`, and `algorithm` are NULL
    // or C strings.
    unsafe {
        let (user, password) = (c_str(user), c_str(passwd));
        on_conn(conn, ptr::null_mut(), |conn| {
            let verifier =
                password::encrypt(conn, Credentials { user, password }, c_str(algorithm));
            let copy = verifier.and_then(|verifier| {
                MallocBytes::terminated(&verifier).map_err(|error| conn.link().fail(error))
            });
            copy.map_or(ptr::null_mut(), MallocBytes::into_raw)
        })
    }
}

/// Sets a user's password, sending only its hash. Returns the result of ALTER USER, or NULL if
/// that could not be sent.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQchangePassword(
    conn: *mut PGconn,
    user: *const c_char,
    passwd: *const c_char,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, and `user` and `passwd` are NULL or C strings.
    unsafe {
        let (user, password) = (c_str(user), c_str(passwd));
        on_conn(conn, ptr::null_mut(), |conn| {
            into_raw_result(password::change(conn, Credentials { user, password }))
        })
    }
}
