//! Waiting for a reply.

use std::os::fd::AsRawFd;
use std::time::Instant;

use super::Channel;
use crate::sys::poll::{self, Interest};
use crate::transport::waiting::{Capacity, SHORTEST_PAUSE};
use crate::transport::{ReadPolicy, StreamError};

impl Channel {
    /// Blocks until the socket is readable, and reads it once.
    pub(crate) fn await_input(&mut self) -> Result<(), StreamError> {
        // After a full read more has probably arrived, so polling first would be a wasted call.
        if self.read_ahead.may_have_more() && self.read(ReadPolicy::Once)? {
            return Ok(());
        }
        if let Some(observer) = &mut self.observer {
            observer.before_wait();
        }
        if self.read_batch()? {
            return Ok(());
        }
        let busy_poll = self.waiting.busy_poll.as_mut().zip(self.stream.as_ref());
        if !busy_poll.is_some_and(|(poll, stream)| poll.before_own_wait(stream.as_raw_fd())) {
            self.wait(Interest::Read, None)?;
        }
        self.read(ReadPolicy::Once).map(drop)
    }

    /// If a long reply is streaming, pauses and then reads. Says whether that brought anything.
    fn read_batch(&mut self) -> Result<bool, StreamError> {
        let (Some(batching), Some(stream)) = (&mut self.waiting.batching, &self.stream) else {
            return Ok(false);
        };
        let capacity = || Capacity::of(stream.socket());
        let Some(pause) = batching.next_pause(self.read_ahead.received(), capacity, Instant::now)
        else {
            return Ok(false);
        };
        if pause < SHORTEST_PAUSE && self.read(ReadPolicy::Once)? {
            return Ok(true);
        }
        poll::pause(pause.max(SHORTEST_PAUSE));
        let has_arrived = self.read(ReadPolicy::Once)?;
        if !has_arrived && let Some(batching) = &mut self.waiting.batching {
            batching.on_empty_pause();
        }
        Ok(has_arrived)
    }

    /// `PQisBusy` is about to say yes, after which its caller usually waits for the socket.
    #[cold]
    pub(crate) fn before_callers_wait(&mut self) {
        if !self.has_unsent()
            && let (Some(poll), Some(stream)) = (&mut self.waiting.busy_poll, &self.stream)
        {
            poll.before_callers_wait(stream.as_raw_fd());
        }
    }
}
