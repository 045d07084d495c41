//! Logging in with OAuth, which may have to fetch a token and then connect a second time.

use super::Pause;
use super::attempt::Context;
use super::stage::{AttemptStage, Status, Step, Wait};
use crate::auth::Request;
use crate::auth::oauth::{ACKNOWLEDGEMENT, FetchStatus, Question};
use crate::session::Logged;

#[derive(Clone, Copy)]
pub(super) enum OauthStage {
    /// The server awaits our first message.
    InitialResponse {
        has_negotiated: bool,
    },
    /// The server has said where to get a token.
    ChoosingFlow,
    FetchingToken,
}

/// Handles one of the server's SASL messages. `None` means that the next message must be read.
pub(super) fn on_request(
    cx: &mut Context<'_>,
    request: Request,
    data: &[u8],
    has_negotiated: bool,
) -> Result<Option<Step>, Logged> {
    let (oauth, link) = (&mut *cx.oauth, &mut *cx.link);
    if request == Request::Sasl {
        let begun = oauth.begin(&cx.config.options);
        begun.map_err(|error| link.fail(error))?;
        let next = OauthStage::InitialResponse { has_negotiated };
        return Ok(Some(Step::to(AttemptStage::Oauth(next))));
    }
    let expected = oauth.expect_refusal(request);
    expected.map_err(|error| link.fail(error))?;
    link.send_authentication_reply(ACKNOWLEDGEMENT)?;
    oauth.read_refusal(data).map_err(|error| link.fail(error))?;
    // If it was a real token that the server refused, its next message says why.
    Ok((!cx.oauth.has_token()).then(|| Step::to(AttemptStage::Oauth(OauthStage::ChoosingFlow))))
}

impl OauthStage {
    pub(super) fn step(self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        let must_choose = cx.oauth.must_choose_flow();
        if must_choose.map_err(|error| cx.link.fail(error))? {
            return Ok(ask(Question::Token));
        }
        match self {
            Self::InitialResponse { has_negotiated } => send_initial_response(cx, has_negotiated),
            Self::ChoosingFlow => Ok(Step::to(AttemptStage::Oauth(Self::FetchingToken))),
            Self::FetchingToken => fetch(cx),
        }
    }

    pub(super) fn status(self) -> Status {
        match self {
            Self::InitialResponse { .. } | Self::ChoosingFlow => Status::AwaitingResponse,
            Self::FetchingToken => Status::Authenticating,
        }
    }
}

pub(super) fn ask(question: Question) -> Step {
    Step::Pause(Pause::Oauth(question))
}

fn send_initial_response(cx: &mut Context<'_>, has_negotiated: bool) -> Result<Step, Logged> {
    let response = cx.oauth.initial_response();
    let response = response.map_err(|error| cx.link.fail(error))?;
    cx.link.send_authentication_reply(&response)?;
    if cx.oauth.has_token() {
        cx.attempt.login.authenticator.note_token_sent();
    }
    Ok(Step::to(AttemptStage::Authenticating { has_negotiated }))
}

fn fetch(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let progress = cx.oauth.fetch(&cx.config.options);
    Ok(match progress.map_err(|error| cx.link.fail(error))? {
        FetchStatus::Ask(question) => ask(question),
        FetchStatus::Wait(interest) => Step::Stay(Wait::Ready(interest)),
        FetchStatus::HasToken => {
            cx.link.fail("retrying connection with new bearer token");
            Step::redial()
        }
    })
}
