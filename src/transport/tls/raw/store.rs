//! Loads keys, certificates and revocation lists with `OSSL_STORE`, which knows PEM, DER and
//! PKCS#12, and reads the URIs of providers.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr::{self, NonNull};
use std::slice;

use foreign_types::ForeignTypeRef;
use openssl::pkcs7::Pkcs7;
use openssl::pkey::{PKey, Private};
use openssl::x509::{X509, X509Crl, X509Ref};
use openssl_sys as ffi;

use super::{PassphraseSource, Reason, check, clear_errors, non_null, owned, take_reason};
use crate::sys::memory::TryGrow;
use crate::transport::tls::Passphrase;

const OSSL_STORE_INFO_PKEY: c_int = 4;
const OSSL_STORE_INFO_CERT: c_int = 5;
const OSSL_STORE_INFO_CRL: c_int = 6;

unsafe extern "C" {
    fn OSSL_STORE_INFO_free(item: *mut c_void);
    fn OSSL_STORE_INFO_get_type(item: *const c_void) -> c_int;
    fn OSSL_STORE_INFO_get1_CERT(item: *const c_void) -> *mut ffi::X509;
    fn OSSL_STORE_INFO_get1_CRL(item: *const c_void) -> *mut ffi::X509_CRL;
    fn OSSL_STORE_INFO_get1_PKEY(item: *const c_void) -> *mut ffi::EVP_PKEY;
    fn OSSL_STORE_LOADER_fetch(
        library: *mut c_void,
        scheme: *const c_char,
        properties: *const c_char,
    ) -> *mut c_void;
    fn OSSL_STORE_LOADER_free(loader: *mut c_void);
    fn OSSL_STORE_attach(
        bio: *mut ffi::BIO,
        scheme: *const c_char,
        library: *mut c_void,
        properties: *const c_char,
        prompts: *const c_void,
        prompt_data: *mut c_void,
        parameters: *const c_void,
        filter: *const c_void,
        filter_data: *mut c_void,
    ) -> *mut c_void;
    fn OSSL_STORE_close(store: *mut c_void) -> c_int;
    fn OSSL_STORE_eof(store: *mut c_void) -> c_int;
    fn OSSL_STORE_expect(store: *mut c_void, kind: c_int) -> c_int;
    fn OSSL_STORE_load(store: *mut c_void) -> *mut c_void;
    fn OSSL_STORE_open(
        uri: *const c_char,
        prompts: *const c_void,
        prompt_data: *mut c_void,
        filter: *const c_void,
        filter_data: *mut c_void,
    ) -> *mut c_void;
}

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Bytes(&'a [u8]),
    /// Only the first private key is loaded from a URI.
    Uri(&'a CStr),
}

#[derive(Default)]
pub(crate) struct Contents {
    pub(crate) key: Option<PKey<Private>>,
    /// Of a PKCS#12 bundle, the key's own certificate comes first.
    pub(crate) certificates: Vec<X509>,
    pub(crate) revocation_lists: Vec<X509Crl>,
}

/// Whether an active provider reads URIs of this scheme.
pub(crate) fn has_store(scheme: &CStr) -> bool {
    // SAFETY: the scheme is a C string, NULL selects the defaults, and the loader is ours to free.
    unsafe {
        let loader = OSSL_STORE_LOADER_fetch(ptr::null_mut(), scheme.as_ptr(), ptr::null());
        OSSL_STORE_LOADER_free(loader);
        non_null(loader).is_ok()
    }
}

/// A store does not say which format it read, and a bundle has rules of its own.
pub(crate) fn is_pkcs12(der: &[u8]) -> bool {
    // SAFETY: OpenSSL reads at most the slice, and the bundle that it returns is ours to free.
    unsafe {
        let bundle = ffi::d2i_PKCS12(ptr::null_mut(), &mut der.as_ptr(), der.len() as c_long);
        ffi::PKCS12_free(bundle);
        non_null(bundle).is_ok()
    }
}

/// The certificates in DER as PEM. The DER is one certificate or a PKCS#7 bundle, which a store
/// does not read.
pub(crate) fn certificates_as_pem(der: &[u8]) -> Result<Vec<u8>, Reason> {
    let len = der.len() as c_long;
    // SAFETY: OpenSSL reads at most the slice, and the bundle that it returns is ours.
    let bundle = unsafe { owned::<Pkcs7>(ffi::d2i_PKCS7(ptr::null_mut(), &mut der.as_ptr(), len)) };
    let mut pem = Vec::new();
    match &bundle {
        Ok(bundle) => {
            let certificates = bundle.signed().and_then(|signed| signed.certificates());
            (certificates.into_iter().flatten()).try_for_each(|one| append_pem(one, &mut pem))
        }
        Err(_) => {
            // SAFETY: as above, for a certificate.
            let only: X509 =
                unsafe { owned(ffi::d2i_X509(ptr::null_mut(), &mut der.as_ptr(), len))? };
            append_pem(&only, &mut pem)
        }
    }?;
    match pem.is_empty() {
        true => Err(Reason(Reason::UNSUPPORTED as _)),
        false => Ok(pem),
    }
}

fn append_pem(certificate: &X509Ref, pem: &mut Vec<u8>) -> Result<(), Reason> {
    // SAFETY: the text is copied while its BIO lives, and the BIO is freed once.
    unsafe {
        let bio = non_null(ffi::BIO_new(ffi::BIO_s_mem()))?.as_ptr();
        let appended = check(ffi::PEM_write_bio_X509(bio, certificate.as_ptr())).and_then(|()| {
            let mut start = ptr::null_mut();
            let len = ffi::BIO_get_mem_data(bio, &raw mut start);
            let text = slice::from_raw_parts(start.cast(), len as usize);
            pem.try_extend(text).map_err(|_| Reason::NO_MEMORY)
        });
        ffi::BIO_free_all(bio);
        appended
    }
}

/// Loads certificates and revocation lists. Fails if a PEM block is neither, or is damaged.
pub(crate) fn load_public(bytes: &[u8]) -> Result<Contents, Reason> {
    let mut no_passphrase = PassphraseSource::new(&Passphrase::Withheld);
    let contents = load(Source::Bytes(bytes), &mut no_passphrase)?;
    // Some releases of OpenSSL skip such a block with no error.
    let block_count = memchr::memmem::find_iter(bytes, b"-----BEGIN").count();
    if contents.certificates.len() + contents.revocation_lists.len() < block_count {
        return Err(Reason(Reason::UNSUPPORTED as _));
    }
    Ok(contents)
}

/// Stops at the first part of the source that OpenSSL reports it cannot read.
pub(crate) fn load(
    source: Source<'_>,
    passphrase: &mut PassphraseSource<'_>,
) -> Result<Contents, Reason> {
    let none = ptr::null_mut();
    clear_errors();
    // SAFETY: the store is closed while its BIO, the bytes, the prompts and their data still live.
    passphrase.with_prompts(|prompts, data| unsafe {
        let mut bio = ptr::null_mut();
        let store = match source {
            Source::Uri(uri) => OSSL_STORE_open(uri.as_ptr(), prompts, data, none, none),
            Source::Bytes(bytes) => {
                let len = bytes.len().try_into().map_err(|_| Reason::NO_MEMORY)?;
                bio = non_null(ffi::BIO_new_mem_buf(bytes.as_ptr().cast(), len))?.as_ptr();
                let (file, any) = (c"file".as_ptr(), ptr::null());
                OSSL_STORE_attach(bio, file, none, any, prompts, data, none, none, none)
            }
        };
        let contents = non_null(store).and_then(|store| read(store, source));
        OSSL_STORE_close(store);
        ffi::BIO_free_all(bio);
        clear_errors();
        contents
    })
}

/// # Safety
/// `store` is open, and nothing has been loaded from it.
unsafe fn read(store: NonNull<c_void>, source: Source<'_>) -> Result<Contents, Reason> {
    let (store, mut contents) = (store.as_ptr(), Contents::default());
    let wants_only_key = matches!(source, Source::Uri(_));
    // SAFETY: the store is open, and each item is ours to free.
    unsafe {
        if wants_only_key {
            check(OSSL_STORE_expect(store, OSSL_STORE_INFO_PKEY))?;
        }
        while OSSL_STORE_eof(store) == 0 && !(wants_only_key && contents.key.is_some()) {
            let item = OSSL_STORE_load(store);
            if item.is_null() {
                // Only a load that finds nothing shows that the rest of the source is blank.
                return match take_reason() {
                    Reason(0) if OSSL_STORE_eof(store) != 0 => Ok(contents),
                    reason => Err(reason),
                };
            }
            let added = contents.add(item);
            OSSL_STORE_INFO_free(item);
            added?;
        }
    }
    Ok(contents)
}

impl Contents {
    /// # Safety
    /// `item` is a live `OSSL_STORE_INFO`.
    unsafe fn add(&mut self, item: *const c_void) -> Result<(), Reason> {
        // SAFETY: the item is live, and each `get1` returns NULL or a reference of our own.
        let pushed = unsafe {
            match OSSL_STORE_INFO_get_type(item) {
                OSSL_STORE_INFO_PKEY if self.key.is_none() => {
                    self.key = Some(owned(OSSL_STORE_INFO_get1_PKEY(item))?);
                    Ok(())
                }
                OSSL_STORE_INFO_CERT => {
                    let certificate = owned(OSSL_STORE_INFO_get1_CERT(item))?;
                    self.certificates.try_push(certificate)
                }
                OSSL_STORE_INFO_CRL => {
                    let list = owned(OSSL_STORE_INFO_get1_CRL(item))?;
                    self.revocation_lists.try_push(list)
                }
                _ => Ok(()),
            }
        };
        pushed.map_err(|_| Reason::NO_MEMORY)
    }
}
