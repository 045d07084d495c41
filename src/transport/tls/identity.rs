//! Finds the client's certificate and its private key.

use std::ffi::{CStr, CString};

#[cfg(openssl_engines)]
use super::engine_key;
use super::error::{HandshakeError, Origin};
use super::pem;
use super::private_key::{Passphrase, PrivateKey, is_pkcs12_file};
use super::raw::{self, PassphraseSource, PemItems, Session};
use crate::conninfo::{Config, Key, Options, SslCertMode, SslMode};
use crate::sys::errno::Errno;
use crate::sys::memory::try_c_string;
use crate::sys::path;
use crate::text::message::Text;

/// A key that needs a passphrase. Loading stops here because the application's hook may throw, and
/// so must not be called from inside OpenSSL.
pub(crate) struct EncryptedKey {
    key: PrivateKey,
    /// If it fails to load, the handshake goes on without a certificate.
    is_optional: bool,
}

impl EncryptedKey {
    pub(super) fn decrypt_key(
        &self,
        session: &mut Session,
        passphrase: &Passphrase,
    ) -> Result<(), HandshakeError> {
        match self
            .key
            .give_to(session, &mut PassphraseSource::new(passphrase))
        {
            Err(_) if self.is_optional => Ok(()),
            outcome => outcome,
        }
    }
}

type Loaded = Result<Option<EncryptedKey>, HandshakeError>;

/// Gives `session` the client certificate and its key, if any. An encrypted key is returned instead.
pub(crate) fn load(session: &mut Session, config: &Config) -> Loaded {
    let options = &config.options;
    if config.ssl_cert_mode == SslCertMode::Disable {
        return Ok(None);
    }
    match (
        options.non_empty(Key::SslCert),
        options.non_empty(Key::SslKey),
    ) {
        (Some(text), _) if pem::is_text(Key::SslCert, text) => use_certificate_text(session, text)?,
        (Some(path), key) if is_pkcs12_file(path)? => {
            if key.is_some_and(|key| key != path) {
                return Err(HandshakeError::TwoKeys(path.into()));
            }
            return use_key(
                session,
                PrivateKey::in_file(try_c_string(path.to_bytes())?)?,
            );
        }
        (None, Some(key)) if !pem::is_text(Key::SslKey, key) && is_pkcs12_file(key)? => {
            return use_lone_bundle(session, key, config);
        }
        _ => match certificate_file(options)? {
            Some(path) => session.use_certificates(&path).map_err(|reason| {
                HandshakeError::ReadCertificate(Origin::File((&path).into()), reason)
            })?,
            None => return Ok(None),
        },
    }
    load_key(session, options)
}

fn use_certificate_text(session: &mut Session, text: &CStr) -> Result<(), HandshakeError> {
    let pem = pem::certificates(text)
        .map_err(|damage| HandshakeError::DamagedText(Key::SslCert, damage))?;
    PemItems::read(&pem)
        .and_then(|items| session.use_chain(items.certificates()))
        .map_err(|reason| HandshakeError::ReadCertificate(Origin::Text, reason))
}

/// Returns `None` if there is no such file.
fn certificate_file(options: &Options) -> Result<Option<CString>, HandshakeError> {
    let Some(path) = options.path_or_in_home(Key::SslCert, ".postgresql/postgresql.crt")? else {
        return Ok(None);
    };
    match path::status(&path) {
        Ok(_) => Ok(Some(path)),
        Err(Errno(libc::ENOENT | libc::ENOTDIR)) => Ok(None),
        // A service that has dropped root often keeps root's home directory.
        Err(Errno(libc::EACCES)) if options.non_empty(Key::SslCert).is_none() => {
            check_trust_is_in_reach(options).map(|()| None)
        }
        Err(errno) => Err(HandshakeError::OpenCertificate((&path).into(), errno)),
    }
}

/// Roots and revocation lists that are out of reach are ignored, as in stock. But stock fails in a
/// home directory that it cannot enter, so going on there must not drop a check that was asked for.
fn check_trust_is_in_reach(options: &Options) -> Result<(), HandshakeError> {
    let roots = (!options.trusts_system_roots()).then_some(Key::SslRootCert);
    for option in roots.into_iter().chain([Key::SslCrl]) {
        if let Some(path) = options.non_empty(option)
            && !pem::is_text(option, path)
            && let Err(errno @ Errno(libc::EACCES)) = path::status(path)
        {
            return Err(HandshakeError::OutOfReach(option, path.into(), errno));
        }
    }
    Ok(())
}

fn load_key(session: &mut Session, options: &Options) -> Loaded {
    let named = options.get(Key::SslKey).unwrap_or_default();
    if pem::is_text(Key::SslKey, named) {
        return use_key(session, PrivateKey::in_text(named)?);
    }
    if let Some(colon) = memchr::memchr(b':', named.to_bytes()) {
        let prefix = try_c_string(named.to_bytes().split_at(colon).0)?;
        let is_uri = || !path::exists(named) && raw::has_store(&prefix);
        // An engine comes first, as in stock. Where there are none, stock takes this for a file.
        #[cfg(openssl_engines)]
        match engine_key::find_engine(&prefix) {
            Ok(engine) => {
                let key = try_c_string(named.to_bytes().get(colon + 1..).unwrap_or_default())?;
                return engine_key::use_key(session, engine, &prefix, &key).map(|()| None);
            }
            Err(error) if !is_uri() => return Err(error),
            Err(_) => {}
        }
        if is_uri() {
            return use_key(session, PrivateKey::at_uri(named)?);
        }
    }
    if let Some(path) = options.path_or_in_home(Key::SslKey, ".postgresql/postgresql.key")? {
        return use_key(session, PrivateKey::in_file(path)?);
    }
    let mismatch = |reason| HandshakeError::WrongKey(Origin::File(Text::default()), reason);
    session.check_key().map(|()| None).map_err(mismatch)
}

fn use_key(session: &mut Session, key: PrivateKey) -> Loaded {
    let mut passphrase = PassphraseSource::new(&Passphrase::Withheld);
    match key.give_to(session, &mut passphrase) {
        Err(_) if passphrase.was_asked => Ok(Some(EncryptedKey {
            key,
            is_optional: false,
        })),
        outcome => outcome.map(|()| None),
    }
}

/// A bundle in `sslkey` alone, as JDBC takes it. Stock ignores it and encrypts, so a bundle that
/// fails to load must not make the connection fall back to the clear.
fn use_lone_bundle(session: &mut Session, path: &CStr, config: &Config) -> Loaded {
    let is_optional = config.ssl_mode < SslMode::Require;
    let key = PrivateKey::in_file(try_c_string(path.to_bytes())?);
    match key.and_then(|key| use_key(session, key)) {
        Ok(encrypted) => Ok(encrypted.map(|key| EncryptedKey { is_optional, ..key })),
        Err(_) if is_optional => Ok(None),
        Err(error) => Err(error),
    }
}
