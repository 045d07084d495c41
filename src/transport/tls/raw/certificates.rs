//! Certificates, and the stores that hold them.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::asn1::Asn1StringRef;
use openssl::hash::MessageDigest;
use openssl::nid::Nid;
use openssl::x509::store::X509StoreBuilder;
use openssl::x509::{GeneralNameRef, X509Ref};
use openssl_sys::{self as ffi, X509_STORE};

use super::{Contents, Reason, c_str, check, clear_errors, non_null, owned};
use crate::text::message::Text;
use crate::transport::tls::names::Name;

pub(crate) const LONGEST_HASH: usize = ffi::EVP_MAX_MD_SIZE as usize;

unsafe extern "C" {
    fn X509_STORE_add_crl(store: *mut X509_STORE, list: *mut ffi::X509_CRL) -> c_int;
    fn X509_STORE_load_locations(
        store: *mut X509_STORE,
        file: *const c_char,
        directory: *const c_char,
    ) -> c_int;
    fn X509_get0_pubkey(certificate: *const ffi::X509) -> *mut ffi::EVP_PKEY;
    fn X509_get_signature_info(
        certificate: *mut ffi::X509,
        digest: *mut c_int,
        key: *mut c_int,
        bits: *mut c_int,
        flags: *mut u32,
    ) -> c_int;
}

pub(crate) fn has_public_key(certificate: &X509Ref) -> bool {
    // SAFETY: the certificate is live, and keeps the key that it returns.
    non_null(unsafe { X509_get0_pubkey(certificate.as_ptr()) }).is_ok()
}

pub(crate) fn new_store() -> Result<X509StoreBuilder, Reason> {
    // SAFETY: the builder takes over the one reference to the new store.
    unsafe { owned(ffi::X509_STORE_new()) }
}

/// Adds the certificates, as roots, and the revocation lists.
pub(crate) fn add_to_store(
    store: &mut X509StoreBuilder,
    contents: &Contents,
) -> Result<(), Reason> {
    for certificate in &contents.certificates {
        // SAFETY: both are live, and the store takes its own reference to the certificate.
        check(unsafe { ffi::X509_STORE_add_cert(store.as_ptr(), certificate.as_ptr()) })?;
    }
    for list in &contents.revocation_lists {
        // SAFETY: both are live, and the store takes its own reference to the list.
        check(unsafe { X509_STORE_add_crl(store.as_ptr(), list.as_ptr()) })?;
    }
    Ok(())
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
    name.unwrap_or_else(|| c"UNDEF".into())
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
    buffer.get(..len as usize).ok_or(Reason(0))
}
