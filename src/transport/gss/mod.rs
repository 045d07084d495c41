//! GSSAPI encryption. Tokens travel in packets, each behind its length: first those that establish
//! the security context, and then those that wrap the protocol's bytes.

mod error;
mod handshake;
mod packet;
mod stream;

pub use error::{GssError, HandshakeError};
pub use handshake::{Progress, new_context};
pub use stream::GssStream;
