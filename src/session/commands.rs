//! The life of a command: when one may be sent, and how its results are handed out.

use super::{CommandKind, Logged, Misuse, Phase, Pipeline, QueryText, Reply, RowMode, Session};
use crate::result::{ResultBox, Status};
use crate::sys::memory::OutOfMemory;

impl Session {
    #[inline]
    pub fn has_commands(&self) -> bool {
        !self.queue.is_empty()
    }

    /// Checks that a query may be sent now, and makes room to [queue](Self::queue_command) it.
    #[inline(always)]
    pub fn admit_command(&mut self) -> Result<(), Misuse> {
        self.admit_message()?;
        if self.pipeline == Pipeline::Off {
            self.assembly.clear();
            self.assembly.row_mode = RowMode::Whole;
        } else if self.phase.is_copy() {
            return Err(Misuse::CommandDuringCopy);
        }
        Ok(self.queue.reserve()?)
    }

    /// Outside a pipeline, nothing may be sent while a command runs.
    #[inline]
    pub fn admit_message(&self) -> Result<(), Misuse> {
        match (self.pipeline, self.phase) {
            (Pipeline::On | Pipeline::Aborted, _) | (_, Phase::Idle) => Ok(()),
            _ => Err(Misuse::CommandInProgress),
        }
    }

    /// Checks that a Sync may be sent now, and makes room to [queue](Self::queue_command) it.
    #[inline]
    pub fn admit_sync(&mut self) -> Result<(), Misuse> {
        if self.pipeline == Pipeline::Off {
            return Err(Misuse::SyncOutsidePipeline);
        }
        if self.phase.is_copy() {
            return Err(Misuse::SyncDuringCopy);
        }
        Ok(self.queue.reserve()?)
    }

    /// Records that an admitted command is on its way.
    #[inline(always)]
    pub fn queue_command(&mut self, kind: CommandKind, text: QueryText<'_>) {
        self.queue.push(kind, text);
        match (self.pipeline, self.phase) {
            (Pipeline::Aborted, Phase::Idle | Phase::BetweenCommands) => self.begin_next_command(),
            (_, Phase::Idle) => self.phase = Phase::Busy,
            _ => {}
        }
    }

    /// Copies a [lent](QueryText::Lent) text if its command is still running, as a COPY is.
    pub fn end_loan(&mut self, query: &[u8]) {
        self.queue.end_loan(query);
    }

    pub fn forget_commands(&mut self) {
        self.queue = Default::default();
    }

    /// Only possible before the first message of a query's reply has been parsed.
    pub fn set_row_mode(&mut self, mode: RowMode) -> bool {
        let is_query = matches!(
            self.queue.front(),
            Some(CommandKind::Simple | CommandKind::Extended)
        );
        let is_in_time = is_query && self.is_busy() && self.assembly.is_empty();
        if is_in_time {
            self.assembly.row_mode = mode;
        }
        is_in_time
    }

    pub fn enter_pipeline(&mut self) -> Result<(), Logged> {
        match (self.pipeline, self.phase) {
            (Pipeline::Off, Phase::Idle) => self.pipeline = Pipeline::On,
            (Pipeline::Off, _) => return Err(self.errors.push(Misuse::EnterWhileBusy)),
            _ => {}
        }
        Ok(())
    }

