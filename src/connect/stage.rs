//! The states of a connect, and the moves between them.

use std::time::Instant;

use super::attempt::Context;
use super::lookup::Lookup;
use super::password::PasswordStage;
use super::race::Race;
use super::reuse::ReuseStage;
use super::target::TargetCheck;
use super::{dial, encryption, gss, oauth, startup, target, tls};
use crate::auth::oauth::Question;
use crate::session::{Logged, Notice};
use crate::sys::poll::Interest;

pub(super) enum Stage {
    Reusing(ReuseStage),
    NextHost,
    Resolving(Lookup),
    NextAddress,
    /// Several addresses are being dialled at once.
    Racing(Race),
    At(AttemptStage),
    /// Every host has failed, and another round is to follow.
    Pausing {
        until: Instant,
    },
    /// The connect has ended. The link says whether it succeeded.
    Finished,
}

/// How far the attempt at one address has got.
pub(super) enum AttemptStage {
    /// A socket must be opened, for the first try or for a retry with other settings.
    Dial,
    Dialing,
    /// The socket is connected, and the next kind of encryption can be requested.
    Connected,
    Gss(gss::GssStage),
    Tls(tls::TlsStage),
    /// Encryption is settled, and the first packet can be sent.
    Secured,
    Authenticating {
        has_negotiated: bool,
    },
    Oauth(oauth::OauthStage),
    Password(Box<PasswordStage>),
    /// Authentication has succeeded, and ReadyForQuery is still to come.
    Starting,
    CheckingTarget(TargetCheck),
    /// The link has a kept backend, and a polling caller has yet to be told.
    Reused,
    /// The cancel request is sent. The server closes the socket once it has acted on it.
    Cancelling,
}

impl AttemptStage {
    pub(super) fn is_logged_in(&self) -> bool {
        matches!(self, Self::Starting | Self::CheckingTarget(_))
    }

    pub(crate) fn step(&mut self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        match self {
            Self::Dial => dial::begin(cx),
            Self::Dialing => dial::finish(cx),
            Self::Connected => encryption::begin(cx),
            Self::Gss(stage) => stage.step(cx),
            Self::Tls(stage) => stage.step(cx),
            Self::Secured => startup::send_first_packet(cx),
            Self::Authenticating { has_negotiated } => startup::authenticate(cx, has_negotiated),
            Self::Oauth(stage) => stage.step(cx),
            Self::Password(stage) => stage.step(cx),
            Self::Starting => startup::await_ready(cx),
            Self::CheckingTarget(check) => target::await_answer(cx, check),
            Self::Reused => target::accept(cx),
            Self::Cancelling => startup::await_close(cx),
        }
    }
}

/// What the connector does after one step.
pub(crate) enum Step {
    /// Goes on with this stage at once.
    Enter(Stage),
    /// Waits, and then goes on with this stage.
    EnterAfter(Wait, Stage),
    /// Waits, and then repeats the current stage.
    Stay(Wait),
    Pause(Pause),
    Done,
}

/// A callback that must run. It runs with no borrow held, and then the same step is taken again.
pub(crate) enum Pause {
    Notice(Notice),
    /// The client's TLS key is encrypted.
    Passphrase,
    Oauth(Question),
}

impl Step {
    pub(crate) fn to(stage: AttemptStage) -> Self {
        Self::Enter(Stage::At(stage))
    }

    pub(crate) fn after(wait: Wait, stage: AttemptStage) -> Self {
        Self::EnterAfter(wait, Stage::At(stage))
    }

    /// Starts again at the same address, with a new socket.
    pub(super) fn redial() -> Self {
        Self::to(AttemptStage::Dial)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wait {
    /// Waits for bytes from the server, and then reads them into the inbox.
    Input,
    Ready(Interest),
    /// Waits for nothing, but returns `PGRES_POLLING_WRITING` to a polling caller, as stock does.
    Yield,
}

impl Wait {
    pub(crate) fn interest(self) -> Interest {
        match self {
            Self::Input => Interest::Read,
            Self::Ready(interest) => interest,
            Self::Yield => Interest::Write,
        }
    }
}

/// A stage as the application sees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Status {
    Ok,
    Bad,
    Allocated,
    Started,
    Made,
    GssStartup,
    SslStartup,
    AwaitingResponse,
    Authenticating,
    AuthOk,
    CheckWritable,
    CheckStandby,
    Consume,
}

impl Stage {
    pub(super) fn is_dialing(&self) -> bool {
        matches!(self, Self::At(AttemptStage::Dialing))
    }

    pub(crate) fn status(&self) -> Status {
        match self {
            Self::Finished => Status::Ok,
            Self::Reusing(_) | Self::At(AttemptStage::Reused) => Status::Started,
            Self::NextHost | Self::Resolving(_) | Self::NextAddress | Self::Racing(_) => {
                Status::Started
            }
            Self::At(AttemptStage::Dial | AttemptStage::Dialing) | Self::Pausing { .. } => {
                Status::Started
            }
            Self::At(AttemptStage::Connected | AttemptStage::Secured) => Status::Made,
            Self::At(AttemptStage::Gss(_)) => Status::GssStartup,
            Self::At(AttemptStage::Tls(_)) => Status::SslStartup,
            Self::At(AttemptStage::Authenticating { .. } | AttemptStage::Cancelling) => {
                Status::AwaitingResponse
            }
            Self::At(AttemptStage::Oauth(phase)) => phase.status(),
            Self::At(AttemptStage::Password(_)) => Status::AwaitingResponse,
            Self::At(AttemptStage::Starting) => Status::AuthOk,
            Self::At(AttemptStage::CheckingTarget(check)) => check.status(),
        }
    }
}
