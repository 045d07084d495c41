//! The cancel requests that the timeouts send, from a thread of their own.

use std::time::Instant;

use super::attempt::Context;
use super::encryption::Method;
use super::route::Route;
use super::stage::{AttemptStage, Stage};
use super::{Connector, Mode, PollStatus, Purpose};
use crate::conninfo::{Config, Host};
use crate::link::Link;
use crate::session::{Logged, Server};
use crate::sys::address::SocketAddress;
use crate::sys::memory::{Arc, OutOfMemory, try_box, try_concat, try_to_vec};
use crate::sys::poll::{self, Interest};
use crate::transport::tls::{Passphrase, TlsError};
use crate::transport::{Cancel, Cancelled, Limits, Stream, StreamError};

/// A CancelRequest has this code where a start-up packet has its protocol version.
const CANCEL_CODE: u32 = 1234 << 16 | 5678;

pub(crate) fn cancel_request(server: &Server) -> Result<Vec<u8>, OutOfMemory> {
    let (code, process) = (CANCEL_CODE.to_be_bytes(), server.process_id.to_be_bytes());
    try_concat(&[&code, &process, &server.cancel_key])
}

/// Follows the opening of the link.
// Not inlined, so that its frame is not on the stack during the connect: see test_stack.py.
#[inline(never)]
pub(super) fn start_timeouts(cx: &mut Context<'_>) -> Result<(), Logged> {
    let limits = Limits {
        reply: cx.config.settings.reply_timeout,
        query: cx.config.settings.query_timeout,
    };
    let (Some(variable), Purpose::Session) = (limits.variable(), cx.purpose) else {
        return Ok(());
    };
    let target = Target::of(cx).map_err(|error| cx.link.fail(error))?;
    let started = cx.link.start_timeouts(limits, target);
    started.map_err(|errno| {
        cx.link
            .fail(format_args!("could not set up {variable}: {errno}"))
    })
}

/// All that it takes to cancel a session's command, without its handle.
struct Target {
    config: Arc<Config>,
    host: Host,
    address: SocketAddress,
    encryption: Method,
    passphrase: Passphrase,
    /// `None` if the server gave no key.
    request: Option<Vec<u8>>,
    is_direct: bool,
}

impl Target {
    fn of(cx: &Context<'_>) -> Result<Box<Self>, OutOfMemory> {
        let server = cx.link.server();
        let has_key = !server.cancel_key.is_empty();
        try_box(Self {
            config: cx.config.clone(),
            host: cx.host.copy_without_password()?,
            address: cx.attempt.address,
            encryption: match cx.link.stream() {
                Some(Stream::Tls(_)) => Method::Tls,
                Some(Stream::Gss(_)) => Method::Gss,
                Some(Stream::Plain(_)) | None => Method::Plain,
            },
            passphrase: match cx.attempt.login.passphrase.clone() {
                // Nobody expects a prompt in the middle of a query.
                Some(Passphrase::Prompt) | None => Passphrase::Withheld,
                Some(passphrase) => passphrase,
            },
            request: has_key.then(|| cancel_request(server)).transpose()?,
            is_direct: server.looks_direct(),
        })
    }

    fn connector(&self) -> Option<Box<Connector>> {
        let purpose = Purpose::Cancel {
            address: self.address,
            request: try_to_vec(self.request.as_deref()?).ok()?,
            passphrase: self.passphrase.clone(),
            // The key must have the session's protection, whatever the options would fall back to.
            encryption: Some(self.encryption),
            // The timeouts are stopped before a backend is kept.
            lease: None,
        };
        let route = Route::to_host(&self.config, Some(&self.host)).ok()?;
        Connector::with(self.config.clone(), purpose, route).ok()
    }
}

impl Cancel for Target {
    fn address(&self) -> &SocketAddress {
        &self.address
    }

    fn needs_session(&self) -> bool {
        !self.is_direct
    }

    fn send(&self, deadline: Instant, is_wanted: &dyn Fn() -> bool) -> Cancelled {
        let Some(mut connector) = self.connector().filter(|_| Instant::now() < deadline) else {
            return Cancelled::NotSent;
        };
        // This thread keeps to its own deadline, so it needs no waker.
        connector.mode = Mode::Blocking;
        let link = &mut Link::default();
        let mut interest = connector.start(link).then_some(Interest::Write);
        while interest.is_some_and(|interest| is_ready(link, interest, deadline)) && is_wanted() {
            interest = match connector.poll(link) {
                Ok(PollStatus::Pending(interest)) => Some(interest),
                _ => None,
            };
            if matches!(connector.stage, Stage::At(AttemptStage::Cancelling)) {
                return await_close(link, deadline);
            }
        }
        Cancelled::NotSent
    }
}

fn is_ready(link: &Link, interest: Interest, deadline: Instant) -> bool {
    let is_ready = |fd| poll::wait(fd, interest, Some(deadline)) == Ok(true);
    link.socket().is_some_and(is_ready) && Instant::now() < deadline
}

/// The server closes the socket once it has acted on the request.
fn await_close(link: &mut Link, deadline: Instant) -> Cancelled {
    use TlsError::{Closed, Truncated};
    while is_ready(link, Interest::Read, deadline) {
        match link.read_expecting_close() {
            Ok(false) => {}
            // Pgpool-II sends no TLS alert first.
            Err(StreamError::Closed | StreamError::Tls(Closed | Truncated)) => {
                return Cancelled::Confirmed;
            }
            Ok(true) | Err(_) => break,
        }
    }
    Cancelled::Unconfirmed
}
