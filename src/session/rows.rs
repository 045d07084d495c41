//! RowDescription and DataRow messages.

use super::builder::OverLimit;
use super::dispatch::Flow;
use super::fault::ResultError;
use super::{CommandKind, CommandPhase, Interruption, Session};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::{BodyError, Malformed};
use crate::result::{RowError, Table, block_for_row};
use crate::sys::memory::MallocBytes;

impl Session {
    /// Whether a RowDescription now would begin another result, which means that the current one is
    /// complete.
    pub(super) fn is_before_next_result(&self) -> bool {
        let is_describe = || self.queue.front() == Some(CommandKind::Describe);
        !(self.builder.is_empty() || self.builder.has_failed() || is_describe())
    }

    pub(super) fn on_row_description(&mut self, body: &[u8]) -> Result<(), Malformed> {
        let command = self.queue.front();
        let has_rows = !matches!(command, None | Some(CommandKind::Describe));
        // A Describe ends here even if it has failed: what follows in a pipeline is the next command's.
        if command == Some(CommandKind::Describe) {
            self.phase = CommandPhase::Ready;
        }
        if self.builder.has_failed() {
            return Ok(());
        }
        let encoding = self.server.encoding;
        match self.builder.add_description(body, has_rows, encoding) {
            Ok(is_exact) => {
                if !has_rows {
                    self.phase = CommandPhase::Ready;
                }
                return is_exact.then_some(()).ok_or(Malformed);
            }
            Err(BodyError::Malformed) => self.fail_result(ResultError::Truncated('T')),
            Err(BodyError::OutOfMemory) => self.fail_result(RowError::OutOfMemory),
        }
        Ok(())
    }

    /// Handles a DataRow, and may move `row` on through those that follow it.
    pub(super) fn on_rows(&mut self, row: &mut Message<'_>) -> Result<(), Malformed> {
        if !self.builder.expects_rows() {
            self.on_unexpected_row();
            return Ok(());
        }
        match self.builder.admit_row(row.body.len()) {
            Ok(run) => {
                let stored = self.builder.push_rows(row, run);
                self.after_rows(stored)?;
            }
            Err(OverLimit(limit)) => self.fail_result(ResultError::OverLimit(limit)),
        }
        Ok(())
    }

    /// `stored` says whether the rows completed a chunk.
    fn after_rows(&mut self, stored: Result<bool, RowError>) -> Result<(), Malformed> {
        match stored {
            Ok(false) => {}
            Ok(true) => self.phase = CommandPhase::ChunkReady,
            Err(RowError::ExtraBytes) => return Err(Malformed),
            Err(error) => self.fail_result(error),
        }
        Ok(())
    }

    fn on_unexpected_row(&mut self) {
        if !self.builder.has_failed() {
            self.fail_result(ResultError::RowWithoutDescription);
        }
    }

    /// The inbox has dropped rows here that were far over the limit, so their result must fail.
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
            if let Err(OverLimit(limit)) = self.builder.admit_row(body_len) {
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

    /// Takes a row that has been received directly, and says whether there was one.
    pub(super) fn take_large_row(&mut self, inbox: &mut Inbox) -> Result<bool, Interruption> {
        if let Some(block) = inbox.take_direct(tag::DATA_ROW) {
            return self.on_large_row(block).map(|()| true);
        }
        if !self.defers(tag::COPY_DATA)
            && let Some(unwanted) = inbox.take_direct(tag::COPY_DATA)
        {
            // The caller has finished with its COPY.
            self.trace_received(tag::COPY_DATA, &unwanted);
            return Ok(true);
        }
        Ok(false)
    }

    /// Gives the result the block of a large row. If the result has failed meanwhile, the row is
    /// dropped.
    fn on_large_row(&mut self, block: MallocBytes) -> Result<(), Interruption> {
        let body = Table::body_in(&block);
        self.trace_received(tag::DATA_ROW, body);
        if !self.builder.expects_rows() {
            return Ok(());
        }
        let stored = self.builder.adopt_row(block);
        self.after_rows(stored)
            .or_else(|Malformed| self.on_malformed_reply(tag::DATA_ROW))
    }
}
