//! Private keys that OpenSSL's providers hold, named by URIs such as `pkcs11:` and `file:`.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::{self, NonNull};

use foreign_types::ForeignType;
use openssl::pkey::{PKey, Private};
use openssl_sys::{EVP_PKEY, pem_password_cb};

use super::keys::PEM_def_callback;
use super::{PassphraseSource, Reason, check, clear_errors, non_null, take_reason};

const OSSL_STORE_INFO_PKEY: c_int = 4;

unsafe extern "C" {
    fn OSSL_STORE_INFO_free(item: *mut c_void);
    fn OSSL_STORE_INFO_get1_PKEY(item: *const c_void) -> *mut EVP_PKEY;
    fn OSSL_STORE_LOADER_fetch(
        library: *mut c_void,
        scheme: *const c_char,
        properties: *const c_char,
    ) -> *mut c_void;
    fn OSSL_STORE_LOADER_free(loader: *mut c_void);
    fn OSSL_STORE_close(store: *mut c_void) -> c_int;
    fn OSSL_STORE_eof(store: *mut c_void) -> c_int;
    fn OSSL_STORE_error(store: *mut c_void) -> c_int;
    fn OSSL_STORE_expect(store: *mut c_void, kind: c_int) -> c_int;
    fn OSSL_STORE_load(store: *mut c_void) -> *mut c_void;
    fn OSSL_STORE_open(
        uri: *const c_char,
        prompts: *const c_void,
        prompt_data: *mut c_void,
        filter: *const c_void,
        filter_data: *mut c_void,
    ) -> *mut c_void;
    fn UI_UTIL_wrap_read_pem_callback(callback: pem_password_cb, is_writing: c_int) -> *mut c_void;
    fn UI_destroy_method(prompts: *mut c_void);
}

/// Whether an active provider reads URIs of this scheme.
pub(crate) fn has_store(scheme: &CStr) -> bool {
    // SAFETY: the scheme is a C string, NULL selects the defaults, and the loader is ours to free.
    unsafe {
        let loader = OSSL_STORE_LOADER_fetch(ptr::null_mut(), scheme.as_ptr(), ptr::null());
        (non_null(loader).map(|loader| OSSL_STORE_LOADER_free(loader.as_ptr()))).is_ok()
    }
}

/// The first private key at `uri`, if it has one. A token's PIN is asked for as a passphrase.
pub(crate) fn stored_key(
    uri: &CStr,
    passphrase: &mut PassphraseSource<'_>,
) -> Result<Option<PKey<Private>>, Reason> {
    let (callback, data) = passphrase.callback();
    let callback = callback.or(Some(PEM_def_callback));
    // SAFETY: `uri` is a C string. The store is closed while its prompts and their data still live.
    unsafe {
        let prompts = non_null(UI_UTIL_wrap_read_pem_callback(callback, 0))?.as_ptr();
        let store = OSSL_STORE_open(uri.as_ptr(), prompts, data, ptr::null(), ptr::null_mut());
        let key = non_null(store).and_then(|store| {
            let key = first_key(store.as_ptr());
            OSSL_STORE_close(store.as_ptr());
            key
        });
        UI_destroy_method(prompts);
        clear_errors();
        key
    }
}

/// # Safety
/// `store` is open, and nothing has been loaded from it.
unsafe fn first_key(store: *mut c_void) -> Result<Option<PKey<Private>>, Reason> {
    // SAFETY: the store is open. An item is ours to free, and its key has a reference of its own.
    unsafe {
        check(OSSL_STORE_expect(store, OSSL_STORE_INFO_PKEY))?;
        while OSSL_STORE_eof(store) == 0 {
            if let Some(item) = NonNull::new(OSSL_STORE_load(store)) {
                let key = OSSL_STORE_INFO_get1_PKEY(item.as_ptr());
                OSSL_STORE_INFO_free(item.as_ptr());
                return Ok(Some(PKey::from_ptr(non_null(key)?.as_ptr())));
            }
            if OSSL_STORE_error(store) != 0 {
                break;
            }
        }
    }
    match take_reason() {
        Reason(0) => Ok(None),
        reason => Err(reason),
    }
}
