//! TLS on the system's OpenSSL.
//!
//! OpenSSL never sees the socket. It reads and writes buffers of ciphertext, and the system calls
//! happen outside it, where they carry many records each and where a thread can be cancelled.

mod error;
mod handshake;
mod identity;
mod key_log;
mod names;
#[allow(unsafe_code)]
mod raw;
mod stream;
mod trust;

pub use error::{HandshakeError, TlsError};
pub use handshake::{ClientCertificate, Progress};
pub use identity::{LockedKey, Passphrase};
pub use stream::TlsStream;
