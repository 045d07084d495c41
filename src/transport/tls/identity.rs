//! The client's certificate and its private key.

use std::ffi::{CStr, CString};

use openssl::ssl::SslFiletype;
use zeroize::Zeroizing;

use super::error::HandshakeError;
use super::raw::{Engine, Session};
use crate::conninfo::{Config, Key, SslCertMode};
use crate::sys::errno::Errno;
use crate::sys::file::is_exposed;
use crate::sys::memory::{Arc, try_c_string, try_share, try_to_vec};
use crate::sys::path;
use crate::text::message::Text;

/// The passphrase of an encrypted key.
#[derive(Clone)]
pub(crate) enum Passphrase {
    /// Shared, so that a cancel request can clone it without allocating.
    Given(Arc<Zeroizing<Vec<u8>>>),
    /// There is none, so an encrypted key fails to load.
    Withheld,
    /// OpenSSL asks on the terminal.
    Prompt,
}

impl Passphrase {
    /// The size of OpenSSL's passphrase buffer.
    pub(crate) const BUFFER_LEN: usize = 1024;

    pub(crate) fn given(bytes: &[u8]) -> Self {
        let copy = try_to_vec(bytes).and_then(|copy| try_share(copy.into()));
        copy.map_or(Self::Withheld, Self::Given)
    }
}

/// A key file that needs a passphrase. Loading stops here because the application's hook may
/// throw, and so must not be called from inside OpenSSL.
#[derive(Debug)]
pub(crate) struct EncryptedKey(CString);

/// Gives `session` the client certificate and its key, if any. An encrypted key is returned instead.
pub(crate) fn load(
    session: &mut Session,
    config: &Config,
) -> Result<Option<EncryptedKey>, HandshakeError> {
    let file = |key, default| config.options.path_or_in_home(key, default);
    if config.ssl_cert_mode == SslCertMode::Disable {
        return Ok(None);
    }
    match file(Key::SslCert, ".postgresql/postgresql.crt")? {
        Some(path) if is_present(&path)? => (session.use_certificates(&path))
            .map_err(|reason| HandshakeError::ReadCertificate(path.as_c_str().into(), reason))?,
        _ => return Ok(None),
    }
    let named_key = config.options.get(Key::SslKey).unwrap_or_default();
    if let Some(colon) = memchr::memchr(b':', named_key.to_bytes()) {
        let (engine, key) = named_key.to_bytes().split_at(colon);
        let key = key.get(1..).unwrap_or_default();
        load_from_engine(session, &try_c_string(engine)?, &try_c_string(key)?)?;
    } else if let Some(path) = file(Key::SslKey, ".postgresql/postgresql.key")? {
        check_key_file(&path)?;
        return match load_from_file(session, &path, &Passphrase::Withheld) {
            Err(_) if session.was_asked_for_passphrase() => Ok(Some(EncryptedKey(path))),
            outcome => outcome.map(|()| None),
        };
    }
    check_pair(session, Text::default()).map(|()| None)
}

impl EncryptedKey {
    pub(super) fn decrypt_key(
        &self,
        session: &mut Session,
        passphrase: &Passphrase,
    ) -> Result<(), HandshakeError> {
        load_from_file(session, &self.0, passphrase)
    }
}

fn is_present(certificate: &CStr) -> Result<bool, HandshakeError> {
    match path::status(certificate) {
        Ok(_) => Ok(true),
        Err(Errno(libc::ENOENT | libc::ENOTDIR)) => Ok(false),
        Err(errno) => Err(HandshakeError::OpenCertificate(certificate.into(), errno)),
    }
}

fn check_key_file(path: &CStr) -> Result<(), HandshakeError> {
    let status = path::status(path).map_err(|errno| match errno {
        Errno(libc::ENOENT) => HandshakeError::NoKey(path.into()),
        _ => HandshakeError::StatKey(path.into(), errno),
    })?;
    if !status.is_regular {
        return Err(HandshakeError::KeyNotAFile(path.into()));
    }
    if is_exposed(status.owner, status.mode) {
        return Err(HandshakeError::ExposedKey(path.into()));
    }
    Ok(())
}

/// Tries PEM and then DER. If both fail, the PEM error is reported, as it is more useful.
fn load_from_file(
    session: &mut Session,
    path: &CStr,
    passphrase: &Passphrase,
) -> Result<(), HandshakeError> {
    if let Err(reason) = session.use_key_file(path, SslFiletype::PEM, passphrase) {
        (session.use_key_file(path, SslFiletype::ASN1, passphrase))
            .map_err(|_| HandshakeError::LoadKey(path.into(), reason))?;
    }
    check_pair(session, path.into())
}

fn load_from_engine(session: &mut Session, name: &CStr, key: &CStr) -> Result<(), HandshakeError> {
    let engine_error = |action| move |reason| HandshakeError::Engine(action, name.into(), reason);
    let key_error = |action| {
        move |reason| HandshakeError::EngineKey {
            action,
            key: key.into(),
            engine: name.into(),
            reason,
        }
    };
    let mut engine = Engine::find(name).map_err(engine_error("load"))?;
    engine.start().map_err(engine_error("initialize"))?;
    let key = engine.key(key).map_err(key_error("read"))?;
    (session.use_engine_key(engine, &key)).map_err(key_error("load"))
}

fn check_pair(session: &Session, key_file: Text) -> Result<(), HandshakeError> {
    (session.check_key()).map_err(|reason| HandshakeError::WrongKey(key_file, reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_key_of_roots_may_be_read_by_its_group() {
        let exposed = |owner| [0o600, 0o640, 0o660, 0o650, 0o604].map(|m| is_exposed(owner, m));
        assert_eq!(exposed(0), [false, false, true, true, true]);
        assert_eq!(exposed(1000), [false, true, true, true, true]);
    }
}
