//! The built-in way to get a token: the device authorization grant of RFC 8628.

use std::ffi::{CStr, c_int, c_long};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use super::documents::{
    self, Authorization, Discovery, Malformed, Prompt, Refusal, Unfit, Verdict,
};
use super::form;
use super::issuer::{Issuer, is_debugging};
use crate::conninfo::{Key, Options, Value};
use crate::sys::curl::{self, Http, Request, Response, Settings};
use crate::sys::environment;
use crate::sys::memory::{Arc, try_c_string};

const LONGEST_RESPONSE: usize = 256 * 1024;
const SLOW_DOWN_SECONDS: c_int = 5;
const GRANT_TYPE: &[u8] = b"urn:ietf:params:oauth:grant-type:device_code";

const DISCOVER: &str = "fetch OpenID discovery document";
const AUTHORIZE: &str = "obtain device authorization";
const REDEEM: &str = "obtain access token";

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no OAuth flows are available ({0})")]
    Unavailable(curl::Error),
    #[error("failed to {0}: {1}")]
    Http(&'static str, curl::Error),
    #[error("failed to {0}: unexpected response code {1}")]
    Status(&'static str, c_long),
    #[error("failed to {0}: {1}")]
    Refused(&'static str, Refusal),
    #[error("failed to {REDEEM}: slow_down interval overflow")]
    IntervalOverflow,
    #[error("failed to parse {0}: {1}")]
    Malformed(&'static str, Malformed),
    #[error(transparent)]
    Unfit(#[from] Unfit),
}

pub enum Progress {
    /// Until the descriptor is readable.
    Waiting,
    Prompt(Arc<Prompt>),
    Token(Value),
}

pub struct DeviceFlow {
    http: Http,
    stage: Stage,
    /// Kept once shown, because the hook may use its strings until the flow ends, as with libpq.
    shown_prompt: Option<Arc<Prompt>>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Unstarted,
    Discovering,
    Authorizing {
        token_endpoint: Value,
    },
    Asking(Grant),
    Resting(Grant, Instant),
    Granted(Value),
}

/// A grant that awaits the user's consent.
struct Grant {
    token_endpoint: Value,
    authorization: Authorization,
}

/// Who is asking whom.
pub struct Parties<'a> {
    pub options: &'a Options,
    pub issuer: &'a Issuer,
}

impl DeviceFlow {
    pub fn new() -> Result<Self, Error> {
        let is_debugging = is_debugging();
        let ca_file = environment::read(c"PGOAUTHCAFILE", try_c_string).filter(|_| is_debugging);
        let http = ca_file
            .transpose()
            .map_err(curl::Error::from)
            .and_then(|ca_file| {
                Http::new(Settings {
                    longest_response: LONGEST_RESPONSE,
                    allows_plain_http: is_debugging,
                    ca_file,
                    traces: is_debugging,
                })
            });
        Ok(Self {
            http: http.map_err(Error::Unavailable)?,
            stage: Stage::Unstarted,
            shown_prompt: None,
        })
    }

    /// Goes as far as is possible without waiting.
    pub fn advance(&mut self, parties: &Parties<'_>) -> Result<Progress, Error> {
        loop {
            let progress;
            (self.stage, progress) = self.step(parties)?;
            if let Some(progress) = progress {
                return Ok(progress);
            }
        }
    }

    fn step(&mut self, parties: &Parties<'_>) -> Result<(Stage, Option<Progress>), Error> {
        let next = match mem::take(&mut self.stage) {
            Stage::Unstarted => self.discover(parties)?,
            Stage::Discovering => match self.response(DISCOVER)? {
                Some(response) => self.authorize(&response, parties)?,
                None => return waiting(Stage::Discovering),
            },
            Stage::Authorizing { token_endpoint } => match self.response(AUTHORIZE)? {
                Some(response) => {
                    let authorization = read_authorization(&response, parties)?;
                    self.ask(
                        Grant {
                            token_endpoint,
                            authorization,
                        },
                        parties,
                    )?
                }
                None => return waiting(Stage::Authorizing { token_endpoint }),
            },
            Stage::Asking(mut grant) => match self.response(REDEEM)? {
                Some(response) => {
                    // Only now, so that the user is not troubled on behalf of a rejected client.
                    let prompt = grant.authorization.prompt.take();
                    let prompt =
                        prompt.map(|new| Progress::Prompt(self.shown_prompt.insert(new).clone()));
                    let next = self.on_token_response(&response, grant, parties)?;
                    let rest = matches!(next, Stage::Resting(..)).then_some(Progress::Waiting);
                    return Ok((next, prompt.or(rest)));
                }
                None => return waiting(Stage::Asking(grant)),
            },
            Stage::Resting(grant, end) if end <= Instant::now() => self.ask(grant, parties)?,
            resting @ Stage::Resting(..) => return waiting(resting),
            Stage::Granted(token) => return Ok((Stage::Unstarted, Some(Progress::Token(token)))),
        };
        Ok((next, None))
    }

    fn response(&mut self, goal: &'static str) -> Result<Option<Response>, Error> {
        self.http.poll().map_err(|error| Error::Http(goal, error))
    }

    fn discover(&mut self, parties: &Parties<'_>) -> Result<Stage, Error> {
        let request = Request {
            url: parties.issuer.discovery_uri.as_deref().unwrap_or_default(),
            form: None,
            login: None,
        };
        (self.http.begin(&request)).map_err(|error| Error::Http(DISCOVER, error))?;
        Ok(Stage::Discovering)
    }

    fn authorize(&mut self, discovery: &Response, parties: &Parties<'_>) -> Result<Stage, Error> {
        let Verdict::Granted = Verdict::of(discovery) else {
            return Err(Error::Status(DISCOVER, discovery.status));
        };
        let endpoints = Discovery::read(discovery)
            .map_err(|error| Error::Malformed("OpenID discovery document", error))?
            .endpoints(&parties.issuer.identifier)?;
        let scope = parties
            .issuer
            .scope
            .as_deref()
            .filter(|scope| !scope.is_empty());
        let fields = scope.map(|scope| ("scope", scope.to_bytes()));
        (self.post(&endpoints.device, fields.as_slice(), parties.options))
            .map_err(|error| Error::Http(AUTHORIZE, error))?;
        Ok(Stage::Authorizing {
            token_endpoint: endpoints.token,
        })
    }

    fn ask(&mut self, grant: Grant, parties: &Parties<'_>) -> Result<Stage, Error> {
        let code = grant.authorization.device_code.to_bytes();
        let fields = [("device_code", code), ("grant_type", GRANT_TYPE)];
        (self.post(&grant.token_endpoint, &fields, parties.options))
            .map_err(|error| Error::Http(REDEEM, error))?;
        Ok(Stage::Asking(grant))
    }

    fn on_token_response(
        &self,
        response: &Response,
        mut grant: Grant,
        parties: &Parties<'_>,
    ) -> Result<Stage, Error> {
        let Some(refusal) = refusal_in(response, REDEEM, parties)? else {
            let token = documents::access_token(response);
            return (token.map(Stage::Granted))
                .map_err(|error| Error::Malformed("access token response", error));
        };
        let interval = &mut grant.authorization.interval_seconds;
        match refusal.code.to_bytes() {
            b"authorization_pending" => {}
            b"slow_down" => {
                *interval =
                    (interval.checked_add(SLOW_DOWN_SECONDS)).ok_or(Error::IntervalOverflow)?;
            }
            _ => return Err(Error::Refused(REDEEM, refusal)),
        }
        let end = Instant::now() + Duration::from_secs(interval.unsigned_abs().into());
        (self.http.sleep_until(end)).map_err(|error| Error::Http(REDEEM, error))?;
        Ok(Stage::Resting(grant, end))
    }

    /// A client with a secret, even an empty one, authenticates (RFC 6749, 2.3.1). Any other just
    /// gives its name.
    fn post(
        &mut self,
        url: &CStr,
        fields: &[form::Field<'_>],
        options: &Options,
    ) -> Result<(), curl::Error> {
        let id = options
            .get(Key::OauthClientId)
            .unwrap_or_default()
            .to_bytes();
        let escape = |text| Value::new(&form::escape(text)?);
        let login = match options.get(Key::OauthClientSecret) {
            Some(secret) => Some((escape(id)?, escape(secret.to_bytes())?)),
            None => None,
        };
        let name = login.is_none().then_some(("client_id", id));
        self.http.begin(&Request {
            url,
            form: Some(&form::encode(fields.iter().copied().chain(name))?),
            login: login
                .as_ref()
                .map(|(user, password)| (&**user, &**password)),
        })
    }
}

impl AsRawFd for DeviceFlow {
    fn as_raw_fd(&self) -> RawFd {
        self.http.as_raw_fd()
    }
}

fn waiting(stage: Stage) -> Result<(Stage, Option<Progress>), Error> {
    Ok((stage, Some(Progress::Waiting)))
}

fn read_authorization(response: &Response, parties: &Parties<'_>) -> Result<Authorization, Error> {
    if let Some(refusal) = refusal_in(response, AUTHORIZE, parties)? {
        return Err(Error::Refused(AUTHORIZE, refusal));
    }
    Authorization::read(response).map_err(|error| Error::Malformed("device authorization", error))
}

fn refusal_in(
    response: &Response,
    goal: &'static str,
    parties: &Parties<'_>,
) -> Result<Option<Refusal>, Error> {
    let has_secret = parties.options.get(Key::OauthClientSecret).is_some();
    match Verdict::of(response) {
        Verdict::Granted => Ok(None),
        Verdict::Refused => (Refusal::read(response, has_secret).map(Some))
            .map_err(|error| Error::Malformed("token error response", error)),
        Verdict::Unexpected(status) => Err(Error::Status(goal, status)),
    }
}
