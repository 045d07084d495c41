//! Waiting for a reply.

use std::os::fd::AsRawFd;

use super::Channel;
use crate::sys::poll::Interest;
use crate::transport::{ReadPolicy, StreamError, Timeouts};

impl Channel {
    /// Blocks until the socket is readable, and reads it once.
    pub(crate) fn await_input(&mut self) -> Result<(), StreamError> {
        // After a full read more has probably arrived, so polling first would be a wasted call.
        if self.read_ahead.may_have_more() && self.read(ReadPolicy::Once)? {
            return Ok(());
        }
        if let Some(monitor) = &mut self.monitor {
            monitor.before_wait()?;
        }
        let busy_poll = self.busy_poll.as_mut().zip(self.stream.as_ref());
        if !busy_poll.is_some_and(|(poll, stream)| poll.before_own_wait(stream.as_raw_fd())) {
            self.wait(Interest::Read, None)?;
        }
        self.read(ReadPolicy::Once).map(drop)
    }

    /// `PQisBusy` is about to say yes, after which its caller usually waits for the socket.
    pub(crate) fn before_callers_wait(&mut self) -> Result<(), StreamError> {
        self.timeouts().map_or(Ok(()), Timeouts::follow_fork)?;
        if !self.has_unsent()
            && let (Some(poll), Some(stream)) = (&mut self.busy_poll, &self.stream)
        {
            poll.before_callers_wait(stream.as_raw_fd());
        }
        Ok(())
    }
}
