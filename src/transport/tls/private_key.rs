//! The forms that the client's private key comes in.

use std::ffi::{CStr, CString};
use std::io::Read;
use std::os::unix::fs::FileExt;

use openssl::x509::X509;
use zeroize::Zeroizing;

use super::error::{HandshakeError, Origin, Reason};
use super::pem;
use super::raw::{self, Contents, PassphraseSource, Session, Source};
use crate::conninfo::Key;
use crate::sys::errno::Errno;
use crate::sys::file::is_exposed;
use crate::sys::memory::{Arc, OutOfMemory, try_c_string, try_share, try_to_vec};
use crate::sys::path;

/// The first byte of every key, bundle and revocation list in DER.
const DER_SEQUENCE: u8 = 0x30;

type Secret = Zeroizing<Vec<u8>>;

/// The passphrase of an encrypted key.
#[derive(Clone)]
pub(crate) enum Passphrase {
    /// Shared, so that a cancel request can clone it without allocating.
    Given(Arc<Zeroizing<Vec<u8>>>),
    /// There is none, so an encrypted key fails to load.
    Withheld,
    /// There is none for a token. Its provider would answer a refusal with a prompt of its own.
    Empty,
    /// OpenSSL asks on the terminal, or failing that reads standard input.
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

pub(crate) enum PrivateKey {
    /// Stock's own call reads it, so that the prompt and the errors are stock's.
    PemFile(CString),
    /// A key or a PKCS#12 bundle, with the file's contents.
    DerFile(CString, Secret),
    /// Clean PEM, made from an option's value.
    Text(Secret),
    /// A URI that one of OpenSSL's providers reads.
    Uri(CString),
}

impl PrivateKey {
    pub(super) fn in_text(text: &CStr) -> Result<Self, HandshakeError> {
        let pem = pem::private_key(text).map(Self::Text);
        pem.map_err(|damage| HandshakeError::DamagedText(Key::SslKey, damage))
    }

    pub(super) fn in_file(path: &CStr) -> Result<Self, HandshakeError> {
        check_key_file(path)?;
        let path = try_c_string(path.to_bytes())?;
        Ok(match read_der(&path)? {
            Some(der) => Self::DerFile(path, der),
            None => Self::PemFile(path),
        })
    }

    pub(super) fn at_uri(uri: &CStr) -> Result<Self, HandshakeError> {
        // The provider does not check a file's permissions.
        if let Some(path) = path_in_file_uri(uri.to_bytes()) {
            check_key_file(&try_c_string(path)?)?;
        }
        Ok(Self::Uri(try_c_string(uri.to_bytes())?))
    }

    /// Gives the key to `session`, or returns it if it needs a passphrase.
    pub(super) fn give_unless_encrypted(
        self,
        session: &mut Session,
    ) -> Result<Option<Self>, HandshakeError> {
        // A token counts failed logins, so it gets no trial without its PIN.
        if matches!(self, Self::Uri(_)) {
            return Ok(Some(self));
        }
        let mut passphrase = PassphraseSource::new(&Passphrase::Withheld);
        match self.give(session, &mut passphrase) {
            Err(_) if passphrase.was_asked => Ok(Some(self)),
            outcome => outcome.map(|()| None),
        }
    }

    pub(super) fn decrypt_and_give(
        &self,
        session: &mut Session,
        passphrase: &Passphrase,
    ) -> Result<(), HandshakeError> {
        let is_missing = match (self, passphrase) {
            (Self::PemFile(_), _) => false,
            // Standard input is the program's own, as when psql reads a script.
            (_, Passphrase::Prompt) => path::open_to_read(c"/dev/tty").is_err(),
            _ => matches!(passphrase, Passphrase::Withheld),
        };
        let passphrase = if is_missing {
            &Passphrase::Empty
        } else {
            passphrase
        };
        let mut passphrase = PassphraseSource::new(passphrase);
        match self.give(session, &mut passphrase) {
            Err(_) if passphrase.was_asked && is_missing => {
                Err(HandshakeError::NoPassphrase(self.origin()))
            }
            outcome => outcome,
        }
    }

    fn give(
        &self,
        session: &mut Session,
        passphrase: &mut PassphraseSource<'_>,
    ) -> Result<(), HandshakeError> {
        let not_loaded = |reason| HandshakeError::LoadKey(self.origin(), reason);
        let source = match self {
            Self::PemFile(path) => {
                session
                    .use_pem_key_file(path, passphrase)
                    .map_err(not_loaded)?;
                return self.check_match(session);
            }
            Self::DerFile(_, bytes) | Self::Text(bytes) => Source::Bytes(bytes),
            Self::Uri(uri) => Source::Uri(uri),
        };
        let loaded = raw::load(source, passphrase);
        let Contents {
            key, certificates, ..
        } = match (source, loaded) {
            // A token that refuses a PIN may only hide its keys, and report nothing.
            (Source::Uri(_), Ok(Contents { key: None, .. }) | Err(Reason(0)))
                if passphrase.was_asked =>
            {
                return Err(HandshakeError::WrongPin(self.origin()));
            }
            (Source::Bytes(der), Err(reason)) if reason.is_unsupported() && raw::is_pkcs12(der) => {
                return Err(HandshakeError::LegacyPkcs12(self.origin()));
            }
            (_, loaded) => loaded.map_err(not_loaded)?,
        };
        let key = key.ok_or_else(|| HandshakeError::Lacks(self.origin(), "private key"))?;
        // A bundle also supplies the certificates, unless `sslcert` has given others.
        if session.ssl().certificate().is_none() {
            use_chain(session, &certificates, || self.origin())?;
        }
        session.use_key(&key).map_err(not_loaded)?;
        self.check_match(session)
    }

    fn check_match(&self, session: &Session) -> Result<(), HandshakeError> {
        session
            .check_key()
            .map_err(|reason| HandshakeError::WrongKey(self.origin(), reason))
    }

    fn origin(&self) -> Origin {
        match self {
            Self::PemFile(path) | Self::DerFile(path, _) => Origin::File(path.into()),
            Self::Text(_) => Origin::Text,
            Self::Uri(uri) => Origin::Uri(without_pin(uri.to_bytes()).into()),
        }
    }
}

/// The client's own certificate comes first.
pub(super) fn use_chain(
    session: &mut Session,
    chain: &[X509],
    origin: impl Fn() -> Origin,
) -> Result<(), HandshakeError> {
    let (own, issuers) = chain
        .split_first()
        .ok_or_else(|| HandshakeError::Lacks(origin(), "certificate"))?;
    session
        .use_chain(own, issuers)
        .map_err(|reason| HandshakeError::ReadCertificate(origin(), reason))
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

/// The file's contents, if they may be DER. Stock's calls read any other file, and report its faults.
pub(super) fn read_der(path: &CStr) -> Result<Option<Secret>, OutOfMemory> {
    // Reading a pipe would take its bytes from OpenSSL.
    let size = match path::status(path) {
        Ok(status) if status.is_regular => status.size,
        _ => return Ok(None),
    };
    let (Ok(mut file), mut first) = (path::open_to_read(path), [0]) else {
        return Ok(None);
    };
    if file.read_exact(&mut first).is_err() || first != [DER_SEQUENCE] {
        return Ok(None);
    }
    let mut contents = Secret::default();
    contents.try_reserve_exact(size)?;
    contents.resize(size, 0);
    Ok(file
        .read_exact_at(&mut contents, 0)
        .is_ok()
        .then_some(contents))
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
