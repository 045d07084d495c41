//! The byte stream to the server, in the clear or encrypted.

use std::io::IoSlice;
use std::os::fd::{AsRawFd, RawFd};

use bytes::BufMut;

use super::gss::{GssError, GssStream};
use super::monitor::Expiry;
use super::records::Seal;
use super::tls::{TlsError, TlsStream};
use crate::sys::errno::Errno;
use crate::sys::socket::Socket;

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum StreamError {
    #[error(
        "server closed the connection unexpectedly\n\
         \tThis probably means the server terminated abnormally\n\
         \tbefore or while processing the request."
    )]
    Closed,
    /// Unlike an end of file, a reset may mean that the server did not read all that we sent.
    #[error("{}", Self::Closed)]
    Reset,
    #[error("could not receive data from server: {0}")]
    Receive(Errno),
    #[error("could not send data to server: {0}")]
    Send(Errno),
    #[error("connection not open")]
    NotOpen,
    #[error("cannot allocate memory for input buffer")]
    InboxFull,
    #[error("cannot allocate memory for output buffer")]
    OutboxFull,
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error(transparent)]
    Gss(#[from] GssError),
    #[error("invalid socket")]
    InvalidSocket,
    #[error("select() failed: {0}")]
    Wait(Errno),
    #[error(transparent)]
    Timeout(#[from] Expiry),
    /// Pools take this beginning for a lost connection.
    #[error(
        "could not receive data from server: another process has used this connection since a fork\n\
         \tEach process needs a connection of its own."
    )]
    Forked,
    #[error(
        "server closed the connection unexpectedly\n\
         \tAnother process has closed this connection since a fork."
    )]
    ClosedSinceFork,
    #[error(
        "server closed the connection unexpectedly\n\
         \tThe session no longer meets target_session_attrs, so OXIPQ_FAILOVER has ended it.\n\
         \tThe command was not sent."
    )]
    Demoted,
}

impl StreamError {
    /// Whether a read that failed this way has lost the connection.
    pub(crate) fn is_fatal(&self) -> bool {
        use libc::{
            ECONNABORTED, EHOSTDOWN, EHOSTUNREACH, ENETDOWN, ENETRESET, ENETUNREACH, ETIMEDOUT,
        };
        match self {
            Self::Receive(Errno(code)) | Self::Tls(TlsError::Receive(Errno(code))) => [
                ECONNABORTED,
                EHOSTDOWN,
                EHOSTUNREACH,
                ENETDOWN,
                ENETRESET,
                ENETUNREACH,
                ETIMEDOUT,
            ]
            .contains(code),
            Self::Closed | Self::Reset | Self::Tls(_) | Self::Gss(_) => true,
            Self::Timeout(_) | Self::Forked | Self::ClosedSinceFork => true,
            _ => false,
        }
    }

    /// What a failed read means.
    pub(super) fn receiving(errno: Errno) -> Self {
        (Self::classify(errno, Self::Receive).err()).unwrap_or(Self::Receive(errno))
    }

    fn classify(errno: Errno, otherwise: fn(Errno) -> Self) -> Result<usize, Self> {
        match errno.0 {
            libc::EAGAIN => Ok(0),
            libc::EPIPE | libc::ECONNRESET => Err(Self::Reset),
            _ => Err(otherwise(errno)),
        }
    }
}

/// Reads and writes that never block. Where they would, they return 0.
pub(crate) trait Transfer {
    /// Appends to `into`, which must have room. End of file is an error.
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError>;

    /// Takes bytes from the front of `parts` and says how many. Those are never offered again.
    /// It takes fewer than all only when the socket is full or there are too many parts.
    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError>;

    /// Whether `read` has more to give that polling the descriptor would not reveal.
    fn holds_input(&self) -> bool {
        false
    }

    /// Whether a decryption layer's last read of the socket may have left bytes there, although
    /// `read` gave fewer than it had room for.
    fn was_socket_read_full(&mut self) -> bool {
        false
    }

    /// How many bytes a decryption layer has taken from the socket. A part of a record counts,
    /// although `read` gives nothing for it.
    fn ciphertext_received(&mut self) -> u64 {
        0
    }

    /// Whether bytes that `write` took have yet to reach the socket. Any `write`, even an empty
    /// one, tries to send them.
    fn holds_output(&self) -> bool {
        false
    }
}

impl Transfer for Socket {
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        match self.receive(into) {
            Ok(0) => Err(StreamError::Closed),
            Ok(count) => Ok(count),
            Err(errno) => StreamError::classify(errno, StreamError::Receive),
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        self.send(parts)
            .or_else(|errno| StreamError::classify(errno, StreamError::Send))
    }
}

pub(crate) enum Stream {
    Plain(Socket),
    Tls(TlsStream),
    Gss(GssStream),
}

impl Stream {
    pub(crate) fn socket(&self) -> &Socket {
        match self {
            Self::Plain(socket) => socket,
            Self::Tls(tls) => tls.socket(),
            Self::Gss(gss) => gss.socket(),
        }
    }

    pub(crate) fn tls(&self) -> Option<&TlsStream> {
        match self {
            Self::Tls(tls) if !tls.is_shut_down() => Some(tls),
            _ => None,
        }
    }

    /// Whether the stream is under GSSAPI, and its handshake is done.
    pub(crate) fn is_gss_encrypted(&self) -> bool {
        matches!(self, Self::Gss(gss) if gss.context().is_established())
    }

    /// Gives back the memory of a burst, once nothing is in flight.
    #[inline]
    pub(crate) fn shrink_when_idle(&mut self) {
        match self {
            Self::Plain(_) => {}
            Self::Tls(tls) => tls.shrink_when_idle(),
            Self::Gss(gss) => gss.shrink_when_idle(),
        }
    }
}

impl AsRawFd for Stream {
    fn as_raw_fd(&self) -> RawFd {
        self.socket().as_raw_fd()
    }
}

impl Transfer for Stream {
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        match self {
            Self::Plain(socket) => socket.read(into),
            Self::Tls(tls) => tls.read(into),
            Self::Gss(gss) => gss.read(into),
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        match self {
            Self::Plain(socket) => socket.write(parts),
            Self::Tls(tls) => tls.write(parts),
            Self::Gss(gss) => gss.write(parts),
        }
    }

    #[inline]
    fn holds_input(&self) -> bool {
        match self {
            Self::Plain(_) => false,
            Self::Tls(tls) => tls.holds_input(),
            Self::Gss(gss) => gss.holds_input(),
        }
    }

    fn was_socket_read_full(&mut self) -> bool {
        match self {
            Self::Plain(_) => false,
            Self::Tls(tls) => tls.wire().was_last_receive_full(),
            Self::Gss(gss) => gss.wire().was_last_receive_full(),
        }
    }

    fn ciphertext_received(&mut self) -> u64 {
        match self {
            Self::Plain(_) => 0,
            Self::Tls(tls) => tls.wire().received(),
            Self::Gss(gss) => gss.wire().received(),
        }
    }

    #[inline]
    fn holds_output(&self) -> bool {
        match self {
            Self::Plain(_) => false,
            Self::Tls(tls) => tls.holds_output(),
            Self::Gss(gss) => gss.holds_output(),
        }
    }
}
