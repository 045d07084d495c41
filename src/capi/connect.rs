//! Opening, resetting and closing connections.

use std::ffi::{c_char, c_int};
use std::ptr;

use super::boundary::{c_str, entry};
use super::connection::{Conn, OwnedConn, PGconn, on_conn, read_client};
use super::conninfo::{PQconninfoOption, options_array};
use super::events::fire_conn_reset;
use super::oauth;
use crate::client::connect::{self, Ping};
use crate::client::{Client, Handle};
use crate::connect::{Connector, Mode, PollStatus};
use crate::conninfo::{Config, Error, Login, Options};
use crate::sys::poll::Interest;

/// What a polling call wants next.
#[repr(C)]
pub enum PostgresPollingStatusType {
    PGRES_POLLING_FAILED = 0,
    /// Call again once the socket is readable.
    PGRES_POLLING_READING,
    /// Call again once the socket is writable.
    PGRES_POLLING_WRITING,
    PGRES_POLLING_OK,
    /// Never returned.
    #[allow(dead_code)]
    PGRES_POLLING_ACTIVE,
}

impl From<PollStatus> for PostgresPollingStatusType {
    fn from(status: PollStatus) -> Self {
        match status {
            PollStatus::Failed => Self::PGRES_POLLING_FAILED,
            PollStatus::Pending(Interest::Read) => Self::PGRES_POLLING_READING,
            PollStatus::Pending(_) => Self::PGRES_POLLING_WRITING,
            PollStatus::Done => Self::PGRES_POLLING_OK,
        }
    }
}

/// What PQping() found.
#[repr(C)]
pub enum PGPing {
    /// The server accepts connections, though perhaps not with these credentials.
    PQPING_OK,
    /// It is starting up, shutting down or recovering.
    PQPING_REJECT,
    /// It could not be reached.
    PQPING_NO_RESPONSE,
    /// The options were invalid, or there was no memory.
    PQPING_NO_ATTEMPT,
}

/// Connects with a keyword string or a URI, and waits for the outcome.
///
/// Check PQstatus(), and call PQfinish() whatever it says. Returns NULL only without memory.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectdb(conninfo: *const c_char) -> *mut PGconn {
    // SAFETY: `conninfo` is NULL or a C string.
    entry(|| into_raw_conn(open(unsafe { from_string(conninfo) }, Mode::Blocking)))
}

/// Like PQconnectdb(), with two arrays that end at the first NULL keyword. If `expand_dbname` is
/// not 0, the first "dbname" may itself be a connection string.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectdbParams(
    keywords: *const *const c_char,
    values: *const *const c_char,
    expand_dbname: c_int,
) -> *mut PGconn {
    // SAFETY: each array is NULL, or holds NULLs and C strings up to the first NULL keyword.
    let options = || unsafe { from_arrays(keywords, values, expand_dbname) };
    entry(|| into_raw_conn(open(options(), Mode::Blocking)))
}

/// Like PQconnectdb(), with a fixed set of options. NULL or "" means the default. `dbName` may be
/// a connection string, and `pgtty` is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetdbLogin(
    pghost: *const c_char,
    pgport: *const c_char,
    pgoptions: *const c_char,
    pgtty: *const c_char,
    dbName: *const c_char,
    login: *const c_char,
    pwd: *const c_char,
) -> *mut PGconn {
    _ = pgtty;
    // SAFETY: each argument is NULL or a C string.
    let login = unsafe {
        Login {
            host: c_str(pghost),
            port: c_str(pgport),
            options: c_str(pgoptions),
            dbname: c_str(dbName),
            user: c_str(login),
            password: c_str(pwd),
        }
    };
    entry(|| into_raw_conn(open(Options::from_login(&login), Mode::Blocking)))
}

/// Begins PQconnectdb() without waiting. Unless PQstatus() is CONNECTION_BAD, wait until PQsocket()
/// is writable, and call PQconnectPoll().
///
/// Host names are still looked up with blocking calls, and connect_timeout is ignored, unless the
/// environment has OXIPQ_ASYNC_CONNECT=1.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectStart(conninfo: *const c_char) -> *mut PGconn {
    // SAFETY: `conninfo` is NULL or a C string.
    entry(|| into_raw_conn(start(unsafe { from_string(conninfo) }, Mode::Polling)))
}

/// PQconnectStart() with the arguments of PQconnectdbParams().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectStartParams(
    keywords: *const *const c_char,
    values: *const *const c_char,
    expand_dbname: c_int,
) -> *mut PGconn {
    // SAFETY: each array is NULL, or holds NULLs and C strings up to the first NULL keyword.
    let options = || unsafe { from_arrays(keywords, values, expand_dbname) };
    entry(|| into_raw_conn(start(options(), Mode::Polling)))
}

/// Continues a connect. Ask PQsocket() anew before each wait: it may have changed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconnectPoll(conn: *mut PGconn) -> PostgresPollingStatusType {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, PollStatus::Failed, |conn| connect::poll(conn)) }.into()
}

