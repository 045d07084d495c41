//! Writing to the server, reading from it, and waiting for either.

use std::mem;
use std::time::Instant;

use super::{Link, State};
use crate::protocol::frontend::{MAX_MESSAGE_LEN, Request};
use crate::session::Logged;
use crate::sys::poll::Interest;
use crate::transport::{Flushed, ReadPolicy, StreamError, WritePolicy};

#[derive(Debug, thiserror::Error)]
#[error("message of {0} bytes was not sent, because the server accepts at most {MAX_MESSAGE_LEN}")]
struct TooLong(u64);

#[derive(Clone, Copy, Debug)]
pub(super) enum SendError {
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

impl Link {
    #[inline]
    pub(crate) fn send(
        &mut self,
        request: &impl Request,
        write_policy: WritePolicy,
    ) -> Result<Flushed, Logged> {
        Ok(self.try_send(request, write_policy)?)
    }

    /// Like [`Self::send`], but says what became of a request that failed.
    #[inline]
    pub(super) fn try_send(
        &mut self,
        request: &impl Request,
        write_policy: WritePolicy,
    ) -> Result<Flushed, SendError> {
        let size = request.size();
        if size.total > MAX_MESSAGE_LEN {
            self.check_messages(request).map_err(SendError::TooLong)?;
        }
        if let Some(trace) = &mut self.session.trace {
            trace.sent(request);
            self.flush_trace();
        }
        let sent = self.channel.send(request, size, write_policy);
        sent.map_err(|error| match error {
            StreamError::OutboxFull => SendError::NoRoom(self.fail(error)),
            _ => SendError::Stream(self.on_stream_error(error)),
        })
    }

    /// Fails if any one message of `request` is too long for the server.
    ///
    /// Only this reads `largest_message`, so the compiler does not compute it for other requests.
    /// That pays in the pipeline and COPY-in benchmarks.
    #[cold]
    fn check_messages(&mut self, request: &impl Request) -> Result<(), Logged> {
        match request.size().largest_message {
            ..=MAX_MESSAGE_LEN => Ok(()),
            len => Err(self.fail(TooLong(len))),
        }
    }

    pub(crate) fn flush(&mut self) -> Result<Flushed, Logged> {
        if self.channel.is_held() {
            self.review_hold()?;
        }
        let flushed = self.channel.flush();
        let flushed = flushed.map_err(|error| self.on_stream_error(error))?;
        self.observe();
        if flushed == Flushed::All
            && (mem::take(&mut self.is_copy_end_unsent) || self.session.check_copy_in().is_ok())
        {
            self.check_copy_write()?;
        }
        Ok(flushed)
    }

    /// Flushes everything, waiting if need be even in non-blocking mode.
    pub(super) fn flush_all(&mut self) -> Result<(), Logged> {
        while self.flush()? == Flushed::Partly {
            match self.channel.held_until {
                None => self.wait(Interest::Either, None)?,
                end => self.wait(Interest::Read, end)?,
            };
        }
        Ok(())
    }

    /// Reads into the inbox, and says whether anything had arrived.
    pub(crate) fn read(&mut self, policy: ReadPolicy) -> Result<bool, Logged> {
        let read = self.channel.read(policy);
        self.observe();
        let has_read = read.map_err(|error| self.on_stream_error(error))?;
        if has_read && self.channel.is_held() {
            // The caller may now wait for nothing but the reply to what is held.
            self.flush()?;
        }
        Ok(has_read)
    }

    /// Says whether the stream became ready before `deadline`.
    fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Logged> {
        self.channel
            .wait(interest, deadline)
            .map_err(|error| self.on_stream_error(error))
    }

    /// Blocks until there may be more to parse. It returns after a flush without waiting for input,
    /// because a flush reads while the socket is full, and may have read the whole reply.
    pub(super) fn flush_or_await_input(&mut self) -> Result<(), Logged> {
        if self.channel.has_unsent() && self.channel.write_failure().is_none() {
            return self.flush_all();
        }
        self.await_input()
    }

    pub(super) fn await_input(&mut self) -> Result<(), Logged> {
        if let State::Lost(cause) = &self.state
            && self.session.errors.unreported().is_empty()
        {
            // Results that were returned after the loss have cleared its cause from the log.
            return Err(self.session.errors.push(cause));
        }
        if self.observer.is_some() {
            self.catch_up();
        }
        let awaited = self.channel.await_input();
        self.note_cancel();
        awaited.map_err(|error| self.on_stream_error(error))
    }

    #[cold]
    pub(super) fn on_stream_error(&mut self, error: StreamError) -> Logged {
        if !error.is_fatal() {
            return self.fail(error);
        }
        let cause = self.channel.lose_stream(error);
        let logged = self.fail(&cause);
        self.observe_loss(&cause);
        // Before the login, whatever was sent may be anybody's.
        if self.is_open() {
            self.log_last_words();
        }
        self.state = if self.session.is_idle() {
            self.remove_observer();
            State::Closed
        } else {
            State::Lost(cause)
        };
        logged
    }

    /// `PQconsumeInput`: reads what has arrived into the inbox, without parsing it.
    pub(crate) fn consume_input(&mut self) -> Result<(), Logged> {
        if self.session.has_shortcuts() {
            self.follow_forks()?;
        }
        if self.channel.is_nonblocking || self.channel.outbox.is_overdue() {
            self.flush()?;
        }
        if !self.read(ReadPolicy::UntilBacklogIsFull)? {
            // No parse follows an empty read, and it has taken a buffer and a share of the budget.
            self.shrink_if_idle();
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::frontend::Untyped;

    #[test]
    fn cve_2025_12818_a_packet_whose_length_would_wrap_is_not_sent() {
        // The packet is never touched, so it takes no memory.
        let packet = vec![0; i32::MAX as usize];
        let mut link = Link::default();
        assert!(link.send(&Untyped(&packet), WritePolicy::Now).is_err());
        let error = link.session.errors.unreported();
        assert!(error.starts_with(b"message of 2147483651 bytes was not sent"));
        assert!(!link.channel.has_unsent());
    }
}
