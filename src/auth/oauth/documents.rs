//! What an issuer answers during the device flow, and what may be wrong with it.

use std::ffi::{CStr, c_int, c_long};
use std::fmt;

use super::debug::DebugOptions;
use super::issuer::split_safe_scheme;
use super::json::{self, Object};
use crate::conninfo::Value;
use crate::sys::curl::Response;
use crate::sys::memory::{Arc, OutOfMemory, try_concat, try_share};
use crate::text::message::Text;

const MAX_JSON_DEPTH: usize = 16;
const DEFAULT_INTERVAL_SECONDS: f64 = 5.0;

pub(super) const OK: c_long = 200;
pub(super) const BAD_REQUEST: c_long = 400;
pub(super) const UNAUTHORIZED: c_long = 401;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error("no content type was provided")]
    NoContentType,
    #[error("unexpected content type: \"{0}\"")]
    ContentType(Text),
    #[error("response contains embedded NULLs")]
    Nul,
    #[error("response is not valid UTF-8")]
    NotUtf8,
    #[error(transparent)]
    Json(#[from] json::Error),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum DiscoveryError {
    #[error("the issuer identifier ({found}) does not match oauth_issuer ({trusted})")]
    WrongIssuer { found: Text, trusted: Text },
    #[error(
        "cannot run OAuth device authorization: \
         issuer \"{0}\" does not provide a device authorization endpoint"
    )]
    NoDeviceFlow(Text),
    #[error("cannot run OAuth device authorization: {0} endpoint \"{1}\" must use HTTPS")]
    PlainEndpoint(&'static str, Text),
}

/// The discovery document (RFC 8414, 2).
pub(super) struct Discovery {
    issuer: Value,
    device_endpoint: Option<Value>,
    token_endpoint: Value,
}

pub(super) struct Endpoints {
    pub(super) device: Value,
    pub(crate) token: Value,
}

impl Discovery {
    pub(crate) fn read(response: &Response) -> Result<Self, Malformed> {
        let document = object_in(response)?;
        let issuer = copy(document.required_text("issuer")?)?;
        let token_endpoint = copy(document.required_text("token_endpoint")?)?;
        let device_endpoint = document.text("device_authorization_endpoint")?;
        Ok(Self {
            issuer,
            token_endpoint,
            device_endpoint: device_endpoint.map(copy).transpose()?,
        })
    }

    /// `grant_types_supported` is not consulted: some issuers leave the device flow out of it.
    pub(super) fn endpoints(
        self,
        trusted: &[u8],
        debug: DebugOptions,
    ) -> Result<Endpoints, DiscoveryError> {
        if self.issuer.to_bytes() != trusted {
            let (found, trusted) = (Text::from(&*self.issuer), trusted.into());
            return Err(DiscoveryError::WrongIssuer { found, trusted });
        }
        let safe = |name, url: Value| match split_safe_scheme(url.to_bytes(), || {
            debug.allows_plain_http
        }) {
            Some(_) => Ok(url),
            None => Err(DiscoveryError::PlainEndpoint(name, Text::from(&*url))),
        };
        let device = self
            .device_endpoint
            .ok_or_else(|| DiscoveryError::NoDeviceFlow(trusted.into()))?;
        Ok(Endpoints {
            device: safe("device authorization", device)?,
            token: safe("token", self.token_endpoint)?,
        })
    }
}

/// The device authorization response (RFC 8628, 3.2).
pub(super) struct Authorization {
    pub(super) device_code: Value,
    pub(super) interval_seconds: c_int,
    /// `None` once the prompt has been shown.
    pub(crate) prompt: Option<Arc<Prompt>>,
}

/// What the user has to be told.
pub(crate) struct Prompt {
    pub(crate) uri: Value,
    pub(crate) user_code: Value,
    pub(crate) uri_with_code: Option<Value>,
    pub(crate) seconds_valid: c_int,
}

impl Prompt {
    pub(crate) fn line(&self) -> Result<Vec<u8>, OutOfMemory> {
        let (uri, code) = (self.uri.to_bytes(), self.user_code.to_bytes());
        try_concat(&[b"Visit ", uri, b" and enter the code: ", code, b"\n"])
    }
}

