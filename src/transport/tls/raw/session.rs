//! An `SSL` and its callbacks.

use std::cell::{Cell, UnsafeCell};
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::ptr;

use bytes::BufMut;
use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslRef};
use openssl::x509::store::X509StoreRef;
use openssl::x509::{X509, X509Ref};
use openssl_sys::{self as ffi, SSL};

#[cfg(openssl_engines)]
use super::Engine;
use super::bio::WireMethod;
use super::{Context, PassphraseSource, Reason, c_str, check, clear_errors, take_reason};
use crate::conninfo::TlsVersion;
use crate::sys::cancellation;
use crate::sys::memory::{Arc, try_share};
use crate::transport::records::Wire;
use crate::transport::tls::{HandshakeError, TlsError, key_log};

const SSL_CTRL_SET_CHAIN_CERT_STORE: c_int = 107;
const SSL_CTRL_GET_NEGOTIATED_GROUP: c_int = 134;
/// The slot that `SSL_set_app_data` uses.
const APP_DATA: c_int = 0;

/// How OpenSSL names a group for the key exchange. One group may have two of these.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct GroupId(c_int);

impl From<u16> for GroupId {
    /// From the group's number in TLS.
    fn from(number: u16) -> Self {
        const TLSEXT_NID_UNKNOWN: c_int = 0x100_0000;
        Self(TLSEXT_NID_UNKNOWN | c_int::from(number))
    }
}

type CertificateCallback = unsafe extern "C" fn(*mut SSL, *mut c_void) -> c_int;

unsafe extern "C" {
    fn SSL_group_to_name(ssl: *mut SSL, group: c_int) -> *const c_char;
    fn SSL_certs_clear(ssl: *mut SSL);
    fn SSL_check_private_key(ssl: *const SSL) -> c_int;
    fn SSL_clear_options(ssl: *mut SSL, options: u64) -> u64;
    /// Every OpenSSL has this, but openssl-sys leaves it out for one built without compression.
    fn SSL_get_current_compression(ssl: *const SSL) -> *const c_void;
    fn SSL_set_cert_cb(ssl: *mut SSL, callback: CertificateCallback, data: *mut c_void);
    fn SSL_set_default_passwd_cb(ssl: *mut SSL, callback: ffi::pem_password_cb);
    fn SSL_set_default_passwd_cb_userdata(ssl: *mut SSL, data: *mut c_void);
}

/// What a session shares with its callbacks.
struct Shared {
    wire: UnsafeCell<Wire>,
    key_log: Option<CString>,
    was_asked_for_certificate: Cell<bool>,
}

/// # Safety
/// `ssl` belongs to a [`Session`], and `line` is a C string.
pub(super) unsafe extern "C" fn log_key(ssl: *const SSL, line: *const c_char) {
    // SAFETY: a session's application data is its `Shared`, and `line` is a C string.
    let (shared, line) = unsafe {
        let shared = ffi::SSL_get_ex_data(ssl, APP_DATA).cast::<Shared>();
        (shared.as_ref(), CStr::from_ptr(line))
    };
    if let Some(path) = shared.and_then(|shared| shared.key_log.as_deref()) {
        cancellation::postponed(|| key_log::append(path, line.to_bytes()));
    }
}

/// An `SSL` on a wire. OpenSSL touches the wire only in methods that take `&mut self`.
pub(crate) struct Session {
    /// First, so that it is dropped before the fields that it points to.
    ssl: Ssl,
    method: WireMethod,
    #[cfg(openssl_engines)]
    engine: Option<Engine>,
    /// Not a `Box`, which must be the only pointer to its contents.
    shared: Arc<Shared>,
}

// SAFETY: OpenSSL lets any thread use these objects, one at a time. Only `ssl` points to `shared`.
unsafe impl Send for Session {}

