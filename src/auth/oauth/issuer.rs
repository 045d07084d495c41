//! The one issuer that the user trusts. A server may say where that issuer's discovery document
//! is, but cannot send the client to another.

use std::ffi::CStr;

use memchr::memmem;

use super::Error;
use super::debug::DebugOptions;
use super::json::Object;
use crate::conninfo::{Key, Options, Value};
use crate::sys::memory::try_concat;

const WELL_KNOWN: &[u8] = b"/.well-known/";
const DOCUMENTS: [&[u8]; 2] = [b"openid-configuration", b"oauth-authorization-server"];
const MAX_JSON_DEPTH: usize = 8;

/// A field never changes once it is set, so the application's hook may keep a pointer to it.
pub(crate) struct Issuer {
    pub(crate) identifier: Value,
    pub(crate) discovery_uri: Option<Value>,
    pub(crate) scope: Option<Value>,
}

impl Issuer {
    /// `oauth_issuer` is either an identifier, or the URI of the discovery document.
    pub(crate) fn new(options: &Options) -> Result<Self, Error> {
        let (Some(named), Some(_)) = (
            options.get(Key::OauthIssuer),
            options.get(Key::OauthClientId),
        ) else {
            return Err(Error::NotConfigured);
        };
        let named = named.to_bytes();
        let (identifier, discovery_uri) = match memmem::find(named, WELL_KNOWN) {
            Some(_) => (identifier_in(named)?, Some(Value::new(named)?)),
            None => (Value::new(named)?, None),
        };
        let scope = options.get(Key::OauthScope).map(CStr::to_bytes);
        Ok(Self {
            identifier,
            discovery_uri,
            scope: scope.map(Value::new).transpose()?,
        })
    }

    /// Reads the server's refusal (RFC 7628, 3.2.2). Fails unless another token may be accepted.
    pub(crate) fn read_refusal(&mut self, challenge: &[u8]) -> Result<(), Error> {
        if challenge.contains(&0) {
            return Err(Error::Nul);
        }
        let text = str::from_utf8(challenge).map_err(|_| Error::NotUtf8)?;
        let refusal = Object::parse(text, MAX_JSON_DEPTH)?;
        let status = refusal.text("status")?;
        let scope = refusal.text("scope")?;
        if let Some(uri) = refusal.text("openid-configuration")? {
            self.set_discovery_uri(uri.to_bytes())?;
        }
        if let (None, Some(scope)) = (&self.scope, scope) {
            self.scope = Some(Value::new(scope.to_bytes())?);
        }
        match status.ok_or(Error::NoStatus)?.to_bytes() {
            b"invalid_token" => Ok(()),
            status => Err(Error::Rejected(status.into())),
        }
    }

    /// Identifiers are compared byte for byte, as RFC 9207 asks.
    fn set_discovery_uri(&mut self, uri: &[u8]) -> Result<(), Error> {
        let identifier = identifier_in(uri)?;
        if *identifier != *self.identifier {
            return Err(Error::WrongIssuer {
                uri: uri.into(),
                issuer: identifier.to_bytes().into(),
                trusted: self.identifier.to_bytes().into(),
            });
        }
        match self.discovery_uri.as_deref().map(CStr::to_bytes) {
            None => self.discovery_uri = Some(Value::new(uri)?),
            Some(known) if known == uri => {}
            Some(known) => {
                return Err(Error::Moved {
                    from: known.into(),
                    to: uri.into(),
                });
            }
        }
        Ok(())
    }
}

/// Splits `uri` after its scheme. `None` unless that is HTTPS, or HTTP where it is allowed.
pub(super) fn split_safe_scheme(
    uri: &[u8],
    allows_plain_http: impl FnOnce() -> bool,
) -> Option<(&[u8], &[u8])> {
    let split = |scheme: &[u8]| {
        let parts = uri.split_at_checked(scheme.len());
        parts.filter(|(start, _)| start.eq_ignore_ascii_case(scheme))
    };
    split(b"https://").or_else(|| allows_plain_http().then(|| split(b"http://"))?)
}

/// Takes the well-known part out of a discovery URI. OpenID puts that part at the end of the path,
/// and RFC 8414 at its start.
fn identifier_in(uri: &[u8]) -> Result<Value, Error> {
    let fault = |fault| Error::DiscoveryUri(uri.into(), fault);
    let allows_plain_http = || DebugOptions::from_environment().allows_plain_http;
    let (scheme, rest) =
        split_safe_scheme(uri, allows_plain_http).ok_or_else(|| fault("must use HTTPS"))?;
    if memchr::memchr2(b'?', b'#', rest).is_some() {
        return Err(fault("must not contain query or fragment components"));
    }
    let start = memmem::find(rest, WELL_KNOWN).ok_or_else(|| fault("is not a .well-known URI"))?;
    let (before, well_known) = rest.split_at(start);
    let after = DOCUMENTS
        .iter()
        .find_map(|&name| well_known.strip_prefix(WELL_KNOWN)?.strip_prefix(name))
        .filter(|after| matches!(after, [] | [b'/', ..]))
        .ok_or_else(|| fault("uses an unsupported .well-known suffix"))?;
    if before.contains(&b'/') && !after.is_empty() {
        return Err(fault("uses an invalid format"));
    }
    Ok(Value::new(&try_concat(&[scheme, before, after])?)?)
}
