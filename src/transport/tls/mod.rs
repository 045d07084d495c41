//! TLS on OpenSSL: the system's, or in the portable library a private one.
//!
//! OpenSSL never sees the socket: it reads and writes buffers of ciphertext. We make the system
//! calls ourselves, so that each carries many records and a thread can be cancelled in them.

#[cfg(openssl_engines)]
mod engine_key;
mod error;
mod files;
mod handshake;
mod identity;
mod key_log;
mod key_share;
mod md5;
mod names;
mod pem;
mod private_key;
#[allow(unsafe_code)]
mod raw;
mod stream;
mod trust;

pub(crate) use error::{HandshakeError, TlsError};
pub(crate) use files::{has_key_in_token, visit_files};
pub(crate) use handshake::ClientCertificate;
pub(crate) use key_share::expect_x25519;
pub(crate) use md5::md5;
pub(crate) use pem::holds_key;
pub(crate) use private_key::{Passphrase, PrivateKey};
pub(crate) use raw::initialize;
#[cfg(feature = "portable")]
pub(crate) use raw::{Policy, PolicyError};
pub(crate) use stream::TlsStream;
