//! OAUTHBEARER (RFC 7628), and getting the token for it.
//!
//! A client that has no token sends an empty one, and the server's refusal names the issuer. The
//! application's hook or the built-in device flow then fetches a token. That takes too long to keep
//! the server waiting, so the token is sent on a new connection.

mod debug;
mod device;
mod documents;
mod error;
mod form;
mod issuer;
pub(super) mod json;

use std::ffi::CStr;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};

pub(crate) use documents::Prompt;
pub(crate) use error::Error;

use super::{Mechanism, Reply, Request, sasl_initial_response};
use crate::conninfo::{Options, Value};
use crate::sys::memory::{Arc, OutOfMemory, try_box};
use crate::sys::poll::Interest;
use device::{DeviceFlow, DeviceStatus, FlowConfig};
use issuer::Issuer;

/// What a client must send when it has been refused.
pub(crate) const ACKNOWLEDGEMENT: &[u8] = b"\x01";

/// A call to the application's hook, which the layer above must make.
pub(crate) enum Question {
    /// Ask for a token, or for a flow that will fetch one.
    Token,
    /// Advance the application's own flow.
    PollFlow,
    /// Show the device flow's code to the user.
    Prompt(Arc<Prompt>),
    /// End the application's flow.
    Cleanup,
}

/// What the hook answered.
pub(crate) enum Answer {
    Token(Value),
    /// The application leaves the token to the built-in device flow.
    Declined,
    /// The application has started a flow of its own.
    Accepted,
    Waiting(RawFd, Interest),
    /// The prompt was shown, or the flow was cleaned up.
    Done,
    Failed(Error),
}

pub(crate) enum FetchStatus {
    Ask(Question),
    /// Wait until [`Oauth::descriptor`] is ready.
    Wait(Interest),
    HasToken,
}

/// Outlives each attempt, so that the user is prompted once however many hosts are tried.
#[derive(Default)]
pub(crate) struct Oauth {
    issuer: Option<Issuer>,
    token: Option<Value>,
    flow: Flow,
    /// The hook's failure, which the next step reports.
    failure: Option<Error>,
    /// Whether the server has refused the client during the current attempt.
    has_been_refused: bool,
}

#[derive(Default)]
enum Flow {
    #[default]
    Unchosen,
    Application {
        descriptor: Option<RawFd>,
        /// What the application has just asked to wait for.
        interest: Option<Interest>,
    },
    /// The built-in flow. It is `None` until the server's refusal has been read.
    Device(Option<Box<DeviceFlow>>),
}

/// The exchange with the server.
impl Oauth {
    pub(crate) fn begin(&mut self, options: &Options) -> Result<(), Error> {
        self.has_been_refused = false;
        if self.issuer.is_none() {
            self.issuer = Some(Issuer::new(options)?);
        }
        Ok(())
    }

    pub(crate) fn initial_response(&self) -> Result<Reply, OutOfMemory> {
        let (scheme, token) = match &self.token {
            Some(token) => ("Bearer ", token.to_bytes()),
            None => ("", [].as_slice()),
        };
        let message = super::reply(&[b"n,,\x01auth=", scheme.as_bytes(), token, b"\x01\x01"])?;
        sasl_initial_response(Mechanism::Oauth, &message)
    }

    /// After the initial response, the only SASL message that a server may send is one refusal.
    pub(crate) fn expect_refusal(&mut self, request: Request) -> Result<(), Error> {
        match request {
            _ if mem::replace(&mut self.has_been_refused, true) => Err(Error::DataAfterRefusal),
            Request::SaslFinal => Err(Error::FinalData),
            _ => Ok(()),
        }
    }

    pub(crate) fn read_refusal(&mut self, refusal: &[u8]) -> Result<(), Error> {
        let issuer = self.issuer.as_mut().ok_or(Error::NotConfigured)?;
        issuer.read_refusal(refusal)?;
        if self.token.is_none() && self.discovery_uri().is_none() {
            return Err(Error::NoDiscovery);
        }
        Ok(())
    }
}

/// Getting the token.
impl Oauth {
    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Once known, the string does not move for as long as the connection exists.
    pub(crate) fn discovery_uri(&self) -> Option<&CStr> {
        self.issuer.as_ref()?.discovery_uri.as_deref()
    }

    /// Once known, the string does not move for as long as the connection exists.
    pub(crate) fn issuer_identifier(&self) -> Option<&CStr> {
        Some(&self.issuer.as_ref()?.identifier)
    }

    /// Once known, the string does not move for as long as the connection exists.
    pub(crate) fn scope(&self) -> Option<&CStr> {
        self.issuer.as_ref()?.scope.as_deref()
    }

    /// Whether it is time for [`Question::Token`].
    pub(crate) fn must_choose_flow(&mut self) -> Result<bool, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let is_unchosen = matches!(self.flow, Flow::Unchosen);
        Ok(is_unchosen && !self.has_token() && self.discovery_uri().is_some())
    }

    pub(crate) fn fetch(&mut self, options: &Options) -> Result<FetchStatus, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let device = match &mut self.flow {
            _ if self.token.is_some() => return Ok(FetchStatus::HasToken),
            Flow::Unchosen => return Ok(FetchStatus::Ask(Question::Token)),
            Flow::Application { interest, .. } => {
                return Ok(interest
                    .take()
                    .map_or(FetchStatus::Ask(Question::PollFlow), FetchStatus::Wait));
            }
            Flow::Device(Some(device)) => device,
            Flow::Device(unstarted) => unstarted.insert(try_box(DeviceFlow::new(options)?)?),
        };
        let issuer = self.issuer.as_ref().ok_or(Error::NotConfigured)?;
        Ok(match device.advance(&FlowConfig { options, issuer })? {
            DeviceStatus::Waiting => FetchStatus::Wait(Interest::Read),
            DeviceStatus::Prompt(prompt) => FetchStatus::Ask(Question::Prompt(prompt)),
            DeviceStatus::Token(token) => {
                self.apply_answer(Answer::Token(token));
                FetchStatus::HasToken
            }
        })
    }

    pub(crate) fn apply_answer(&mut self, answer: Answer) {
        if let (Answer::Token(_) | Answer::Failed(_), Flow::Device(Some(device))) =
            (&answer, &self.flow)
        {
            device.report_polls();
        }
        let application = |descriptor, interest| Flow::Application {
            descriptor,
            interest,
        };
        match answer {
            Answer::Token(token) => (self.token, self.flow) = (Some(token), Flow::Unchosen),
            Answer::Declined => self.flow = Flow::Device(None),
            Answer::Accepted => self.flow = application(None, None),
            Answer::Waiting(fd, interest) => self.flow = application(Some(fd), Some(interest)),
            Answer::Done => {}
            Answer::Failed(error) => self.failure = Some(error),
        }
    }

    /// What the flow waits on, in place of the server's socket.
    pub(crate) fn descriptor(&self) -> Option<RawFd> {
        match &self.flow {
            Flow::Unchosen => None,
            Flow::Application { descriptor, .. } => *descriptor,
            Flow::Device(device) => device.as_ref().map(|device| device.as_raw_fd()),
        }
    }

    /// Returns whether the flow was the application's, which then needs [`Question::Cleanup`].
    pub(crate) fn end_flow(&mut self) -> bool {
        matches!(mem::take(&mut self.flow), Flow::Application { .. })
    }

    /// Wipes the token. The issuer's details are kept for `PQreset`.
    pub(crate) fn abandon(&mut self) {
        self.token = None;
        self.failure = None;
        self.end_flow();
    }
}
