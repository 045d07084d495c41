//! OpenSSL engines.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use foreign_types::ForeignType;
use openssl::pkey::{PKey, Private};
use openssl_sys::{ENGINE, EVP_PKEY};

use super::{Reason, check, non_null};
use crate::sys::cancellation;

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

    pub(crate) fn key(&self, name: &CStr) -> Result<PKey<Private>, Reason> {
        let none = ptr::null_mut();
        // SAFETY: we hold a reference to the engine, and the key that it returns is ours.
        unsafe {
            let key = ENGINE_load_private_key(self.handle.as_ptr(), name.as_ptr(), none, none);
            Ok(PKey::from_ptr(non_null(key)?.as_ptr()))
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
