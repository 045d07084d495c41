//! Sets up a TLS session on a connected socket, and verifies the server.

use std::ffi::CStr;

use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::x509::X509Ref;

use super::error::{HandshakeError, Reason, TlsError};
use super::key_share::{self, Groups};
use super::private_key::{Passphrase, PrivateKey};
use super::raw::{self, Context, Session};
use super::stream::{TlsState, TlsStream};
use super::trust::{self, TrustStore};
use super::{identity, names};
use crate::conninfo::{Config, Host, Key, SslMode, SslNegotiation};
use crate::sys::cache::Cache;
use crate::sys::memory::{Arc, TryGrow, try_c_string, try_to_vec};
use crate::sys::poll::Interest;
use crate::sys::socket::Socket;
use crate::sys::{cancellation, dynamic};
use crate::transport::StreamError;
use crate::transport::records::{Progress, Wire};

pub(super) const ALPN_PROTOCOL: &CStr = c"postgresql";
const ALPN_OFFER: &[u8] = b"\x0apostgresql";
/// A server's handshake messages usually fit in one read of this size.
const HANDSHAKE_READ_LEN: usize = 16 * 1024;

/// A context is costly to build, so connections share one and set their options on the session.
/// Only key logging must be set on the context, so the cache's key says whether it is on.
static CONTEXTS: Cache<bool, ContextAndGroups, 2> = Cache::new();

