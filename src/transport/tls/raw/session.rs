//! An `SSL` and its callbacks.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{self, Read, Write};

use std::ptr;
use std::rc::Rc;

use bytes::BufMut;
use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::pkey::{PKey, Private};
use openssl::ssl::{Ssl, SslContextBuilder, SslContextRef, SslFiletype, SslRef, SslStream};
use openssl::x509::store::X509StoreRef;
use openssl_sys::{self as ffi, SSL};

use super::{Engine, Reason, check, clear_errors, constant, non_null, take_reason};
use crate::sys::cancellation;
use crate::transport::records::Wire;
use crate::transport::tls::{Passphrase, TlsError, key_log};

const SSL_CTRL_SET_CHAIN_CERT_STORE: c_int = 107;
/// The slot that `SSL_set_app_data` uses.
const APP_DATA: c_int = 0;

type CertificateCallback = unsafe extern "C" fn(*mut SSL, *mut c_void) -> c_int;

unsafe extern "C" {
    fn SSL_check_private_key(ssl: *const SSL) -> c_int;
    fn SSL_clear_options(ssl: *mut SSL, options: u64) -> u64;
    fn SSL_set_cert_cb(ssl: *mut SSL, callback: CertificateCallback, data: *mut c_void);
    fn SSL_set_default_passwd_cb(ssl: *mut SSL, callback: ffi::pem_password_cb);
    fn SSL_set_default_passwd_cb_userdata(ssl: *mut SSL, data: *mut c_void);
}

/// What a session shares with its callbacks.
#[derive(Default)]
struct Notes {
    key_log: Option<CString>,
    was_asked_for_certificate: Cell<bool>,
}

/// Makes the sessions of this context write to their key log.
pub fn enable_key_log(context: &mut SslContextBuilder) {
    unsafe extern "C" fn log(ssl: *const SSL, line: *const c_char) {
        // SAFETY: OpenSSL passes a C string, and a session whose data is NULL or its notes.
        let (notes, line) = unsafe {
            let notes = ffi::SSL_get_ex_data(ssl, APP_DATA).cast::<Notes>();
            (notes.as_ref(), CStr::from_ptr(line))
        };
        if let Some(path) = notes.and_then(|notes| notes.key_log.as_deref()) {
            cancellation::postponed(|| key_log::append(path, line.to_bytes()));
        }
    }
    // SAFETY: the context is still ours alone.
    unsafe { ffi::SSL_CTX_set_keylog_callback(context.as_ptr(), Some(log)) }
}

/// OpenSSL's view of the [`Wire`]: its buffers, and never its socket.
struct Buffers(Wire);

impl Read for Buffers {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.0.copy_out(into);
        (count > 0)
            .then_some(count)
            .ok_or(io::ErrorKind::WouldBlock.into())
    }
}

impl Write for Buffers {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        (self.0.queue(bytes)).map_err(|_| io::ErrorKind::OutOfMemory)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// An `SSL` on a wire. The fields after the first must outlive it.
pub struct Session {
    stream: SslStream<Buffers>,
    engine: Option<Engine>,
    notes: Rc<Notes>,
    was_asked_for_passphrase: bool,
}

/// A client's `SSL`. Unlike the crate's, it registers no callback that would outlive `dlclose`.
pub fn new_ssl(context: &SslContextRef) -> Result<Ssl, Reason> {
    // SAFETY: the new object is ours, and holds its own reference to the context.
    unsafe {
        Ok(Ssl::from_ptr(
            non_null(ffi::SSL_new(context.as_ptr()))?.as_ptr(),
        ))
    }
}

impl Session {
    pub fn new(ssl: Ssl, wire: Wire, key_log: Option<CString>) -> Result<Self, Reason> {
        unsafe extern "C" fn note_request(_: *mut SSL, notes: *mut c_void) -> c_int {
            // SAFETY: the pointer given below.
            unsafe { (*notes.cast::<Notes>()).was_asked_for_certificate.set(true) };
            1
        }
        let session = Self {
            stream: SslStream::new(ssl, Buffers(wire))?,
            engine: None,
            notes: Rc::new(Notes {
                key_log,
                ..Notes::default()
            }),
            was_asked_for_passphrase: false,
        };
        let notes = Rc::as_ptr(&session.notes).cast_mut().cast();
        // SAFETY: the notes stay in place for as long as the `SSL` lives.
        unsafe {
            SSL_set_cert_cb(session.as_ptr(), note_request, notes);
            check(ffi::SSL_set_ex_data(session.as_ptr(), APP_DATA, notes))?;
        }
        Ok(session)
    }

    pub fn ssl(&self) -> &SslRef {
        self.stream.ssl()
    }

    pub fn as_ptr(&self) -> *mut SSL {
        self.ssl().as_ptr()
    }

    pub fn wire(&self) -> &Wire {
        &self.stream.get_ref().0
    }

    pub fn wire_mut(&mut self) -> &mut Wire {
        &mut self.stream.get_mut().0
    }

    pub fn set_server_name(&mut self, name: &CStr) -> Result<(), Reason> {
        // SAFETY: OpenSSL copies the C string.
        let returned =
            unsafe { ffi::SSL_set_tlsext_host_name(self.as_ptr(), name.as_ptr().cast_mut()) };
        check((returned == 1).into())
    }

    pub fn allow_compression(&mut self) {
        // SAFETY: the session is ours.
        unsafe { SSL_clear_options(self.as_ptr(), ffi::SSL_OP_NO_COMPRESSION) };
    }