    /// Says whether there was anything to leave.
    pub fn exit_pipeline(&mut self) -> Result<bool, Logged> {
        match self.phase {
            Phase::Ready | Phase::ChunkReady => {
                return Err(self.errors.push(Misuse::ExitWithResults));
            }
            Phase::Busy => return Err(self.errors.push(Misuse::ExitWhileBusy)),
            Phase::Idle | Phase::BetweenCommands => {}
            // Stock complains, and then goes by the queue like this.
            Phase::CopyIn | Phase::CopyOut | Phase::CopyBoth => {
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

    /// The next result, or `None` while that needs more input.
    #[inline(always)]
    pub fn take_reply(&mut self) -> Option<Reply> {
        let result = match self.phase {
            Phase::Busy => return None,
            Phase::Idle => return Some(Reply::End),
            Phase::BetweenCommands => {
                self.begin_next_command();
                return Some(Reply::End);
            }
            Phase::Ready => self.take_completed(),
            Phase::ChunkReady => {
                self.phase = Phase::Busy;
                self.take_assembled()
            }
            Phase::CopyIn => self.take_copy_result(Status::COPY_IN),
            Phase::CopyOut => self.take_copy_result(Status::COPY_OUT),
            Phase::CopyBoth => self.take_copy_result(Status::COPY_BOTH),
        };
        Some(result.map_or(Reply::OutOfMemory, Reply::Result))
    }

    /// [`Self::take_reply`] for what comes most often: a result or chunk that is no error, or in a
    /// pipeline the end of a command's results. It leaves anything else alone.
    #[inline(always)]
    pub fn take_usual_reply(&mut self) -> Option<Option<ResultBox>> {
        if self.phase == Phase::Ready {
            let result = self.assembly.take_if_sound()?;
            self.end_result(result.status == Status::PIPELINE_SYNC);
            Some(Some(result))
        } else if self.phase == Phase::BetweenCommands {
            self.begin_next_command();
            Some(None)
        } else if self.phase == Phase::ChunkReady {
            let chunk = self.assembly.take_chunk()?;
            self.phase = Phase::Busy;
            Some(Some(chunk))
        } else {
            None
        }
    }

    /// Stops waiting for the server, with an error made from the log.
    #[cold]
    pub fn abandon(&mut self, Logged: Logged) -> Reply {
        self.assembly.fail();
        self.phase = Phase::Idle;
        self.take_assembled()
            .map_or(Reply::OutOfMemory, Reply::Unannounced)
    }

    #[inline(always)]
    fn take_completed(&mut self) -> Result<ResultBox, OutOfMemory> {
        let result = self.take_assembled();
        if !self.assembly.is_empty() {
            // That was a last, short chunk; the result that ends the rows is ready behind it.
            return result;
        }
        let is_sync = (result.as_ref()).is_ok_and(|result| result.status == Status::PIPELINE_SYNC);
        self.end_result(is_sync);
        result
    }

    #[inline(always)]
    fn end_result(&mut self, is_sync: bool) {
        // These two end only with ReadyForQuery, however many results or errors come before it.
        match self.queue.front() {
            Some(CommandKind::Simple) => {}
            Some(CommandKind::Sync) if !is_sync => {}
            _ => self.queue.pop(),
        }
        match self.pipeline {
            Pipeline::Off => self.phase = Phase::Busy,
            // No NULL follows the result of a Sync.
            _ if is_sync => self.begin_next_command(),
            _ => self.phase = Phase::BetweenCommands,
        }
    }

    #[inline(always)]
    pub(super) fn take_assembled(&mut self) -> Result<ResultBox, OutOfMemory> {
        let result = match self.assembly.take() {
            Some(result) => result,
            None => self.error_from_log()?,
        };
        if result.status == Status::FATAL_ERROR {
            self.errors.mark_reported();
        }
        Ok(result)
    }

    #[cold]
    fn error_from_log(&self) -> Result<ResultBox, OutOfMemory> {
        let mut error = ResultBox::new(Status::FATAL_ERROR, self.server.encoding)?;
        error.set_message(match self.errors.unreported() {
            [] => self.errors.text(),
            news => news,
        });
        Ok(error)
    }

    /// The first has the COPY's columns; asking again gives bare ones for as long as it lasts.
    fn take_copy_result(&mut self, status: Status) -> Result<ResultBox, OutOfMemory> {
        if self
            .assembly
            .current()
            .is_some_and(|result| result.status == status)
        {
            return self.take_assembled();
        }
        self.empty_result(status)
    }

    #[inline(always)]
    fn begin_next_command(&mut self) {
        self.assembly.row_mode = RowMode::Whole;
        let Some(command) = self.queue.front() else {
            return self.become_idle();
        };
        self.errors.clear();
        self.assembly.clear();
        if self.pipeline == Pipeline::Aborted && command != CommandKind::Sync {
            self.skip_command();
        } else {
            self.phase = Phase::Busy;
        }
    }

    /// The server will not answer it.
    #[cold]
    #[inline(never)]
    fn skip_command(&mut self) {
        self.complete(Status::PIPELINE_ABORTED);
    }

    #[inline]
    pub(super) fn become_idle(&mut self) {
        self.phase = Phase::Idle;
        self.queue.rest();
    }
}
