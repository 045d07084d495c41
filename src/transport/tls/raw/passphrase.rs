//! Hands a passphrase or a PIN to OpenSSL.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use openssl_sys::pem_password_cb;

use super::{Reason, non_null};
use crate::transport::tls::Passphrase;

unsafe extern "C" {
    fn PEM_def_callback(into: *mut c_char, room: c_int, _: c_int, data: *mut c_void) -> c_int;
    fn UI_UTIL_wrap_read_pem_callback(callback: pem_password_cb, is_writing: c_int) -> *mut c_void;
    fn UI_destroy_method(prompts: *mut c_void);
}

/// A passphrase, and whether OpenSSL has asked for it.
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
        (Some(supply), ptr::from_mut(self).cast())
    }

    /// Calls `load` with the callback as a `UI_METHOD`, and with its data.
    pub(super) fn with_prompts<T>(
        &mut self,
        load: impl FnOnce(*mut c_void, *mut c_void) -> Result<T, Reason>,
    ) -> Result<T, Reason> {
        let (callback, data) = self.callback();
        // SAFETY: the method is ours, and is destroyed after its last use.
        unsafe {
            let prompts = non_null(UI_UTIL_wrap_read_pem_callback(callback, 0))?.as_ptr();
            let outcome = load(prompts, data);
            UI_destroy_method(prompts);
            outcome
        }
    }
}

/// Returns the passphrase's length, or -1 if there is none.
unsafe extern "C" fn supply(into: *mut c_char, room: c_int, _: c_int, data: *mut c_void) -> c_int {
    // SAFETY: `data` is the source that `callback` gave out.
    let source = unsafe { &mut *data.cast::<PassphraseSource<'_>>() };
    source.was_asked = true;
    match source.passphrase {
        Passphrase::Withheld => -1,
        Passphrase::Empty => 0,
        // SAFETY: OpenSSL's buffer holds `room` bytes. With no data, this prompts.
        Passphrase::Prompt => unsafe { PEM_def_callback(into, room, 0, ptr::null_mut()) },
        Passphrase::Given(bytes) => {
            let len = bytes.len().min(room as usize);
            // SAFETY: `len` is at most the passphrase's length and the buffer's size.
            unsafe { ptr::copy_nonoverlapping(bytes.as_slice().as_ptr(), into.cast(), len) };
            len as c_int
        }
    }
}
