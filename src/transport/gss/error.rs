//! GSSAPI errors, with stock libpq's message texts.

use std::fmt;

use crate::sys::dynamic::LoadError;
use crate::sys::gss::Failure;
use crate::sys::memory::{Arc, OutOfMemory, try_share};
use crate::text::message::Text;
use crate::transport::StreamError;

impl From<Failure> for Text {
    fn from(Failure(message): Failure) -> Self {
        message.into()
    }
}

/// Text that can be cloned without allocating. It is empty if there was no memory for it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SharedText(Option<Arc<Text>>);

impl From<Failure> for SharedText {
    fn from(failure: Failure) -> Self {
        Self(try_share(failure.into()).ok())
    }
}

impl fmt::Display for SharedText {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.as_ref().map_or(Ok(()), |text| text.fmt(out))
    }
}

/// A failure to read or write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum GssError {
    #[error("GSSAPI wrap error:{0}")]
    Wrap(SharedText),
    #[error("GSSAPI unwrap error:{0}")]
    Unwrap(SharedText),
    #[error("outgoing GSSAPI message would not use confidentiality")]
    SendingInClear,
    #[error("incoming GSSAPI message did not use confidentiality")]
    ReceivedInClear,
    #[error("client tried to send oversize GSSAPI packet ({length} > {limit})")]
    SendingOversize { length: usize, limit: u32 },
    #[error("oversize GSSAPI packet sent by the server ({length} > {limit})")]
    ReceivedOversize { length: u32, limit: u32 },
}

/// A failure to establish a security context.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HandshakeError {
    #[error("host name must be specified")]
    NoHost,
    #[error("GSSAPI name import error:{0:#}")]
    Name(Text),
    #[error("could not initiate GSSAPI security context:{0:#}")]
    Context(Text),
    #[error("could not initiate GSSAPI security context: the KDC did not answer in time")]
    SilentKdc,
    #[error("GSSAPI size check error:{0:#}")]
    SizeLimit(Text),
    /// The server's text is not shown, because it is not authenticated.
    #[error("server sent an error response during GSS encryption exchange")]
    ErrorResponse,
    /// A server hangs up when it cannot accept the ticket. Only its log says why.
    #[error("{}", StreamError::Closed)]
    HungUp,
    #[error(transparent)]
    Library(#[from] LoadError),
    #[error(transparent)]
    Stream(#[from] StreamError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}
