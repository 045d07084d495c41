//! The COPY sub-protocol.

use bytes::BufMut;

use super::dispatch::{Flow, Stopped};
use super::fault::Fatal;
use super::{CommandKind, CommandPhase, Interruption, Misuse, Session};
use crate::protocol::backend::tag;
use crate::protocol::inbox::Inbox;
use crate::sys::block::Block;
use crate::sys::memory::{MallocBytes, OutOfMemory};

#[derive(Default)]
pub(super) struct CopyState {
    is_binary: bool,
    /// How much of the first row a caller with a short buffer has had.
    delivered: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CopyOut<T> {
    Row(T),
    NeedInput,
    /// The COPY's outcome follows as a result.
    Ended,
}

impl Session {
    pub(super) fn begin_copy(&mut self, phase: CommandPhase, is_binary: bool) {
        self.phase = phase;
        self.copy = CopyState {
            is_binary,
            delivered: 0,
        };
    }

    #[inline]
    pub fn is_copying(&self) -> bool {
        self.phase.is_copy()
    }

    #[inline]
    pub fn check_copy_in(&self) -> Result<(), Misuse> {
        let is_open = matches!(self.phase, CommandPhase::CopyIn | CommandPhase::CopyBoth);
        is_open.then_some(()).ok_or(Misuse::NoCopy)
    }

    #[inline]
    pub fn check_copy_out(&self) -> Result<(), Misuse> {
        let is_open = matches!(self.phase, CommandPhase::CopyOut | CommandPhase::CopyBoth);
        is_open.then_some(()).ok_or(Misuse::NoCopy)
    }

    pub fn is_text_copy_out(&self) -> bool {
        self.check_copy_out().is_ok() && !self.copy.is_binary
    }

    /// The server ignores a Sync during COPY IN, so an extended query needs another after it.
    pub fn copy_needs_sync(&self) -> bool {
        self.queue
            .front()
            .is_some_and(|command| command != CommandKind::Simple)
    }

    /// Records that our half of the COPY has ended.
    pub fn end_copy_in(&mut self) {
        self.phase = match self.phase {
            CommandPhase::CopyBoth => CommandPhase::CopyOut,
            _ => CommandPhase::Busy,
        };
    }

    /// Goes on to the COPY's result, dropping any rows that are still to come.
    pub fn leave_copy(&mut self) {
        self.phase = CommandPhase::Busy;
    }

    /// The next row in a block of its own, with a NUL after it that is not the row's.
    #[inline]
    pub fn take_copy_row(
        &mut self,
        inbox: &mut Inbox,
    ) -> Result<CopyOut<Result<MallocBytes, OutOfMemory>>, Interruption> {
        // A row that was begun in parts is given whole, and the next must not inherit its place.
        self.copy.delivered = 0;
        if let Some(block) = inbox.take_direct(tag::COPY_DATA) {
            return Ok(CopyOut::Row(self.on_large_copy_row(block)));
        }
        self.next_copy_row(inbox, |_, row| match MallocBytes::terminated(row) {
            Ok(copy) => (Ok(copy), Flow::Stop),
            Err(no_memory) => (Err(no_memory), Flow::Defer),
        })
    }

    /// Appends as much of the next row as fits to `into`, and says how much that was.
    pub fn read_copy_row(
        &mut self,
        inbox: &mut Inbox,
        into: &mut impl BufMut,
    ) -> Result<CopyOut<usize>, Interruption> {
        let mut is_finished = false;
        let outcome = self.next_copy_row(inbox, |state, row| {
            let rest = row.get(state.delivered..).unwrap_or_default();
            let part = rest.get(..into.remaining_mut()).unwrap_or(rest);
            into.put_slice(part);
            state.delivered += part.len();
            is_finished = part.len() == rest.len();
            (part.len(), Flow::Defer)
        })?;
        if is_finished {
            // Dropped here rather than by `dispatch`, because stock does not trace such a row.
            inbox.skip();
            self.copy.delivered = 0;
        }
        Ok(outcome)
    }

    #[inline]
    fn next_copy_row<T>(
        &mut self,
        inbox: &mut Inbox,
        mut deliver: impl FnMut(&mut CopyState, &[u8]) -> (T, Flow),
    ) -> Result<CopyOut<T>, Interruption> {
        let mut outcome = CopyOut::Ended;
        let stopped = self.dispatch(inbox, |session, message| match message.tag {
            tag::COPY_DATA => Ok(match message.body.take_rest() {
                [] => Flow::Continue,
                row => {
                    let (delivered, flow) = deliver(&mut session.copy, row);
                    outcome = CopyOut::Row(delivered);
                    flow
                }
            }),
            _ => session.on_async_message(message).unwrap_or_else(|| {
                // Anything else ends the rows, and is left to be parsed as part of the result.
                session.phase = match (message.tag, session.phase) {
                    (tag::COPY_DONE, CommandPhase::CopyBoth) => CommandPhase::CopyIn,
                    _ => CommandPhase::Busy,
                };
                Ok(Flow::Defer)
            }),
        })?;
        if stopped == Stopped::NeedInput {
            self.prepare_for_large_copy_row(inbox)?;
            outcome = CopyOut::NeedInput;
        }
        Ok(outcome)
    }

    /// If a large row is arriving, has the rest of it read directly into the caller's block.
    #[cold]
    fn prepare_for_large_copy_row(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        if let Some(row) = inbox.large_front(tag::COPY_DATA) {
            let block = Block::on_heap(row.body.len() + row.missing + 1);
            inbox.receive_directly(
                block.map_err(|_| self.fail_connection(Fatal::NoRoomForMessage))?,
            );
        }
        Ok(())
    }

    #[cold]
    fn on_large_copy_row(&mut self, mut block: Block) -> Result<MallocBytes, OutOfMemory> {
        if let Some(trace) = &mut self.trace {
            trace.received(tag::COPY_DATA, &block, false);
        }
        block.put_u8(0);
        block.into_malloc_bytes()
    }
}
