use super::{md5, scram};
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;
use crate::transport::gss;
use crate::transport::tls::HandshakeError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("fe_sendauth: no password supplied")]
    NoPassword,
    #[error("fe_sendauth: error sending password authentication")]
    NoSalt,
    #[error("no user name specified")]
    NoUser,
    #[error("could not encrypt password: {0}\nfe_sendauth: error sending password authentication")]
    Md5(#[from] md5::Error),
    #[error("the {0} was refused over an encrypted connection, so it is not sent unencrypted")]
    Withheld(&'static str),
    #[error("{0} authentication not supported")]
    Unsupported(&'static str),
    #[error("authentication method {0} not supported")]
    UnknownRequest(u32),

    #[error(transparent)]
    Tls(#[from] HandshakeError),
    #[error("server did not request an SSL certificate")]
    CertificateNotRequested,
    #[error("server accepted connection without a valid SSL certificate")]
    CertificateNotSent,
    #[error("authentication method requirement \"{0}\" failed: server {1}")]
    RequestRefused(Text, &'static str),
    #[error(
        "authentication method requirement \"{0}\" failed: server requested {1} authentication"
    )]
    MechanismRefused(Text, Text),

    #[error("channel binding required, but SSL not in use")]
    BindingWithoutTls,
    #[error("channel binding required but not supported by server's authentication request")]
    RequestCannotBind,
    #[error(
        "channel binding is required, but server did not offer an authentication method that \
         supports channel binding"
    )]
    MechanismCannotBind,
    #[error("channel binding required, but server authenticated client without channel binding")]
    AcceptedWithoutBinding,
    #[error("server offered SCRAM-SHA-256-PLUS authentication over a non-SSL connection")]
    PlusWithoutTls,

    #[error("duplicate SASL authentication request")]
    RepeatedSasl,
    #[error(
        "fe_sendauth: invalid authentication request from server: \
         invalid list of authentication mechanisms"
    )]
    MechanismList,
    #[error("none of the server's SASL authentication mechanisms are supported")]
    NoMechanism,
    #[error(
        "fe_sendauth: invalid authentication request from server: \
         AUTH_REQ_SASL_CONT without AUTH_REQ_SASL"
    )]
    SaslNotBegun,
    #[error(
        "AuthenticationSASLFinal received from server, but SASL authentication was not completed"
    )]
    SaslCutShort,
    #[error(transparent)]
    Scram(#[from] scram::Error),

    #[error("duplicate GSS authentication request")]
    RepeatedGss,
    #[error(
        "GSSAPI continuation error: A required input parameter could not be read \
         An invalid name was supplied: Unknown error"
    )]
    GssNotUnderWay,
    #[error("GSSAPI continuation error:{0}")]
    GssStep(Text),
    #[error(transparent)]
    Gss(#[from] gss::HandshakeError),

    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}
