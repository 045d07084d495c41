//! The built-in way to get a token: the device authorization grant of RFC 8628.

use std::ffi::{CStr, c_int, c_long};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use super::debug::{self, DebugOptions};
use super::documents::{
    self, Authorization, Discovery, DiscoveryError, ErrorResponse, Malformed, Prompt,
};
use super::form;
use super::issuer::Issuer;
use crate::conninfo::{Key, Options, Value};
use crate::sys::curl::{self, Http, Request, Response, Settings};
use crate::sys::memory::{Arc, try_c_string};
use crate::text::message::Quoted;

const MAX_RESPONSE_LEN: usize = 256 * 1024;
const SLOW_DOWN_SECONDS: c_int = 5;
const GRANT_TYPE: &[u8] = b"urn:ietf:params:oauth:grant-type:device_code";

const DISCOVER: &str = "fetch OpenID discovery document";
const AUTHORIZE: &str = "obtain device authorization";
const GET_TOKEN: &str = "obtain access token";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("no OAuth flows are available ({0})")]
    Unavailable(curl::Error),
    #[error("failed to {}: {}", .0, Quoted(.1))]
    Http(&'static str, curl::Error),
    #[error("failed to {0}: there is no {1}")]
    Missing(&'static str, &'static str),
    #[error("failed to {0}: unexpected response code {1}")]
    Status(&'static str, c_long),
    #[error("failed to {0}: {1}")]
    Refused(&'static str, ErrorResponse),
    #[error("failed to {GET_TOKEN}: slow_down interval overflow")]
    IntervalOverflow,
    #[error("failed to parse {0}: {1}")]
    Malformed(&'static str, Malformed),
    #[error(transparent)]
    Discovery(#[from] DiscoveryError),
}

pub(super) enum DeviceStatus {
    /// Call again when the descriptor is readable.
    Waiting,
    Prompt(Arc<Prompt>),
    Token(Value),
}

pub(super) struct DeviceFlow {
    http: Http,
    stage: DeviceStage,
    /// Kept once shown, because the hook may use its strings until the flow ends, as with libpq.
    shown_prompt: Option<Arc<Prompt>>,
    debug: DebugOptions,
    /// The calls of `PQconnectPoll` that have worked on the flow, counting the current one.
    polls: u64,
}

#[derive(Default)]
enum DeviceStage {
    #[default]
    Unstarted,
    Discovering,
    Authorizing {
        token_endpoint: Value,
    },
    RequestingToken(Grant),
    Sleeping(Grant, Instant),
    Granted(Value),
}

/// A grant that awaits the user's consent.
struct Grant {
    token_endpoint: Value,
    authorization: Authorization,
}

/// The client's options, and the issuer that it asks.
pub(super) struct FlowConfig<'a> {
    pub(crate) options: &'a Options,
    pub(super) issuer: &'a Issuer,
}

impl DeviceFlow {
    pub(crate) fn new(options: &Options) -> Result<Self, Error> {
        let debug = DebugOptions::from_environment();
        let http = open_http(options, debug).inspect_err(|error| {
            if debug.shows_load_errors && matches!(error, curl::Error::Load(_)) {
                debug::print(format_args!("failed dlopen for libcurl: {error}"));
            }
        });
        Ok(Self {
            http: http.map_err(Error::Unavailable)?,
            stage: DeviceStage::Unstarted,
            shown_prompt: None,
            debug,
            polls: 1,
        })
    }

    /// Goes as far as is possible without waiting.
    pub(crate) fn advance(&mut self, config: &FlowConfig<'_>) -> Result<DeviceStatus, Error> {
        loop {
            let status;
            (self.stage, status) = self.step(config).inspect_err(|_| self.report_polls())?;
            if let Some(status) = status {
                self.polls += u64::from(matches!(status, DeviceStatus::Waiting));
                return Ok(status);
            }
        }
    }

    /// Call this once the flow has its token or has failed.
    pub(super) fn report_polls(&self) {
        if self.debug.counts_polls {
            debug::print(format_args!(
                "[libpq] total number of polls: {}",
                self.polls
            ));
        }
    }

    fn step(
        &mut self,
        config: &FlowConfig<'_>,
    ) -> Result<(DeviceStage, Option<DeviceStatus>), Error> {
        let next = match mem::take(&mut self.stage) {
            DeviceStage::Unstarted => self.discover(config)?,
            DeviceStage::Discovering => match self.response(DISCOVER)? {
                Some(response) => self.authorize(&response, config)?,
                None => return waiting(DeviceStage::Discovering),
            },
            DeviceStage::Authorizing { token_endpoint } => match self.response(AUTHORIZE)? {
                Some(response) => {
                    let authorization = read_authorization(&response, config, self.debug)?;
                    self.request_token(
                        Grant {
                            token_endpoint,
                            authorization,
                        },
                        config,
                    )?
                }
                None => return waiting(DeviceStage::Authorizing { token_endpoint }),
            },
            DeviceStage::RequestingToken(mut grant) => match self.response(GET_TOKEN)? {
                Some(response) => {
                    // The prompt waits for this response, so that a rejected client shows none.
                    let prompt = grant.authorization.prompt.take();
                    let prompt = prompt
                        .map(|new| DeviceStatus::Prompt(self.shown_prompt.insert(new).clone()));
                    let next = self.on_token_response(&response, grant, config)?;
                    let sleep =
                        matches!(next, DeviceStage::Sleeping(..)).then_some(DeviceStatus::Waiting);
                    return Ok((next, prompt.or(sleep)));
                }
                None => return waiting(DeviceStage::RequestingToken(grant)),
            },
            DeviceStage::Sleeping(grant, end) if end <= Instant::now() => {
                self.request_token(grant, config)?
            }
            sleeping @ DeviceStage::Sleeping(..) => return waiting(sleeping),
            DeviceStage::Granted(token) => {
                return Ok((DeviceStage::Unstarted, Some(DeviceStatus::Token(token))));
            }
        };
        Ok((next, None))
    }

    fn response(&mut self, action: &'static str) -> Result<Option<Response>, Error> {
        self.http.poll().map_err(|error| Error::Http(action, error))
    }

    fn discover(&mut self, config: &FlowConfig<'_>) -> Result<DeviceStage, Error> {
        let url = config.issuer.discovery_uri.as_deref();
        let request = Request {
            url: url.ok_or(Error::Missing(DISCOVER, "discovery URI"))?,
            form: None,
            login: None,
        };
        self.http
            .begin(&request)
            .map_err(|error| Error::Http(DISCOVER, error))?;
        Ok(DeviceStage::Discovering)
    }

    fn authorize(
        &mut self,
        discovery: &Response,
        config: &FlowConfig<'_>,
    ) -> Result<DeviceStage, Error> {
        if discovery.status != documents::OK {
            return Err(Error::Status(DISCOVER, discovery.status));
        }
        let endpoints = Discovery::read(discovery)
            .map_err(|error| Error::Malformed("OpenID discovery document", error))?
            .endpoints(config.issuer.identifier.to_bytes(), self.debug)?;
        let scope = config
            .issuer
            .scope
            .as_deref()
            .filter(|scope| !scope.is_empty());
        let fields = scope.map(|scope| ("scope", scope.to_bytes()));
        self.post(
            AUTHORIZE,
            &endpoints.device,
            fields.as_slice(),
            config.options,
        )?;
        Ok(DeviceStage::Authorizing {
            token_endpoint: endpoints.token,
        })
    }

    fn request_token(
        &mut self,
        grant: Grant,
        config: &FlowConfig<'_>,
    ) -> Result<DeviceStage, Error> {
        let code = grant.authorization.device_code.to_bytes();
        let fields = [("device_code", code), ("grant_type", GRANT_TYPE)];
        self.post(GET_TOKEN, &grant.token_endpoint, &fields, config.options)?;
        Ok(DeviceStage::RequestingToken(grant))
    }

    fn on_token_response(
        &self,
        response: &Response,
        mut grant: Grant,
        config: &FlowConfig<'_>,
    ) -> Result<DeviceStage, Error> {
        let Some(refusal) = refusal_in(response, GET_TOKEN, config)? else {
            return documents::access_token(response)
                .map(DeviceStage::Granted)
                .map_err(|error| Error::Malformed("access token response", error));
        };
        let interval = &mut grant.authorization.interval_seconds;
        match refusal.code.to_bytes() {
            b"authorization_pending" => {}
            b"slow_down" => {
                *interval = interval
                    .checked_add(SLOW_DOWN_SECONDS)
                    .ok_or(Error::IntervalOverflow)?;
            }
            _ => return Err(Error::Refused(GET_TOKEN, refusal)),
        }
        let end = Instant::now() + Duration::from_secs(interval.unsigned_abs().into());
        self.http
            .sleep_until(end)
            .map_err(|error| Error::Http(GET_TOKEN, error))?;
        Ok(DeviceStage::Sleeping(grant, end))
    }

    /// A client with a secret, even an empty one, uses Basic authentication (RFC 6749, 2.3.1). Any
    /// other sends its `client_id` in the form.
    fn post(
        &mut self,
        action: &'static str,
        url: &CStr,
        fields: &[form::Field<'_>],
        options: &Options,
    ) -> Result<(), Error> {
        let id = options.get(Key::OauthClientId);
        let id = id.ok_or(Error::Missing(action, "client ID"))?.to_bytes();
        let escape = |text| Value::new(&form::escape(text)?);
        let mut begin = || {
            let login = match options.get(Key::OauthClientSecret) {
                Some(secret) => Some((escape(id)?, escape(secret.to_bytes())?)),
                None => None,
            };
            let name = login.is_none().then_some(("client_id", id));
            self.http.begin(&Request {
                url,
                form: Some(&form::encode(fields.iter().copied().chain(name))?),
                login: login.as_ref().map(|(id, secret)| (&**id, &**secret)),
            })
        };
        begin().map_err(|error| Error::Http(action, error))
    }
}

impl AsRawFd for DeviceFlow {
    fn as_raw_fd(&self) -> RawFd {
        self.http.as_raw_fd()
    }
}

fn open_http(options: &Options, debug: DebugOptions) -> Result<Http, curl::Error> {
    let ca_file = options.non_empty(Key::OauthCaFile).map(CStr::to_bytes);
    Http::new(Settings {
        max_response_len: MAX_RESPONSE_LEN,
        allows_plain_http: debug.allows_plain_http,
        ca_file: ca_file.map(try_c_string).transpose()?,
        traces: debug.traces,
    })
}

fn waiting(stage: DeviceStage) -> Result<(DeviceStage, Option<DeviceStatus>), Error> {
    Ok((stage, Some(DeviceStatus::Waiting)))
}

fn read_authorization(
    response: &Response,
    config: &FlowConfig<'_>,
    debug: DebugOptions,
) -> Result<Authorization, Error> {
    if let Some(refusal) = refusal_in(response, AUTHORIZE, config)? {
        return Err(Error::Refused(AUTHORIZE, refusal));
    }
    Authorization::read(response, debug)
        .map_err(|error| Error::Malformed("device authorization", error))
}

fn refusal_in(
    response: &Response,
    action: &'static str,
    config: &FlowConfig<'_>,
) -> Result<Option<ErrorResponse>, Error> {
    let has_secret = config.options.get(Key::OauthClientSecret).is_some();
    match response.status {
        documents::OK => Ok(None),
        documents::BAD_REQUEST | documents::UNAUTHORIZED => {
            let refusal = ErrorResponse::read(response, has_secret).map(Some);
            refusal.map_err(|error| Error::Malformed("token error response", error))
        }
        status => Err(Error::Status(action, status)),
    }
}
