//! A session joined to a channel: sends what the one admits, and feeds it what the other reads.
//! Every failure goes into the session's error log here.

mod commands;
mod copy;
mod replies;

use std::ffi::c_int;
use std::fmt::Display;
use std::io::Write;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

pub use commands::Command;
pub use copy::Queued;

use crate::protocol::frontend::{MAX_MESSAGE_LEN, Request, Signal};
use crate::session::{Logged, Notice, Session, Trace};
use crate::sys::poll::Interest;
use crate::sys::stdio::CFile;
use crate::transport::tls::TlsStream;
use crate::transport::{Channel, Flushed, ReadPolicy, StreamError, Urgency};

/// The outcome of a step that may stop early with a notice. Deliver that with no borrow held, and
/// take the same step again.
pub type Resumable<T> = Result<T, Notice>;

#[derive(Debug, Default)]
enum State {
    /// Starting up, or not yet begun.
    #[default]
    Opening,
    Open,
    /// The server is gone, but the replies that arrived before that are still being handed out.
    Lost(StreamError),
    Closed,
}

#[derive(Debug, thiserror::Error)]
#[error("message of {0} bytes was not sent, because the server accepts at most {MAX_MESSAGE_LEN}")]
struct TooLong(u64);

#[derive(Clone, Copy, Debug)]
enum SendError {
    /// Nothing was queued.
    TooLong(Logged),
    /// Nothing was queued, but a later try may succeed.
    NoRoom(Logged),
    /// The request was taken, and then the stream failed.
    Stream(Logged),
}

impl From<SendError> for Logged {
    fn from(error: SendError) -> Self {
        let (SendError::TooLong(logged) | SendError::NoRoom(logged) | SendError::Stream(logged)) =
            error;
        logged
    }
}

#[derive(Default)]
pub struct Link {
    pub session: Session,
    pub channel: Channel,
    state: State,
    has_reported_write_failure: bool,
    /// The peer may be anybody, so nothing more that it says is believed.
    has_failed_to_start: bool,
    trace_file: Option<CFile>,
}

impl Link {
    /// Whether queries may be sent.
    #[inline]
    pub fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    /// Whether the status is `CONNECTION_BAD`.
    #[inline]
    pub fn is_broken(&self) -> bool {
        matches!(self.state, State::Lost(_) | State::Closed)
    }

    pub fn socket(&self) -> Option<RawFd> {
        self.channel.stream.as_ref().map(AsRawFd::as_raw_fd)
    }

    pub fn tls(&self) -> Option<&TlsStream> {
        self.channel.stream.as_ref()?.tls()
    }

    /// Drops the stream and all that was learnt through it, ready for another.
    pub fn reset(&mut self) {
        self.disconnect();
        self.channel.reset();
        self.has_reported_write_failure = false;
        self.has_failed_to_start = false;
        self.session.reset();
        self.state = State::Opening;
    }

    /// Refuses a result whose rows have a net size of more than `bytes`.
    pub fn limit_results(&mut self, bytes: Option<usize>) {
        self.session.limit_results(bytes);
        self.channel.result_limit = bytes;
    }

    /// Ends the start-up.
    pub fn mark_open(&mut self) {
        self.state = State::Open;
    }

    /// Ends the start-up in failure. The stream stays, as an event loop may still be watching it.
    pub fn mark_failed(&mut self) {
        if !self.is_broken() {
            self.has_failed_to_start = !self.is_open();
            self.state = State::Closed;
        }
    }

    /// Drops the stream and whatever is buffered, in either direction.
    pub fn disconnect(&mut self) {
        self.channel.disconnect();
        self.session.forget_commands();
        self.state = State::Closed;
    }

    /// Says goodbye if the server is listening, and leaves nothing of the connection behind.
    pub fn close(&mut self) {
        if self.is_open() {
            // The server will notice the end of the stream anyway.
            _ = self.send(&Signal::Terminate, Urgency::Now);
        }
        self.reset();
        self.channel.is_nonblocking = false;
        self.session.errors.clear();
        self.state = State::Closed;
    }

    #[cold]
    pub fn fail(&mut self, error: impl Display) -> Logged {
        self.session.errors.push(error)
    }

    /// Begins a new request's error log, unless earlier commands may still add to the old one.
    #[inline]
    pub fn clear_old_errors(&mut self) {
        if !self.session.has_commands() || matches!(self.state, State::Lost(_)) {
            self.session.errors.clear();
        }
    }

