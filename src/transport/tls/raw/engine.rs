//! OpenSSL engines.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use openssl::pkey::{PKey, Private};
use openssl_sys::{ENGINE, EVP_PKEY};

use super::{PassphraseSource, Reason, check, non_null, owned};
use crate::sys::cancellation;
use crate::transport::tls::Passphrase;

unsafe extern "C" {
    fn ENGINE_by_id(id: *const c_char) -> *mut ENGINE;
    fn ENGINE_finish(engine: *mut ENGINE) -> c_int;
    fn ENGINE_free(engine: *mut ENGINE) -> c_int;
    fn ENGINE_init(engine: *mut ENGINE) -> c_int;
    fn ENGINE_load_private_key(
        engine: *mut ENGINE,
        id: *const c_char,
        ui: *mut c_void,
        data: *mut c_void,
    ) -> *mut EVP_PKEY;
}

/// A module that holds keys, such as the driver of a smart card.
pub(crate) struct Engine {
    handle: NonNull<ENGINE>,
    is_started: bool,
}

impl Engine {
    pub(crate) fn find(name: &CStr) -> Result<Self, Reason> {
        Ok(Self {
            // SAFETY: `name` is a C string.
            handle: non_null(unsafe { ENGINE_by_id(name.as_ptr()) })?,
            is_started: false,
        })
    }

    pub(crate) fn start(&mut self) -> Result<(), Reason> {
        // SAFETY: we hold a reference to the engine.
        self.is_started = unsafe { ENGINE_init(self.handle.as_ptr()) } != 0;
        check(self.is_started.into())
    }

    /// With no `pin`, the engine asks for one in its own way.
    pub(crate) fn key(
        &self,
        name: &CStr,
        pin: Option<&Passphrase>,
    ) -> Result<PKey<Private>, Reason> {
        // SAFETY: we hold a reference to the engine, and the key that it returns is ours.
        let load = |prompts, data| unsafe {
            owned(ENGINE_load_private_key(
                self.handle.as_ptr(),
                name.as_ptr(),
                prompts,
                data,
            ))
        };
        match pin {
            Some(pin) => PassphraseSource::new(pin).with_prompts(load),
            None => load(ptr::null_mut(), ptr::null_mut()),
        }
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // SAFETY: each call gives up a reference that we hold.
        cancellation::postponed(|| unsafe {
            if self.is_started {
                ENGINE_finish(self.handle.as_ptr());
            }
            ENGINE_free(self.handle.as_ptr());
        });
    }
}