impl Authorization {
    pub(super) fn read(response: &Response, debug: DebugOptions) -> Result<Self, Malformed> {
        let document = object_in(response)?;
        let device_code = copy(document.required_text("device_code")?)?;
        // `verification_url` is Google's spelling.
        let uri = document
            .text("verification_uri")?
            .or(document.text("verification_url")?);
        let uri_with_code = document
            .text("verification_uri_complete")?
            .or(document.text("verification_url_complete")?);
        let lifetime = document.number("expires_in")?;
        let prompt = Prompt {
            user_code: copy(document.required_text("user_code")?)?,
            uri: copy(uri.ok_or(json::Error::Missing("verification_uri"))?)?,
            uri_with_code: uri_with_code.map(copy).transpose()?,
            seconds_valid: lifetime.ok_or(json::Error::Missing("expires_in"))?.floor() as c_int,
        };
        Ok(Self {
            device_code,
            interval_seconds: interval(document.number("interval")?, debug.allows_zero_interval),
            prompt: Some(try_share(prompt)?),
        })
    }
}

/// Whole seconds, within the range of libpq's `int`.
fn interval(seconds: Option<f64>, may_be_zero: bool) -> c_int {
    let seconds = seconds.unwrap_or(DEFAULT_INTERVAL_SECONDS).ceil() as c_int;
    seconds.max((!may_be_zero).into())
}

/// The successful token response (RFC 6749, 5.1).
pub(super) fn access_token(response: &Response) -> Result<Value, Malformed> {
    let document = object_in(response)?;
    let token = document.required_text("access_token")?;
    document.required_text("token_type")?;
    Ok(copy(token)?)
}

/// The error response of either endpoint (RFC 6749, 5.2).
#[derive(Debug)]
pub(crate) struct ErrorResponse {
    pub(crate) code: Value,
    description: Option<Text>,
}

impl ErrorResponse {
    pub(crate) fn read(response: &Response, has_secret: bool) -> Result<Self, Malformed> {
        let document = object_in(response)?;
        let likely_cause = (response.status == UNAUTHORIZED).then_some(if has_secret {
            c"provider rejected the oauth_client_secret"
        } else {
            c"provider requires client authentication, and no oauth_client_secret is set"
        });
        Ok(Self {
            code: copy(document.required_text("error")?)?,
            description: document
                .text("error_description")?
                .or(likely_cause)
                .map(Text::from),
        })
    }
}

impl fmt::Display for ErrorResponse {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(description) = &self.description {
            write!(out, "{description} ")?;
        }
        write!(out, "({})", Text::from(&*self.code))
    }
}

fn object_in(response: &Response) -> Result<Object, Malformed> {
    let content_type = response.content_type.as_deref();
    let content_type = content_type.ok_or(Malformed::NoContentType)?;
    let media_type = content_type.split(|&byte| byte == b';').next();
    let is_json = |name: &[u8]| name.trim_ascii().eq_ignore_ascii_case(b"application/json");
    if !media_type.is_some_and(is_json) {
        return Err(Malformed::ContentType(content_type.into()));
    }
    if response.body.contains(&0) {
        return Err(Malformed::Nul);
    }
    let text = str::from_utf8(&response.body).map_err(|_| Malformed::NotUtf8)?;
    Ok(Object::parse(text, MAX_JSON_DEPTH)?)
}

fn copy(text: &CStr) -> Result<Value, OutOfMemory> {
    Value::new(text.to_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interval_is_rounded_up_and_never_makes_a_busy_loop() {
        let seconds = |given| interval(given, false);
        assert_eq!(seconds(None), 5);
        assert_eq!(seconds(Some(2.1)), 3);
        assert_eq!(seconds(Some(0.0)), 1);
        assert_eq!(seconds(Some(-7.0)), 1);
        assert_eq!(seconds(Some(1e300)), c_int::MAX);
        assert_eq!(interval(Some(0.0), true), 0);
    }
}
