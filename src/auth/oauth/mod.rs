//! OAUTHBEARER (RFC 7628), and getting the token for it.
//!
//! Without a token, the client sends an empty one. The server's refusal says where tokens come
//! from. The application's hook or the device flow fetches one, which takes too long to keep the
//! server waiting, so it is presented on a new connection.

mod device;
mod documents;
mod error;
mod form;
mod issuer;
mod json;

use std::ffi::CStr;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};

pub use documents::Prompt;
pub use error::Error;

use super::{Mechanism, Reply, Request, sasl_initial_response};
use crate::conninfo::{Options, Value};
use crate::sys::memory::{Arc, OutOfMemory, try_box};
use crate::sys::poll::Interest;
use device::{DeviceFlow, Parties};
use issuer::Issuer;

/// What a client must send when it has been refused.
pub const ACKNOWLEDGEMENT: &[u8] = b"\x01";

/// A call on the application.
pub enum Question {
    /// Has it a token, or a way to get one?
    Token,
    /// How is its flow getting on?
    Progress,
    /// Will it tell the user?
    Prompt(Arc<Prompt>),
    /// Its flow is no longer wanted.
    Cleanup,
}

pub enum Answer {
    Token(Value),
    /// It leaves the job to us.
    Declined,
    /// It has a flow of its own.
    Accepted,
    Waiting(RawFd, Interest),
    Noted,
    Failed(Error),
}

pub enum Progress {
    Ask(Question),
    /// On [`Oauth::descriptor`].
    Wait(Interest),
    HasToken,
}

/// Lasts from socket to socket, so that the user is troubled once however many hosts are tried.
#[derive(Default)]
pub struct Oauth {
    issuer: Option<Issuer>,
    token: Option<Value>,
    flow: Flow,
    /// From the application, to report at the next step.
    failure: Option<Error>,
    /// On the current socket.
    has_been_refused: bool,
}

#[derive(Default)]
enum Flow {
    #[default]
    Unchosen,
    Application {
        descriptor: Option<RawFd>,
        /// What it has just asked to wait for.
        interest: Option<Interest>,
    },
    /// Ours, which starts once the server has had its say.
    Device(Option<Box<DeviceFlow>>),
}

/// The exchange with the server.
impl Oauth {
    pub fn begin(&mut self, options: &Options) -> Result<(), Error> {
        self.has_been_refused = false;
        if self.issuer.is_none() {
            self.issuer = Some(Issuer::new(options)?);
        }
        Ok(())
    }

    pub fn initial_response(&self) -> Result<Reply, OutOfMemory> {
        let (scheme, token) = match &self.token {
            Some(token) => ("Bearer ", token.to_bytes()),
            None => ("", [].as_slice()),
        };
        let message = super::reply(&[b"n,,\x01auth=", scheme.as_bytes(), token, b"\x01\x01"])?;
        sasl_initial_response(Mechanism::Oauth, &message)
    }

    /// All that a server may add to the exchange is one refusal.
    pub fn expect_refusal(&mut self, request: Request) -> Result<(), Error> {
        match request {
            _ if mem::replace(&mut self.has_been_refused, true) => Err(Error::DataAfterRefusal),
            Request::SaslFinal => Err(Error::FinalData),
            _ => Ok(()),
        }
    }

    pub fn read_refusal(&mut self, refusal: &[u8]) -> Result<(), Error> {
        (self.issuer.as_mut().ok_or(Error::NotConfigured)?).learn(refusal)?;
        if self.token.is_none() && self.discovery_uri().is_none() {
            return Err(Error::NoDiscovery);
        }
        Ok(())
    }
}

/// Getting the token.
impl Oauth {
    pub fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// Once known, it stays where it is for as long as the connection exists.
    pub fn discovery_uri(&self) -> Option<&CStr> {
        self.issuer.as_ref()?.discovery_uri.as_deref()
    }

    /// Likewise.
    pub fn scope(&self) -> Option<&CStr> {
        self.issuer.as_ref()?.scope.as_deref()
    }

    /// Whether it is time for [`Question::Token`].
    pub fn must_choose_flow(&mut self) -> Result<bool, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let is_unchosen = matches!(self.flow, Flow::Unchosen);
        Ok(is_unchosen && !self.has_token() && self.discovery_uri().is_some())
    }

    pub fn fetch(&mut self, options: &Options) -> Result<Progress, Error> {
        self.failure.take().map_or(Ok(()), Err)?;
        let device = match &mut self.flow {
            _ if self.token.is_some() => return Ok(Progress::HasToken),
            Flow::Unchosen => return Ok(Progress::Ask(Question::Token)),
            Flow::Application { interest, .. } => {
                return Ok(
                    (interest.take()).map_or(Progress::Ask(Question::Progress), Progress::Wait)
                );
            }
            Flow::Device(Some(device)) => device,
            Flow::Device(unstarted) => unstarted.insert(try_box(DeviceFlow::new()?)?),
        };
        let issuer = self.issuer.as_ref().ok_or(Error::NotConfigured)?;
        Ok(match device.advance(&Parties { options, issuer })? {
            device::Progress::Waiting => Progress::Wait(Interest::Read),
            device::Progress::Prompt(prompt) => Progress::Ask(Question::Prompt(prompt)),
            device::Progress::Token(token) => {
                self.hear(Answer::Token(token));
                Progress::HasToken
            }
        })
    }

    pub fn hear(&mut self, answer: Answer) {
        let application = |descriptor, interest| Flow::Application {
            descriptor,
            interest,
        };
        match answer {
            Answer::Token(token) => (self.token, self.flow) = (Some(token), Flow::Unchosen),
            Answer::Declined => self.flow = Flow::Device(None),
            Answer::Accepted => self.flow = application(None, None),
            Answer::Waiting(fd, interest) => self.flow = application(Some(fd), Some(interest)),
            Answer::Noted => {}
            Answer::Failed(error) => self.failure = Some(error),
        }
    }

    /// What the flow waits on, in place of the server's socket.
    pub fn descriptor(&self) -> Option<RawFd> {
        match &self.flow {
            Flow::Unchosen => None,
            Flow::Application { descriptor, .. } => *descriptor,
            Flow::Device(device) => device.as_ref().map(|device| device.as_raw_fd()),
        }
    }

    /// Says whether the flow was the application's, which is then due [`Question::Cleanup`].
    pub fn end_flow(&mut self) -> bool {
        matches!(mem::take(&mut self.flow), Flow::Application { .. })
    }

    /// Wipes the token. What is known of the issuer will serve a reset.
    pub fn abandon(&mut self) {
        self.token = None;
        self.failure = None;
        self.end_flow();
    }
}
