//! A stream with its two buffers: when to write, when to read, and when to wait.

use std::io::IoSlice;
use std::mem;
use std::os::fd::AsRawFd;
use std::time::Instant;

use super::read_ahead::CONNECTION_BUDGET;
use super::turns::Turns;
use super::{
    BusyPoll, Monitor, Outbox, ReadAhead, ReadPolicy, Stream, StreamError, Timeouts, Transfer,
};
use crate::protocol::frontend::{Request, RequestSize};
use crate::protocol::inbox::Inbox;
use crate::sys::errno::Errno;
use crate::sys::memory::OutOfMemory;
use crate::sys::poll::{self, Interest};

/// A stream that can be waited for.
pub(crate) trait Wait: Transfer + Sized {
    /// Whether it became ready before `deadline`.
    fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Errno>;

    /// Sends the peer an end of file.
    fn shut_down_output(&mut self) -> Result<(), Errno>;

    /// Keeps the stream from writing anything when it is dropped.
    fn abandon(&mut self) {}

    /// Gives a lost stream up, if a cancel needs it to stay open.
    fn keep_for_cancel(_stream: &mut Option<Self>, _: &Timeouts) {}
}

impl Wait for Stream {
    fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Errno> {
        poll::wait(self.as_raw_fd(), interest, deadline)
    }

    fn shut_down_output(&mut self) -> Result<(), Errno> {
        self.socket().shut_down_output()
    }

    fn abandon(&mut self) {
        if let Self::Tls(tls) = self {
            tls.abandon();
        }
    }

