//! Connection status. A string stays valid until the connection is finished, unless noted.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use super::boundary::{as_char_ptr, c_str, entry};
use super::connection::{PGconn, read_client};
use super::launchers;
use crate::client::Client;
use crate::connect::Status;
use crate::conninfo::{DEFAULT_PORT, Host, Key};
use crate::session::{Server, Transaction};

/// The state of a connection. All but the first two occur only while polling.
#[repr(C)]
#[allow(dead_code, reason = "some are never returned")]
pub enum ConnStatusType {
    CONNECTION_OK,
    CONNECTION_BAD,
    /// Waiting for the socket to connect.
    CONNECTION_STARTED,
    /// Connected, and about to send.
    CONNECTION_MADE,
    /// Waiting for the server's answer.
    CONNECTION_AWAITING_RESPONSE,
    /// Authenticated, and waiting for the session to begin.
    CONNECTION_AUTH_OK,
    /// Never returned.
    CONNECTION_SETENV,
    /// Negotiating TLS.
    CONNECTION_SSL_STARTUP,
    /// Never returned.
    CONNECTION_NEEDED,
    /// Asking whether the session is read-only.
    CONNECTION_CHECK_WRITABLE,
    /// Reading the rest of such an answer.
    CONNECTION_CONSUME,
    /// Negotiating GSSAPI encryption.
    CONNECTION_GSS_STARTUP,
    /// Never returned.
    CONNECTION_CHECK_TARGET,
    /// Asking whether the server is a standby.
    CONNECTION_CHECK_STANDBY,
    /// A cancel request that has not been started.
    CONNECTION_ALLOCATED,
    /// Waiting for a third party to authenticate us.
    CONNECTION_AUTHENTICATING,
}

impl From<Status> for ConnStatusType {
    fn from(status: Status) -> Self {
        match status {
            Status::Ok => Self::CONNECTION_OK,
            Status::Bad => Self::CONNECTION_BAD,
            Status::Allocated => Self::CONNECTION_ALLOCATED,
            Status::Started => Self::CONNECTION_STARTED,
            Status::Made => Self::CONNECTION_MADE,
            Status::GssStartup => Self::CONNECTION_GSS_STARTUP,
            Status::SslStartup => Self::CONNECTION_SSL_STARTUP,
            Status::AwaitingResponse => Self::CONNECTION_AWAITING_RESPONSE,
            Status::Authenticating => Self::CONNECTION_AUTHENTICATING,
            Status::AuthOk => Self::CONNECTION_AUTH_OK,
            Status::CheckWritable => Self::CONNECTION_CHECK_WRITABLE,
            Status::CheckStandby => Self::CONNECTION_CHECK_STANDBY,
            Status::Consume => Self::CONNECTION_CONSUME,
        }
    }
}

/// Where a session is with its transaction.
#[repr(C)]
pub enum PGTransactionStatusType {
    /// Outside a transaction block.
    PQTRANS_IDLE,
    /// A command is running.
    PQTRANS_ACTIVE,
    /// In a transaction block.
    PQTRANS_INTRANS,
    /// In a failed transaction block.
    PQTRANS_INERROR,
    /// Not connected.
    PQTRANS_UNKNOWN,
}

/// cbindgen:ignore
pub(super) const NULL_CONNECTION: &CStr = c"connection pointer is NULL\n";

/// The name of the database.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdb(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |client| option(client, Key::DbName)) }
}

/// The name of the user.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQuser(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |client| option(client, Key::User)) }
}

/// The password for the current host, or "".
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQpass(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |client| Some(client.connector.password())) }
}

/// The current host: a name, an address or a socket directory. "" if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQhost(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        text(conn, |client| {
            Some(client.connector.host().map_or(c"", Host::name))
        })
    }
}

/// The numeric address in use, or "". It is valid until another address is tried.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQhostaddr(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |client| Some(client.connector.ip())) }
}

/// The port of the current host.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQport(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        text(conn, |client| {
            Some(
                client
                    .connector
                    .host()
                    .map_or(DEFAULT_PORT, Host::port_text),
            )
        })
    }
}

/// Obsolete: always "".
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQtty(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |_| Some(c"")) }
}

/// The command-line options that were sent to the server.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQoptions(conn: *const PGconn) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { text(conn, |client| option(client, Key::Options)) }
}

/// Whether the connection works, has failed, or is still being made.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQstatus(conn: *const PGconn) -> ConnStatusType {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        read_client(conn, Status::Bad, |client| {
            client.connector.status(&client.link)
        })
    }
    .into()
}

