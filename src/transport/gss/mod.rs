//! GSSAPI encryption. Each packet is a length followed by a token. The first tokens establish the
//! security context, and the rest carry the encrypted protocol.

mod error;
mod handshake;
mod packet;
mod stream;

pub use error::{GssError, HandshakeError};
pub use handshake::{GssProgress, new_context};
pub use stream::GssStream;
