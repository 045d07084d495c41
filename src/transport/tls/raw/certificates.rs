//! Certificates, and the stores that hold them.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::asn1::Asn1StringRef;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{GeneralNameRef, X509, X509Ref};
use openssl_sys::{self as ffi, OPENSSL_STACK, X509_STORE};

use super::{Reason, c_str, check, clear_errors, non_null, with_reader};
use crate::sys::memory::TryGrow;
use crate::text::message::Text;
use crate::transport::tls::names::Name;

pub(crate) const LONGEST_HASH: usize = ffi::EVP_MAX_MD_SIZE as usize;

/// The start of `X509_INFO`.
#[repr(C)]
struct PemItem {
    certificate: *mut ffi::X509,
    revocation_list: *mut c_void,
}

unsafe extern "C" {
    fn PEM_X509_INFO_read_bio(
        bio: *mut ffi::BIO,
        onto: *mut OPENSSL_STACK,
        callback: ffi::pem_password_cb,
        data: *const c_char,
    ) -> *mut OPENSSL_STACK;
    fn X509_INFO_free(item: *mut c_void);
    fn X509_STORE_add_crl(store: *mut X509_STORE, list: *mut c_void) -> c_int;
    fn X509_STORE_load_locations(
        store: *mut X509_STORE,
        file: *const c_char,
        directory: *const c_char,
    ) -> c_int;
    fn X509_get_signature_info(
        certificate: *mut ffi::X509,
        digest: *mut c_int,
        key: *mut c_int,
        bits: *mut c_int,
        flags: *mut u32,
    ) -> c_int;
}

/// The certificates, with their trust settings, and the revocation lists of a PEM text.
pub(crate) struct PemItems(NonNull<OPENSSL_STACK>);

impl PemItems {
    pub(crate) fn read(pem: &[u8]) -> Result<Self, Reason> {
        with_reader(pem, |bio| {
            // SAFETY: the BIO is live. The empty passphrase keeps OpenSSL from prompting.
            let items = unsafe { PEM_X509_INFO_read_bio(bio, ptr::null_mut(), None, c"".as_ptr()) };
            non_null(items).map(Self)
        })
    }

    pub(crate) fn certificates(&self) -> impl Iterator<Item = &X509Ref> {
        let present = self.items().filter(|item| !item.certificate.is_null());
        // SAFETY: the certificate is not NULL, and lives as long as the stack.
        present.map(|item| unsafe { X509Ref::from_ptr(item.certificate) })
    }

    pub(crate) fn has_revocation_list(&self) -> bool {
        self.items().any(|item| !item.revocation_list.is_null())
    }

    pub(crate) fn add_to(&self, store: &mut X509StoreBuilder) -> Result<(), Reason> {
        for item in self.items().filter(|item| !item.revocation_list.is_null()) {
            // SAFETY: both are live, and the store takes its own reference to the list.
            check(unsafe { X509_STORE_add_crl(store.as_ptr(), item.revocation_list) })?;
        }
        (self.certificates()).try_for_each(|certificate| add_certificate(store, certificate))
    }

    fn items(&self) -> impl Iterator<Item = &PemItem> {
        let stack = self.0.as_ptr();
        // SAFETY: the stack is live, and holds that many `X509_INFO`s.
        unsafe {
            (0..ffi::OPENSSL_sk_num(stack)).map(move |n| &*ffi::OPENSSL_sk_value(stack, n).cast())
        }
    }
}

impl Drop for PemItems {
    fn drop(&mut self) {
        // SAFETY: the stack and its `X509_INFO`s are ours.
        unsafe { ffi::OPENSSL_sk_pop_free(self.0.as_ptr(), Some(X509_INFO_free)) }
    }
}

/// Returns `None` if `pem` holds no certificates, or also holds a revocation list.
pub(crate) fn only_certificates(pem: &[u8]) -> Option<Vec<X509>> {
    let items = PemItems::read(pem).ok()?;
    let mut certificates = Vec::new();
    for certificate in items.certificates() {
        certificates.try_push(certificate.to_owned()).ok()?;
    }
    (!items.has_revocation_list() && !certificates.is_empty()).then_some(certificates)
}

