//! The COPY sub-protocol.

use bytes::{Buf, BufMut};

use super::dispatch::{Flow, Stopped};
use super::fault::Fatal;
use super::{CommandKind, CommandPhase, Interruption, Misuse, Session};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::result::Report;
use crate::sys::memory::{MallocBytes, OutOfMemory};

/// How much of a COPY IN is sent between two looks for the server's refusal. This much can fill
/// the socket, and then stock reads too.
const GLANCE_INTERVAL: usize = 1024 * 1024;
/// How often a message is still sent after a refusal.
const SIGN_OF_LIFE_NANOS: u64 = 100_000_000;

#[derive(Default)]
pub(super) struct CopyState {
    is_binary: bool,
    /// It began as COPY BOTH.
    is_replication: bool,
    /// How many bytes of the front row [`Session::read_copy_row`] has handed out.
    delivered: usize,
    sent_since_glance: usize,
    /// Until then nothing is discarded, so a small COPY is written as stock writes it.
    has_glanced: bool,
    next_sign_of_life: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CopyOut<T> {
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
            is_replication: phase == CommandPhase::CopyBoth,
            ..CopyState::default()
        };
    }

    pub(crate) fn is_copying(&self) -> bool {
        self.phase.is_copy()
    }

    pub(crate) fn check_copy_in(&self) -> Result<(), Misuse> {
        let is_open = matches!(self.phase, CommandPhase::CopyIn | CommandPhase::CopyBoth);
        is_open.then_some(()).ok_or(Misuse::NoCopy)
    }

    pub(crate) fn check_copy_out(&self) -> Result<(), Misuse> {
        let is_open = matches!(self.phase, CommandPhase::CopyOut | CommandPhase::CopyBoth);
        is_open.then_some(()).ok_or(Misuse::NoCopy)
    }

    /// Whether the server says nothing until it has the rest of a COPY IN.
    pub(crate) fn awaits_rows(&self) -> bool {
        self.phase == CommandPhase::CopyIn && !self.copy.is_replication
    }

    /// Counts a row that is sent, and says whether it is time to look for a refusal.
    pub(crate) fn is_glance_due(&mut self, row: &[u8]) -> bool {
        self.copy.sent_since_glance += row.len();
        let is_due = self.copy.sent_since_glance >= GLANCE_INTERVAL;
        if is_due {
            self.copy.sent_since_glance = 0;
            self.copy.has_glanced = true;
        }
        is_due && self.awaits_rows()
    }

    /// Whether the server has failed the COPY IN, and ignores the rest of it. The error stays
    /// unparsed until the caller has ended the COPY.
    #[cold]
    pub(crate) fn is_copy_refused(&self, inbox: &Inbox) -> bool {
        let is_refusal =
            |first: Message<'_>| first.tag == tag::ERROR_RESPONSE && !Report::is_fatal(first);
        self.copy.has_glanced
            && self.awaits_rows()
            && Message::first(inbox.unparsed()).is_some_and(is_refusal)
    }

    pub(crate) fn is_sign_of_life_due(&mut self, now_nanos: u64) -> bool {
        let is_due = now_nanos >= self.copy.next_sign_of_life;
        if is_due {
            self.copy.next_sign_of_life = now_nanos + SIGN_OF_LIFE_NANOS;
        }
        is_due
    }

    pub(super) fn is_replicating(&self) -> bool {
        self.is_copying() && self.copy.is_replication
    }

    pub(crate) fn is_text_copy_out(&self) -> bool {
        self.check_copy_out().is_ok() && !self.copy.is_binary
    }

    /// The server ignores a Sync during COPY IN, so an extended query needs another after it.
    pub(crate) fn copy_needs_sync(&self) -> bool {
        self.queue
            .front()
            .is_some_and(|command| command != CommandKind::Simple)
    }

    /// Records that our half of the COPY has ended.
    pub(crate) fn end_copy_in(&mut self) {
        self.queue.mark_flushed();
        self.phase = match self.phase {
            CommandPhase::CopyBoth => CommandPhase::CopyOut,
            _ => CommandPhase::Busy,
        };
    }

    /// Goes on to the COPY's result, dropping any rows that are still to come.
    pub(crate) fn leave_copy(&mut self) {
        self.phase = CommandPhase::Busy;
    }

    /// Takes the row at the front of `inbox`, if a whole one is there. It comes in a block of its
    /// own, with a NUL after it. If that cannot be allocated, the row stays in the inbox.
    #[inline]
    pub(crate) fn take_copy_row(
        &mut self,
        inbox: &mut Inbox,
    ) -> Option<Result<MallocBytes, OutOfMemory>> {
        // A row that `read_copy_row` has begun is returned whole, so its offset no longer applies.
        self.copy.delivered = 0;
        if let Some(block) = inbox.take_direct(tag::COPY_DATA) {
            return Some(Ok(self.on_large_copy_row(block)));
        }
        let row = front_row(inbox)?;
        let copy = MallocBytes::terminated(row);
        if copy.is_ok() {
            self.trace_received(tag::COPY_DATA, row);
            inbox.pop(row.len());
        }
        Some(copy)
    }

    /// Appends as much of the row at the front of `inbox` as fits to `into`, and says how much
    /// that was. Stock does not trace a row that is read this way.
    pub(crate) fn read_copy_row(
        &mut self,
        inbox: &mut Inbox,
        into: &mut impl BufMut,
    ) -> Option<usize> {
        let row = front_row(inbox)?;
        let unread = row.get(self.copy.delivered..).unwrap_or_default();
        let count = unread.len().min(into.remaining_mut());
        into.put(unread.take(count));
        self.copy.delivered += count;
        if count == unread.len() {
            inbox.pop(row.len());
            self.copy.delivered = 0;
        }
        Some(count)
    }

    /// Handles whatever comes before the next row.
    pub(crate) fn parse_to_copy_row(
        &mut self,
        inbox: &mut Inbox,
    ) -> Result<CopyOut<()>, Interruption> {
        let mut outcome = CopyOut::Row(());
        let stopped = self.dispatch(inbox, |session, message| match message.tag {
            tag::COPY_DATA if message.body.is_empty() => Ok(Flow::Continue),
            tag::COPY_DATA => Ok(Flow::Defer),
            tag => (session.on_async_message(tag, message.body)).unwrap_or_else(|| {
                // Anything else ends the rows, and is left to be parsed as part of the result.
                outcome = CopyOut::Ended;
                session.phase = match (tag, session.phase) {
                    (tag::COPY_DONE, CommandPhase::CopyBoth) => CommandPhase::CopyIn,
                    _ => CommandPhase::Busy,
                };
                Ok(Flow::Defer)
            }),
        })?;
        // The dispatcher does not see a row that was received directly.
        if stopped == Stopped::NeedInput && front_row(inbox).is_none() {
            self.prepare_for_large_copy_row(inbox)?;
            outcome = CopyOut::NeedInput;
        }
        Ok(outcome)
    }

    /// If a large row is arriving, tells the inbox to read the rest of it directly into the block
    /// that the caller will get.
    fn prepare_for_large_copy_row(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        if let Some(row) = inbox.large_front(tag::COPY_DATA) {
            let block = MallocBytes::with_capacity(row.body.len() + row.missing + 1);
            inbox.receive_directly(
                block.map_err(|_| self.fail_connection(Fatal::NoRoomForMessage))?,
            );
        }
        Ok(())
    }

    fn on_large_copy_row(&mut self, mut block: MallocBytes) -> MallocBytes {
        self.trace_received(tag::COPY_DATA, &block);
        block.put_u8(0);
        block
    }
}

/// The CopyData message at the front of `inbox`, if it is whole and not empty.
fn front_row(inbox: &Inbox) -> Option<&[u8]> {
    (inbox.whole_front(tag::COPY_DATA)).filter(|row| !row.is_empty())
}
