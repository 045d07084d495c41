//! TLS errors, with stock libpq's message texts.

use std::ffi::{c_int, c_ulong};
use std::fmt;

use openssl_sys::{ERR_GET_LIB, ERR_GET_REASON, ERR_LIB_SYS};

use super::names::NameError;
use super::pem::Damage;
use super::raw;
use crate::conninfo::Key;
use crate::sys::errno::Errno;
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;
use crate::transport::StreamError;

const ERR_LIB_SSL: c_int = 20;

const HOW_TO_TRUST: &str = "Either provide the file, use the system's trusted roots with \
    sslrootcert=system, or change sslmode to disable server certificate verification.";

/// The first entry of OpenSSL's error queue, or 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reason(pub(super) c_ulong);

impl Reason {
    const ERRNO_MASK: c_ulong = 0xFFF;
    /// The alert `no_application_protocol`, for which older OpenSSL releases have no text.
    const NO_APPLICATION_PROTOCOL: c_int = 1120;
    /// The `SSL_R_*` codes that mean the two sides have no protocol version in common.
    const ABOUT_VERSIONS: [c_int; 11] = [116, 166, 191, 252, 254, 258, 259, 266, 267, 396, 1070];

    /// `ERR_R_UNSUPPORTED`, with the flag that marks a reason common to all libraries.
    pub(super) const UNSUPPORTED: c_int = 268 | 2 << 18;

    /// `ERR_R_MALLOC_FAILURE`, with the same flag and the one for a fatal error.
    pub(super) const NO_MEMORY: Self = Self(256 | 3 << 18);
    /// `SSL_R_CERTIFICATE_VERIFY_FAILED`.
    const VERIFY_FAILED: c_int = 134;
    /// OpenSSL reports an alert from the peer as its number plus this.
    const FIRST_ALERT: c_int = 1000;
    /// The `SSL_R_*` codes that mean the server answered in no version of TLS that we accept.
    const SERVERS_VERSION: [c_int; 4] = [252, 258, 266, 267];

    /// Whether the server sent an alert, or has no usable TLS.
    pub(super) fn is_servers(self) -> bool {
        let reason = ERR_GET_REASON(self.0);
        ERR_GET_LIB(self.0) == ERR_LIB_SSL
            && (Self::SERVERS_VERSION.contains(&reason)
                || (Self::FIRST_ALERT..Self::FIRST_ALERT + 256).contains(&reason))
    }

    pub(super) fn is_unverified(self) -> bool {
        ERR_GET_REASON(self.0) == Self::VERIFY_FAILED
    }

    pub(super) fn is_unsupported(self) -> bool {
        ERR_GET_REASON(self.0) == Self::UNSUPPORTED
    }

    pub(super) fn is_about_versions(self) -> bool {
        Self::ABOUT_VERSIONS.contains(&ERR_GET_REASON(self.0))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self(code) = *self;
        if code == 0 {
            return out.write_str("no SSL error reported");
        }
        match (raw::reason_text(code), ERR_GET_REASON(code)) {
            (Some(text), _) => text.fmt(out),
            // For a system error, the crate's `ERR_GET_REASON` returns 2 instead of the errno.
            (None, _) if ERR_GET_LIB(code) == ERR_LIB_SYS => {
                Errno((code & Self::ERRNO_MASK) as c_int).fmt(out)
            }
            (None, Self::NO_APPLICATION_PROTOCOL) => out.write_str("no application protocol"),
            (None, _) => write!(out, "SSL error code {code}"),
        }
    }
}

/// A failure to read or write.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum TlsError {
    #[error("SSL error: {0}")]
    Protocol(Reason),
    #[error("SSL connection has been closed unexpectedly")]
    Closed,
    #[error("SSL SYSCALL error: EOF detected")]
    Unexplained,
    #[error("SSL error: unexpected eof while reading")]
    Truncated,
    /// Stock reports this once from its socket layer and once from its TLS layer.
    #[error("{0}\n{0}", StreamError::Closed)]
    Reset,
    #[error("{}\nSSL SYSCALL error: {}", StreamError::receiving(*.0), .0)]
    Receive(Errno),
}

/// Where a certificate or a key came from.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Origin {
    #[error("file \"{0}\"")]
    File(Text),
    #[error("URI \"{0}\"")]
    Uri(Text),
    #[error("given as text")]
    Text,
}

/// What the server's certificate is checked against.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Roots {
    #[error("the system's root certificates")]
    System,
    #[error("the root certificates given as text")]
    Text,
    #[error("the root certificates in \"{0}\"")]
    File(Text),
    #[error("the root certificates in \"{0}\", which are used whenever that file exists")]
    Default(Text),
}

