//! The COPY sub-protocol.

use bytes::BufMut;

use super::fault::Fatal;
use super::pump::{Flow, Stop};
use super::{CommandKind, Interruption, Misuse, Phase, Session};
use crate::protocol::backend::tag;
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::transport::{Inbox, Landed};

#[derive(Default)]
pub(super) struct Progress {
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
    pub(super) fn begin_copy(&mut self, phase: Phase, is_binary: bool) {
        self.phase = phase;
        self.copy = Progress {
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
        let is_open = matches!(self.phase, Phase::CopyIn | Phase::CopyBoth);
        is_open.then_some(()).ok_or(Misuse::NoCopy)
    }

    #[inline]
    pub fn check_copy_out(&self) -> Result<(), Misuse> {
        let is_open = matches!(self.phase, Phase::CopyOut | Phase::CopyBoth);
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
            Phase::CopyBoth => Phase::CopyOut,
            _ => Phase::Busy,
        };
    }

    /// Goes on to the COPY's result, dropping any rows that are still to come.
    pub fn leave_copy(&mut self) {
        self.phase = Phase::Busy;
    }

    /// A short cut for [`Self::take_copy_row`], if a short row is whole and first, and fits in memory.
    #[inline(always)]
    pub fn take_usual_copy_row(&mut self, inbox: &mut Inbox) -> Option<MallocBytes> {
        let (tag::COPY_DATA, row @ [_, ..]) = inbox.front_if_short()? else {
            return None;
        };
        if self.check_copy_out().is_err() || self.trace.is_some() {
            return None;
        }
        let copy = MallocBytes::terminated(row).ok()?;
        inbox.pop(row.len());
        self.copy.delivered = 0;
        self.has_held_back = false;
        Some(copy)
    }

    /// The next row in a block of its own, with a NUL after it that is not the row's.
    #[inline]
    pub fn take_copy_row(
        &mut self,
        inbox: &mut Inbox,
    ) -> Result<CopyOut<Result<MallocBytes, OutOfMemory>>, Interruption> {
        // A row that was begun in parts is given whole, and the next must not inherit its place.
        self.copy.delivered = 0;
        if self.trace.is_none()
            && let Some(Landed { mut block, .. }) = inbox.take_landed(tag::COPY_DATA)
        {
            block.put_u8(0);
            return Ok(CopyOut::Row(Ok(block)));
        }
        self.next_copy_row(inbox, |_, row| match MallocBytes::terminated(row) {
            Ok(copy) => (Ok(copy), Flow::Last),
            Err(no_memory) => (Err(no_memory), Flow::Hold),
        })
    }

    /// Appends as much of the next row as fits to `into`, and says how much that was.
    pub fn read_copy_row(
        &mut self,
        inbox: &mut Inbox,
        into: &mut impl BufMut,
    ) -> Result<CopyOut<usize>, Interruption> {
        let mut is_finished = false;
        let outcome = self.next_copy_row(inbox, |progress, row| {
            let rest = row.get(progress.delivered..).unwrap_or_default();
            let part = rest.get(..into.remaining_mut()).unwrap_or(rest);
            into.put_slice(part);
            progress.delivered += part.len();
            is_finished = part.len() == rest.len();
            (part.len(), Flow::Hold)
        })?;
        if is_finished {
            // Dropped here rather than by the pump, because stock does not trace such a row.
            inbox.skip();
            self.copy.delivered = 0;
        }
        Ok(outcome)
    }

    #[inline]
    fn next_copy_row<T>(
        &mut self,
        inbox: &mut Inbox,
        mut deliver: impl FnMut(&mut Progress, &[u8]) -> (T, Flow),
    ) -> Result<CopyOut<T>, Interruption> {
        let mut outcome = CopyOut::Ended;
        let stop = self.pump(inbox, |session, tag, message| match tag {
            tag::COPY_DATA => Ok(match message.take_rest() {
                [] => Flow::Next,
                row => {
                    let (delivered, flow) = deliver(&mut session.copy, row);
                    outcome = CopyOut::Row(delivered);
                    flow
                }
            }),
            _ => session.on_aside(tag, message, None).unwrap_or_else(|| {
                // Anything else ends the rows, and is left to be parsed as part of the result.
                session.phase = match (tag, session.phase) {
                    (tag::COPY_DONE, Phase::CopyBoth) => Phase::CopyIn,
                    _ => Phase::Busy,
                };
                Ok(Flow::Hold)
            }),
        })?;
        if stop == Stop::NeedInput {
            self.prepare_for_large_copy_row(inbox)?;
            outcome = CopyOut::NeedInput;
        }
        Ok(outcome)
    }

    fn prepare_for_large_copy_row(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        match inbox.front() {
            Ok(Some(frame)) if frame.tag == tag::COPY_DATA && inbox.is_worth_landing(&frame) => {
                inbox
                    .land(0)
                    .map_err(|OutOfMemory| self.give_up(Fatal::NoRoomForMessage))
            }
            _ => Ok(()),
        }
    }
}
