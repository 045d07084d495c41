//! Private keys in memory: PEM, encrypted DER, and PKCS#12 bundles.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::ptr;

use foreign_types::ForeignType;
use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::stack::Stack;
use openssl::x509::X509;
use openssl_sys::{self as ffi, pem_password_cb};
use zeroize::Zeroizing;

use super::{Reason, check, clear_errors, non_null, with_reader};
use crate::transport::tls::Passphrase;

unsafe extern "C" {
    pub(super) fn PEM_def_callback(
        into: *mut c_char,
        room: c_int,
        _: c_int,
        data: *mut c_void,
    ) -> c_int;
    fn X509_SIG_free(key: *mut c_void);
    fn d2i_X509_SIG(onto: *mut *mut c_void, der: *mut *const u8, len: c_long) -> *mut c_void;
}

/// Hands a passphrase to OpenSSL, and notes whether it was asked for.
pub(crate) struct PassphraseSource<'a> {
    passphrase: &'a Passphrase,
    pub(crate) was_asked: bool,
}

impl<'a> PassphraseSource<'a> {
    pub(crate) fn new(passphrase: &'a Passphrase) -> Self {
        Self {
            passphrase,
            was_asked: false,
        }
    }

    /// The callback and its data, which are valid until `self` is next used.
    pub(super) fn callback(&mut self) -> (pem_password_cb, *mut c_void) {
        unsafe extern "C" fn supply(
            into: *mut c_char,
            room: c_int,
            _: c_int,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: `data` is the source below, and OpenSSL's buffer holds `room` bytes.
            unsafe { (*data.cast::<PassphraseSource<'_>>()).write(into, room) }
        }
        match self.passphrase {
            // With no callback, OpenSSL prompts.
            Passphrase::Prompt => (None, ptr::null_mut()),
            _ => (Some(supply), ptr::from_mut(self).cast()),
        }
    }

    /// Returns the passphrase's length, or -1 if there is none.
    ///
    /// # Safety
    /// `into` is writable for `room` bytes.
    unsafe fn write(&mut self, into: *mut c_char, room: c_int) -> c_int {
        self.was_asked = true;
        match self.passphrase {
            Passphrase::Withheld => -1,
            // SAFETY: the buffer holds `room` bytes. With no data, this asks on the terminal.
            Passphrase::Prompt => unsafe { PEM_def_callback(into, room, 0, ptr::null_mut()) },
            Passphrase::Given(bytes) => {
                let bytes = bytes.as_slice();
                let len = room.min(bytes.len().try_into().unwrap_or(room));
                // SAFETY: `len` is at most the passphrase's length and the buffer's size.
                unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), into.cast(), len as usize) };
                len
            }
        }
    }
}

pub(crate) fn pem_key(
    pem: &[u8],
    passphrase: &mut PassphraseSource<'_>,
) -> Result<PKey<Private>, Reason> {
    let (callback, data) = passphrase.callback();
    // SAFETY: the BIO and the callback's data outlive the call, and the key that it returns is ours.
    with_reader(pem, |bio| unsafe {
        let key = ffi::PEM_read_bio_PrivateKey(bio, ptr::null_mut(), callback, data);
        Ok(PKey::from_ptr(non_null(key)?.as_ptr()))
    })
}

/// Whether `der` is an encrypted PKCS#8 key.
pub(crate) fn is_encrypted_key(der: &[u8]) -> bool {
    // SAFETY: OpenSSL reads at most the slice, and what it returns is ours to free.
    unsafe {
        let key = d2i_X509_SIG(ptr::null_mut(), &mut der.as_ptr(), der.len() as c_long);
        non_null(key).map(|key| X509_SIG_free(key.as_ptr())).is_ok()
    }
}

pub(crate) fn encrypted_key(
    der: &[u8],
    passphrase: &mut PassphraseSource<'_>,
) -> Result<PKey<Private>, Reason> {
    let (callback, data) = passphrase.callback();
    // SAFETY: the BIO and the callback's data outlive the call, and the key that it returns is ours.
    with_reader(der, |bio| unsafe {
        let key = ffi::d2i_PKCS8PrivateKey_bio(bio, ptr::null_mut(), callback, data);
        Ok(PKey::from_ptr(non_null(key)?.as_ptr()))
    })
}

/// What a PKCS#12 bundle holds.
pub(crate) struct Pkcs12Contents {
    pub(crate) key: Option<PKey<Private>>,
    /// The one that matches the key.
    pub(crate) certificate: Option<X509>,
    pub(crate) chain: Option<Stack<X509>>,
}

fn parse_pkcs12(der: &[u8]) -> Result<Pkcs12, Reason> {
    // SAFETY: OpenSSL reads at most the slice, and the bundle that it returns is ours.
    unsafe {
        let bundle = ffi::d2i_PKCS12(ptr::null_mut(), &mut der.as_ptr(), der.len() as c_long);
        Ok(Pkcs12::from_ptr(non_null(bundle)?.as_ptr()))
    }
}

pub(crate) fn is_pkcs12(der: &[u8]) -> bool {
    parse_pkcs12(der).is_ok()
}

/// Asks for the passphrase only if an empty one does not open the bundle.
pub(crate) fn open_pkcs12(
    der: &[u8],
    passphrase: &mut PassphraseSource<'_>,
) -> Result<Pkcs12Contents, Reason> {
    let bundle = parse_pkcs12(der)?;
    let reason = match decrypt_pkcs12(&bundle, c"") {
        Err(reason) if !reason.is_unsupported_algorithm() => reason,
        outcome => return outcome,
    };
    let mut buffer = Zeroizing::new([0u8; Passphrase::BUFFER_LEN + 1]);
    let room = Passphrase::BUFFER_LEN as c_int;
    // SAFETY: the buffer holds `room` bytes, and a NUL after them.
    let len = unsafe { passphrase.write(buffer.as_mut_ptr().cast(), room) };
    clear_errors();
    match CStr::from_bytes_until_nul(&*buffer) {
        Ok(text) if len >= 0 => decrypt_pkcs12(&bundle, text),
        _ => Err(reason),
    }
}

fn decrypt_pkcs12(bundle: &Pkcs12, passphrase: &CStr) -> Result<Pkcs12Contents, Reason> {
    let (mut key, mut certificate, mut chain) = (ptr::null_mut(), ptr::null_mut(), ptr::null_mut());
    // SAFETY: the bundle is live and the outputs are writable. Each is then NULL, or ours.
    unsafe {
        let returned = ffi::PKCS12_parse(
            bundle.as_ptr(),
            passphrase.as_ptr(),
            &raw mut key,
            &raw mut certificate,
            &raw mut chain,
        );
        let contents = Pkcs12Contents {
            key: (!key.is_null()).then(|| PKey::from_ptr(key)),
            certificate: (!certificate.is_null()).then(|| X509::from_ptr(certificate)),
            chain: (!chain.is_null()).then(|| Stack::from_ptr(chain)),
        };
        check(returned).map(|()| contents)
    }
}
