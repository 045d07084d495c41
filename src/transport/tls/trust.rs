//! The root certificates and revocation lists that the server's certificate is checked against.
//!
//! Parsing a CA bundle costs many times as much as a handshake, so parsed bundles are cached. The
//! key is the whole file, which is read again for each connection, so every change is noticed.

use std::borrow::Cow;
use std::ffi::CStr;
use std::io::Read;

use openssl::x509::X509;
use openssl::x509::store::{X509Store, X509StoreBuilder, X509StoreRef};

use super::error::{HandshakeError, Origin, Reason};
use super::pem;
use super::raw::{self, SystemRoots};
use crate::conninfo::{Config, Key, Options, SslMode};
use crate::sys::cache::Cache;
use crate::sys::memory::{Arc, OutOfMemory, try_share, try_to_vec};
use crate::sys::{path, user};

/// Far above any real bundle. It bounds the cache's memory.
const LARGEST_CACHED_FILE: u64 = 4 * 1024 * 1024;

static BUNDLES: Cache<Vec<u8>, Arc<Bundle>, 4> = Cache::new();

/// A file that holds certificates and no revocation list.
pub(super) struct Bundle {
    certificates: Vec<X509>,
    store: X509Store,
}

pub(super) enum TrustStore {
    Shared(Arc<Bundle>),
    /// A store with a directory or a revocation list serves one connection only. OpenSSL caches
    /// both in the store, and would go on using an old list after a new one is installed.
    Private(X509Store),
}

impl TrustStore {
    /// Returns `None` if there are no roots and `sslmode` does not require them.
    pub(crate) fn load(config: &Config) -> Result<Option<Self>, HandshakeError> {
        let (options, caches) = (&config.options, config.settings.caches);
        if options.trusts_system_roots() {
            let trust = Self::of_system(
                &SystemRoots::locate()?,
                &CrlLocations::named_in(options),
                caches,
            );
            return trust.map(Some).map_err(HandshakeError::SystemRoots);
        }
        if let Some(text) = options.get(Key::SslRootCert)
            && pem::is_text(Key::SslRootCert, text)
        {
            let pem = pem::certificates(text)
                .map_err(|damage| HandshakeError::DamagedText(Key::SslRootCert, damage))?;
            let trust = Self::of_text(&pem, &CrlLocations::named_in(options).or_default()?, caches);
            return trust
                .map(Some)
                .map_err(|reason| HandshakeError::Roots(Origin::Text, reason));
        }
        match options.path_or_in_home(Key::SslRootCert, ".postgresql/root.crt")? {
            Some(path) if path::exists(&path) => {
                let trust = Self::of_file(
                    &path,
                    &CrlLocations::named_in(options).or_default()?,
                    caches,
                );
                let explain = |reason| HandshakeError::Roots(Origin::File((&path).into()), reason);
                trust.map(Some).map_err(explain)
            }
            _ if config.ssl_mode < SslMode::VerifyCa => Ok(None),
            Some(path) => Err(HandshakeError::NoRoots(path.as_c_str().into())),
            None => Err(HandshakeError::NoHome),
        }
    }

    pub(crate) fn store(&self) -> &X509StoreRef {
        match self {
            Self::Shared(bundle) => &bundle.store,
            Self::Private(store) => store,
        }
    }

    fn of_file(path: &CStr, crls: &CrlLocations<'_>, caches: bool) -> Result<Self, Reason> {
        let store = match Bundle::read(path, caches) {
            Some(bundle) if crls.is_empty() => return Ok(Self::Shared(bundle)),
            Some(bundle) => store_of(&bundle.certificates)?,
            None => {
                let mut store = raw::new_store()?;
                raw::load_locations(&mut store, Some(path), None)?;
                store
            }
        };
        crls.apply(store).map(Self::Private)
    }

    fn of_text(pem: &[u8], crls: &CrlLocations<'_>, caches: bool) -> Result<Self, Reason> {
        let caches = caches && pem.len() as u64 <= LARGEST_CACHED_FILE;
        if crls.is_empty()
            && let Some(bundle) = try_to_vec(pem)
                .ok()
                .and_then(|pem| Bundle::parse(pem, caches))
        {
            return Ok(Self::Shared(bundle));
        }
        let mut store = raw::new_store()?;
        raw::PemItems::read(pem)?.add_to(&mut store)?;
        crls.apply(store).map(Self::Private)
    }

    fn of_system(
        roots: &SystemRoots,
        crls: &CrlLocations<'_>,
        caches: bool,
    ) -> Result<Self, Reason> {
        let mut store = match Bundle::read(&roots.file, caches) {
            Some(bundle) => store_of(&bundle.certificates)?,
            None => {
                let mut store = raw::new_store()?;
                // A system may have only the directory.
                _ = raw::load_locations(&mut store, Some(&roots.file), None);
                store
            }
        };
        roots.add_directory(&mut store)?;
        crls.apply(store).map(Self::Private)
    }
}

impl Bundle {
    pub(super) fn clear_cache() {
        BUNDLES.clear();
    }

    /// Returns `None` if the file cannot be cached. OpenSSL then loads it, and reports any error.
    fn read(path: &CStr, caches: bool) -> Option<Arc<Self>> {
        let status = path::status(path).ok()?;
        if !status.is_regular || status.size > LARGEST_CACHED_FILE {
            return None;
        }
        let mut contents = Vec::new();
        // For a file, this reserves its whole size, and fallibly.
        (path::open_to_read(path).ok()?.read_to_end(&mut contents)).ok()?;
        // One file may hold everything, and neither the cache nor freed memory may keep a key.
        pem::erase_keys(&mut contents);
        Self::parse(contents, caches)
    }

    fn parse(contents: Vec<u8>, caches: bool) -> Option<Arc<Self>> {
        if let Some(bundle) = BUNDLES.when(caches).get(&contents) {
            return Some(bundle);
        }
        let certificates = raw::only_certificates(&contents)?;
        let bundle = try_share(Self {
            store: store_of(&certificates).ok()?.build(),
            certificates,
        })
        .ok()?;
        BUNDLES.when(caches).insert(contents, Arc::clone(&bundle));
        Some(bundle)
    }
}

fn store_of(certificates: &[X509]) -> Result<X509StoreBuilder, Reason> {
    let mut store = raw::new_store()?;
    for certificate in certificates {
        raw::add_certificate(&mut store, certificate)?;
    }
    Ok(store)
}

struct CrlLocations<'a> {
    file: Option<Cow<'a, CStr>>,
    directory: Option<&'a CStr>,
}

impl<'a> CrlLocations<'a> {
    fn named_in(options: &'a Options) -> Self {
        Self {
            file: options.non_empty(Key::SslCrl).map(Cow::from),
            directory: options.non_empty(Key::SslCrlDir),
        }
    }

    fn or_default(mut self) -> Result<Self, OutOfMemory> {
        if self.is_empty() {
            let file = user::in_home(".postgresql/root.crl")?;
            self.file = file.filter(|file| path::exists(file)).map(Cow::from);
        }
        Ok(self)
    }

    fn is_empty(&self) -> bool {
        self.file.is_none() && self.directory.is_none()
    }

    /// As in stock, a file that is not there or holds no list turns the check off.
    fn apply(&self, mut store: X509StoreBuilder) -> Result<X509Store, Reason> {
        if raw::load_locations(&mut store, self.file.as_deref(), self.directory).is_ok() {
            raw::check_revocations(&mut store)?;
        }
        Ok(store.build())
    }
}
