//! A stream with its two buffers: when to write, when to read, and when to wait.

use std::io::IoSlice;
use std::os::fd::AsRawFd;
use std::time::Instant;

use super::{Appetite, Inbox, Outbox, Stream, StreamError, Transfer};
use crate::protocol::frontend::{Extent, Request};
use crate::sys::errno::Errno;
use crate::sys::memory::OutOfMemory;
use crate::sys::poll::{self, Interest};

/// A stream that can be waited for.
pub trait Wait: Transfer {
    /// Whether it became ready before `deadline`.
    fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Errno>;
}

impl Wait for Stream {
    fn wait(&mut self, interest: Interest, deadline: Option<Instant>) -> Result<bool, Errno> {
        poll::wait(self.as_raw_fd(), interest, deadline)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urgency {
    Now,
    /// Once enough has gathered.
    Later,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flushed {
    All,
    /// Bytes remain, and need another flush.
    Partly,
}

#[derive(Debug)]
pub struct Channel<S = Stream> {
    pub stream: Option<S>,
    pub inbox: Inbox,
    pub outbox: Outbox,
    pub is_nonblocking: bool,
    /// The most memory that the application allows one result.
    pub result_limit: Option<usize>,
    /// Held back, so that the server's last message can be read and reported first. Until then,
    /// whatever is sent is dropped.
    pub write_failure: Option<StreamError>,
}

impl<S> Default for Channel<S> {
    fn default() -> Self {
        Self {
            stream: None,
            inbox: Inbox::default(),
            outbox: Outbox::default(),
            is_nonblocking: false,
            result_limit: None,
            write_failure: None,
        }
    }
}

impl Channel {
    /// Gives back the memory of a burst, once nothing is in flight.
    #[inline(never)]
    pub fn rest(&mut self) {
        self.inbox.rest();
        self.outbox.rest();
        if let Some(stream) = &mut self.stream {
            stream.rest();
        }
    }
}

impl<S: Wait> Channel<S> {
    /// Takes the whole of `request`, whose memory is the caller's again on return. Writes at most
    /// once unless the socket is full.
    #[inline(always)]
    pub fn send(
        &mut self,
        request: &impl Request,
        extent: Extent,
        urgency: Urgency,
    ) -> Result<Flushed, StreamError> {
        if self.outbox.should_send_directly(extent) {
            return self.send_directly(request, extent, urgency);
        }
        self.outbox.gather(request, extent).map_err(outbox_full)?;
        if urgency == Urgency::Now || self.outbox.is_due() {
            return self.drain(&mut [], urgency);
        }
        Ok(Flushed::Partly)
    }

    #[inline(never)]
    fn send_directly(
        &mut self,
        request: &impl Request,
        extent: Extent,
        urgency: Urgency,
    ) -> Result<Flushed, StreamError> {
        let parcel = self.outbox.parcel(request).map_err(outbox_full)?;
        let mut parts = parcel.parts().map_err(outbox_full)?;
        if self.is_nonblocking {
            // Before the first byte leaves, so that half a message is never stranded.
            self.outbox.reserve(extent.size()).map_err(outbox_full)?;
        }
        self.drain(&mut parts, urgency)
    }

    #[inline]
    pub fn has_unsent(&self) -> bool {
        !self.outbox.unsent().is_empty() || self.stream.as_ref().is_some_and(S::holds_output)
    }

    #[inline]
    pub fn flush(&mut self) -> Result<Flushed, StreamError> {
        if !self.has_unsent() {
            return Ok(Flushed::All);
        }
        self.drain(&mut [], Urgency::Now)
    }

    /// Writes the outbox and then `parts`.
    fn drain(
        &mut self,
        mut parts: &mut [IoSlice<'_>],
        urgency: Urgency,
    ) -> Result<Flushed, StreamError> {
        if self.write_failure.is_some() {
            self.outbox.clear();
            if self.stream.is_some() {
                self.read(Appetite::Polite)?;
            }
            return Ok(Flushed::All);
        }
        loop {
            let stream = self.stream.as_mut().ok_or(StreamError::NotOpen);
            if let Err(failure) = stream.and_then(|stream| self.outbox.write(stream, &mut parts)) {
                self.stop_writing(failure);
                return Ok(Flushed::All);
            }
            if parts.is_empty() && !self.has_unsent() {
                return Ok(Flushed::All);
            }
            // The server may itself be stuck writing to us, so read before any wait.
            if self.is_nonblocking {
                self.outbox.keep(parts);
                // A caller who is still queueing is in no hurry, and replies outweigh requests.
                let appetite = match urgency {
                    Urgency::Now => Appetite::Greedy,
                    Urgency::Later => Appetite::Polite,
                };
                return self.read(appetite).map(|_| Flushed::Partly);
            }
            let unblocked = self.read(Appetite::Greedy);
            if let Err(failure) = unblocked.and_then(|_| self.wait(Interest::Either, None)) {
                if !parts.is_empty() {
                    // The rest of the message goes back to the caller; nothing may take its place.
                    self.stop_writing(failure.clone());
                }
                return Err(failure);
            }
        }
    }

    fn stop_writing(&mut self, failure: StreamError) {
        self.write_failure = Some(failure);
        self.outbox.clear();
    }

    /// Says whether anything had arrived.
    pub fn read(&mut self, appetite: Appetite) -> Result<bool, StreamError> {
        let stream = self.stream.as_mut().ok_or(StreamError::NotOpen)?;
        let had_arrived = self.inbox.fill(stream, appetite)?;
        if let (Appetite::Greedy, Some(limit)) = (appetite, self.result_limit) {
            self.inbox.drop_surplus_rows(limit);
        }
        Ok(had_arrived)
    }

    /// Says whether the stream became ready before `deadline`.
    pub fn wait(
        &mut self,
        interest: Interest,
        deadline: Option<Instant>,
    ) -> Result<bool, StreamError> {
        let stream = self.stream.as_mut().ok_or(StreamError::InvalidSocket)?;
        if interest != Interest::Write && (self.inbox.has_failed() || stream.holds_input()) {
            return Ok(true);
        }
        stream.wait(interest, deadline).map_err(StreamError::Wait)
    }
}

fn outbox_full(OutOfMemory: OutOfMemory) -> StreamError {
    StreamError::OutboxFull
}

#[cfg(test)]
mod tests;
