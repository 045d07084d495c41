//! The life of a command: when one may be sent, and how its results are handed out.

use super::builder::Failure;
use super::queue::Origin;
use super::shortcuts::Stage;
use super::{CommandKind, CommandPhase, Logged, Misuse, Pipeline, Reply, RowMode, Sent, Session};
use crate::protocol::backend::{READY_FOR_QUERY_LEN, tag};
use crate::protocol::inbox::Inbox;
use crate::result::{Report, ResultBox, Status};
use crate::sys::memory::OutOfMemory;

impl Session {
    pub(crate) fn has_commands(&self) -> bool {
        self.queue.has_commands()
    }

    /// Whether every reply has been read, and nothing else of a message. Another process can then
    /// use the socket without confusing this one.
    pub(crate) fn is_settled(&self, inbox: &Inbox) -> bool {
        match (self.pipeline, self.phase) {
            _ if self.has_hidden_reply() => false,
            (Pipeline::Off | Pipeline::On, CommandPhase::Idle | CommandPhase::BetweenCommands) => {
                inbox.is_empty() && !self.has_commands()
            }
            (Pipeline::Off, CommandPhase::Busy) => {
                inbox.whole_front(tag::READY_FOR_QUERY).is_some()
                    && inbox.unparsed().len() == READY_FOR_QUERY_LEN
            }
            _ => false,
        }
    }

    /// Checks that a query may be sent now, and makes room to [queue](Self::queue_command) it.
    pub(crate) fn admit_command(&mut self) -> Result<(), Misuse> {
        if self.pipeline == Pipeline::Off {
            self.admit_message()?;
            self.builder.clear();
            self.builder.row_mode = RowMode::Whole;
        } else if self.phase.is_copy() {
            return Err(Misuse::CommandDuringCopy);
        }
        Ok(self.queue.reserve(1)?)
    }

    /// Outside a pipeline, nothing may be sent while a command runs.
    pub(crate) fn admit_message(&self) -> Result<(), Misuse> {
        match (self.pipeline, self.phase) {
            (Pipeline::On | Pipeline::Aborted, _) | (_, CommandPhase::Idle) => Ok(()),
            _ => Err(Misuse::CommandInProgress),
        }
    }

    /// Checks that a Sync may be sent now, and makes room to [queue](Self::queue_command) it.
    pub(crate) fn admit_sync(&mut self) -> Result<(), Misuse> {
        if self.pipeline == Pipeline::Off {
            return Err(Misuse::SyncOutsidePipeline);
        }
        if self.phase.is_copy() {
            return Err(Misuse::SyncDuringCopy);
        }
        Ok(self.queue.reserve(1)?)
    }

    /// Records that a command, which one of the `admit` methods allowed, has been sent.
    #[inline]
    pub(crate) fn queue_command(&mut self, command: Sent<'_>) {
        self.queue_as(command, Origin::Caller);
    }

    #[inline]
    pub(super) fn queue_as(&mut self, command: Sent<'_>, origin: Origin) {
        self.queue.push(command, origin);
        if self.pipeline == Pipeline::Off || command.kind == CommandKind::Sync {
            self.queue.mark_synced();
        }
        if matches!(
            self.phase,
            CommandPhase::Idle | CommandPhase::BetweenCommands
        ) {
            self.begin_queued_command();
        }
    }

    #[cold]
    fn begin_queued_command(&mut self) {
        if self.pipeline == Pipeline::Aborted {
            self.begin_next_command();
        } else if self.is_idle() {
            self.phase = CommandPhase::Busy;
        }
    }

    pub(crate) fn forget_commands(&mut self) {
        self.queue.clear();
        self.begin = Stage::None;
        self.ledger = None;
    }

    /// Records that a Flush has been sent.
    pub(crate) fn queue_flush(&mut self) {
        self.queue.mark_flushed();
    }

    /// The number of the oldest entry in the queue.
    pub(crate) fn first_in_flight(&self) -> u64 {
        self.queue.start()
    }

    /// The server may hold back its replies to the entries from this number on.
    pub(crate) fn first_unflushed(&self) -> u64 {
        self.queue.first_unflushed()
    }

    pub(crate) fn next_number(&self) -> u64 {
        self.queue.end()
    }

    /// Sets the current query's row mode. Returns false if there is no query, or its result has
    /// begun.
    pub(crate) fn set_row_mode(&mut self, mode: RowMode) -> bool {
        let is_query = matches!(
            self.queue.current(),
            Some(CommandKind::Simple | CommandKind::Extended)
        );
        let is_in_time = is_query && self.is_busy() && self.builder.is_empty();
        if is_in_time {
            self.builder.row_mode = mode;
        }
        is_in_time
    }

    pub(crate) fn enter_pipeline(&mut self) -> Result<(), Logged> {
        match (self.pipeline, self.phase) {
            (Pipeline::Off, CommandPhase::Idle) => self.pipeline = Pipeline::On,
            (Pipeline::Off, _) => return Err(self.errors.push(Misuse::EnterWhileBusy)),
            _ => {}
        }
        Ok(())
    }

