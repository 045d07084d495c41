//! GSSAPI encryption. Each packet is a length followed by a token. The first tokens establish the
//! security context, and the rest carry the encrypted protocol.

mod error;
mod handshake;
mod packet;
mod stream;
mod ticket;

pub(crate) use error::{GssError, HandshakeError};
pub(crate) use handshake::new_context;
pub(crate) use stream::GssStream;
