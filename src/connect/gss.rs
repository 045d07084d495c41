//! Sends the GSSENCRequest, and runs the GSSAPI handshake.

use super::attempt::Context;
use super::invalid_state;
use super::stage::{AttemptStage, Step, Wait};
use crate::conninfo::SslNegotiation;
use crate::protocol::frontend::Untyped;
use crate::protocol::trace::Negotiation;
use crate::session::Logged;
use crate::sys::dynamic::LoadError;
use crate::sys::gss::Gssapi;
use crate::text::message::Text;
use crate::transport::gss::{GssStream, HandshakeError};
use crate::transport::{Progress, Stream, StreamError, WritePolicy};

/// Sent in place of a startup packet's protocol version.
const REQUEST_CODE: u32 = 1234 << 16 | 5680;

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
    let has_credentials = Gssapi::load()?.has_credentials();
    has_credentials.then_some(()).ok_or(Error::NoCredentials)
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
    match gss.handshake() {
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
    // Stock logs nothing when the server hangs up, so we log that only if no method is left.
    if !matches!(error, HandshakeError::HungUp) {
        cx.link.fail(error);
    }
    Ok(Step::redial())
}
