//! Logging in with OAuth, which may take a detour to fetch a token, and then a second socket.

use super::Pause;
use super::attempt::Context;
use super::stage::{AttemptStage, Status, Step, Wait};
use crate::auth::Request;
use crate::auth::oauth::{ACKNOWLEDGEMENT, Progress, Question};
use crate::session::Logged;

#[derive(Clone, Copy)]
pub enum Phase {
    /// The server awaits our first message.
    Greeting {
        has_negotiated: bool,
    },
    /// It has said where to get a token.
    Choosing,
    Fetching,
}

/// Takes one of the server's SASL messages. `None` if its next is to be read.
pub(super) fn on_request(
    cx: &mut Context<'_>,
    request: Request,
    data: &[u8],
    has_negotiated: bool,
) -> Result<Option<Step>, Logged> {
    if request == Request::Sasl {
        (cx.oauth.begin(&cx.config.options)).map_err(|error| cx.link.fail(error))?;
        return Ok(Some(Step::to(AttemptStage::Oauth(Phase::Greeting {
            has_negotiated,
        }))));
    }
    (cx.oauth.expect_refusal(request)).map_err(|error| cx.link.fail(error))?;
    cx.send_reply(ACKNOWLEDGEMENT)?;
    (cx.oauth.read_refusal(data)).map_err(|error| cx.link.fail(error))?;
    // If it was a real token that the server refused, its next message says why.
    Ok((!cx.oauth.has_token()).then(|| Step::to(AttemptStage::Oauth(Phase::Choosing))))
}

impl Phase {
    pub(super) fn step(self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        if (cx.oauth.must_choose_flow()).map_err(|error| cx.link.fail(error))? {
            return Ok(ask(Question::Token));
        }
        match self {
            Self::Greeting { has_negotiated } => greet(cx, has_negotiated),
            Self::Choosing => Ok(Step::to(AttemptStage::Oauth(Self::Fetching))),
            Self::Fetching => fetch(cx),
        }
    }

    pub(super) fn status(self) -> Status {
        match self {
            Self::Greeting { .. } | Self::Choosing => Status::AwaitingResponse,
            Self::Fetching => Status::Authenticating,
        }
    }
}

pub(super) fn ask(question: Question) -> Step {
    Step::Pause(Pause::Oauth(question))
}

fn greet(cx: &mut Context<'_>, has_negotiated: bool) -> Result<Step, Logged> {
    let response = (cx.oauth.initial_response()).map_err(|error| cx.link.fail(error))?;
    cx.send_reply(&response)?;
    if cx.oauth.has_token() {
        cx.attempt.login.authenticator.note_token_sent();
    }
    Ok(Step::to(AttemptStage::Authenticating { has_negotiated }))
}

fn fetch(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let progress = cx.oauth.fetch(&cx.config.options);
    Ok(match progress.map_err(|error| cx.link.fail(error))? {
        Progress::Ask(question) => ask(question),
        Progress::Wait(interest) => Step::Stay(Wait::Ready(interest)),
        Progress::HasToken => {
            cx.link.fail("retrying connection with new bearer token");
            Step::redial()
        }
    })
}
