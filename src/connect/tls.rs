//! Sends the SSLRequest, and runs the TLS handshake.

use super::attempt::Context;
use super::stage::{AttemptStage, Step, Wait};
use super::{Pause, Purpose, finding, invalid_state};
use crate::conninfo::SslNegotiation;
use crate::protocol::frontend::Untyped;
use crate::protocol::trace::Negotiation;
use crate::session::Logged;
use crate::text::message::Text;
use crate::transport::tls::{HandshakeError, PrivateKey, TlsStream, expect_x25519};
use crate::transport::{Progress, Stream, WritePolicy};

/// Sent in place of a startup packet's protocol version.
const REQUEST_CODE: u32 = 1234 << 16 | 5679;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("server does not support SSL, but SSL was required")]
    Declined,
    #[error("server sent an error response during SSL exchange")]
    Refused,
    #[error("received invalid response to SSL negotiation: {0}")]
    InvalidReply(Text),
    #[error("received unencrypted data after SSL response")]
    Injected,
    #[error(
        "The connection is not tried without encryption. Mend the SSL settings, or set sslmode=disable."
    )]
    NoFallback,
}

pub(super) enum TlsStage {
    Requested,
    Accepted,
    DecryptingKey(PrivateKey),
    Handshaking,
}

pub(super) fn begin(cx: &mut Context<'_>) -> Result<Step, Logged> {
    if cx.config.ssl_negotiation == SslNegotiation::Direct {
        return Ok(Step::after(
            Wait::Yield,
            AttemptStage::Tls(TlsStage::Accepted),
        ));
    }
    cx.link
        .send(&Untyped(&REQUEST_CODE.to_be_bytes()), WritePolicy::Now)?;
    Ok(Step::after(
        Wait::Input,
        AttemptStage::Tls(TlsStage::Requested),
    ))
}

impl TlsStage {
    pub(super) fn step(&self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        let outcome = match self {
            Self::Requested => return read_reply(cx),
            Self::Accepted => set_up(cx),
            Self::DecryptingKey(key) => decrypt_key(cx, key),
            Self::Handshaking => continue_handshake(cx),
        };
        outcome.unwrap_or_else(|error| fall_back_or_fail(cx, error))
    }
}

/// Only a failure of the server's may lead to an attempt in the clear.
fn fall_back_or_fail(cx: &mut Context<'_>, error: HandshakeError) -> Result<Step, Logged> {
    let is_servers = cx
        .link
        .tls()
        .is_some_and(|tls| tls.is_servers_failure(&error));
    if let Some(tls) = cx.link.tls_mut() {
        tls.shut_down();
    }
    if let HandshakeError::Transfer(cause) = error {
        cx.attempt.login.has_hung_up = finding::is_hangup(&cause.into());
    }
    cx.link.hint(error.hint());
    let logged = cx.link.fail(error);
    if !is_servers && cx.attempt.encryption.rule_out_clear() {
        return Err(cx.link.fail(Error::NoFallback));
    }
    cx.attempt
        .encryption
        .fall_back()
        .then(Step::redial)
        .ok_or(logged)
}

fn read_reply(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let reply = match cx.link.unparsed_input().first() {
        None => return Ok(Step::Stay(Wait::Input)),
        Some(&reply @ (b'S' | b'N')) => reply,
        // The error is not authenticated, so it is not shown, and causes no fallback.
        Some(b'E') => return Err(cx.link.fail(Error::Refused)),
        Some(&other) => return Err(cx.link.fail(Error::InvalidReply(other.into()))),
    };
    cx.link.consume_negotiation_reply(Negotiation::Ssl, reply);
    match reply {
        b'S' => Ok(Step::to(AttemptStage::Tls(TlsStage::Accepted))),
        _ if cx.attempt.encryption.fall_back() => {
            Ok(Step::after(Wait::Yield, AttemptStage::Connected))
        }
        _ => Err(cx.link.fail(Error::Declined)),
    }
}

/// The outer error is a TLS failure, which [`fall_back_or_fail`] judges. The inner error ends the
/// connect.
type Outcome = Result<Result<Step, Logged>, HandshakeError>;

/// Follows a login. PostgreSQL 18 is the first to take X25519 by default.
pub(super) fn note_server_version(cx: &Context<'_>) {
    if cx.link.tls().is_some() && cx.link.server().version >= 180_000 {
        expect_x25519(cx.config, cx.host);
    }
}

fn set_up(cx: &mut Context<'_>) -> Outcome {
    let Some(socket) = cx.link.take_socket() else {
        return Ok(Err(invalid_state(cx.link)));
    };
    let mut tls = TlsStream::new(socket, cx.config, cx.host)?;
    let identity = tls
        .load_roots(cx.config)
        .map(|()| tls.load_identity(cx.config));
    cx.link.set_stream(Stream::Tls(tls));
    match identity? {
        Ok(Some(key)) => Ok(Ok(Step::to(AttemptStage::Tls(TlsStage::DecryptingKey(
            key,
        ))))),
        loaded => begin_handshake(cx, loaded.map(drop)),
    }
}

fn decrypt_key(cx: &mut Context<'_>, key: &PrivateKey) -> Outcome {
    let Some(tls) = cx.link.tls_mut() else {
        return Ok(Err(invalid_state(cx.link)));
    };
    let passphrase = match (cx.purpose, &cx.attempt.login.passphrase) {
        (Purpose::Cancel { passphrase, .. }, _) | (_, Some(passphrase)) => passphrase,
        _ => return Ok(Ok(Step::Pause(Pause::Passphrase))),
    };
    let loaded = tls.decrypt_key(key, passphrase);
    begin_handshake(cx, loaded)
}

/// If the client's certificate is dispensable, its failure shows only should the login fail too.
fn begin_handshake(cx: &mut Context<'_>, identity: Result<(), HandshakeError>) -> Outcome {
    if let Err(error) = identity {
        if !cx
            .link
            .tls_mut()
            .is_some_and(|tls| tls.drop_identity(&error, cx.config))
        {
            return Err(error);
        }
        cx.link.fail(error);
        cx.attempt.encryption.rule_out_clear();
    }
    Ok(Ok(Step::to(AttemptStage::Tls(TlsStage::Handshaking))))
}

fn continue_handshake(cx: &mut Context<'_>) -> Outcome {
    let Some(tls) = cx.link.tls_mut() else {
        return Ok(Err(invalid_state(cx.link)));
    };
    Ok(match tls.handshake(cx.config, cx.host)? {
        Progress::Pending(interest) => Ok(Step::Stay(Wait::Ready(interest))),
        // Plaintext that followed the reply would be mistaken for encrypted data.
        Progress::Done if !cx.link.unparsed_input().is_empty() => {
            Err(cx.link.fail(Error::Injected))
        }
        Progress::Done => Ok(Step::after(Wait::Yield, AttemptStage::Secured)),
    })
}