    /// Roots both verify the server's chain and complete our own.
    pub fn verify_with(&mut self, store: &X509StoreRef) -> Result<(), Reason> {
        // SAFETY: the session is ours.
        unsafe { ffi::SSL_set_verify(self.as_ptr(), ffi::SSL_VERIFY_PEER, None) };
        let commands = [
            ffi::SSL_CTRL_SET_VERIFY_CERT_STORE,
            SSL_CTRL_SET_CHAIN_CERT_STORE,
        ];
        commands.into_iter().try_for_each(|command| {
            // SAFETY: the 1 makes the session take its own reference.
            let returned =
                unsafe { ffi::SSL_ctrl(self.as_ptr(), command, 1, store.as_ptr().cast()) };
            check((returned == 1).into())
        })
    }

    pub fn use_certificates(&mut self, path: &CStr) -> Result<(), Reason> {
        // SAFETY: a C string.
        check(unsafe { ffi::SSL_use_certificate_chain_file(self.as_ptr(), path.as_ptr()) })
    }

    pub fn use_key_file(
        &mut self,
        path: &CStr,
        format: SslFiletype,
        passphrase: &Passphrase,
    ) -> Result<(), Reason> {
        type Exchange<'a> = (&'a Passphrase, bool);

        unsafe extern "C" fn supply(
            into: *mut c_char,
            room: c_int,
            _: c_int,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: the pointer given below.
            let (passphrase, was_asked) = unsafe { &mut *data.cast::<Exchange<'_>>() };
            *was_asked = true;
            let Passphrase::Given(bytes) = passphrase else {
                return -1;
            };
            let len = room.min(bytes.len().try_into().unwrap_or(room));
            // SAFETY: both sides have that many bytes.
            unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), into.cast(), len as usize) };
            len
        }

        let (ssl, mut exchange): (_, Exchange<'_>) = (self.as_ptr(), (passphrase, false));
        // SAFETY: the callback is removed while its data still lives.
        let returned = unsafe {
            if !matches!(passphrase, Passphrase::Prompt) {
                SSL_set_default_passwd_cb(ssl, Some(supply));
                SSL_set_default_passwd_cb_userdata(ssl, (&raw mut exchange).cast());
            }
            let returned = ffi::SSL_use_PrivateKey_file(ssl, path.as_ptr(), format.as_raw());
            SSL_set_default_passwd_cb(ssl, None);
            SSL_set_default_passwd_cb_userdata(ssl, ptr::null_mut());
            returned
        };
        self.was_asked_for_passphrase |= exchange.1;
        check(returned)
    }

    pub fn use_engine_key(&mut self, engine: Engine, key: &PKey<Private>) -> Result<(), Reason> {
        self.engine = Some(engine);
        // SAFETY: the session takes its own reference.
        check(unsafe { ffi::SSL_use_PrivateKey(self.as_ptr(), key.as_ptr()) })
    }

    pub fn check_key(&self) -> Result<(), Reason> {
        // SAFETY: the session is ours.
        check(unsafe { SSL_check_private_key(self.as_ptr()) })
    }

    pub fn was_asked_for_passphrase(&self) -> bool {
        self.was_asked_for_passphrase
    }

    pub fn was_asked_for_certificate(&self) -> bool {
        self.notes.was_asked_for_certificate.get()
    }

    pub fn cipher_name(&self) -> Option<&'static CStr> {
        // SAFETY: OpenSSL takes NULL for no cipher yet, and returns a constant.
        unsafe {
            constant(ffi::SSL_CIPHER_get_name(ffi::SSL_get_current_cipher(
                self.as_ptr(),
            )))
        }
    }

    pub fn version_name(&self) -> Option<&'static CStr> {
        // SAFETY: OpenSSL returns a constant.
        unsafe { constant(ffi::SSL_get_version(self.as_ptr())) }
    }

    pub fn is_compressed(&self) -> bool {
        // SAFETY: the session is ours.
        !unsafe { ffi::SSL_get_current_compression(self.as_ptr()) }.is_null()
    }

    /// Whether the handshake is complete.
    pub fn connect(&mut self) -> Result<bool, TlsError> {
        // SAFETY: the session is ours.
        let returned = unsafe { ffi::SSL_connect(self.as_ptr()) };
        self.outcome(returned).map(|count| count > 0)
    }

    /// Appends the plaintext of at most one record, if a whole one has arrived.
    pub fn read(&mut self, into: &mut impl BufMut) -> Result<usize, TlsError> {
        let room = into.chunk_mut();
        let len = room.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: OpenSSL writes at most `len` bytes.
        let returned = unsafe { ffi::SSL_read(self.as_ptr(), room.as_mut_ptr().cast(), len) };
        let count = self.outcome(returned)?;
        // SAFETY: OpenSSL initialised that many.
        unsafe { into.advance_mut(count) };
        Ok(count)
    }

    /// Queues all of `record`, or nothing in the middle of a renegotiation.
    pub fn write(&mut self, record: &[u8]) -> Result<usize, TlsError> {
        let len = record.len().try_into().unwrap_or(c_int::MAX);
        // SAFETY: OpenSSL reads at most `len` bytes.
        let returned = unsafe { ffi::SSL_write(self.as_ptr(), record.as_ptr().cast(), len) };
        self.outcome(returned)
    }

    /// Queues the alert that ends a session in good order.
    pub fn close(&mut self) {
        // SAFETY: the session is ours.
        unsafe { ffi::SSL_shutdown(self.as_ptr()) };
        clear_errors();
    }

    /// The count that a call returned, or 0 if it needs more input.
    fn outcome(&self, returned: c_int) -> Result<usize, TlsError> {
        if returned > 0 {
            return Ok(returned as usize);
        }
        // SAFETY: the session is ours.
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
