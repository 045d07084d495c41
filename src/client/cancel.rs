//! Asking the server, over a second connection, to cancel what a session is running.

use std::ffi::c_int;
use std::io::{Cursor, IoSlice, Write};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use bytes::Buf;
use smallvec::SmallVec;

use super::Client;
use crate::connect::{Connector, Keepalive, PollStatus, Status, cancel_request};
use crate::conninfo;
use crate::link::{Lease, Link};
use crate::session::ErrorLog;
use crate::sys::address::SocketAddress;
use crate::sys::errno::Errno;
use crate::sys::memory::{OutOfMemory, try_box, try_concat};
use crate::sys::poll::{self, Interest};
use crate::sys::socket::Socket;

const BACKLOG_PAUSE: Duration = Duration::from_millis(10);

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("connection pointer is NULL")]
    NoConnection,
    #[error("connection not open")]
    NotOpen,
    #[error("no cancellation key received")]
    NoKey,
    #[error("cancel request is already being sent on this connection")]
    AlreadyStarted,
    #[error("invalid connection state, probably indicative of memory corruption")]
    NotStarted,
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// A cancel request that connects as its session did, with the same encryption.
pub(crate) struct CancelConnection {
    /// Boxed, so that making a request puts fewer copies of it on the stack.
    link: Box<Link>,
    /// `None` if the request could not be prepared. The error log then says why.
    connector: Option<Box<Connector>>,
    is_unstarted: bool,
}

impl CancelConnection {
    pub(crate) fn new(session: Option<&Client>) -> Result<Box<Self>, OutOfMemory> {
        Self::with(Self::connector_to(session))
    }

    // Neither step is inlined, so that their large frames do not add up: see test_stack.py.
    #[inline(never)]
    fn with(connector: Result<Box<Connector>, Error>) -> Result<Box<Self>, OutOfMemory> {
        let mut request = try_box(Self {
            link: try_box(Link::default())?,
            connector: None,
            is_unstarted: connector.is_ok(),
        })?;
        match connector {
            Ok(connector) => request.connector = Some(connector),
            Err(error) => _ = request.fail(error),
        }
        Ok(request)
    }

    #[inline(never)]
    fn connector_to(session: Option<&Client>) -> Result<Box<Connector>, Error> {
        let Client { link, connector } = session.ok_or(Error::NoConnection)?;
        link.socket().ok_or(Error::NotOpen)?;
        if link.server().cancel_key.is_empty() {
            return Err(Error::NoKey);
        }
        let request = cancel_request(link.server())?;
        connector.for_cancel(link, request)?.ok_or(Error::NotOpen)
    }

    pub(crate) fn status(&self) -> Status {
        match &self.connector {
            _ if self.is_unstarted => Status::Allocated,
            Some(connector) => connector.status(&self.link),
            None => Status::Bad,
        }
    }

