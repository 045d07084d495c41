//! The forms that the client's private key comes in.

use std::ffi::{CStr, CString};
use std::io::Read;

use openssl::ssl::SslFiletype;
use zeroize::Zeroizing;

use super::error::{HandshakeError, Origin};
use super::pem;
use super::raw::{self, PassphraseSource, Session};
use crate::conninfo::Key;
use crate::sys::errno::Errno;
use crate::sys::file::is_exposed;
use crate::sys::memory::{Arc, OutOfMemory, try_c_string, try_share, try_to_vec};
use crate::sys::path;

/// Far above any real key or bundle.
const LARGEST_DER_FILE: u64 = 1024 * 1024;
/// The first byte of every key and bundle in DER.
const DER_SEQUENCE: u8 = 0x30;

type Secret = Zeroizing<Vec<u8>>;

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

pub(super) enum PrivateKey {
    /// Clean PEM, made from an option's value.
    Text(Secret),
    /// PEM or plain DER, which OpenSSL reads by itself.
    File(CString),
    EncryptedDer(CString, Secret),
    Pkcs12(CString, Secret),
    /// A URI that one of OpenSSL's providers reads.
    Stored(CString),
}

impl PrivateKey {
    pub(super) fn in_text(text: &CStr) -> Result<Self, HandshakeError> {
        let pem = pem::private_key(text).map(Self::Text);
        pem.map_err(|damage| HandshakeError::DamagedText(Key::SslKey, damage))
    }

    pub(super) fn in_file(path: CString) -> Result<Self, HandshakeError> {
        check_key_file(&path)?;
        Ok(match read_der(&path)? {
            Some(der) if raw::is_pkcs12(&der) => Self::Pkcs12(path, der),
            Some(der) if raw::is_encrypted_key(&der) => Self::EncryptedDer(path, der),
            _ => Self::File(path),
        })
    }

    pub(super) fn at_uri(uri: &CStr) -> Result<Self, HandshakeError> {
        // The provider would read a file that anybody can.
        if let Some(path) = path_in_file_uri(uri.to_bytes()) {
            check_key_file(&try_c_string(path)?)?;
        }
        Ok(Self::Stored(try_c_string(uri.to_bytes())?))
    }

    /// A bundle also supplies the certificates, if the session has none yet.
    pub(super) fn give_to(
        &self,
        session: &mut Session,
        passphrase: &mut PassphraseSource<'_>,
    ) -> Result<(), HandshakeError> {
        let loaded = match self {
            // If both formats fail, the PEM error is reported, as it is more useful.
            Self::File(path) => session
                .use_key_file(path, SslFiletype::PEM, passphrase)
                .or_else(|reason| {
                    (session.use_key_file(path, SslFiletype::ASN1, passphrase)).or(Err(reason))
                }),
            Self::Text(pem) => raw::pem_key(pem, passphrase).and_then(|key| session.use_key(&key)),
            Self::EncryptedDer(_, der) => {
                raw::encrypted_key(der, passphrase).and_then(|key| session.use_key(&key))
            }
            Self::Pkcs12(_, der) => Ok(self.give_bundle(der, session, passphrase)?),
            Self::Stored(uri) => (raw::stored_key(uri, passphrase).transpose())
                .ok_or_else(|| HandshakeError::NoStoredKey(self.origin()))?
                .and_then(|key| session.use_key(&key)),
        };
        loaded.map_err(|reason| HandshakeError::LoadKey(self.origin(), reason))?;
        (session.check_key()).map_err(|reason| HandshakeError::WrongKey(self.origin(), reason))
    }

    fn give_bundle(
        &self,
        der: &[u8],
        session: &mut Session,
        passphrase: &mut PassphraseSource<'_>,
    ) -> Result<(), HandshakeError> {
        let bundle = raw::open_pkcs12(der, passphrase).map_err(|reason| {
            if reason.is_unsupported_algorithm() {
                HandshakeError::LegacyPkcs12(self.origin())
            } else {
                HandshakeError::OpenPkcs12(self.origin(), reason)
            }
        })?;
        let incomplete = || HandshakeError::IncompletePkcs12(self.origin());
        let key = bundle.key.ok_or_else(incomplete)?;
        if session.ssl().certificate().is_none() {
            let certificate = bundle.certificate.ok_or_else(incomplete)?;
            let chain = bundle.chain.iter().flatten();
            (session.use_chain([&*certificate].into_iter().chain(chain)))
                .map_err(|reason| HandshakeError::ReadCertificate(self.origin(), reason))?;
        }
        (session.use_key(&key)).map_err(|reason| HandshakeError::LoadKey(self.origin(), reason))
    }

    fn origin(&self) -> Origin {
        match self {
            Self::Text(_) => Origin::Text,
            Self::Stored(uri) => Origin::Uri(without_pin(uri.to_bytes()).into()),
            Self::File(path) | Self::EncryptedDer(path, _) | Self::Pkcs12(path, _) => {
                Origin::File(path.into())
            }
        }
    }
}

fn path_in_file_uri(uri: &[u8]) -> Option<&[u8]> {
    let after = |prefix: &[u8]| {
        let (start, rest) = uri.split_at_checked(prefix.len())?;
        start.eq_ignore_ascii_case(prefix).then_some(rest)
    };
    after(b"file://localhost").or_else(|| after(b"file:"))
}

/// The URI up to any PIN, which RFC 7512 lets it carry.
pub(super) fn without_pin(uri: &[u8]) -> &[u8] {
    let pin = memchr::memmem::find(uri, b"pin-value=");
    pin.map_or(uri, |start| uri.split_at(start).0)
}

pub(super) fn is_pkcs12_file(path: &CStr) -> Result<bool, OutOfMemory> {
    Ok(read_der(path)?.is_some_and(|der| raw::is_pkcs12(&der)))
}

/// The file's contents, if they may be DER. OpenSSL reports a file that cannot be read.
fn read_der(path: &CStr) -> Result<Option<Secret>, OutOfMemory> {
    // Reading a pipe would take its bytes from OpenSSL.
    let size = match path::status(path) {
        Ok(status) if status.is_regular && status.size <= LARGEST_DER_FILE => status.size as usize,
        _ => return Ok(None),
    };
    let mut contents = Secret::default();
    contents.try_reserve_exact(size)?;
    contents.resize(size, 0);
    let is_read =
        path::open_to_read(path).is_ok_and(|mut file| file.read_exact(&mut contents).is_ok());
    Ok((is_read && contents.starts_with(&[DER_SEQUENCE])).then_some(contents))
}

fn check_key_file(path: &CStr) -> Result<(), HandshakeError> {
    // A token's URI is taken for a path if its provider is not active.
    let name = || without_pin(path.to_bytes()).into();
    let status = path::status(path).map_err(|errno| match errno {
        Errno(libc::ENOENT) => HandshakeError::NoKey(name()),
        _ => HandshakeError::StatKey(name(), errno),
    })?;
    if !status.is_regular {
        return Err(HandshakeError::KeyNotAFile(path.into()));
    }
    if is_exposed(status.owner, status.mode) {
        return Err(HandshakeError::ExposedKey(path.into()));
    }
    Ok(())
}