pub(crate) fn new_store() -> Result<X509StoreBuilder, Reason> {
    // SAFETY: the builder takes over the one reference to the new store.
    unsafe { non_null(ffi::X509_STORE_new()).map(|new| X509StoreBuilder::from_ptr(new.as_ptr())) }
}

pub(crate) fn add_certificate(
    store: &mut X509StoreBuilder,
    certificate: &X509Ref,
) -> Result<(), Reason> {
    // SAFETY: both are live, and the store takes its own reference to the certificate.
    check(unsafe { ffi::X509_STORE_add_cert(store.as_ptr(), certificate.as_ptr()) })
}

/// Has every certificate of a chain checked against the store's revocation lists.
pub(crate) fn check_revocations(store: &mut X509StoreBuilder) -> Result<(), Reason> {
    let flags = ffi::X509_V_FLAG_CRL_CHECK | ffi::X509_V_FLAG_CRL_CHECK_ALL;
    // SAFETY: the store is live, and not yet shared.
    check(unsafe { ffi::X509_STORE_set_flags(store.as_ptr(), flags) })
}

/// Adds the certificates and revocation lists of a file and of a hashed directory. Fails if both
/// are `None`.
pub(crate) fn load_locations(
    store: &mut X509StoreBuilder,
    file: Option<&CStr>,
    directory: Option<&CStr>,
) -> Result<(), Reason> {
    let [file, directory] = [file, directory].map(|path| path.map_or(ptr::null(), CStr::as_ptr));
    // SAFETY: the store is live, and each path is NULL or a C string.
    check(unsafe { X509_STORE_load_locations(store.as_ptr(), file, directory) })
}

/// The crate's `dnsname` skips a name that is not UTF-8, which would let the common name match.
pub(crate) fn name_of(name: &GeneralNameRef) -> Option<Name<'_>> {
    // SAFETY: the tag says that the value is a string, which lives as long as the name.
    unsafe {
        let name = &*name.as_ptr();
        let bytes = || Asn1StringRef::from_ptr(name.d.cast()).as_slice();
        match name.type_ {
            ffi::GEN_DNS => Some(Name::Dns(bytes())),
            ffi::GEN_IPADD => Some(Name::Ip(bytes())),
            _ => None,
        }
    }
}

/// The digest in the certificate's signature, which for RSA-PSS is one of its parameters.
pub(crate) fn signature_digest(certificate: &X509Ref) -> Result<Nid, Reason> {
    let (mut digest, unwanted) = (0, ptr::null_mut());
    // SAFETY: the certificate is live, and each output is writable or NULL.
    check(unsafe {
        X509_get_signature_info(
            certificate.as_ptr(),
            &raw mut digest,
            unwanted,
            unwanted,
            unwanted.cast(),
        )
    })?;
    Ok(Nid::from_raw(digest))
}

pub(crate) fn short_name(nid: Nid) -> Text {
    // SAFETY: OpenSSL returns NULL or a C string, which is copied at once.
    let name = unsafe { c_str(ffi::OBJ_nid2sn(nid.as_raw())) }.map(Text::from);
    clear_errors();
    name.unwrap_or_default()
}

/// Writes the certificate's hash to the start of `buffer`, and returns that part.
pub(crate) fn hash<'a>(
    certificate: &X509Ref,
    digest: MessageDigest,
    buffer: &'a mut [u8; LONGEST_HASH],
) -> Result<&'a [u8], Reason> {
    let (start, mut len) = (buffer.as_mut_ptr(), 0);
    // SAFETY: the certificate and the digest are live, and the buffer holds any digest's output.
    check(unsafe { ffi::X509_digest(certificate.as_ptr(), digest.as_ptr(), start, &raw mut len) })?;
    Ok(buffer.get(..len as usize).unwrap_or_default())
}
