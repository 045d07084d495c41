//! What `connect` needs of a link before the first ReadyForQuery. Until the login has succeeded,
//! `connect` parses the server's messages itself.

use std::fmt::Display;

use super::{Link, State};
use crate::conninfo::{Redactor, Settings};
use crate::protocol::backend::{HEADER_LEN, tag};
use crate::protocol::frontend::AuthenticationReply;
use crate::protocol::reader::{Malformed, Reader};
use crate::protocol::trace::Negotiation;
use crate::session::{Logged, Reply};
use crate::sys::socket::Socket;
use crate::transport::gss::GssStream;
use crate::transport::tls::TlsStream;
use crate::transport::{ReadPolicy, Stream, StreamError, WritePolicy};

impl Link {
    /// Logs the start of a line, which the next error completes.
    pub(crate) fn log_error_prefix(&mut self, prefix: impl Display) {
        self.session.errors.push_unended(prefix);
    }

    /// Logs a line of the server's that is not an ErrorResponse.
    pub(crate) fn log_server_line(&mut self, line: &[u8]) -> Logged {
        self.session.errors.push_bytes(line);
        self.session.errors.push_bytes(b"\n")
    }

    /// Stands for a failure that is in the error log already.
    pub(crate) fn earlier_failure(&mut self) -> Logged {
        self.session.errors.earlier_failure()
    }

    /// What words the errors while a connect is under way.
    pub(crate) fn redactor(&mut self) -> &mut Option<Redactor> {
        &mut self.session.errors.redactor
    }

    /// Names a likely cause, which is shown after the errors if the connect fails.
    // Not inlined, so that a connect that succeeds does not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(crate) fn hint(&mut self, hint: Option<impl Display>) {
        if let (Some(redactor), Some(hint)) = (self.redactor(), hint) {
            redactor.add_hint(&hint);
        }
    }

    /// Completes the message of a connect that has failed. Without memory, it stays as it is.
    #[inline(never)]
    pub(crate) fn finish_errors(&mut self) {
        if let Some(redactor) = self.redactor().take()
            && let Ok(message) = redactor.finish(self.errors().text())
            && message != self.errors().text()
        {
            self.replace_errors(&message);
        }
    }

    pub(crate) fn set_stream(&mut self, stream: Stream) {
        self.channel.stream = Some(stream);
    }

    /// Takes the socket out of an unencrypted stream, so that an encrypted one can be built on it.
    pub(crate) fn take_socket(&mut self) -> Option<Socket> {
        match self.channel.stream.take()? {
            Stream::Plain(socket) => Some(socket),
            Stream::Tls(_) | Stream::Gss(_) => None,
        }
    }

    /// The TLS stream, for its handshake.
    pub(crate) fn tls_mut(&mut self) -> Option<&mut TlsStream> {
        match &mut self.channel.stream {
            Some(Stream::Tls(tls)) => Some(tls),
            _ => None,
        }
    }

    /// The GSSAPI stream, for its handshake.
    pub(crate) fn gss_mut(&mut self) -> Option<&mut GssStream> {
        match &mut self.channel.stream {
            Some(Stream::Gss(gss)) => Some(gss),
            _ => None,
        }
    }

    pub(crate) fn set_protocol_minor(&mut self, minor: u16) {
        self.session.server.protocol_minor = minor;
    }

    /// The bytes that have been read and not yet consumed.
    pub(crate) fn unparsed_input(&self) -> &[u8] {
        self.channel.inbox.unparsed()
    }

    /// Consumes and traces the one byte that answers an SSLRequest or a GSSENCRequest.
    pub(crate) fn consume_negotiation_reply(&mut self, request: Negotiation, reply: u8) {
        self.channel.inbox.advance(1);
        if let Some(trace) = &mut self.session.trace {
            trace.negotiated(request, reply);
        }
        self.write_trace();
    }

    /// Consumes and traces the first message of the input, which has this type and body.
    pub(crate) fn consume_startup_message(&mut self, kind: u8, body: &[u8]) {
        self.channel.inbox.advance(HEADER_LEN + body.len());
        // Stock leaves AuthenticationOk out of the trace.
        let is_shown = kind != tag::AUTHENTICATION || !body.starts_with(&[0; 4]);
        if let Some(trace) = self.session.trace.as_mut().filter(|_| is_shown) {
            trace.received(kind, body, false);
        }
        self.write_trace();
    }

    /// Answers an authentication request, and keeps no copy of the password or token.
    pub(crate) fn send_authentication_reply(&mut self, body: &[u8]) -> Result<(), Logged> {
        let sent = self.send(&AuthenticationReply(body), WritePolicy::Now);
        self.channel.outbox.wipe();
        sent.map(drop)
    }

    /// Adds the server's ErrorResponse to the error log, and records its SQLSTATE.
    pub(crate) fn log_error_response(&mut self, body: &[u8]) -> Result<(), Malformed> {
        self.session.on_error(&mut Reader::new(body))
    }

    /// From here on, [`Self::parse`] handles the server's messages.
    pub(crate) fn mark_authenticated(&mut self) {
        self.session.await_ready();
    }

    /// The next reply, if it has been parsed already.
    pub(crate) fn take_parsed_reply(&mut self) -> Option<Reply> {
        (!self.session.is_busy()).then(|| self.session.take_reply())
    }

    /// Reads all that has arrived, because an edge-triggered caller gets no second event for input
    /// that is left in the socket. `inspect` sees a failure before it is logged.
    pub(crate) fn read_during_startup(
        &mut self,
        inspect: impl FnOnce(&StreamError),
    ) -> Result<(), Logged> {
        let read = self.channel.read(ReadPolicy::UntilBacklogIsFull);
        (read.map(drop).inspect_err(inspect)).map_err(|error| self.on_stream_error(error))
    }

    /// Reads once, and returns a failure without logging it. A cancel request succeeds when the
    /// server closes the stream.
    pub(crate) fn read_expecting_close(&mut self) -> Result<bool, StreamError> {
        self.channel.read(ReadPolicy::Once)
    }

    /// Ends the start-up in success.
    pub(crate) fn open(&mut self, settings: &Settings) -> Result<(), Logged> {
        self.channel
            .watch_for_forks()
            .map_err(|error| self.fail(error))?;
        let has_timeout = settings.reply_timeout.or(settings.query_timeout).is_some();
        if has_timeout || settings.log.is_some() {
            self.add_observer(settings)
                .map_err(|error| self.fail(error))?;
        }
        if self.pipelines_begin || self.statement_cache > 0 {
            let allowed = self.session.allow_shortcuts(self.pipelines_begin);
            allowed.map_err(|error| self.fail(error))?;
        }
        self.state = State::Open;
        Ok(())
    }

    /// Ends the start-up in failure. The stream stays, as an event loop may still be watching it.
    pub(crate) fn mark_failed(&mut self) {
        if !self.is_broken() {
            self.has_failed_to_start = !self.is_open();
            self.state = State::Closed;
        }
    }
}
