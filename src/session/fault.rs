//! What can go wrong in a session, in libpq's words.

use super::Logged;
use crate::protocol::reader::{BodyError, Malformed};
use crate::result::RowError;
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;

/// A call that the connection's state or its arguments do not allow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Misuse {
    #[error("no connection to the server")]
    NotConnected,
    #[error("another command is already in progress")]
    CommandInProgress,
    #[error("cannot queue commands during COPY")]
    CommandDuringCopy,
    #[error("{0} not allowed in pipeline mode")]
    NotInPipeline(&'static str),
    #[error("synchronous command execution functions are not allowed in pipeline mode")]
    SynchronousInPipeline,
    #[error("PQexec not allowed during COPY BOTH")]
    ExecDuringCopyBoth,
    #[error("connection in wrong state")]
    WrongState,
    #[error("function call was abandoned, because a callback used its connection")]
    CallAbandoned,
    #[error("no COPY in progress")]
    NoCopy,
    #[error("PQgetline: not doing text COPY OUT")]
    NoTextCopyOut,

    #[error("cannot enter pipeline mode, connection not idle")]
    EnterWhileBusy,
    #[error("cannot exit pipeline mode with uncollected results")]
    ExitWithResults,
    #[error("cannot exit pipeline mode while busy")]
    ExitWhileBusy,
    #[error("cannot exit pipeline mode while in COPY")]
    ExitDuringCopy,
    #[error("cannot send pipeline when not in pipeline mode")]
    SyncOutsidePipeline,
    #[error("internal error: cannot send pipeline while in COPY")]
    SyncDuringCopy,

    #[error("command string is a null pointer")]
    NullCommand,
    #[error("statement name is a null pointer")]
    NullStatementName,
    #[error("number of parameters must be between 0 and 65535")]
    ParameterCount,
    #[error("length must be given for binary parameter")]
    MissingLength,
    #[error("length of parameter {0} is not valid")]
    ParameterLength(usize),
    #[error("data is a null pointer")]
    NullData,
    #[error("out of memory")]
    OutOfMemory,
}

impl From<OutOfMemory> for Misuse {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

/// A reply that fails the current result. The connection carries on with the next message.
#[derive(Debug, thiserror::Error)]
pub(super) enum ResultError {
    #[error(transparent)]
    Row(#[from] RowError),
    #[error("insufficient data in \"{0}\" message")]
    Truncated(char),
    #[error("server sent data (\"D\" message) without prior row description (\"T\" message)")]
    RowWithoutDescription,
    #[error("unexpected response from server; first received character was \"{0}\"")]
    Unexpected(Text),
    #[error("message contents do not agree with length in message type \"{0}\"")]
    LengthMismatch(Text),
    #[error("query result is larger than the {0} bytes that OXIPQ_MAX_RESULT_BYTES allows")]
    OverLimit(usize),
    #[error("protocol error: id={0:#x}")]
    UnexpectedInCall(i32),
    #[error("protocol error: no function result")]
    NoFunctionResult,
    #[error("function result of size {0} is not an integer")]
    NotAnInteger(usize),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// A reply after which the connection cannot be trusted.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Fatal {
    #[error("server returned too much data")]
    TooMuchData,
    #[error("cannot allocate memory for input buffer")]
    NoRoomForMessage,
    #[error("the connection was closed, because the transaction could not be started")]
    NoTransaction,
    /// Pools take this beginning for a lost connection.
    #[error(
        "server closed the connection unexpectedly\n\
         \tThe session was kept by OXIPQ_POOL, and could not be reset. No command has run on it since."
    )]
    NotReset,
    /// State that the server will not send again was lost.
    #[error("out of memory")]
    OutOfMemory,
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("received invalid BackendKeyData message: cancel key with length {0} {1}")]
pub(super) struct BadCancelKey(pub usize, pub KeyLength);

#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum KeyLength {
    #[error("not allowed in protocol version 3.0 (must be 4 bytes)")]
    NotFour,
    #[error("is too short (minimum 4 bytes)")]
    TooShort,
    #[error("is too long (maximum 256 bytes)")]
    TooLong,
}

/// Why a message could not be handled. Every handler returns this, so it is kept small enough for a
/// register, which pays in the pipeline benchmarks.
#[derive(Clone, Copy, Debug)]
pub(super) enum Fault {
    /// The message's length and its contents disagree.
    Malformed,
    /// Like `Malformed`, but in the reply to a command, where failing that result may be enough.
    MalformedReply,
    Fatal(Fatal),
    /// A fatal fault whose reason the handler has logged.
    Logged(Logged),
}

impl Fault {
    /// The same fault, met in the reply to a command.
    pub(super) fn in_reply(self) -> Self {
        match self {
            Self::Malformed => Self::MalformedReply,
            other => other,
        }
    }
}

impl From<Malformed> for Fault {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<Fatal> for Fault {
    fn from(fatal: Fatal) -> Self {
        Self::Fatal(fatal)
    }
}

impl From<OutOfMemory> for Fault {
    fn from(_: OutOfMemory) -> Self {
        Fatal::OutOfMemory.into()
    }
}

impl From<BodyError> for Fault {
    fn from(error: BodyError) -> Self {
        match error {
            BodyError::Malformed => Self::Malformed,
            BodyError::OutOfMemory => OutOfMemory.into(),
        }
    }
}
