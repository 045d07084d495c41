//! RowDescription and DataRow messages.

use super::dispatch::Flow;
use super::fault::ResultError;
use super::{CommandKind, CommandPhase, Interruption, Session};
use crate::protocol::backend::tag;
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::{BodyError, Reader};
use crate::result::{RowError, Table, block_for_row};
use crate::sys::block::Block;

impl Session {
    /// Whether a RowDescription now would begin another result, which means that the current one is
    /// complete.
    #[inline]
    pub(super) fn is_before_next_result(&self) -> bool {
        let is_describe = || self.queue.front() == Some(CommandKind::Describe);
        !(self.builder.is_empty() || self.builder.has_failed() || is_describe())
    }

    #[inline]
    pub(super) fn on_row_description(&mut self, message: &mut Reader<'_>) {
        let command = self.queue.front();
        let has_rows = !matches!(command, None | Some(CommandKind::Describe));
        if self.builder.has_failed() {
            message.take_remaining();
        } else {
            match (self.builder).add_description(message, has_rows, self.server.encoding) {
                Ok(()) if has_rows => {}
                Ok(()) => self.phase = CommandPhase::Ready,
                Err(BodyError::Malformed) => self.discard(message, ResultError::Truncated('T')),
                Err(BodyError::OutOfMemory) => self.discard(message, RowError::OutOfMemory.into()),
            }
        }
        // A Describe ends here even if it has failed: what follows in a pipeline is the next command's.
        if command == Some(CommandKind::Describe) {
            self.phase = CommandPhase::Ready;
        }
    }

    /// `following` is what has arrived after the row.
    #[inline]
    pub(super) fn on_row(&mut self, row: &mut Reader<'_>, following: &[u8]) {
        if !self.builder.expects_rows() {
            row.take_remaining();
            return self.on_unexpected_row();
        }
        if let Some(limit) = self.builder.limit_exceeded_by(row.remaining().len()) {
            return self.discard(row, ResultError::OverLimit(limit));
        }
        match self.builder.push_row(row, following) {
            Ok(false) => {}
            Ok(true) => self.phase = CommandPhase::ChunkReady,
            Err(error) => self.discard(row, error.into()),
        }
    }

    #[cold]
    fn on_unexpected_row(&mut self) {
        if !self.builder.has_failed() {
            self.fail_result(ResultError::RowWithoutDescription);
        }
    }

    /// The inbox has dropped rows here that were far over the limit, so their result must fail.
    #[cold]
    pub(super) fn on_dropped_rows(&mut self, inbox: &mut Inbox) -> Flow {
        if self.defers(tag::DATA_ROW) && !self.is_copying() {
            return Flow::Defer;
        }
        inbox.pass_gap();
        if let Some(limit) = self.builder.limit.filter(|_| self.builder.expects_rows()) {
            self.fail_result(ResultError::OverLimit(limit));
        }
        Flow::Continue
    }

    /// If a large row is arriving, tells the inbox to read the rest of it directly into a block for
    /// its result. The row is skipped if the result has failed, or if the row takes it over the
    /// limit.
    pub(super) fn prepare_for_large_row(&mut self, inbox: &mut Inbox) {
        let Some(row) = inbox.large_front(tag::DATA_ROW).filter(|_| self.is_busy()) else {
            return;
        };
        let body_len = row.body.len() + row.missing;
        if let Some(layout) = self.builder.row_layout() {
            if let Some(limit) = self.builder.limit_exceeded_by(body_len) {
                self.fail_result(ResultError::OverLimit(limit));
            } else if let Ok(block) = block_for_row(layout, body_len) {
                inbox.receive_directly(block);
            } else {
                self.fail_result(RowError::OutOfMemory);
            }
        }
        if self.builder.has_failed() {
            inbox.skip();
        }
    }

    /// Gives the result the block of a large row that has arrived. If the result has failed
    /// meanwhile, the row is dropped.
    #[cold]
    pub(super) fn on_large_row(&mut self, block: Block) -> Result<(), Interruption> {
        let body = Table::body_in(&block);
        self.trace_received(tag::DATA_ROW, body);
        if !self.builder.expects_rows() {
            return Ok(());
        }
        let body_len = body.len();
        match self.builder.adopt_row(block, body_len) {
            Ok((_, false)) => self.on_malformed_reply(tag::DATA_ROW)?,
            Ok((false, true)) => {}
            Ok((true, true)) => self.phase = CommandPhase::ChunkReady,
            Err(error) => self.fail_result(error),
        }
        Ok(())
    }
}
