//! Sends the GSSENCRequest, and runs the GSSAPI handshake.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::attempt::Context;
use super::invalid_state;
use super::stage::{AttemptStage, Step, Wait};
use crate::conninfo::{Config, GssEncMode, Key, SslNegotiation};
use crate::protocol::frontend::Untyped;
use crate::protocol::trace::Negotiation;
use crate::session::Logged;
use crate::sys::cache::Cache;
use crate::sys::dynamic::LoadError;
use crate::sys::environment;
use crate::sys::gss::Gssapi;
use crate::text::message::Text;
use crate::transport::gss::{GssStream, HandshakeError};
use crate::transport::{Progress, Stream, StreamError, WritePolicy};

/// Sent in place of a startup packet's protocol version.
const REQUEST_CODE: u32 = 1234 << 16 | 5680;
/// The end of `connect_timeout` that is kept for a connect without GSSAPI.
const TIME_TO_FALL_BACK: Duration = Duration::from_millis(500);
const REMEMBERED_FOR: Duration = Duration::from_secs(30);

/// When the handshake last failed, by [`login_key`].
static FAILURES: Cache<u64, Instant, 16> = Cache::new();

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("GSSAPI encryption required but it is not supported over a local socket")]
    LocalSocket,
    #[error("GSSAPI encryption required but no credential cache")]
    NoCredentials,
    #[error("GSSAPI encryption required but {0}")]
    NoLibrary(#[from] LoadError),
    #[error("server doesn't support GSSAPI encryption, but it was required")]
    Declined,
    #[error("received invalid response to GSSAPI negotiation: {0}")]
    InvalidReply(Text),
    #[error("received unencrypted data after GSSAPI encryption response")]
    Injected,
}

pub(super) enum GssStage {
    Requested,
    Handshaking,
}

/// Fails if GSSAPI encryption cannot work, whatever the server would answer.
pub(super) fn check_possible(cx: &Context<'_>) -> Result<(), Error> {
    if cx.attempt.address.is_unix() {
        return Err(Error::LocalSocket);
    }
    Gssapi::load()?.credentials().ok_or(Error::NoCredentials)?;
    Ok(())
}

/// Whether this very login has just been made without GSSAPI, after that failed.
pub(super) fn is_futile(cx: &Context<'_>) -> bool {
    let failures = FAILURES.when(cx.config.settings.caches);
    (failures.get(&login_key(cx))).is_some_and(|when| when.elapsed() < REMEMBERED_FOR)
}

/// Follows a login. A failure counts only now, so that a login which needs GSSAPI always tries it.
pub(super) fn remember_failure(cx: &Context<'_>) {
    if cx.attempt.has_gss_failed {
        let failures = FAILURES.when(cx.config.settings.caches);
        failures.insert(login_key(cx), Instant::now());
    }
}

fn login_key(cx: &Context<'_>) -> u64 {
    let mut hasher = DefaultHasher::new();
    (cx.host.name(), cx.host.port_text(), cx.attempt.address.ip()).hash(&mut hasher);
    let options = &cx.config.options;
    for key in [
        Key::User,
        Key::DbName,
        Key::KrbSrvName,
        Key::SslMode,
        Key::RequireAuth,
    ] {
        options.bytes(key).hash(&mut hasher);
    }
    // A login without a password may depend on GSSAPI where one with a password did not.
    options.bytes(Key::Password).is_empty().hash(&mut hasher);
    environment::read(c"KRB5CCNAME", |name| name.hash(&mut hasher));
    hasher.finish()
}

/// How long to wait for the KDC. Without a `connect_timeout`, a slow one is worth waiting for.
fn kdc_limit(config: &Config) -> Option<Duration> {
    let timeout = config.connect_timeout().ok()??;
    (config.gss_enc_mode == GssEncMode::Prefer).then(|| timeout.saturating_sub(TIME_TO_FALL_BACK))
}

pub(super) fn begin(cx: &mut Context<'_>) -> Result<Step, Logged> {
    cx.link
        .send(&Untyped(&REQUEST_CODE.to_be_bytes()), WritePolicy::Now)?;
    Ok(Step::after(
        Wait::Input,
        AttemptStage::Gss(GssStage::Requested),
    ))
}

impl GssStage {
    pub(super) fn step(&self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        match self {
            Self::Requested => read_reply(cx),
            Self::Handshaking => continue_handshake(cx),
        }
    }
}

fn read_reply(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let reply = match cx.link.unparsed_input().first() {
        None => return Ok(Step::Stay(Wait::Input)),
        Some(&reply @ (b'G' | b'N')) => reply,
        // Servers before 12 send an error. Its text is not authenticated, so it is not shown.
        Some(b'E') => return fall_back_or_fail(cx, HandshakeError::ErrorResponse),
        Some(&other) => return Err(cx.link.fail(Error::InvalidReply(other.into()))),
    };
    cx.link.consume_negotiation_reply(Negotiation::Gss, reply);
    match reply {
        b'G' => set_up(cx),
        _ if !cx.attempt.encryption.fall_back() => Err(cx.link.fail(Error::Declined)),
        // A direct TLS handshake has to be the first thing on its socket.
        _ if cx.config.ssl_negotiation == SslNegotiation::Direct => Ok(Step::redial()),
        _ => Ok(Step::after(Wait::Yield, AttemptStage::Connected)),
    }
}

fn set_up(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let context = match GssStream::context_for(cx.config, cx.host.name()) {
        Ok(context) => context,
        Err(error) => return fall_back_or_fail(cx, error),
    };
    let Some(socket) = cx.link.take_socket() else {
        return Err(invalid_state(cx.link));
    };
    cx.link
        .set_stream(Stream::Gss(GssStream::new(socket, context)));
    Ok(Step::to(AttemptStage::Gss(GssStage::Handshaking)))
}

fn continue_handshake(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let Some(gss) = cx.link.gss_mut() else {
        return Err(invalid_state(cx.link));
    };
    match gss.handshake(kdc_limit(cx.config)) {
        Ok(Progress::Pending(interest)) => Ok(Step::Stay(Wait::Ready(interest))),
        Ok(Progress::Done) => {
            cx.attempt.login.is_gss_encrypted = true;
            // Plaintext that followed the reply would be mistaken for encrypted data.
            if !cx.link.unparsed_input().is_empty() {
                return Err(cx.link.fail(Error::Injected));
            }
            Ok(Step::after(Wait::Yield, AttemptStage::Secured))
        }
        Err(error) => fall_back_or_fail(cx, error),
    }
}

/// Goes on to the next method, on a new socket. A ticket that does not work for this server counts
/// as no ticket, since a server accepts the request even if it was never set up for Kerberos.
fn fall_back_or_fail(cx: &mut Context<'_>, error: HandshakeError) -> Result<Step, Logged> {
    let is_ours = matches!(
        error,
        HandshakeError::OutOfMemory(_)
            | HandshakeError::SizeLimit(_)
            | HandshakeError::Stream(StreamError::OutboxFull)
    );
    if is_ours || !cx.attempt.encryption.fall_back() {
        return Err(cx.link.fail(error));
    }
    cx.attempt.has_gss_failed = true;
    // Stock logs nothing when the server hangs up, so we log that only if no method is left.
    if !matches!(error, HandshakeError::HungUp) {
        cx.link.fail(error);
    }
    Ok(Step::redial())
}
