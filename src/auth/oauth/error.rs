use super::{device, json};
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "server requires OAuth authentication, but oauth_issuer and oauth_client_id are not both set"
    )]
    NotConfigured,
    #[error("server requires OAuth authentication, but no discovery metadata was provided")]
    NoDiscovery,
    #[error("OAuth discovery URI \"{0}\" {1}")]
    DiscoveryUri(Text, &'static str),
    #[error(
        "server's discovery document at {uri} (issuer \"{issuer}\") is incompatible with \
         oauth_issuer ({trusted})"
    )]
    WrongIssuer {
        uri: Text,
        issuer: Text,
        trusted: Text,
    },
    #[error("server's discovery document has moved to {to} (previous location was {from})")]
    Moved { from: Text, to: Text },

    #[error("server's error message contained an embedded NULL, and was discarded")]
    Nul,
    #[error("server's error response is not valid UTF-8")]
    NotUtf8,
    #[error("failed to parse server's error response: {0}")]
    Json(#[from] json::Error),
    #[error("server sent error response without a status")]
    NoStatus,
    #[error("server rejected OAuth bearer token: {0}")]
    Rejected(Text),
    #[error("server sent unexpected additional OAuth data")]
    FinalData,
    #[error("server sent additional OAuth data after error")]
    DataAfterRefusal,

    #[error("user-defined OAuth flow failed")]
    HookFailed,
    #[error("user-defined OAuth flow failed: {0}")]
    HookFailedBecause(Text),
    #[error("user-defined OAuth flow provided neither a token nor an async callback")]
    HookGaveNothing,
    #[error("user-defined OAuth flow did not provide a token")]
    HookGaveNoToken,
    #[error("user-defined OAuth flow did not provide a socket for polling")]
    HookGaveNoSocket,
    #[error("failed to obtain access token: device prompt failed")]
    PromptFailed,

    #[error(transparent)]
    Device(#[from] device::Error),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}
