//! Finds the client's certificate and its private key.

use std::ffi::{CStr, CString};

#[cfg(openssl_engines)]
use super::engine_key;
use super::error::{HandshakeError, Origin};
use super::pem;
use super::private_key::{PrivateKey, is_pkcs12_file, use_chain};
use super::raw::{self, Session};
use crate::conninfo::{Config, Key, Options, SslCertMode, SslMode};
use crate::sys::errno::Errno;
use crate::sys::memory::try_c_string;
use crate::sys::path;
use crate::text::message::Text;

type Loaded = Result<Option<PrivateKey>, HandshakeError>;

/// Gives `session` the client certificate and its key, if any. An encrypted key is returned instead:
/// the application's passphrase hook may throw, so it must not be called from inside OpenSSL.
pub(super) fn load(session: &mut Session, config: &Config) -> Loaded {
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
            return PrivateKey::in_file(path)?.give_unless_encrypted(session);
        }
        // JDBC takes a bundle in `sslkey` alone.
        (None, Some(path)) if is_pkcs12_file(path)? => {
            return PrivateKey::in_file(path)?.give_unless_encrypted(session);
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

/// Whether the handshake may go on without the certificate that [`load`] failed on. Stock connects
/// in these cases: it ignores a bundle in `sslkey`, and otherwise goes in the clear.
pub(super) fn is_dispensable(error: &HandshakeError, config: &Config) -> bool {
    config.ssl_mode < SslMode::Require
        && config.options.non_empty(Key::SslCert).is_none()
        && !matches!(
            error,
            HandshakeError::OutOfReach(..) | HandshakeError::OutOfMemory(_)
        )
}

fn use_certificate_text(session: &mut Session, text: &CStr) -> Result<(), HandshakeError> {
    let pem = pem::public_parts(Key::SslCert, text.to_bytes())?;
    let contents = raw::load_public(&pem)
        .map_err(|reason| HandshakeError::ReadCertificate(Origin::Text, reason))?;
    use_chain(session, &contents.certificates, || Origin::Text)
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

/// Stock ignores a root or a revocation list that is out of reach, but fails in a home directory that
/// it cannot enter. We go on in such a directory, unless that would skip a check that the user named.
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
    let named = options.non_empty(Key::SslKey).unwrap_or(c"");
    if pem::is_text(Key::SslKey, named) {
        return PrivateKey::in_text(named)?.give_unless_encrypted(session);
    }
    if let Some(colon) = memchr::memchr(b':', named.to_bytes()) {
        let prefix = try_c_string(named.to_bytes().split_at(colon).0)?;
        let is_uri = || !path::exists(named) && raw::has_store(&prefix);
        // An engine comes first, as in stock. Where there are none, stock takes this for a file.
        #[cfg(openssl_engines)]
        match engine_key::find_engine(&prefix) {
            Ok(engine) => {
                let key = try_c_string(named.to_bytes().split_at(colon + 1).1)?;
                let pin = options.non_empty(Key::SslPassword);
                return engine_key::use_key(session, engine, &prefix, &key, pin).map(|()| None);
            }
            Err(error) if !is_uri() => return Err(error),
            Err(_) => {}
        }
        if is_uri() {
            return PrivateKey::at_uri(named)?.give_unless_encrypted(session);
        }
    }
    if let Some(path) = options.path_or_in_home(Key::SslKey, ".postgresql/postgresql.key")? {
        return PrivateKey::in_file(&path)?.give_unless_encrypted(session);
    }
    let mismatch = |reason| HandshakeError::WrongKey(Origin::File(Text::default()), reason);
    session.check_key().map(|()| None).map_err(mismatch)
}