/// Whether the session is in a transaction.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQtransactionStatus(
    conn: *const PGconn,
) -> PGTransactionStatusType {
    use PGTransactionStatusType::*;
    let status = |Client { link, .. }: &Client| match link.server().transaction {
        _ if !link.is_open() => PQTRANS_UNKNOWN,
        _ if !link.is_idle() => PQTRANS_ACTIVE,
        Transaction::None => PQTRANS_IDLE,
        Transaction::Open => PQTRANS_INTRANS,
        Transaction::Failed => PQTRANS_INERROR,
        Transaction::Unknown => PQTRANS_UNKNOWN,
    };
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, PQTRANS_UNKNOWN, status) }
}

/// A setting that the server reports, such as "TimeZone", or NULL. It is valid until it changes.
///
/// "oxipq_version" gives the OXIPQ_VERSION of the library in use. Stock libpq gives NULL for it.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQparameterStatus(
    conn: *const PGconn,
    paramName: *const c_char,
) -> *const c_char {
    if conn.is_null() {
        // SAFETY: `paramName` is NULL or a C string.
        let answer = || launchers::answer(unsafe { c_str(paramName) }?);
        return entry(answer).unwrap_or(ptr::null_mut());
    }
    // SAFETY: `conn` is live, and `paramName` is NULL or a C string.
    unsafe {
        text(conn, |client| {
            let name = c_str(paramName)?;
            let reported = client.link.server().parameter(name);
            reported.or_else(|| own_parameter(client, name))
        })
    }
}

fn own_parameter<'a>(client: &'a Client, name: &CStr) -> Option<&'a CStr> {
    let version = concat!(env!("CARGO_PKG_VERSION"), "\0").as_bytes();
    match name.to_bytes() {
        b"oxipq_version" => CStr::from_bytes_with_nul(version).ok(),
        b"oxipq_sqlstate" => client.connector.sqlstate(),
        _ => None,
    }
}

/// The major version of the protocol: 3, or 0 on a bad connection.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQprotocolVersion(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { server_number(conn, |_| 3) }
}

/// The version of the protocol as major * 10000 + minor, or 0 on a bad connection.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfullProtocolVersion(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { server_number(conn, |server| 3_0000 + c_int::from(server.protocol_minor)) }
}

/// The version of the server, such as 180006 for 18.6, or 0 on a bad connection.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQserverVersion(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { server_number(conn, |server| server.version) }
}

/// Why the last call failed, in lines that end in newlines. It is valid until the next call.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQerrorMessage(conn: *const PGconn) -> *mut c_char {
    let message = |client: &Client| as_char_ptr(client.link.errors().as_c_str());
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, as_char_ptr(NULL_CONNECTION), message) }
}

/// The descriptor to wait on, or -1. It may change while connecting.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsocket(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe {
        read_client(conn, None, |client| {
            let is_pooled = client.connector.config().settings.pool > 0;
            client.link.on_socket_asked(is_pooled);
            client.connector.descriptor(&client.link)
        })
    }
    .unwrap_or(-1)
}

/// The process id of the server's backend, or 0 when not connected.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQbackendPID(conn: *const PGconn) -> c_int {
    let id = |Client { link, .. }: &Client| link.is_open().then_some(link.server().process_id);
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, None, id) }.unwrap_or(0)
}

/// 1 if the server wanted a password and there was none, so that prompting for one may help.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectionNeedsPassword(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, false, Client::needs_password) }.into()
}

/// 1 if the server asked for a password.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectionUsedPassword(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, false, Client::used_password) }.into()
}

/// 1 if the connection was authenticated through GSSAPI.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectionUsedGSSAPI(conn: *const PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, false, Client::used_gss) }.into()
}

/// # Safety
/// `conn` is NULL or live.
unsafe fn text(conn: *const PGconn, get: impl FnOnce(&Client) -> Option<&CStr>) -> *mut c_char {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, ptr::null_mut(), |client| as_char_ptr(get(client))) }
}

/// Returns 0 on a bad connection.
///
/// # Safety
/// `conn` is NULL or live.
unsafe fn server_number(conn: *const PGconn, get: impl FnOnce(&Server) -> c_int) -> c_int {
    let get = |Client { link, .. }: &Client| (!link.is_broken()).then(|| get(link.server()));
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, None, get) }.unwrap_or(0)
}

fn option(client: &Client, key: Key) -> Option<&CStr> {
    client.connector.config().options.get(key)
}
