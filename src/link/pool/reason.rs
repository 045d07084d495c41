//! Why a backend was not kept, or not reused.

use crate::sys::memory::OutOfMemory;

/// Each displays as its word in the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Reason {
    #[error("none_idle")]
    NoneIdle,
    #[error("reset")]
    Reset,
    #[error("ping")]
    Ping,
    #[error("replication")]
    Replication,
    /// The login used something that the key cannot cover.
    #[error("credentials")]
    Credentials,
    #[error("pooler")]
    Pooler,
    #[error("login_setup")]
    LoginSetup,
    #[error("target")]
    Target,
    #[error("lost")]
    Lost,
    #[error("unanswered")]
    Unanswered,
    #[error("expired")]
    Expired,
    #[error("busy")]
    Busy,
    #[error("transaction")]
    Transaction,
    #[error("custom_setting")]
    CustomSetting,
    #[error("temporary_schema")]
    TemporarySchema,
    #[error("session_state")]
    SessionState,
    #[error("logins_changed")]
    LoginsChanged,
    #[error("cancelled")]
    Cancelled,
    #[error("fork")]
    Fork,
    #[error("full")]
    Full,
    #[error("exit")]
    Exit,
    /// There was no memory, or no thread.
    #[error("resources")]
    Resources,
}

impl From<OutOfMemory> for Reason {
    fn from(_: OutOfMemory) -> Self {
        Self::Resources
    }
}
