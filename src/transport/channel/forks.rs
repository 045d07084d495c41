//! The channel's part in sharing a connection with forked processes.

use super::{Channel, Wait};
use crate::sys::memory::OutOfMemory;
use crate::transport::turns::{Settled, Turns};
use crate::transport::{Stream, StreamError};

/// Leave to send Terminate.
pub(crate) struct Farewell(Option<Turns>);

impl Channel {
    /// From now on, a process fails to use the stream if another has put it out of step.
    pub(crate) fn watch_for_forks(&mut self) -> Result<(), OutOfMemory> {
        if let (Some(stream), None) = (&self.stream, &self.turns) {
            self.turns = Some(Turns::new(!matches!(stream, Stream::Plain(_)))?);
        }
        Ok(())
    }

    /// Takes a turn that never ends, so that no other process can use its copy of the stream again.
    pub(crate) fn leave_forks_behind(&mut self) -> Result<(), StreamError> {
        self.claim_turn()?;
        if let Some(turns) = self.turns.take() {
            turns.set_closed(true);
        }
        Ok(())
    }
}

impl<S: Wait> Channel<S> {
    pub(super) fn claim_turn(&mut self) -> Result<(), StreamError> {
        self.turns.as_mut().map_or(Ok(()), Turns::claim)
    }

    pub(super) fn release_turn(&mut self, has_moved: bool) {
        if let Some(turns) = &mut self.turns {
            turns.release(has_moved);
        }
    }

    /// The server owes nothing, so another process may take a turn.
    pub(crate) fn settle(&mut self, settled: Settled) {
        if !self.has_unsent()
            && let Some(turns) = &mut self.turns
        {
            turns.settle(settled);
        }
    }

    /// See [`Turns::take_over`].
    pub(crate) fn take_over(&mut self) -> Option<usize> {
        self.turns.as_mut()?.take_over()
    }

    pub(crate) fn end_copy(&mut self) {
        if let Some(turns) = &mut self.turns {
            turns.end_copy();
        }
    }

    /// `None` if the connection is now another process's, or is being cancelled. Terminate takes no
    /// turn, because a child may have put another file in the socket's place, so as to leave its
    /// parent's session alone.
    pub(crate) fn begin_farewell(&mut self) -> Option<Farewell> {
        if let Some(turns) = &self.turns {
            turns.is_ours().then(|| turns.set_closed(true))?;
        }
        // After Terminate, Pgpool-II would give the backend to a client whom the cancel could hit.
        if !self.stop_timeouts() {
            self.lose_stream(StreamError::Closed);
            return None;
        }
        Some(Farewell(self.turns.take()))
    }

    pub(crate) fn end_farewell(&mut self, Farewell(turns): Farewell) {
        if let Some(turns) = turns.filter(|_| self.write_failure.is_some()) {
            turns.set_closed(false);
        }
    }
}

/// A connection that is now another process's gets no closing alert from this one.
pub(super) fn drop_stream(stream: &mut Option<impl Wait>, turns: &mut Option<Turns>) {
    if let (Some(stream), Some(turns)) = (stream.as_mut(), turns.take())
        && !turns.is_ours()
    {
        stream.abandon();
    }
    *stream = None;
}
