//! Where `sslrootcert=system` finds its roots.

use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::ptr;

use foreign_types::ForeignType;
use openssl::x509::store::X509StoreBuilder;
use openssl_sys as ffi;

#[cfg(feature = "portable")]
use super::portable::{default_bundle, default_directory};
use super::{Reason, c_str, clear_errors, non_null};
use crate::sys::memory::{OutOfMemory, try_c_string};

const X509_FILETYPE_DEFAULT: c_int = 3;
const X509_L_ADD_DIR: c_int = 2;
const X509_L_ADD_STORE: c_int = 3;

unsafe extern "C" {
    fn X509_LOOKUP_store() -> *mut ffi::X509_LOOKUP_METHOD;
    fn secure_getenv(name: *const c_char) -> *const c_char;
}

pub(crate) struct SystemRoots {
    pub(crate) file: CString,
    /// `None` leaves it to OpenSSL, which takes `SSL_CERT_DIR` or its own default.
    directory: Option<CString>,
}

impl SystemRoots {
    pub(crate) fn locate() -> Result<Self, OutOfMemory> {
        // SAFETY: the names are constants, and the variables' values are used at once.
        let [file, directory] = [c"SSL_CERT_FILE", c"SSL_CERT_DIR"]
            .map(|name| unsafe { c_str(secure_getenv(name.as_ptr())) });
        Ok(Self {
            file: file.map_or_else(default_bundle, |file| try_c_string(file.to_bytes()))?,
            directory: directory.map_or_else(default_directory, |_| Ok(None))?,
        })
    }

    /// Calls `visit` with the file, and with each directory.
    pub(crate) fn visit(&self, mut visit: impl FnMut(&CStr)) -> Result<(), OutOfMemory> {
        visit(&self.file);
        // SAFETY: the name and OpenSSL's default are constants, and the variable is used at once.
        let directories = unsafe {
            let named = c_str(secure_getenv(c"SSL_CERT_DIR".as_ptr()));
            (self.directory.as_deref().or(named)).or(c_str(ffi::X509_get_default_cert_dir()))
        };
        for directory in directories
            .iter()
            .flat_map(|list| list.to_bytes().split(|&b| b == b':'))
        {
            visit(&try_c_string(directory)?);
        }
        Ok(())
    }

    pub(crate) fn add_directory(&self, store: &mut X509StoreBuilder) -> Result<(), Reason> {
        let (path, format) = match &self.directory {
            Some(path) => (path.as_ptr(), ffi::X509_FILETYPE_PEM),
            None => (ptr::null(), X509_FILETYPE_DEFAULT),
        };
        // SAFETY: the store owns its lookups, which copy the path. The place need not exist.
        unsafe {
            for (method, command) in [
                (ffi::X509_LOOKUP_hash_dir(), X509_L_ADD_DIR),
                (X509_LOOKUP_store(), X509_L_ADD_STORE),
            ] {
                let lookup = non_null(ffi::X509_STORE_add_lookup(store.as_ptr(), method))?.as_ptr();
                ffi::X509_LOOKUP_ctrl(lookup, command, path, c_long::from(format), ptr::null_mut());
            }
        }
        clear_errors();
        Ok(())
    }
}

#[cfg(not(feature = "portable"))]
fn default_bundle() -> Result<CString, OutOfMemory> {
    // SAFETY: the name is a constant.
    let file = unsafe { c_str(ffi::X509_get_default_cert_file()) };
    try_c_string(file.unwrap_or_default().to_bytes())
}

#[cfg(not(feature = "portable"))]
fn default_directory() -> Result<Option<CString>, OutOfMemory> {
    Ok(None)
}
