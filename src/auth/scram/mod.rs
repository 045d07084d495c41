//! The client's side of SCRAM-SHA-256 and SCRAM-SHA-256-PLUS (RFC 5802 and 7677).

mod keys;
mod message;
mod saslprep;
#[cfg(test)]
mod tests;

use std::mem;

use super::{Channel, Error as AuthError, Login, Reply, reply};
use crate::conninfo::ScramKey;
use crate::sys::memory::{OutOfMemory, try_concat};
use crate::sys::random;
use crate::text::message::{Text, try_format};
pub(crate) use keys::wipe_expired_keys;
use keys::{Key, SaltedPassword};
use message::{ServerFirst, base64, server_signature};

const NONCE_LEN: usize = 18;
const SALT_LEN: usize = 16;
/// The user's name is left empty: the server takes it from the startup packet.
const BEFORE_NONCE: &[u8] = b"n=,r=";

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("could not generate nonce")]
    NoNonce,
    #[error("could not generate random salt")]
    NoSalt,
    #[error("malformed SCRAM message ({0})")]
    Malformed(&'static str),
    #[error("malformed SCRAM message (attribute \"{0}\" expected)")]
    NoAttribute(char),
    #[error("malformed SCRAM message (expected character \"=\" for attribute \"{0}\")")]
    NoEquals(char),
    #[error("invalid SCRAM response (nonce mismatch)")]
    NonceMismatch,
    #[error("error received from server in SCRAM exchange: {0}")]
    FromServer(Text),
    #[error("incorrect server signature")]
    WrongSignature,
    #[error("could not calculate salted password")]
    KeyLength,
    #[error("timeout expired")]
    Timeout,
    #[error("invalid SCRAM exchange state")]
    AlreadyOver,
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// What the client says about channel binding. The proof covers this, so the server can
/// detect a downgrade.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Binding {
    Unsupported,
    NotOffered,
    EndPoint,
}

impl Binding {
    fn header(self) -> &'static [u8] {
        match self {
            Self::Unsupported => b"n,,",
            Self::NotOffered => b"y,,",
            Self::EndPoint => b"p=tls-server-end-point,,",
        }
    }

    /// The header, followed by the data that binds the channel.
    fn encode(self, channel: Channel<'_>) -> Result<Vec<u8>, AuthError> {
        let data = match (self, channel) {
            (Self::EndPoint, Channel::Tls(tls)) => tls.end_point()?,
            _ => Vec::new(),
        };
        Ok(try_format(base64(&try_concat(&[self.header(), &data])?))?)
    }
}

pub(super) struct Scram {
    binding: Binding,
    stage: ScramStage,
}

enum ScramStage {
    NonceSent(Vec<u8>),
    ProofSent {
        /// `None` if the client has no server key. Every signature is then refused.
        expected_signature: Option<Key>,
        salted: Option<SaltedPassword>,
    },
    Verified,
    Failed,
}

impl Scram {
    /// Starts an exchange, and returns it with its first message.
    pub(crate) fn begin(binding: Binding, login: &Login<'_>) -> Result<(Self, Reply), AuthError> {
        if login.config.scram_client_key.is_none() {
            login.password()?;
        }
        let nonce = random::bytes::<NONCE_LEN>().map_err(|_| Error::NoNonce)?;
        let nonce = try_format(base64(&nonce))?;
        let first = reply(&[binding.header(), BEFORE_NONCE, &nonce])?;
        let stage = ScramStage::NonceSent(nonce);
        Ok((Self { binding, stage }, first))
    }

    /// No reply means that the server has proved itself, and the exchange is over.
    pub(crate) fn answer(
        &mut self,
        message: &[u8],
        login: &Login<'_>,
    ) -> Result<Option<Reply>, AuthError> {
        match mem::replace(&mut self.stage, ScramStage::Failed) {
            _ if message.is_empty() => Err(Error::Malformed("empty message").into()),
            _ if message.contains(&0) => Err(Error::Malformed("length mismatch").into()),
            ScramStage::NonceSent(nonce) => self.prove(&nonce, message, login).map(Some),
            ScramStage::ProofSent {
                expected_signature,
                salted,
            } => {
                if Some(server_signature(message)?) != expected_signature {
                    return Err(Error::WrongSignature.into());
                }
                if let Some(salted) = salted {
                    salted.remember();
                }
                self.stage = ScramStage::Verified;
                Ok(None)
            }
            ScramStage::Verified | ScramStage::Failed => Err(Error::AlreadyOver.into()),
        }
    }

    pub(super) fn is_channel_bound(&self) -> bool {
        self.binding == Binding::EndPoint && matches!(self.stage, ScramStage::Verified)
    }

    fn prove(&mut self, nonce: &[u8], first: &[u8], login: &Login<'_>) -> Result<Reply, AuthError> {
        let server = ServerFirst::parse(first, nonce)?;
        let binding = self.binding.encode(login.channel)?;
        let unproved = reply(&[b"c=", &binding, b",r=", server.nonce])?;
        let transcript = [BEFORE_NONCE, nonce, b",", first, b",", &unproved];

        let given = |key: &Option<ScramKey>| key.as_deref().copied().map(Key::new);
        let (client_key, salted) = match given(&login.config.scram_client_key) {
            Some(key) => (key, None),
            None => {
                let password = login.password.to_bytes();
                let salted = SaltedPassword::derive(
                    password,
                    &server.salt,
                    server.iterations,
                    login.config.settings.caches,
                    login.step_deadline(),
                )?;
                (salted.client_key(), Some(salted))
            }
        };
        let server_key = given(&login.config.scram_server_key)
            .or_else(|| salted.as_ref().map(SaltedPassword::server_key));
        self.stage = ScramStage::ProofSent {
            expected_signature: server_key.map(|key| key.sign(&transcript)),
            salted,
        };

        let mut proof = client_key.digest().sign(&transcript);
        proof.xor_with(client_key.as_bytes());
        let proof = try_format(base64(proof.as_bytes()))?;
        Ok(reply(&[&unproved, b",p=", &proof])?)
    }
}

/// What `pg_authid` holds for `password`, under a fresh salt.
pub(crate) fn verifier(password: &[u8], iterations: u32) -> Result<Vec<u8>, Error> {
    let salt = random::bytes::<SALT_LEN>().map_err(|_| Error::NoSalt)?;
    let salted = SaltedPassword::derive(password, &salt, iterations, false, None)?;
    Ok(try_format(format_args!(
        "SCRAM-SHA-256${iterations}:{}${}:{}",
        base64(&salt),
        base64(salted.client_key().digest().as_bytes()),
        base64(salted.server_key().as_bytes()),
    ))?)
}
