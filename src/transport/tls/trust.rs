//! The root certificates and revocation lists that the server's certificate is checked against.
//!
//! Parsing a CA bundle costs many times as much as a handshake, so parsed bundles are cached. The
//! key is the whole file, which is read again for each connection, so every change is noticed.

use std::borrow::Cow;
use std::ffi::CStr;
use std::io::Read;

use openssl::x509::store::{X509Store, X509StoreBuilder, X509StoreRef};
use zeroize::Zeroizing;

use super::error::{HandshakeError, Origin, Reason, Roots};
use super::pem;
use super::private_key::read_der;
use super::raw::{self, Contents, SystemRoots};
use crate::conninfo::{Config, Key, Options, SslMode};
use crate::sys::cache::Cache;
use crate::sys::memory::{Arc, OutOfMemory, try_share};
use crate::sys::{path, user};

const DEFAULT_ROOTS: &str = ".postgresql/root.crt";
/// Far above any real bundle. It bounds the cache's memory.
const LARGEST_CACHED_FILE: usize = 4 * 1024 * 1024;

static BUNDLES: Cache<Vec<u8>, Arc<Bundle>, 4> = Cache::new();

pub(super) fn clear_cache() {
    BUNDLES.clear();
}

/// Whether the server must pass the roots. Under `prefer` and `allow`, a `root.crt` that nobody
/// asked for only completes the client's own chain. Stock would go in the clear if it failed.
pub(super) fn is_enforced(config: &Config) -> bool {
    let is_named = |option| config.options.non_empty(option).is_some();
    config.ssl_mode >= SslMode::Require
        || [Key::SslRootCert, Key::SslCrl, Key::SslCrlDir]
            .into_iter()
            .any(is_named)
}

/// Where [`TrustStore::load`] takes the roots from.
pub(super) fn roots(options: &Options) -> Roots {
    match options.non_empty(Key::SslRootCert) {
        _ if options.trusts_system_roots() => Roots::System,
        Some(text) if pem::is_text(Key::SslRootCert, text) => Roots::Text,
        Some(path) => Roots::File(path.into()),
        None => match user::in_home(DEFAULT_ROOTS) {
            Ok(Some(path)) => Roots::Default((&path).into()),
            _ => Roots::Default(DEFAULT_ROOTS.into()),
        },
    }
}

/// The parsed roots of a file or a text.
pub(super) struct Bundle {
    contents: Contents,
    store: X509Store,
}

pub(super) enum TrustStore {
    Shared(Arc<Bundle>),
    /// A store that checks revocation or has a directory serves one connection only. OpenSSL caches
    /// what it finds in the store, and would go on using an old list after a new one is installed.
    Private(X509Store),
}

impl TrustStore {
    /// Returns `None` if there are no roots and `sslmode` does not require them.
    pub(super) fn load(config: &Config) -> Result<Option<Self>, HandshakeError> {
        let (options, caches) = (&config.options, config.settings.caches);
        if options.trusts_system_roots() {
            let store = system_store(&SystemRoots::locate()?, caches);
            let store = store.map_err(HandshakeError::SystemRoots)?;
            return Revocations::named_in(options).apply(store).map(Some);
        }
        if let Some(text) = options.get(Key::SslRootCert)
            && pem::is_text(Key::SslRootCert, text)
        {
            let bundle = Bundle::parse(
                pem::public_parts(Key::SslRootCert, text.to_bytes())?,
                caches,
            );
            let bundle = bundle.map_err(|reason| HandshakeError::Roots(Origin::Text, reason))?;
            return Self::of_bundle(bundle, options).map(Some);
        }
        match options.path_or_in_home(Key::SslRootCert, DEFAULT_ROOTS)? {
            Some(path) if path::exists(&path) => Self::of_file(&path, options, caches).map(Some),
            _ if config.ssl_mode < SslMode::VerifyCa => Ok(None),
            Some(path) => Err(HandshakeError::NoRoots(path.as_c_str().into())),
            None => Err(HandshakeError::NoHome),
        }
    }

    pub(super) fn store(&self) -> &X509StoreRef {
        match self {
            Self::Shared(bundle) => &bundle.store,
            Self::Private(store) => store,
        }
    }

    fn of_file(path: &CStr, options: &Options, caches: bool) -> Result<Self, HandshakeError> {
        if let Some(bundle) = Bundle::read(path, caches) {
            return Self::of_bundle(bundle, options);
        }
        let mut store = raw::new_store().map_err(HandshakeError::Session)?;
        if let Err(reason) = raw::load_locations(&mut store, Some(path), None) {
            let bundle = Bundle::read_other_forms(path, caches);
            let unread = || HandshakeError::Roots(Origin::File(path.into()), reason);
            return Self::of_bundle(bundle.ok_or_else(unread)?, options);
        }
        Revocations::named_in(options).or_default()?.apply(store)
    }

    fn of_bundle(bundle: Arc<Bundle>, options: &Options) -> Result<Self, HandshakeError> {
        let revocations = Revocations::named_in(options).or_default()?;
        if revocations.is_empty() {
            return Ok(Self::Shared(bundle));
        }
        revocations.apply(store_of(&bundle.contents).map_err(HandshakeError::Session)?)
    }
}