    #[inline]
    pub fn send(&mut self, request: &impl Request, urgency: Urgency) -> Result<Flushed, Logged> {
        Ok(self.try_send(request, urgency)?)
    }

    /// Like [`Self::send`], but says what became of a request that failed.
    #[inline]
    fn try_send(&mut self, request: &impl Request, urgency: Urgency) -> Result<Flushed, SendError> {
        let extent = request.extent();
        if extent.largest_message > MAX_MESSAGE_LEN {
            return Err(SendError::TooLong(
                self.fail(TooLong(extent.largest_message)),
            ));
        }
        if let Some(trace) = &mut self.session.trace {
            trace.sent(request);
            self.flush_trace();
        }
        let sent = self.channel.send(request, extent, urgency);
        sent.map_err(|error| match error {
            StreamError::OutboxFull => SendError::NoRoom(self.fail(error)),
            _ => SendError::Stream(self.on_stream_error(error)),
        })
    }

    #[inline]
    pub fn flush(&mut self) -> Result<Flushed, Logged> {
        self.channel
            .flush()
            .map_err(|error| self.on_stream_error(error))
    }

    /// Flushes everything, waiting if need be even in non-blocking mode.
    pub fn flush_all(&mut self) -> Result<(), Logged> {
        while self.flush()? == Flushed::Partly {
            self.wait(Interest::Either, None)?;
        }
        Ok(())
    }

    /// Says whether anything had arrived.
    pub fn read(&mut self, policy: ReadPolicy) -> Result<bool, Logged> {
        self.channel
            .read(policy)
            .map_err(|error| self.on_stream_error(error))
    }

    /// Says whether the stream became ready before `deadline`.
    pub fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Logged> {
        self.channel
            .wait(interest, deadline)
            .map_err(|error| self.on_stream_error(error))
    }

    /// Blocks until there may be more to parse. A flush counts, because it reads whenever the
    /// socket is full, and the server need not send anything after that.
    fn flush_or_await_input(&mut self) -> Result<(), Logged> {
        if self.channel.has_unsent() && self.channel.write_failure().is_none() {
            return self.flush_all();
        }
        self.await_input()
    }

    fn await_input(&mut self) -> Result<(), Logged> {
        if let State::Lost(cause) = &self.state
            && self.session.errors.unreported().is_empty()
        {
            // The results that were handed out since have cleared it from the log.
            return Err(self.session.errors.push(cause));
        }
        if self.channel.may_have_input() && self.read(ReadPolicy::Once)? {
            return Ok(());
        }
        self.wait(Interest::Read, None)?;
        self.read(ReadPolicy::Once).map(drop)
    }

    #[cold]
    fn on_stream_error(&mut self, error: StreamError) -> Logged {
        if !error.is_fatal() {
            return self.fail(error);
        }
        let cause = self.channel.lose_stream(error);
        let logged = self.fail(&cause);
        self.state = if self.session.is_idle() {
            State::Closed
        } else {
            State::Lost(cause)
        };
        logged
    }

    /// `PQconsumeInput`: buffers, and parses nothing.
    pub fn consume_input(&mut self) -> Result<(), Logged> {
        if self.channel.is_nonblocking || self.channel.outbox.is_overdue() {
            self.flush()?;
        }
        self.read(ReadPolicy::UntilBacklogIsFull).map(drop)
    }

    /// Changes the mode, which is only possible with nothing left to send.
    pub fn set_nonblocking(&mut self, is_nonblocking: bool) -> bool {
        if self.channel.is_nonblocking != is_nonblocking {
            self.clear_old_errors();
            if self.flush() != Ok(Flushed::All) {
                return false;
            }
            self.channel.is_nonblocking = is_nonblocking;
        }
        true
    }

    /// Traces to `file` from now on, with no flags; or stops tracing.
    pub fn trace_to(&mut self, file: Option<CFile>) {
        self.flush_trace();
        self.trace_file = file;
        self.session.trace = file.map(|_| Trace::default());
    }

    pub fn set_trace_flags(&mut self, flags: c_int) {
        if let Some(trace) = &mut self.session.trace {
            trace.tracer.flags = flags;
        }
    }

    /// Passes on the lines that the session has traced.
    #[inline]
    pub fn write_trace(&mut self) {
        if let (Some(trace), Some(file)) = (&mut self.session.trace, &mut self.trace_file) {
            trace.write_to(file);
        }
    }

    #[cold]
    fn flush_trace(&mut self) {
        self.write_trace();
        if let Some(file) = &mut self.trace_file {
            _ = file.flush();
        }
    }
}
