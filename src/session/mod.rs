//! The protocol's state machine, with no I/O. It is told which commands were sent, is handed the
//! bytes that arrived, and yields one result or notice at a time.

mod builder;
mod cancelled;
mod commands;
mod copy;
mod dispatch;
mod error_log;
mod events;
mod fault;
mod function;
mod look_ahead;
mod notifications;
mod parameters;
mod queue;
mod replies;
mod reports;
mod rows;
mod server;
mod shortcuts;
mod trace;

pub(crate) use builder::RowMode;
pub(crate) use copy::CopyOut;
pub(crate) use dispatch::{Interruption, Notice};
pub(crate) use error_log::{ErrorLog, Logged};
pub(crate) use events::{Ended, Outcome};
pub(crate) use fault::Misuse;
pub(crate) use function::{PendingCall, ValueRejected};
pub(crate) use look_ahead::LookAhead;
pub(crate) use notifications::Notification;
pub(crate) use queue::{CommandKind, Sent};
pub(crate) use reports::LastWords;
pub(crate) use server::{Server, Transaction, last_reported_dialect};
pub(crate) use shortcuts::{Clearance, Owed, Progress, TargetQuery, Upkeep, Vetting};
pub(crate) use trace::Trace;

use self::builder::ResultBuilder;
use self::queue::Queue;
use crate::result::{ResultBox, Status, Style};
use crate::sys::memory::OutOfMemory;

/// Phases that are tested together are neighbours, which pays in the pipeline benchmarks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum CommandPhase {
    CopyIn,
    CopyOut,
    CopyBoth,
    /// Reading the reply to the first command in the queue.
    Busy,
    #[default]
    Idle,
    /// In a pipeline: the caller has yet to see the NULL that ends a command's results.
    BetweenCommands,
    /// A result is complete. Parsing pauses until the caller takes it.
    Ready,
    /// A chunk of rows is complete, and more of the same reply follows.
    ChunkReady,
}

impl CommandPhase {
    fn is_copy(self) -> bool {
        matches!(self, Self::CopyIn | Self::CopyOut | Self::CopyBoth)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Pipeline {
    #[default]
    Off,
    On,
    /// The server skips every command up to the next Sync.
    Aborted,
}

/// The answer to a request for the next result.
pub(crate) enum Reply {
    /// The command has no more results.
    End,
    Result(Result<ResultBox, OutOfMemory>),
    /// A result that fires no event procedures: that of a fast-path call, or the error after we
    /// gave up waiting for the server.
    WithoutEvents(Result<ResultBox, OutOfMemory>),
}

#[derive(Default)]
pub(crate) struct Session {
    pub(crate) errors: ErrorLog,
    pub(crate) style: Style,
    pub(crate) server: Server,
    pub(crate) trace: Option<Box<Trace>>,
    phase: CommandPhase,
    pipeline: Pipeline,
    queue: Queue,
    builder: ResultBuilder,
    copy: copy::CopyState,
    /// The last parse stopped at a message that must wait until the caller takes a result.
    has_deferred: bool,
    /// A notice that a handler has made, until the dispatcher returns it.
    notice: Option<Notice>,
    begin: shortcuts::Stage,
    /// Only with a shortcut on.
    ledger: Option<Box<shortcuts::Ledger>>,
    /// Only with a log.
    events: Option<Box<events::Events>>,
    /// Only once the query timeout has fired.
    cancelled: Option<Box<cancelled::Cancelled>>,
}

impl Session {
    /// Forgets all that was asked of the server.
    pub(crate) fn reset(&mut self) {
        self.phase = CommandPhase::Idle;
        self.pipeline = Pipeline::Off;
        self.queue = Queue::default();
        self.builder.clear();
        self.cancelled = None;
        self.begin = shortcuts::Stage::None;
        self.ledger = None;
    }

    /// Expects the messages that follow authentication, up to the first ReadyForQuery.
    pub(crate) fn await_ready(&mut self) {
        self.phase = CommandPhase::Busy;
    }

    /// Fails any result whose rows take more than `bytes`: see
    /// [`crate::result::RowLayout::net_size`].
    pub(crate) fn limit_results(&mut self, bytes: Option<usize>) {
        self.builder.limit = bytes;
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.phase == CommandPhase::Idle
    }

    /// Whether the next result needs more input.
    pub(crate) fn is_busy(&self) -> bool {
        self.phase == CommandPhase::Busy
    }

    pub(crate) fn pipeline(&self) -> Pipeline {
        self.pipeline
    }

    /// A result as `PQmakeEmptyPGresult` makes it.
    pub(crate) fn empty_result(&self, status: Status) -> Result<ResultBox, OutOfMemory> {
        let mut result = ResultBox::new(status, self.server.encoding)?;
        if status.inherits_message() && !self.errors.is_empty() {
            result.edit().set_message(self.errors.text());
        }
        Ok(result)
    }
}