fn system_store(roots: &SystemRoots, caches: bool) -> Result<X509StoreBuilder, Reason> {
    let mut store = raw::new_store()?;
    match Bundle::read(&roots.file, caches) {
        Some(bundle) => raw::add_to_store(&mut store, &bundle.contents)?,
        // A system may have only the directory.
        None => _ = raw::load_locations(&mut store, Some(&roots.file), None),
    }
    roots.add_directory(&mut store)?;
    Ok(store)
}

fn store_of(contents: &Contents) -> Result<X509StoreBuilder, Reason> {
    let mut store = raw::new_store()?;
    raw::add_to_store(&mut store, contents)?;
    Ok(store)
}

/// Returns `None` for a pipe, which only OpenSSL may read, and for a file that is too large.
fn read(path: &CStr) -> Option<Vec<u8>> {
    let status = path::status(path).ok()?;
    if !status.is_regular || status.size > LARGEST_CACHED_FILE {
        return None;
    }
    let mut bytes = Vec::new();
    // For a file, this reserves its whole size, and fallibly.
    path::open_to_read(path)
        .ok()?
        .read_to_end(&mut bytes)
        .ok()?;
    Some(bytes)
}

impl Bundle {
    /// Returns `None` if the file cannot be cached. Stock's call then loads it, and reports any error.
    fn read(path: &CStr, caches: bool) -> Option<Arc<Self>> {
        let mut bytes = read(path)?;
        // One file may hold everything, and neither the cache nor freed memory may keep a key.
        pem::erase_keys(&mut bytes);
        // `OSSL_STORE` would try to read any text behind the blocks as DER.
        bytes.truncate(pem::end_of_blocks(&bytes)?);
        Self::parse(bytes, caches).ok()
    }

    /// Reads a file that stock cannot: DER, PKCS#7, or PEM whose line breaks have been changed.
    fn read_other_forms(path: &CStr, caches: bool) -> Option<Arc<Self>> {
        let pem = match read_der(path).ok()? {
            Some(der) => raw::certificates_as_pem(&der).ok()?,
            None => {
                let text = Zeroizing::new(read(path)?);
                pem::public_parts(Key::SslRootCert, &text).ok()?
            }
        };
        Self::parse(pem, caches).ok()
    }

    fn parse(bytes: Vec<u8>, caches: bool) -> Result<Arc<Self>, Reason> {
        let cache = BUNDLES.when(caches && bytes.len() <= LARGEST_CACHED_FILE);
        if let Some(bundle) = cache.get(&bytes) {
            return Ok(bundle);
        }
        let contents = raw::load_public(&bytes)?;
        let store = store_of(&contents)?.build();
        let bundle = try_share(Self { contents, store }).map_err(|_| Reason::NO_MEMORY)?;
        // OpenSSL reports no error if it lacks memory for a certificate's key.
        if bundle
            .contents
            .certificates
            .iter()
            .all(|root| raw::has_public_key(root))
        {
            cache.insert(bytes, Arc::clone(&bundle));
        }
        Ok(bundle)
    }
}

/// Where the revocation lists are.
struct Revocations<'a> {
    /// A file's name, or PEM text.
    list: Option<Cow<'a, CStr>>,
    directory: Option<&'a CStr>,
}

impl<'a> Revocations<'a> {
    fn named_in(options: &'a Options) -> Self {
        Self {
            list: options.non_empty(Key::SslCrl).map(Cow::from),
            directory: options.non_empty(Key::SslCrlDir),
        }
    }

    fn or_default(mut self) -> Result<Self, OutOfMemory> {
        if self.is_empty() {
            let file = user::in_home(".postgresql/root.crl")?;
            self.list = file.filter(|file| path::exists(file)).map(Cow::from);
        }
        Ok(self)
    }

    fn is_empty(&self) -> bool {
        self.list.is_none() && self.directory.is_none()
    }

    fn apply(&self, mut store: X509StoreBuilder) -> Result<TrustStore, HandshakeError> {
        let is_on = match self.load_text_or_der()? {
            Some(contents) => {
                raw::add_to_store(&mut store, &contents).map_err(HandshakeError::Session)?;
                if self.directory.is_some() {
                    raw::load_locations(&mut store, None, self.directory)
                        .map_err(HandshakeError::Session)?;
                }
                true
            }
            // As in stock, a file that is not there or holds no list turns the check off.
            None => raw::load_locations(&mut store, self.list.as_deref(), self.directory).is_ok(),
        };
        if is_on {
            raw::check_revocations(&mut store).map_err(HandshakeError::Session)?;
        }
        Ok(TrustStore::Private(store.build()))
    }

    /// The list, if it has one of the forms that stock cannot read.
    fn load_text_or_der(&self) -> Result<Option<Contents>, HandshakeError> {
        let Some(value) = self.list.as_deref() else {
            return Ok(None);
        };
        let (loaded, origin) = if pem::is_text(Key::SslCrl, value) {
            let pem = pem::public_parts(Key::SslCrl, value.to_bytes())?;
            (raw::load_public(&pem), Origin::Text)
        } else if let Some(der) = read_der(value)? {
            (raw::load_public(&der), Origin::File(value.into()))
        } else {
            return Ok(None);
        };
        match loaded {
            Ok(contents) if contents.revocation_lists.is_empty() => {
                Err(HandshakeError::Lacks(origin, "certificate revocation list"))
            }
            Ok(contents) => Ok(Some(contents)),
            Err(reason) => Err(HandshakeError::RevocationList(origin, reason)),
        }
    }
}