/// A failure to set up an encrypted connection.
#[derive(Debug, thiserror::Error)]
pub(crate) enum HandshakeError {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[cfg(feature = "portable")]
    #[error("could not load OpenSSL configuration file \"{0}\": {1}")]
    Configuration(Text, Reason),
    #[error("could not create SSL context: {0}")]
    Context(Reason),
    #[error("could not establish SSL connection: {0}")]
    Session(Reason),
    #[error("could not set {0} SSL protocol version: {1}")]
    VersionBound(&'static str, Reason),
    #[error("could not set SSL Server Name Indication (SNI): {0}")]
    ServerName(Reason),
    #[error("could not set SSL ALPN extension: {0}")]
    Alpn(Reason),

    #[error("invalid {0} value: {1}")]
    DamagedText(Key, Damage),
    #[error("could not access {0} file \"{1}\": {2}")]
    OutOfReach(Key, Text, Errno),

    #[error("could not get home directory to locate root certificate file\n{HOW_TO_TRUST}")]
    NoHome,
    #[error("root certificate file \"{0}\" does not exist\n{HOW_TO_TRUST}")]
    NoRoots(Text),
    #[error("could not read root certificate {0}: {1}")]
    Roots(Origin, Reason),
    #[error("could not read certificate revocation list {0}: {1}")]
    RevocationList(Origin, Reason),
    #[error("could not load system root certificate paths: {0}")]
    SystemRoots(Reason),

    #[error("could not open certificate file \"{0}\": {1}")]
    OpenCertificate(Text, Errno),
    #[error("could not read certificate {0}: {1}")]
    ReadCertificate(Origin, Reason),
    #[error("certificate present, but not private key file \"{0}\"")]
    NoKey(Text),
    #[error("could not stat private key file \"{0}\": {1}")]
    StatKey(Text, Errno),
    #[error("private key file \"{0}\" is not a regular file")]
    KeyNotAFile(Text),
    #[error(
        "private key file \"{0}\" has group or world access; file must have permissions u=rw \
         (0600) or less if owned by the current user, or permissions u=rw,g=r (0640) or less if \
         owned by root"
    )]
    ExposedKey(Text),
    #[error("could not load private key {0}: {1}")]
    LoadKey(Origin, Reason),
    #[error("certificate does not match private key {0}: {1}")]
    WrongKey(Origin, Reason),
    #[error("could not load private key {0}: it needs a passphrase or PIN; set sslpassword")]
    NoPassphrase(Origin),
    #[error("could not load private key {0}: the PIN is wrong, or the token has no such key")]
    WrongPin(Origin),
    #[error(
        "could not open PKCS#12 {0}: it uses a cipher that OpenSSL does not offer by default, such \
         as RC2\nExport it again with AES, or enable OpenSSL's legacy provider."
    )]
    LegacyPkcs12(Origin),
    #[error(
        "certificate file \"{0}\" is a PKCS#12 bundle, which has its own key, but sslkey gives \
         another"
    )]
    TwoKeys(Text),
    #[error("could not read {1} {0}: it holds no {1}")]
    Lacks(Origin, &'static str),
    #[cfg(openssl_engines)]
    #[error("could not {0} SSL engine \"{1}\": {2}")]
    Engine(&'static str, Text, Reason),
    #[cfg(openssl_engines)]
    #[error("could not {action} private SSL key \"{key}\" from engine \"{engine}\": {reason}")]
    EngineKey {
        action: &'static str,
        key: Text,
        engine: Text,
        reason: Reason,
    },

    #[error(transparent)]
    Transfer(#[from] TlsError),
    #[error(
        "SSL error: {reason}\nThis may indicate that the server does not support any SSL protocol \
         version between {min} and {max}."
    )]
    Versions {
        reason: Reason,
        min: Text,
        max: Text,
    },
    /// With OpenSSL's verdict, and the roots that it used.
    #[error("{0}")]
    Unverified(TlsError, &'static str, Roots),
    #[error("direct SSL connection was established without ALPN protocol negotiation extension")]
    NoAlpn,
    #[error("SSL connection was established with unexpected ALPN protocol")]
    WrongAlpn,
    #[error("certificate could not be obtained: no SSL error reported")]
    NoCertificate,
    #[error(transparent)]
    Name(#[from] NameError),

    #[error("could not determine server certificate signature algorithm")]
    UnknownSignature,
    #[error("could not find digest for NID {0}")]
    UnknownDigest(Text),
    #[error("could not generate peer certificate hash")]
    CertificateHash,
    #[error("{0}")]
    Md5(Reason),
}

#[derive(Debug, thiserror::Error)]
enum Hint<'a> {
    #[error("The server's certificate was checked against {1}: {0}.")]
    Unverified(&'static str, &'a Roots),
    #[error(
        "SCRAM's channel binding does not work with the signature on the server's certificate, such \
         as Ed25519. Set channel_binding=disable, or have it signed with RSA or ECDSA."
    )]
    Unbindable,
}

impl HandshakeError {
    pub(crate) fn hint(&self) -> Option<impl fmt::Display> {
        match self {
            Self::Unverified(_, verdict, roots) => Some(Hint::Unverified(verdict, roots)),
            Self::UnknownSignature | Self::UnknownDigest(_) => Some(Hint::Unbindable),
            _ => None,
        }
    }
}
