//! Logging in with a password that rotates. Its source is asked only when a server wants a
//! password, and once more if the server refuses it.

use std::mem;
use std::os::fd::RawFd;

use super::attempt::{Attempt, Context};
use super::password_command::Ticket;
use super::stage::{AttemptStage, Stage, Step, Wait};
use super::{Connector, invalid_state, startup};
use crate::conninfo::{Host, PasswordSource, Secret, SecretError, Slip, secret_in_file};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::memory::try_box;
use crate::sys::poll::Interest;
use crate::text::message::Text;

pub(super) struct PasswordStage {
    occasion: Occasion,
    /// Is set while a command runs.
    ticket: Option<Ticket>,
}

pub(super) enum Occasion {
    /// The server awaits the answer to this authentication request.
    Requested {
        body: Vec<u8>,
        has_negotiated: bool,
    },
    Refused,
    /// Some proxies refuse a login in this way.
    HungUp,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("OXIPQ_PASSWORD_FILE \"{0}\" {1}")]
    File(Text, SecretError),
    #[error("OXIPQ_PASSWORD_COMMAND {0}")]
    Command(SecretError),
    #[error("password retrieved from {0}")]
    Refused(&'static str),
    #[error("\tThe password begins or ends with a blank, which counts as part of it.")]
    Blank,
}

pub(super) fn ask_source(cx: &mut Context<'_>, occasion: Occasion) -> Result<Step, Logged> {
    stage_for(occasion, cx.link).map(Step::Enter)
}

fn stage_for(occasion: Occasion, link: &mut Link) -> Result<Stage, Logged> {
    let ticket = None;
    let stage = try_box(PasswordStage { occasion, ticket }).map_err(|error| link.fail(error))?;
    Ok(Stage::At(AttemptStage::Password(stage)))
}

/// Says where a refused password came from. Returns whether its source is to be asked again.
pub(super) fn note_refusal(link: &mut Link, host: &Host, attempt: &mut Attempt) -> bool {
    let (Some(source), Some(secret)) = (&host.password_source, &attempt.secret) else {
        return false;
    };
    if !attempt.login.authenticator.was_asked_for_password() {
        return false;
    }
    link.fail(Error::Refused(source.parts().0));
    if secret.to_bytes().trim_ascii() != secret.to_bytes() {
        link.fail(Error::Blank);
    }
    !mem::replace(&mut attempt.has_asked_source_again, true)
}

impl Connector {
    /// Follows a read that has failed. Returns whether the connect goes on to ask the source again.
    // Not inlined, so that other connects do not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(super) fn ask_source_after_hangup(&mut self, link: &mut Link) -> bool {
        if let Stage::At(AttemptStage::Authenticating { .. }) = self.stage
            && let (Some(host), Some(attempt)) = (self.route.host(), &mut self.attempt)
            && attempt.login.has_hung_up
            && note_refusal(link, host, attempt)
            && let Ok(next) = stage_for(Occasion::HungUp, link)
        {
            self.enter(next, link);
            // The next poll must not find the link broken.
            link.reset();
            return true;
        }
        false
    }
}

impl PasswordStage {
    pub(super) fn descriptor(&self) -> Option<RawFd> {
        self.ticket.as_ref()?.descriptor()
    }

    // Not inlined, so that other connects do not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(super) fn step(&mut self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        let Some(source) = &cx.host.password_source else {
            return Err(invalid_state(cx.link));
        };
        let Some(secret) = self.poll(source, cx).map_err(|error| cx.link.fail(error))? else {
            return Ok(Step::Stay(Wait::Ready(Interest::Read)));
        };
        let earlier = cx.attempt.secret.replace(secret.clone());
        // Sending the same password again would only count towards a lockout.
        let is_same = earlier.is_some_and(|refused| **refused == **secret);
        match self.occasion {
            Occasion::Requested {
                ref body,
                has_negotiated,
            } => {
                let next = startup::on_request(cx, body, has_negotiated)?;
                Ok(next.unwrap_or(Step::to(AttemptStage::Authenticating { has_negotiated })))
            }
            Occasion::Refused if is_same => startup::accept_refusal(cx),
            Occasion::HungUp if is_same => Err(cx.link.earlier_failure()),
            Occasion::Refused | Occasion::HungUp => Ok(Step::redial()),
        }
    }

    fn poll(
        &mut self,
        source: &PasswordSource,
        cx: &mut Context<'_>,
    ) -> Result<Option<Secret>, Error> {
        let command = match source {
            PasswordSource::Command(command) => command,
            PasswordSource::File(path) => {
                return secret_in_file(path).map(Some).map_err(|error| {
                    cx.link.hint(Slip::in_path(source.parts().0, path));
                    Error::File(path.into(), error)
                });
            }
        };
        if self.ticket.as_ref().is_none_or(Ticket::is_inherited) {
            let ticket = Ticket::new(command, cx.config, cx.host, cx.attempt.secret.as_ref());
            self.ticket = Some(ticket.map_err(|failure| Error::Command(failure.into()))?);
        }
        let answer = self.ticket.as_ref().and_then(Ticket::answer);
        answer.transpose().map_err(Error::Command)
    }
}
