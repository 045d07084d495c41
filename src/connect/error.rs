//! Why a connect fails, and where.

use std::ffi::CStr;
use std::fmt::{self, Display};

use crate::conninfo::{self, Host, HostKind};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::address::{LONGEST_SOCKET_PATH, LookupError};
use crate::sys::errno::Errno;
use crate::sys::memory::OutOfMemory;
use crate::sys::user::UserError;
use crate::text::message::Text;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("could not translate host name \"{0}\" to address: {1}")]
    UnknownHost(Text, LookupError),
    #[error("could not translate host name \"{0}\" to address: {1}")]
    LookupNotStarted(Text, Errno),
    #[error("could not translate host name \"{0}\" to address: timeout expired")]
    LookupTimeout(Text),
    #[error("could not parse network address \"{0}\": {1}")]
    InvalidAddress(Text, LookupError),
    #[error("Unix-domain socket path \"{0}\" is too long (maximum {LONGEST_SOCKET_PATH} bytes)")]
    PathTooLong(Text),

    #[error("could not create socket: {0}")]
    NoSocket(Errno),
    #[error("could not set socket to TCP no delay mode: {0}")]
    NoDelay(Errno),
    #[error("setsockopt({0}) failed: {1}")]
    SocketOption(&'static str, Errno),
    #[error("could not get socket error status: {0}")]
    SocketStatus(Errno),
    #[error("{0}\n\tIs the server running locally and accepting connections on that socket?")]
    LocalConnect(Errno),
    #[error("{0}\n\tIs the server running on that host and accepting TCP/IP connections?")]
    TcpConnect(Errno),
    #[error("could not get peer credentials: {0}")]
    PeerCredentials(Errno),
    #[error("requirepeer specifies \"{wanted}\", but actual peer user name is \"{actual}\"")]
    WrongPeer { wanted: Text, actual: Text },
    #[error("timeout expired")]
    Timeout,
    #[error("timeout expired\n\tOXIPQ_FAILOVER gave up early, after a recent timeout.")]
    StillSilent,
    #[error("no answer yet, so the next address is tried as well")]
    Silent,
    #[error("select() failed: {0}")]
    Wait(Errno),
    #[error("could not create socket to wait on: {0}")]
    Waker(Errno),

    #[error("expected authentication request from server, but received {0}")]
    NotARequest(Text),
    #[error("received invalid {0}")]
    Invalid(&'static str),
    #[error("password retrieved from file \"{0}\"")]
    PasswordFromFile(Text),
    #[error("unexpected message from server during startup")]
    ResultDuringStartup,
    #[error("unexpected response from server")]
    ReplyToCancel,
    #[error("invalid connection state, probably indicative of memory corruption")]
    InvalidState,

    #[error(transparent)]
    Option(#[from] conninfo::Error),
    #[error(transparent)]
    User(#[from] UserError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// The start of the errors about one host, at this numeric address.
pub(super) struct ErrorPrefix<'a>(pub(super) &'a Host, pub(super) &'a CStr);

impl Display for ErrorPrefix<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(host, ip) = *self;
        let (name, port) = (Text::from(host.name()), Text::from(host.port_text()));
        out.write_str("connection to server ")?;
        match (host.kind(), host.port()) {
            (HostKind::UnixSocket, Ok(port)) => {
                let file = Text::of(format_args!("/.s.PGSQL.{port}"));
                write!(out, "on socket \"{name}{file}\"")
            }
            (HostKind::Address, _) => {
                write!(out, "at \"{}\", port {port}", Text::from(&*host.hostaddr))
            }
            _ if host.name() == ip => write!(out, "at \"{name}\", port {port}"),
            _ => write!(out, "at \"{name}\" ({}), port {port}", Text::from(ip)),
        }?;
        out.write_str(" failed: ")
    }
}

/// Fails a connect whose stage lacks its host, attempt or socket.
pub(super) fn invalid_state(link: &mut Link) -> Logged {
    link.fail(Error::InvalidState)
}