type ContextAndGroups = (Context, Option<Arc<Groups>>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClientCertificate {
    NotRequested,
    NotSent,
    Sent,
}

impl TlsStream {
    /// Call [`Self::load_roots`] and [`Self::load_identity`] next.
    pub(crate) fn new(
        socket: Socket,
        config: &Config,
        host: &Host,
    ) -> Result<Self, HandshakeError> {
        let wire = Wire::new(socket);
        // OpenSSL's first use reads its configuration file.
        cancellation::postponed(|| new_session(wire, config, host)).map(Self::from)
    }

    pub(crate) fn load_roots(&mut self, config: &Config) -> Result<(), HandshakeError> {
        let is_enforced = trust::is_enforced(config);
        let trust = match cancellation::postponed(|| TrustStore::load(config)) {
            Ok(Some(trust)) => trust,
            Err(error) if is_enforced => return Err(error),
            _ => return Ok(()),
        };
        if is_enforced {
            self.session
                .verify_with(trust.store())
                .map_err(HandshakeError::Session)?;
        }
        self.session
            .complete_chain_from(trust.store())
            .map_err(HandshakeError::Session)
    }

    /// Loads the client's certificate and key. If the key is encrypted, it is returned, and the
    /// caller passes it to [`Self::decrypt_key`].
    pub(crate) fn load_identity(
        &mut self,
        config: &Config,
    ) -> Result<Option<PrivateKey>, HandshakeError> {
        cancellation::postponed(|| identity::load(&mut self.session, config))
    }

    pub(crate) fn decrypt_key(
        &mut self,
        key: &PrivateKey,
        passphrase: &Passphrase,
    ) -> Result<(), HandshakeError> {
        raw::initialize().map_err(HandshakeError::Session)?;
        cancellation::postponed(|| key.decrypt_and_give(&mut self.session, passphrase))
    }

    /// Drops a certificate that failed to load, and says whether the handshake may go on without it.
    pub(crate) fn drop_identity(&mut self, error: &HandshakeError, config: &Config) -> bool {
        self.session.forget_certificates();
        identity::is_dispensable(error, config)
    }

    /// Whether the handshake failed because the server hung up, refused, or has no usable TLS. Once
    /// the server has our certificate, that is the likely cause, and so the failure is ours.
    pub(crate) fn is_servers_failure(&self, error: &HandshakeError) -> bool {
        let is_from_server = match *error {
            HandshakeError::Transfer(TlsError::Protocol(reason))
            | HandshakeError::Versions { reason, .. } => reason.is_servers(),
            HandshakeError::Transfer(TlsError::Receive(errno)) => {
                StreamError::receiving(errno).is_fatal()
            }
            // OpenSSL gives no reason when our buffer could not grow.
            HandshakeError::Transfer(error) => !matches!(error, TlsError::Unexplained),
            _ => false,
        };
        is_from_server && self.client_certificate() != ClientCertificate::Sent
    }

    /// Goes as far as it can without waiting. It asks to wait for input only once the socket is
    /// empty, because an edge-triggered event loop would not report what was left there.
    pub(crate) fn handshake(
        &mut self,
        config: &Config,
        host: &Host,
    ) -> Result<Progress, HandshakeError> {
        raw::initialize().map_err(HandshakeError::Session)?;
        let has_sent_hello = !matches!(self.state, TlsState::New);
        loop {
            // Verifying may read files, and signing may ask an engine.
            let outcome = cancellation::postponed(|| self.session.connect());
            self.state = match outcome {
                Ok(false) => TlsState::Handshaking,
                Ok(true) => TlsState::Open,
                Err(error) => TlsState::Failed(error),
            };
            if matches!(outcome, Err(TlsError::Protocol(_))) {
                clear_caches();
            }
            // A failed write is ignored, because the next read gives a more useful error.
            let is_sent = self.session.wire_mut().flush().unwrap_or(true);
            let is_complete = outcome.map_err(|error| self.explain(error, config))?;
            if !is_sent {
                return Ok(Progress::Pending(Interest::Write));
            }
            if is_complete {
                self.check_server(config, &host.host)?;
                key_share::note_choice(&self.session, config, host);
                return Ok(Progress::Done);
            }
            // Returning after the ClientHello lets a polling caller see `CONNECTION_SSL_STARTUP`.
            if !has_sent_hello || !self.receive_for_handshake()? {
                return Ok(Progress::Pending(Interest::Read));
            }
        }
    }

    fn explain(&self, error: TlsError, config: &Config) -> HandshakeError {
        let bound = |key, default| config.options.get(key).unwrap_or(default).into();
        let verdict = self.session.ssl().verify_result();
        match error {
            TlsError::Protocol(reason) if reason.is_about_versions() => HandshakeError::Versions {
                reason,
                min: bound(Key::SslMinProtocolVersion, c"TLSv1"),
                max: bound(Key::SslMaxProtocolVersion, c"TLSv1.3"),
            },
            TlsError::Protocol(reason) if reason.is_unverified() => HandshakeError::Unverified(
                error,
                verdict.error_string(),
                trust::roots(&config.options),
            ),
            _ => error.into(),
        }
    }

    /// Says whether anything had arrived.
    fn receive_for_handshake(&mut self) -> Result<bool, HandshakeError> {
        let room = self.session.wire_mut().make_room(HANDSHAKE_READ_LEN)?;
        Ok(self.receive(room)?)
    }

    fn check_server(&self, config: &Config, host: &CStr) -> Result<(), HandshakeError> {
        let ssl = self.session.ssl();
        // Direct TLS sends no SSLRequest, so only ALPN shows that the peer is PostgreSQL.
        if config.ssl_negotiation == SslNegotiation::Direct {
            let protocol = ssl.selected_alpn_protocol().ok_or(HandshakeError::NoAlpn)?;
            if protocol != ALPN_PROTOCOL.to_bytes() {
                return Err(HandshakeError::WrongAlpn);
            }
        }
        let certificate = ssl.peer_certificate();
        let certificate = certificate.ok_or(HandshakeError::NoCertificate)?;
        if config.ssl_mode == SslMode::VerifyFull {
            check_names(&certificate, host)?;
        }
        Ok(())
    }

    pub(crate) fn client_certificate(&self) -> ClientCertificate {
        match self.session.ssl().certificate() {
            _ if !self.session.was_asked_for_certificate() => ClientCertificate::NotRequested,
            None => ClientCertificate::NotSent,
            Some(_) => ClientCertificate::Sent,
        }
    }

    /// The channel binding `tls-server-end-point` of RFC 5929.
    pub(crate) fn certificate_hash(&self) -> Result<Vec<u8>, HandshakeError> {
        raw::initialize().map_err(|_| HandshakeError::CertificateHash)?;
        let certificate = self.session.ssl().peer_certificate();
        let certificate = certificate.ok_or(HandshakeError::NoCertificate)?;
        let digest = match raw::signature_digest(&certificate) {
            Ok(Nid::MD5 | Nid::SHA1) => MessageDigest::sha256(),
            Ok(nid) => MessageDigest::from_nid(nid)
                .ok_or_else(|| HandshakeError::UnknownDigest(raw::short_name(nid)))?,
            Err(_) => return Err(HandshakeError::UnknownSignature),
        };
        let mut buffer = [0; raw::LONGEST_HASH];
        let hash = raw::hash(&certificate, digest, &mut buffer);
        Ok(try_to_vec(
            hash.map_err(|_| HandshakeError::CertificateHash)?,
        )?)
    }
}

fn new_session(wire: Wire, config: &Config, host: &Host) -> Result<Session, HandshakeError> {
    raw::initialize().map_err(HandshakeError::Context)?;
    #[cfg(feature = "portable")]
    raw::configure()?;
    let key_log = config.options.non_empty(Key::SslKeyLogFile);
    let (context, groups) =
        context(key_log.is_some(), config.settings.caches).map_err(HandshakeError::Context)?;
    let key_log = key_log
        .map(|path| try_c_string(path.to_bytes()))
        .transpose()?;
    let mut session = Session::new(&context, wire, key_log)?;
    set_version_range(&mut session, config)?;
    if let Some(groups) = groups {
        groups.predict(&mut session, config, host);
    }
    session
        .offer_alpn(ALPN_OFFER)
        .map_err(HandshakeError::Alpn)?;
    if config.ssl_sni() && !looks_like_address(host.host.to_bytes()) {
        session
            .set_server_name(&host.host)
            .map_err(HandshakeError::ServerName)?;
    }
    if config.ssl_compression() {
        session.allow_compression();
    }
    Ok(session)
}

fn context(logs_keys: bool, caches: bool) -> Result<ContextAndGroups, Reason> {
    if let Some(cached) = CONTEXTS.when(caches).get(&logs_keys) {
        return Ok(cached);
    }
    // OpenSSL is never unloaded, so each `dlclose` of this library would leak what the caches hold.
    dynamic::stay_loaded();
    let context = Context::new(logs_keys)?;
    let groups = Groups::of(&context);
    let built = (context, groups);
    CONTEXTS.when(caches).insert(logs_keys, built.clone());
    Ok(built)
}

/// OpenSSL ignores some failed allocations, and leaves a damaged certificate or context behind. If
/// that stayed in a cache, every later handshake would fail too.
fn clear_caches() {
    CONTEXTS.clear();
    trust::clear_cache();
}

/// A limit that the options leave out comes from the system's OpenSSL configuration.
fn set_version_range(session: &mut Session, config: &Config) -> Result<(), HandshakeError> {
    if let Some(version) = config.min_tls_version {
        session
            .set_min_version(version)
            .map_err(|reason| HandshakeError::VersionBound("minimum", reason))?;
    }
    if let Some(version) = config.max_tls_version {
        session
            .set_max_version(version)
            .map_err(|reason| HandshakeError::VersionBound("maximum", reason))?;
    }
    Ok(())
}

/// RFC 6066 allows only host names in SNI. An empty host also counts as an address.
fn looks_like_address(host: &[u8]) -> bool {
    host.contains(&b':') || host.iter().all(|&b| b.is_ascii_digit() || b == b'.')
}

fn check_names(certificate: &X509Ref, host: &CStr) -> Result<(), HandshakeError> {
    let extension = certificate.subject_alt_names();
    raw::clear_errors();
    let mut alternatives = Vec::new();
    for name in extension.iter().flatten().filter_map(raw::name_of) {
        alternatives.try_push(name)?;
    }
    let mut common_names = certificate.subject_name().entries_by_nid(Nid::COMMONNAME);
    let common_name = common_names.next().map(|entry| entry.data().as_slice());
    Ok(names::verify(host, &alternatives, common_name)?)
}