    fn keep_for_cancel(stream: &mut Option<Self>, timeouts: &Timeouts) {
        timeouts.keep_for_cancel(stream);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WritePolicy {
    Now,
    /// Once the outbox holds enough, or its bytes have waited long enough.
    WhenDue,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Flushed {
    All,
    /// Bytes remain, and need another flush.
    Partly,
}

pub(crate) struct Channel<S = Stream> {
    /// It lets go of the socket before the stream is dropped.
    pub(crate) monitor: Option<Box<Monitor>>,
    pub(crate) stream: Option<S>,
    /// `None` until the connection is open.
    turns: Option<Turns>,
    pub(crate) inbox: Inbox,
    read_ahead: ReadAhead,
    pub(crate) outbox: Outbox,
    pub(crate) busy_poll: Option<BusyPoll>,
    pub(crate) is_nonblocking: bool,
    /// While this is set, whatever is sent stays in the outbox. The layer above clears it.
    pub(crate) held_until: Option<Instant>,
    /// The most memory that the application allows one result.
    pub(crate) result_limit: Option<usize>,
    /// The error of a failed write. It is held back, so that the server's last message can be read
    /// and reported first. While it is set, whatever is sent is dropped.
    write_failure: Option<StreamError>,
    /// The write failed on our side, so it is also the reason why the server hangs up.
    is_write_failure_local: bool,
}

impl<S> Default for Channel<S> {
    fn default() -> Self {
        Self {
            monitor: None,
            stream: None,
            turns: None,
            inbox: Inbox::default(),
            read_ahead: ReadAhead::default(),
            outbox: Outbox::default(),
            busy_poll: None,
            is_nonblocking: false,
            held_until: None,
            result_limit: None,
            write_failure: None,
            is_write_failure_local: false,
        }
    }
}

/// A stream that has left its channel, with the input that was not yet parsed.
#[derive(Default)]
pub(crate) struct Detached {
    stream: Option<Stream>,
    turns: Option<Turns>,
    inbox: Inbox,
}

impl Detached {
    /// Writes `bytes` if that needs no wait, and ignores a failure.
    pub(crate) fn write_last(&mut self, bytes: &[u8]) {
        if let Some(stream) = &mut self.stream {
            _ = stream.write(&[IoSlice::new(bytes)]);
        }
    }

    /// Lets go of a stream whose descriptor now belongs to something else.
    pub(crate) fn leak(&mut self) {
        mem::forget(self.stream.take());
    }
}

impl Drop for Detached {
    fn drop(&mut self) {
        forks::drop_stream(&mut self.stream, &mut self.turns);
    }
}

impl Channel {
    /// Makes the channel ready for another stream.
    pub(crate) fn reset(&mut self) {
        self.disconnect();
        (self.write_failure, self.is_write_failure_local) = (None, false);
    }

    /// Exchanges the stream for `other`, and drops what was not yet written.
    pub(crate) fn swap_stream(&mut self, other: &mut Detached) {
        (self.monitor, self.held_until) = (None, None);
        mem::swap(&mut self.stream, &mut other.stream);
        mem::swap(&mut self.turns, &mut other.turns);
        mem::swap(&mut self.inbox, &mut other.inbox);
        self.read_ahead.reset();
        self.outbox.clear();
        (self.write_failure, self.is_write_failure_local) = (None, false);
    }

    /// Gives back the memory of a burst, once nothing is in flight.
    #[cold]
    pub(crate) fn shrink_when_idle(&mut self) {
        if self.inbox.is_empty() {
            self.inbox.shrink_when_idle();
            self.read_ahead.shrink_when_idle();
        }
        self.outbox.shrink_when_idle();
        if let Some(stream) = &mut self.stream {
            stream.shrink_when_idle();
        }
    }
}

impl<S: Wait> Channel<S> {
    /// Writes or buffers the whole of `request`, or refuses it with [`StreamError::OutboxFull`].
    /// Writes at most once unless the socket is full.
    #[inline]
    pub(crate) fn send(
        &mut self,
        request: &impl Request,
        size: RequestSize,
        write_policy: WritePolicy,
    ) -> Result<Flushed, StreamError> {
        if self.outbox.should_send_directly(size) {
            return self.send_directly(request, size.bytes(), write_policy);
        }
        if !self.outbox.has_room(size.bytes()) {
            self.make_room(size.bytes())?;
        }
        self.outbox.push(request);
        if write_policy == WritePolicy::Now || self.outbox.is_due() {
            return self.drain(&mut [], write_policy);
        }
        Ok(Flushed::Partly)
    }

    #[cold]
    fn send_directly(
        &mut self,
        request: &impl Request,
        size: usize,
        write_policy: WritePolicy,
    ) -> Result<Flushed, StreamError> {
        let vectored = self.outbox.vectored(request).map_err(outbox_full)?;
        let mut parts = vectored.parts().map_err(outbox_full)?;
        if self.is_nonblocking {
            // Room is reserved before the first byte is sent, so that the rest can always be
            // buffered.
            self.make_room(size)?;
        }
        self.drain(&mut parts, write_policy)
    }

    /// Reserves `size` bytes in the outbox. A full one is flushed first, because a caller that is
    /// refused may retry without flushing.
    #[cold]
    fn make_room(&mut self, size: usize) -> Result<(), StreamError> {
        if self.outbox.reserve(size).is_err() {
            _ = self.flush();
            self.outbox.reserve(size).map_err(outbox_full)?;
        }
        Ok(())
    }

    pub(crate) fn write_failure(&self) -> Option<&StreamError> {
        self.write_failure.as_ref()
    }

    /// The [write failure](Self::write_failure), if it happened on our side.
    pub(crate) fn local_write_failure(&self) -> Option<&StreamError> {
        self.write_failure().filter(|_| self.is_write_failure_local)
    }

    /// Drops the stream after a fatal `error`, and returns the error that explains the loss best.
    /// What has been read stays.
    pub(crate) fn lose_stream(&mut self, error: StreamError) -> StreamError {
        let cause = self.expiry().or(self.local_write_failure().cloned());
        let was_closed = self.turns.as_ref().is_some_and(Turns::was_closed);
        let cause = cause.unwrap_or(if was_closed {
            StreamError::ClosedSinceFork
        } else {
            error
        });
        if let (StreamError::Timeout(_), Some(stream)) = (&cause, &mut self.stream) {
            // The session may go on in another process, or for the sake of a cancel.
            stream.abandon();
        }
        if let Some(monitor) = &mut self.monitor {
            if let Some(timeouts) = &monitor.timeouts {
                S::keep_for_cancel(&mut self.stream, timeouts);
            }
            monitor.on_loss();
        }
        forks::drop_stream(&mut self.stream, &mut self.turns);
        self.outbox.clear();
        cause
    }

    /// Drops the stream and whatever is buffered, in either direction.
    pub(crate) fn disconnect(&mut self) {
        (self.monitor, self.held_until) = (None, None);
        forks::drop_stream(&mut self.stream, &mut self.turns);
        self.inbox = Inbox::default();
        self.read_ahead.reset();
        self.outbox.clear();
    }

    pub(crate) fn is_held(&self) -> bool {
        self.held_until.is_some()
    }

    pub(crate) fn has_unsent(&self) -> bool {
        !self.outbox.unsent().is_empty() || self.stream.as_ref().is_some_and(S::holds_output)
    }

    pub(crate) fn flush(&mut self) -> Result<Flushed, StreamError> {
        if !self.has_unsent() {
            return Ok(Flushed::All);
        }
        self.drain(&mut [], WritePolicy::Now)
    }

    /// Writes the outbox and then `parts`.
    fn drain(
        &mut self,
        mut parts: &mut [IoSlice<'_>],
        write_policy: WritePolicy,
    ) -> Result<Flushed, StreamError> {
        if self.write_failure.is_some() {
            self.outbox.clear();
            if self.stream.is_some() {
                self.read(ReadPolicy::UntilBacklogIsFull)?;
            }
            return Ok(Flushed::All);
        }
        if let Some(busy_poll) = &mut self.busy_poll {
            busy_poll.on_write();
        }
        loop {
            if self.is_held() || self.monitor.is_some() && !self.await_cancel()? {
                self.outbox.push_remainder(parts);
                return Ok(Flushed::Partly);
            }
            self.claim_turn()?;
            let stream = self.stream.as_mut().ok_or(StreamError::NotOpen);
            let written = stream.and_then(|stream| self.outbox.write(stream, &mut parts));
            self.release_turn(written.is_ok());
            let is_blocked = !parts.is_empty() || self.has_unsent();
            match (written, &mut self.monitor) {
                (Err(failure), _) => return self.stop_writing(failure).map(|()| Flushed::All),
                (Ok(count), Some(monitor)) => monitor.on_write(count, is_blocked),
                (Ok(_), None) => {}
            }
            if !is_blocked {
                return Ok(Flushed::All);
            }
            // The server may itself be stuck writing to us, so read before any wait.
            if self.is_nonblocking {
                self.outbox.push_remainder(parts);
                // A caller that is still queueing does not need this write to finish. Reading
                // without bound for it would fill the memory, as replies are larger than requests.
                let policy = match write_policy {
                    WritePolicy::Now => ReadPolicy::IgnoringBacklog,
                    WritePolicy::WhenDue => ReadPolicy::UntilBacklogIsFull,
                };
                return self.read(policy).map(|_| Flushed::Partly);
            }
            let unblocked = self.read(ReadPolicy::IgnoringBacklog);
            if let Err(failure) = unblocked.and_then(|_| self.wait(Interest::Either, None)) {
                if !parts.is_empty() {
                    // The rest of this message will never be sent, so no other message may follow.
                    self.stop_writing(failure.clone())?;
                }
                return Err(failure);
            }
        }
    }

    /// Records a failed write, and shuts down our side of the socket. Otherwise a live server would
    /// wait for us while we wait for it. It now finishes its work and hangs up, which also wakes a
    /// caller's own `poll`.
    pub(crate) fn stop_writing(&mut self, failure: StreamError) -> Result<(), StreamError> {
        if let Some(timeout) = self.expiry() {
            // No last message from the server will follow, so nothing is gained by holding it back.
            return Err(timeout);
        }
        let shutdown = match (&mut self.stream, &failure) {
            (None, _) | (_, StreamError::Closed | StreamError::Reset) => Err(Errno(libc::ENOTCONN)),
            (Some(stream), _) => stream.shut_down_output(),
        };
        // After these errors the next read fails too, and reports the loss.
        let is_gone = matches!(
            shutdown,
            Err(Errno(libc::ENOTCONN | libc::EBADF | libc::ENOTSOCK))
        );
        // Either side may be at fault when encryption fails.
        self.is_write_failure_local =
            !is_gone && !matches!(failure, StreamError::Tls(_) | StreamError::Gss(_));
        self.write_failure = Some(failure);
        self.outbox.clear();
        if shutdown.is_err() && !is_gone {
            return Err(StreamError::Closed);
        }
        Ok(())
    }

    /// Reads into the inbox, and says whether anything had arrived.
    pub(crate) fn read(&mut self, policy: ReadPolicy) -> Result<bool, StreamError> {
        if self.monitor.is_some() && !self.may_read()? {
            return Ok(false);
        }
        self.claim_turn()?;
        let stream = self.stream.as_mut().ok_or(StreamError::NotOpen)?;
        let before = stream.ciphertext_received();
        let count = self.read_ahead.fill(&mut self.inbox, stream, policy);
        let has_moved = matches!(count, Ok(1..)) || stream.ciphertext_received() != before;
        self.release_turn(has_moved);
        Ok(self.after_read(count?, has_moved, policy))
    }

    /// Reads once from `source` in place of the stream.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn read_from(&mut self, source: &mut impl Transfer) -> Result<bool, StreamError> {
        let count = self
            .read_ahead
            .fill(&mut self.inbox, source, ReadPolicy::Once)?;
        Ok(self.after_read(count, count > 0, ReadPolicy::Once))
    }

    fn after_read(&mut self, count: usize, has_moved: bool, policy: ReadPolicy) -> bool {
        if let Some(monitor) = &mut self.monitor {
            monitor.on_read(count, has_moved, self.read_ahead.may_have_more());
        }
        if let (ReadPolicy::IgnoringBacklog, Some(limit)) = (policy, self.result_limit) {
            // The margin protects single-row and chunked mode, where the rows are not one result: a
            // caller that keeps up is never this far behind.
            self.inbox
                .drop_rows_beyond(limit.saturating_add(4 * CONNECTION_BUDGET));
        }
        count > 0
    }

    /// Says whether the stream became ready before `deadline`.
    pub(crate) fn wait(
        &mut self,
        interest: Interest,
        deadline: Option<Instant>,
    ) -> Result<bool, StreamError> {
        let stream = self.stream.as_mut().ok_or(StreamError::InvalidSocket)?;
        if interest != Interest::Write && (self.read_ahead.has_failed() || stream.holds_input()) {
            return Ok(true);
        }
        if let Some(monitor) = &mut self.monitor {
            monitor.before_wait()?;
        }
        // A process that waits must not lose its reply to another, or it would wait for ever.
        self.turns.as_mut().map_or(Ok(()), Turns::claim)?;
        let is_ready = stream.wait(interest, deadline);
        self.release_turn(false);
        is_ready.map_err(StreamError::Wait)
    }
}

fn outbox_full(OutOfMemory: OutOfMemory) -> StreamError {
    StreamError::OutboxFull
}

mod forks;
mod glance;
mod input;
#[cfg(test)]
mod tests;
mod timeouts;