impl Session {
    pub(crate) fn new(
        context: &Context,
        wire: Wire,
        key_log: Option<CString>,
    ) -> Result<Self, HandshakeError> {
        let mut session = Self {
            ssl: context.new_ssl().map_err(HandshakeError::Session)?,
            method: WireMethod::new().map_err(HandshakeError::Session)?,
            #[cfg(openssl_engines)]
            engine: None,
            shared: try_share(Shared {
                wire: UnsafeCell::new(wire),
                key_log,
                was_asked_for_certificate: Cell::new(false),
            })?,
        };
        session.set_callbacks().map_err(HandshakeError::Session)?;
        Ok(session)
    }

    fn set_callbacks(&mut self) -> Result<(), Reason> {
        unsafe extern "C" fn note_request(_: *mut SSL, shared: *mut c_void) -> c_int {
            // SAFETY: the callback is registered below with the session's `Shared`.
            let shared = unsafe { &*shared.cast::<Shared>() };
            shared.was_asked_for_certificate.set(true);
            1
        }
        let shared = Arc::as_ptr(&self.shared).cast_mut().cast();
        // SAFETY: the method and `Shared` outlive the `SSL`, which takes over the `BIO`. A borrow
        // of the wire borrows the session, so it cannot overlap a call that reads or writes.
        unsafe {
            let bio = self.method.new_bio(self.shared.wire.get())?.as_ptr();
            ffi::SSL_set_bio(self.as_ptr(), bio, bio);
            SSL_set_cert_cb(self.as_ptr(), note_request, shared);
            check(ffi::SSL_set_ex_data(self.as_ptr(), APP_DATA, shared))
        }
    }

    pub(crate) fn ssl(&self) -> &SslRef {
        &self.ssl
    }

    pub(crate) fn as_ptr(&self) -> *mut SSL {
        self.ssl.as_ptr()
    }

    pub(crate) fn wire(&self) -> &Wire {
        // SAFETY: whatever changes the wire needs `&mut self`.
        unsafe { &*self.shared.wire.get() }
    }

    pub(crate) fn wire_mut(&mut self) -> &mut Wire {
        // SAFETY: `&mut self` rules out other borrows, and calls into OpenSSL.
        unsafe { &mut *self.shared.wire.get() }
    }

