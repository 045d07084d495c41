//! The OpenSSL calls that the `openssl` crate lacks, and all that can fail. To report a failure the
//! crate allocates, which can abort, and it panics on a path that is not UTF-8.
//!
//! Each function here leaves OpenSSL's error queue empty.

mod bio;
mod certificates;
mod context;
#[cfg(openssl_engines)]
mod engine;
mod passphrase;
#[cfg(feature = "portable")]
mod policy;
#[cfg(feature = "portable")]
mod portable;
mod session;
mod store;
mod system_roots;
mod trial_hello;

use std::ffi::{c_int, c_uint, c_ulong, c_void};
use std::ptr::{self, NonNull};

use foreign_types::ForeignType;
use openssl_sys as ffi;
use zeroize::Zeroizing;

pub(crate) use certificates::*;
pub(crate) use context::Context;
#[cfg(openssl_engines)]
pub(crate) use engine::Engine;
pub(crate) use passphrase::PassphraseSource;
#[cfg(feature = "portable")]
pub(crate) use policy::{Policy, PolicyError};
#[cfg(feature = "portable")]
pub(crate) use portable::configure;
pub(crate) use session::{GroupId, Session};
pub(crate) use store::*;
pub(crate) use system_roots::SystemRoots;
pub(crate) use trial_hello::TrialHello;

use super::error::Reason;
use crate::sys::memory::c_str;
use crate::text::message::Text;

#[cfg(not(feature = "portable"))]
const INIT_OPTIONS: u64 = ffi::OPENSSL_INIT_NO_ATEXIT;
#[cfg(feature = "portable")]
const INIT_OPTIONS: u64 = ffi::OPENSSL_INIT_NO_ATEXIT | portable::OPENSSL_INIT_NO_LOAD_CONFIG;

unsafe extern "C" {
    fn OPENSSL_init_crypto(options: u64, settings: *const c_void) -> c_int;
    fn EVP_Digest(
        input: *const c_void,
        input_len: usize,
        output: *mut u8,
        output_len: *mut c_uint,
        digest: *const ffi::EVP_MD,
        engine: *mut c_void,
    ) -> c_int;
}

/// Must come before any other call into OpenSSL, and before each further step of a handshake.
///
/// Whoever calls OpenSSL first decides whether it frees its global state at exit, while other
/// threads may still be using it. We ask it not to. If the application came first, that clean-up
/// may have run by now, and then this fails.
pub(crate) fn initialize() -> Result<(), Reason> {
    let options = INIT_OPTIONS | ffi::OPENSSL_INIT_LOAD_SSL_STRINGS;
    // SAFETY: NULL selects the default settings.
    check(unsafe { ffi::OPENSSL_init_ssl(options, ptr::null()) })
}

/// Like [`initialize`], but quicker, for a caller that needs no TLS.
pub(super) fn initialize_digests() -> Result<(), Reason> {
    // SAFETY: NULL selects the default settings.
    check(unsafe { OPENSSL_init_crypto(INIT_OPTIONS, ptr::null()) })
}

/// Other code on this thread may have left errors in the queue, which would be reported as ours.
pub(crate) fn clear_errors() {
    // SAFETY: the call takes no pointer, and touches only this thread's error queue.
    unsafe { ffi::ERR_clear_error() }
}

fn take_reason() -> Reason {
    // SAFETY: the call takes no pointer, and touches only this thread's error queue.
    let reason = Reason(unsafe { ffi::ERR_get_error() });
    clear_errors();
    reason
}

fn check(returned: c_int) -> Result<(), Reason> {
    let reason = take_reason();
    if returned == 1 { Ok(()) } else { Err(reason) }
}

fn non_null<T>(pointer: *mut T) -> Result<NonNull<T>, Reason> {
    NonNull::new(pointer).ok_or(take_reason())
}

pub(super) fn md5(bytes: &[u8]) -> Result<Zeroizing<[u8; 16]>, Reason> {
    let mut digest = Zeroizing::new([0; 16]);
    let (input, output) = (bytes.as_ptr().cast(), digest.as_mut_ptr());
    let (len, engine) = (ptr::null_mut(), ptr::null_mut());
    clear_errors();
    // SAFETY: OpenSSL reads the slice, and writes the 16 bytes of an MD5 digest.
    check(unsafe { EVP_Digest(input, bytes.len(), output, len, ffi::EVP_md5(), engine) })?;
    Ok(digest)
}

/// # Safety
/// `pointer` is NULL, or a reference that the caller gives up.
unsafe fn owned<T: ForeignType>(pointer: *mut T::CType) -> Result<T, Reason> {
    // SAFETY: the pointer is not NULL here, so it is such a reference.
    non_null(pointer).map(|pointer| unsafe { T::from_ptr(pointer.as_ptr()) })
}

/// Returns a copy, because an engine takes its texts with it when it is unloaded.
pub(super) fn reason_text(code: c_ulong) -> Option<Text> {
    initialize().ok()?;
    // SAFETY: OpenSSL's table of texts has not been freed, and the text is copied at once.
    unsafe { c_str(ffi::ERR_reason_error_string(code)) }.map(Text::from)
}