    pub(crate) fn errors(&self) -> &ErrorLog {
        self.link.errors()
    }

    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        self.connector.as_ref()?.descriptor(&self.link)
    }

    pub(crate) fn start(&mut self) -> bool {
        let status = self.status();
        self.is_unstarted = false;
        match (status, &mut self.connector) {
            (Status::Allocated, Some(connector)) => connector.start(&mut self.link),
            (Status::Bad, _) | (_, None) => false,
            _ => self.fail(Error::AlreadyStarted),
        }
    }

    /// Never pauses for a callback, because the server sends no message on such a connection.
    pub(crate) fn poll(&mut self) -> PollStatus {
        if mem::take(&mut self.is_unstarted) {
            self.fail(Error::NotStarted);
        }
        match &mut self.connector {
            Some(connector) => connector.poll(&mut self.link).unwrap_or(PollStatus::Failed),
            None => PollStatus::Failed,
        }
    }

    pub(crate) fn send_and_wait(&mut self) -> bool {
        match (self.start(), &mut self.connector) {
            (true, Some(connector)) => matches!(connector.finish(&mut self.link), Ok(true)),
            _ => false,
        }
    }

    pub(crate) fn reset(&mut self) {
        if let Some(connector) = &mut self.connector {
            connector.abandon(&mut self.link);
        }
        // The link is reused, because the application may hold a pointer into its error log.
        self.link.reset();
        self.link.clear_errors();
        self.is_unstarted = true;
    }

    fn fail(&mut self, error: Error) -> bool {
        self.link.fail(error);
        self.link.mark_failed();
        false
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SendError {
    #[error("PQcancel() -- no cancel object supplied")]
    NoRequest,
    #[error("PQcancel() -- no cancellation key received")]
    NoKey,
    #[error("PQcancel() -- {0}() failed: ")]
    Call(&'static str, Errno),
    #[error("PQcancel() -- setsockopt({0}) failed: ")]
    SocketOption(&'static str, Errno),
    #[error("PQcancel() -- timeout expired\n")]
    Timeout,
}

/// The text of a [`SendError`]. It always fits inline, so a signal handler can make one.
type Message = SmallVec<[u8; 128]>;

impl SendError {
    /// Formats the error in at most `limit` bytes. It gives `errno` as a number, because `strerror`
    /// is not async-signal-safe.
    pub(crate) fn message(&self, limit: usize) -> Message {
        let mut buffer = [0; 128];
        let mut text = Cursor::new(buffer.as_mut_slice());
        _ = write!(text, "{self}");
        let has_room = text.position() < limit as u64;
        if let (Self::Call(_, Errno(code)) | Self::SocketOption(_, Errno(code)), true) =
            (self, has_room)
        {
            _ = write!(text, "error {code}");
            text.set_position(text.position().min(limit as u64 - 1));
            _ = writeln!(text);
        }
        let len = limit.min(text.position() as usize);
        Message::from_buf_and_len(buffer, len)
    }
}

/// An unencrypted cancel request, prepared so that even a signal handler can send it.
///
/// The first three fields lie where libpq had them before version 17, since old builds of ruby-pg
/// read them from there.
#[repr(C)]
pub(crate) struct PreparedCancel {
    address: SocketAddress,
    process_id: c_int,
    short_key: c_int,
    keepalive: Keepalive,
    connect_timeout: Option<Duration>,
    /// Empty if the server gave no key.
    packet: Vec<u8>,
    lease: Option<Lease>,
}

impl PreparedCancel {
    /// Returns `None` if the connection is not open, or without memory.
    pub(crate) fn new(client: &Client) -> Result<Option<Box<Self>>, conninfo::Error> {
        if client.link.socket().is_none() {
            return Ok(None);
        }
        // A connect over a Unix socket has not read these options, so they may still be bad.
        let config = client.connector.config();
        let keepalive = Keepalive::read(config).map_err(|error| config.options.explain(error))?;
        Ok(Self::with_keepalive(client, keepalive))
    }

    fn with_keepalive(client: &Client, keepalive: Keepalive) -> Option<Box<Self>> {
        let server = client.link.server();
        let short_key = server.cancel_key.first_chunk().copied();
        let packet = match short_key {
            None => Vec::new(),
            Some(_) => {
                let body = cancel_request(server).ok()?;
                try_concat(&[&(body.len() as u32 + 4).to_be_bytes(), &body]).ok()?
            }
        };
        let prepared = Self {
            address: client.connector.address(&client.link)?,
            process_id: server.process_id,
            short_key: short_key.map_or(0, c_int::from_be_bytes),
            keepalive,
            // A polling connect does not check this option, and a bad one must not stop a cancel.
            connect_timeout: client.connector.config().connect_timeout().ok().flatten(),
            packet,
            lease: client.link.lease(),
        };
        try_box(prepared).ok()
    }

    /// Returns once the server has acted on the request, so that it cannot hit a later query.
    pub(crate) fn send(&self) -> Result<(), SendError> {
        if self.packet.is_empty() {
            return Err(SendError::NoKey);
        }
        if !self.lease.as_ref().is_none_or(Lease::claim_for_cancel) {
            return Ok(());
        }
        let deadline = self
            .connect_timeout
            .and_then(|limit| Instant::now().checked_add(limit));
        let socket = self.connect(deadline)?;
        let mut unsent = self.packet.as_slice();
        while !unsent.is_empty() {
            wait(&socket, Interest::Write, deadline)?;
            match socket.send(&[IoSlice::new(unsent)]) {
                Err(Errno(libc::EAGAIN)) => {}
                sent => unsent.advance(sent.map_err(failed("send"))?),
            }
        }
        // The request has been sent, so it does not matter how the connection ends.
        wait(&socket, Interest::Read, deadline)?;
        _ = socket.receive(&mut [0].as_mut_slice());
        Ok(())
    }

    fn connect(&self, deadline: Option<Instant>) -> Result<Socket, SendError> {
        let socket = Socket::open(self.address.family()).map_err(failed("socket"))?;
        if !self.address.is_unix() {
            let applied = self.keepalive.apply(&socket);
            applied.map_err(|(name, errno)| SendError::SocketOption(name, errno))?;
        }
        while let Err(errno) = socket.connect(&self.address) {
            if errno != Errno(libc::EAGAIN) || !self.address.is_unix() {
                return Err(SendError::Call("connect", errno));
            }
            // The socket's backlog is full, and no event will say when it has room.
            if deadline.is_some_and(|deadline| deadline <= Instant::now()) {
                return Err(SendError::Timeout);
            }
            poll::pause(BACKLOG_PAUSE);
        }
        wait(&socket, Interest::Write, deadline)?;
        match socket.take_error() {
            Ok(None) => Ok(socket),
            Ok(Some(errno)) | Err(errno) => Err(SendError::Call("connect", errno)),
        }
    }
}

fn failed(call: &'static str) -> impl Fn(Errno) -> SendError {
    move |errno| SendError::Call(call, errno)
}

/// This only polls and reads the clock, which are both async-signal-safe.
fn wait(socket: &Socket, interest: Interest, deadline: Option<Instant>) -> Result<(), SendError> {
    let is_ready = poll::wait(socket.as_raw_fd(), interest, deadline).map_err(failed("poll"))?;
    is_ready.then_some(()).ok_or(SendError::Timeout)
}

impl Client {
    /// `PQrequestCancel`, whose failure replaces the error log.
    pub(crate) fn request_cancel(&mut self) -> bool {
        let cancel = PreparedCancel::new(self).ok().flatten();
        let message: &[u8] = match cancel.map(|cancel| cancel.send()) {
            Some(Ok(())) => return true,
            Some(Err(error)) => &error.message(usize::MAX),
            None if self.link.socket().is_none() => {
                b"PQrequestCancel() -- connection is not open\n"
            }
            None => b"out of memory",
        };
        self.link.replace_errors(message);
        false
    }
}

#[cfg(test)]
mod tests {
    use static_assertions::assert_impl_all;

    // `PQcancel` may run in any number of threads and signal handlers at once.
    assert_impl_all!(super::PreparedCancel: Send, Sync);
}