    pub(crate) fn set_min_version(&mut self, version: TlsVersion) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live.
        check(unsafe { ffi::SSL_set_min_proto_version(self.as_ptr(), number_of(version)) })
    }

    pub(crate) fn set_max_version(&mut self, version: TlsVersion) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live.
        check(unsafe { ffi::SSL_set_max_proto_version(self.as_ptr(), number_of(version)) })
    }

    /// `protocols` is a list of names, each behind a byte with its length.
    pub(crate) fn offer_alpn(&mut self, protocols: &[u8]) -> Result<(), Reason> {
        let (start, len) = (protocols.as_ptr(), protocols.len() as c_uint);
        // SAFETY: the `SSL` is live, and OpenSSL copies at most the slice's bytes.
        let returned = unsafe { ffi::SSL_set_alpn_protos(self.as_ptr(), start, len) };
        check((returned == 0).into())
    }

    pub(crate) fn set_server_name(&mut self, name: &CStr) -> Result<(), Reason> {
        // SAFETY: OpenSSL copies the C string.
        let returned =
            unsafe { ffi::SSL_set_tlsext_host_name(self.as_ptr(), name.as_ptr().cast_mut()) };
        check((returned == 1).into())
    }

    pub(crate) fn set_groups(&mut self, list: &CStr) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live, and OpenSSL only reads the C string.
        check((unsafe { ffi::SSL_set1_groups_list(self.as_ptr(), list.as_ptr()) } == 1).into())
    }

    /// The group on which the completed handshake exchanged its keys.
    pub(crate) fn negotiated_group(&self) -> GroupId {
        let command = SSL_CTRL_GET_NEGOTIATED_GROUP;
        // SAFETY: the `SSL` is live, and the command takes no pointer.
        GroupId(unsafe { ffi::SSL_ctrl(self.as_ptr(), command, 0, ptr::null_mut()) } as c_int)
    }

    pub(crate) fn group_name(&self, group: GroupId) -> Option<&CStr> {
        // SAFETY: the name belongs to the context, which the `SSL` keeps alive.
        unsafe { c_str(SSL_group_to_name(self.as_ptr(), group.0)) }
    }

    pub(crate) fn allow_compression(&mut self) {
        // SAFETY: the `SSL` is live.
        unsafe { SSL_clear_options(self.as_ptr(), ffi::SSL_OP_NO_COMPRESSION) };
    }

    pub(crate) fn verify_with(&mut self, store: &X509StoreRef) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live.
        unsafe { ffi::SSL_set_verify(self.as_ptr(), ffi::SSL_VERIFY_PEER, None) };
        self.set_store(ffi::SSL_CTRL_SET_VERIFY_CERT_STORE, store)
    }

    /// The store supplies the issuers that the client's certificate comes without.
    pub(crate) fn complete_chain_from(&mut self, store: &X509StoreRef) -> Result<(), Reason> {
        self.set_store(SSL_CTRL_SET_CHAIN_CERT_STORE, store)
    }

    fn set_store(&mut self, command: c_int, store: &X509StoreRef) -> Result<(), Reason> {
        // SAFETY: the store is live, and the argument 1 makes the `SSL` take its own reference.
        let returned = unsafe { ffi::SSL_ctrl(self.as_ptr(), command, 1, store.as_ptr().cast()) };
        check((returned == 1).into())
    }

    pub(crate) fn forget_certificates(&mut self) {
        // SAFETY: the `SSL` is live.
        unsafe { SSL_certs_clear(self.as_ptr()) }
    }

    pub(crate) fn use_certificates(&mut self, path: &CStr) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live, and `path` is a C string.
        check(unsafe { ffi::SSL_use_certificate_chain_file(self.as_ptr(), path.as_ptr()) })
    }

    pub(crate) fn use_chain(&mut self, own: &X509Ref, issuers: &[X509]) -> Result<(), Reason> {
        // SAFETY: the certificate is live, and the `SSL` takes its own reference to it.
        check(unsafe { ffi::SSL_use_certificate(self.as_ptr(), own.as_ptr()) })?;
        issuers.iter().try_for_each(|issuer| {
            let (command, issuer) = (ffi::SSL_CTRL_CHAIN_CERT, issuer.as_ptr().cast());
            // SAFETY: the issuer is live, and the argument 1 makes the `SSL` take its own reference.
            check((unsafe { ffi::SSL_ctrl(self.as_ptr(), command, 1, issuer) } == 1).into())
        })
    }

    pub(crate) fn use_pem_key_file(
        &mut self,
        path: &CStr,
        passphrase: &mut PassphraseSource<'_>,
    ) -> Result<(), Reason> {
        let (ssl, (callback, data)) = (self.as_ptr(), passphrase.callback());
        // SAFETY: the callback is removed while its data still lives.
        check(unsafe {
            SSL_set_default_passwd_cb(ssl, callback);
            SSL_set_default_passwd_cb_userdata(ssl, data);
            let returned = ffi::SSL_use_PrivateKey_file(ssl, path.as_ptr(), ffi::SSL_FILETYPE_PEM);
            SSL_set_default_passwd_cb(ssl, None);
            SSL_set_default_passwd_cb_userdata(ssl, ptr::null_mut());
            returned
        })
    }

    pub(crate) fn use_key(&mut self, key: &PKey<Private>) -> Result<(), Reason> {
        // SAFETY: the key is live, and the `SSL` takes its own reference to it.
        check(unsafe { ffi::SSL_use_PrivateKey(self.as_ptr(), key.as_ptr()) })
    }

    #[cfg(openssl_engines)]
    pub(crate) fn use_engine_key(
        &mut self,
        engine: Engine,
        key: &PKey<Private>,
    ) -> Result<(), Reason> {
        self.engine = Some(engine);
        self.use_key(key)
    }

    pub(crate) fn check_key(&self) -> Result<(), Reason> {
        // SAFETY: the `SSL` is live.
        check(unsafe { SSL_check_private_key(self.as_ptr()) })
    }

    pub(crate) fn was_asked_for_certificate(&self) -> bool {
        self.shared.was_asked_for_certificate.get()
    }

    pub(crate) fn cipher_name(&self) -> Option<&'static CStr> {
        // SAFETY: the `SSL` is live. OpenSSL accepts a NULL cipher, and returns a static string.
        unsafe {
            c_str(ffi::SSL_CIPHER_get_name(ffi::SSL_get_current_cipher(
                self.as_ptr(),
            )))
        }
    }

    pub(crate) fn version_name(&self) -> Option<&'static CStr> {
        // SAFETY: the `SSL` is live, and OpenSSL returns a static string.
        unsafe { c_str(ffi::SSL_get_version(self.as_ptr())) }
    }

    pub(crate) fn is_compressed(&self) -> bool {
        // SAFETY: the `SSL` is live.
        !unsafe { SSL_get_current_compression(self.as_ptr()) }.is_null()
    }

    /// Continues the handshake, and says whether it is complete.
    pub(crate) fn connect(&mut self) -> Result<bool, TlsError> {
        // SAFETY: the `SSL` is live.
        let returned = unsafe { ffi::SSL_connect(self.as_ptr()) };
        self.outcome(returned).map(|count| count > 0)
    }

    /// Appends the plaintext of at most one record, if a whole one has arrived.
    pub(crate) fn read(&mut self, into: &mut impl BufMut) -> Result<usize, TlsError> {
        let room = into.chunk_mut();
        let len = room.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: OpenSSL writes at most `len` bytes.
        let returned = unsafe { ffi::SSL_read(self.as_ptr(), room.as_mut_ptr().cast(), len) };
        let count = self.outcome(returned)?;
        // SAFETY: `SSL_read` has written `count` bytes.
        unsafe { into.advance_mut(count) };
        Ok(count)
    }

    /// Queues all of `record`, or nothing in the middle of a renegotiation.
    pub(crate) fn write(&mut self, record: &[u8]) -> Result<usize, TlsError> {
        let len = record.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: OpenSSL reads at most `len` bytes.
        let returned = unsafe { ffi::SSL_write(self.as_ptr(), record.as_ptr().cast(), len) };
        self.outcome(returned)
    }

    /// Queues the `close_notify` alert.
    pub(crate) fn close(&mut self) {
        // SAFETY: the `SSL` is live.
        unsafe { ffi::SSL_shutdown(self.as_ptr()) };
        clear_errors();
    }

    /// The count that a call returned, or 0 if it needs more input.
    fn outcome(&self, returned: c_int) -> Result<usize, TlsError> {
        if returned > 0 {
            return Ok(returned as usize);
        }
        // SAFETY: the `SSL` is live.
        match unsafe { ffi::SSL_get_error(self.as_ptr(), returned) } {
            ffi::SSL_ERROR_WANT_READ => Ok(0),
            ffi::SSL_ERROR_ZERO_RETURN => Err(TlsError::Closed),
            _ => Err(match take_reason() {
                Reason(0) => TlsError::Unexplained,
                reason => TlsError::Protocol(reason),
            }),
        }
    }
}

fn number_of(version: TlsVersion) -> c_int {
    match version {
        TlsVersion::V1_0 => ffi::TLS1_VERSION,
        TlsVersion::V1_1 => ffi::TLS1_1_VERSION,
        TlsVersion::V1_2 => ffi::TLS1_2_VERSION,
        TlsVersion::V1_3 => ffi::TLS1_3_VERSION,
    }
}
