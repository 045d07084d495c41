//! NegotiateProtocolVersion, in which the server offers an older protocol than we asked for.

use crate::conninfo::ProtocolVersion;
use crate::protocol::reader::{Malformed, Reader};
use crate::text::message::Text;

/// A minor version that is reserved for testing negotiation, and that no server may offer.
const GREASE: u16 = 9999;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("received duplicate protocol negotiation message")]
    Repeated,
    #[error("received invalid protocol negotiation message: {0}")]
    Invalid(&'static str),
    #[error(
        "received invalid protocol negotiation message: server reported unsupported parameter \
         name without a \"_pq_.\" prefix (\"{0}\")"
    )]
    NotAnExtension(Text),
    #[error(
        "received invalid protocol negotiation message: server reported an unsupported parameter \
         that was not requested (\"{0}\")"
    )]
    NotRequested(Text),
    #[error(
        "server only supports protocol version 3.{offered}, but \"min_protocol_version\" was set \
         to 3.{wanted}"
    )]
    TooOld { offered: u16, wanted: u16 },
}

impl From<Malformed> for Error {
    fn from(Malformed: Malformed) -> Self {
        Self::Invalid("message too short")
    }
}

/// Encodes version 3.`minor` as the start-up packet holds it.
pub(crate) fn code(minor: u16) -> u32 {
    3 << 16 | u32::from(minor)
}

/// Checks the server's offer, and returns the minor version to use.
pub(super) fn negotiate(body: &[u8], asked: u16, minimum: ProtocolVersion) -> Result<u16, Error> {
    let mut message = Reader::new(body);
    let (offer, refused_options) = (message.u32()?, message.i32()?);
    let invalid = |reason| Err(Error::Invalid(reason));
    if offer == code(GREASE) {
        return invalid("server requested \"grease\" protocol version 3.9999");
    }
    if offer > code(asked) {
        return invalid("server requested downgrade to a higher-numbered version");
    }
    let Some(offered) = offer.checked_sub(code(0)).map(|minor| minor as u16) else {
        return invalid("server requested downgrade to pre-3.0 protocol version");
    };
    let wanted = minimum.minor();
    match (offered, refused_options) {
        (1, _) => invalid("server requested downgrade to non-existent 3.1 protocol version"),
        (_, ..0) => invalid("server reported negative number of unsupported parameters"),
        (_, 0) if offered == asked => invalid("server negotiated but asks for no changes"),
        _ if offered < wanted => Err(Error::TooOld { offered, wanted }),
        (_, 0) => Ok(offered),
        // We ask for no extensions, so the server cannot have any to refuse.
        _ => Err(match message.c_str()?.to_bytes() {
            name if name.starts_with(b"_pq_.") => Error::NotRequested(name.into()),
            name => Error::NotAnExtension(name.into()),
        }),
    }
}