    /// Leaves pipeline mode, and says whether it was on.
    pub(crate) fn exit_pipeline(&mut self) -> Result<bool, Logged> {
        match self.phase {
            CommandPhase::Ready | CommandPhase::ChunkReady => {
                return Err(self.errors.push(Misuse::ExitWithResults));
            }
            CommandPhase::Busy => return Err(self.errors.push(Misuse::ExitWhileBusy)),
            CommandPhase::Idle | CommandPhase::BetweenCommands => {}
            // Stock logs this error too, but fails the call only if commands are queued.
            CommandPhase::CopyIn | CommandPhase::CopyOut | CommandPhase::CopyBoth => {
                self.errors.push(Misuse::ExitDuringCopy);
            }
        }
        if self.has_commands() {
            return Err(self.errors.push(Misuse::ExitWithResults));
        }
        let was_on = self.pipeline != Pipeline::Off;
        self.pipeline = Pipeline::Off;
        self.become_idle();
        Ok(was_on)
    }

    /// The next result. The caller has waited until the session is not [busy](Self::is_busy).
    #[inline]
    pub(crate) fn take_reply(&mut self) -> Reply {
        match self.phase {
            CommandPhase::Ready | CommandPhase::ChunkReady => Reply::Result(self.take_ready()),
            CommandPhase::BetweenCommands => {
                self.begin_next_command();
                Reply::End
            }
            _ => self.take_copy_result().map_or(Reply::End, Reply::Result),
        }
    }

    /// Stops waiting for the server, with an error made from the log.
    pub(crate) fn abandon(&mut self, _: Logged) -> Reply {
        self.builder.fail(Failure::Other);
        self.phase = CommandPhase::Idle;
        // After a failed write the command stays in the queue, and the server's last error may yet
        // end it.
        let events = self.events.take();
        let error = self.take_built();
        self.events = events;
        Reply::WithoutEvents(error)
    }

    #[inline]
    fn take_ready(&mut self) -> Result<ResultBox, OutOfMemory> {
        let result = self.take_built();
        let is_sync = (result.as_ref()).is_ok_and(|result| result.status == Status::PIPELINE_SYNC);
        if self.phase == CommandPhase::ChunkReady {
            self.phase = CommandPhase::Busy;
        } else if self.builder.is_empty() {
            // After a last chunk that was not full, the builder still has the final result.
            self.end_result(is_sync);
        }
        result
    }

    /// Whether the result that is ready is the last of the first entry's.
    pub(super) fn ends_front(&self) -> bool {
        self.queue.front() != Some(CommandKind::Sync)
            || self.builder.has_status(Status::PIPELINE_SYNC)
    }

    fn end_result(&mut self, is_sync: bool) {
        // A simple query and a Sync end only with ReadyForQuery, however many results or errors
        // come before it.
        match self.queue.front() {
            Some(CommandKind::Simple) => {}
            Some(CommandKind::Sync) if !is_sync => {}
            _ => self.retire_command(),
        }
        match self.pipeline {
            Pipeline::Off => self.phase = CommandPhase::Busy,
            // No NULL follows the result of a Sync.
            _ if is_sync => self.begin_next_command(),
            _ => self.phase = CommandPhase::BetweenCommands,
        }
    }

    #[inline]
    pub(super) fn take_built(&mut self) -> Result<ResultBox, OutOfMemory> {
        if self.ledger.is_some() {
            self.account_for_result();
        }
        let result = self
            .builder
            .take()
            .or_else(|failure| self.error_from_log(failure));
        let result = result.inspect_err(|_| self.report_result(None))?;
        self.report_result(Some(&result));
        if result.status == Status::FATAL_ERROR {
            self.errors.mark_reported();
        }
        Ok(result)
    }

    #[cold]
    fn error_from_log(&self, failure: Failure) -> Result<ResultBox, OutOfMemory> {
        const PROGRAM_LIMIT_EXCEEDED: &str = "54000";
        let message = match self.errors.unreported() {
            [] => self.errors.text(),
            unreported => unreported,
        };
        let mut error = ResultBox::new(Status::FATAL_ERROR, self.server.encoding)?;
        error.edit().set_message(message);
        if failure == Failure::OverLimit {
            let report = Report::error(PROGRAM_LIMIT_EXCEEDED, message.trim_ascii_end())?;
            error.edit().set_report(report)?;
        }
        Ok(error)
    }

    /// The first result of a COPY describes its columns. While the COPY lasts, each further call
    /// gives a result with no columns. `None` outside a COPY.
    #[cold]
    fn take_copy_result(&mut self) -> Option<Result<ResultBox, OutOfMemory>> {
        let status = match self.phase {
            CommandPhase::CopyIn => Status::COPY_IN,
            CommandPhase::CopyOut => Status::COPY_OUT,
            CommandPhase::CopyBoth => Status::COPY_BOTH,
            _ => return None,
        };
        Some(if self.builder.has_status(status) {
            self.take_built()
        } else {
            self.empty_result(status)
        })
    }

    #[inline]
    fn begin_next_command(&mut self) {
        self.builder.row_mode = RowMode::Whole;
        if !self.has_commands() {
            return self.become_idle();
        }
        self.errors.clear();
        self.builder.clear();
        if self.pipeline == Pipeline::Aborted && self.queue.front() != Some(CommandKind::Sync) {
            self.skip_command();
        } else {
            self.phase = CommandPhase::Busy;
        }
    }

    /// Completes a command of an aborted pipeline, which the server will not answer.
    #[cold]
    fn skip_command(&mut self) {
        self.complete(Status::PIPELINE_ABORTED);
    }

    #[cold]
    pub(super) fn become_idle(&mut self) {
        self.phase = CommandPhase::Idle;
        self.queue.shrink_when_idle();
    }
}