/// Closes the connection and frees it. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfinish(conn: *mut PGconn) {
    // SAFETY: `conn` is NULL or live and exclusive, and the application does not use it again.
    entry(|| drop(unsafe { OwnedConn::from_raw(conn) }));
}

/// Closes the connection, connects again with the same options, and waits for the outcome.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQreset(conn: *mut PGconn) {
    let reset = |conn: &mut Conn<'_>| {
        if restart(conn, Mode::Blocking) && connect::finish(conn) {
            fire_conn_reset(conn);
        }
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, (), reset) }
}

/// Begins PQreset() without waiting. Returns 1 if PQresetPoll() is to follow, and 0 on failure.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresetStart(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, false, |conn| restart(conn, Mode::Polling)) }.into()
}

/// PQconnectPoll() for a reset.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresetPoll(conn: *mut PGconn) -> PostgresPollingStatusType {
    let poll = |conn: &mut Conn<'_>| {
        let status = connect::poll(conn);
        if status == PollStatus::Done {
            fire_conn_reset(conn);
        }
        status
    };
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_conn(conn, PollStatus::Failed, poll) }.into()
}

/// Tells whether a server is up. The user, password and database need not be valid.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQping(conninfo: *const c_char) -> PGPing {
    // SAFETY: `conninfo` is NULL or a C string.
    entry(|| ping(unsafe { from_string(conninfo) }))
}

/// PQping() with the arguments of PQconnectdbParams().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQpingParams(
    keywords: *const *const c_char,
    values: *const *const c_char,
    expand_dbname: c_int,
) -> PGPing {
    // SAFETY: each array is NULL, or holds NULLs and C strings up to the first NULL keyword.
    entry(|| ping(unsafe { from_arrays(keywords, values, expand_dbname) }))
}

/// The options that a connection uses, to free with PQconninfoFree(). NULL without memory.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQconninfo(conn: *mut PGconn) -> *mut PQconninfoOption {
    let options = |client: &Client| options_array(&client.connector.config().options);
    // SAFETY: `conn` is NULL or live.
    unsafe { read_client(conn, ptr::null_mut(), options) }
}

/// # Safety
/// `conninfo` is NULL or a C string.
unsafe fn from_string(conninfo: *const c_char) -> Result<Options, Error> {
    // SAFETY: `conninfo` is NULL or a C string.
    let text = unsafe { c_str(conninfo) }.ok_or(Error::NullString)?;
    Options::from_string(text.to_bytes())
}

/// # Safety
/// Each array is NULL, or holds NULLs and C strings up to the first NULL keyword.
unsafe fn from_arrays(
    keywords: *const *const c_char,
    values: *const *const c_char,
    expand_dbname: c_int,
) -> Result<Options, Error> {
    // SAFETY: neither array is read past the first NULL keyword, and each item is a C string.
    let item = |array: *const *const c_char, index| unsafe {
        (!array.is_null()).then(|| c_str(*array.add(index)))?
    };
    let pairs = (0..).map_while(|index| Some((item(keywords, index)?, item(values, index))));
    Options::from_pairs(pairs, expand_dbname != 0)
}

// Not inlined, so that its large frame is gone before the connect starts: see test_stack.py.
#[inline(never)]
fn connector_for(options: Result<Options, Error>) -> Option<Box<Connector>> {
    Connector::new(Config::new(options)).ok()
}

fn start(options: Result<Options, Error>, mode: Mode) -> Option<OwnedConn> {
    let mut conn = OwnedConn::new(connector_for(options)?)?;
    conn.handle().client().connector.mode = mode;
    conn.handle().client().start();
    Some(conn)
}

fn open(options: Result<Options, Error>, mode: Mode) -> Option<OwnedConn> {
    let mut conn = start(options, mode)?;
    connect::finish(&mut conn.handle());
    Some(conn)
}

fn restart(conn: &mut Conn<'_>, mode: Mode) -> bool {
    oauth::end_flow(conn);
    let client = conn.client();
    client.link.note_reset();
    client.close();
    client.connector.read_password_file_again();
    client.connector.mode = mode;
    client.start()
}

fn ping(options: Result<Options, Error>) -> PGPing {
    match open(options, Mode::Ping).map(|mut conn| conn.handle().client().ping_outcome()) {
        Some(Ping::Accepting) => PGPing::PQPING_OK,
        Some(Ping::NotReady) => PGPing::PQPING_REJECT,
        Some(Ping::NoResponse) => PGPing::PQPING_NO_RESPONSE,
        Some(Ping::NoAttempt) | None => PGPing::PQPING_NO_ATTEMPT,
    }
}

fn into_raw_conn(conn: Option<OwnedConn>) -> *mut PGconn {
    conn.map_or(ptr::null_mut(), OwnedConn::into_raw)
}
