//! What the portable library's private OpenSSL must be told, because no distribution built it.

use std::ffi::{CString, c_char, c_int, c_ulong};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr;
use std::sync::OnceLock;

use super::{Reason, check};
use crate::sys::memory::{OutOfMemory, try_c_string};
use crate::sys::{dynamic, environment};
use crate::transport::tls::HandshakeError;

/// The system's file and `OPENSSL_CONF` are written for another OpenSSL: they may name modules,
/// or settings that only a distribution's patches know.
pub(super) const OPENSSL_INIT_NO_LOAD_CONFIG: u64 = 0x80;

unsafe extern "C" {
    fn CONF_modules_load_file(path: *const c_char, section: *const c_char, flags: c_ulong)
    -> c_int;
}

/// Applies the file that `OXIPQ_OPENSSL_CONF` names, which is read once in a process.
pub(crate) fn configure() -> Result<(), HandshakeError> {
    static LOADED: OnceLock<Result<(), Reason>> = OnceLock::new();
    // OpenSSL's code is part of this library, and runs when a thread that has used it ends.
    dynamic::stay_loaded();
    let path = environment::read(c"OXIPQ_OPENSSL_CONF", try_c_string).transpose()?;
    let Some(path) = path.filter(|path| !path.is_empty() && !environment::is_untrusted()) else {
        return Ok(());
    };
    // SAFETY: the path is a C string, and NULL selects the usual section.
    let load = || check(unsafe { CONF_modules_load_file(path.as_ptr(), ptr::null(), 0) });
    let loaded = *LOADED.get_or_init(load);
    loaded.map_err(|reason| HandshakeError::Configuration(path.as_c_str().into(), reason))
}

/// The platform's file of roots, or an empty name.
pub(super) fn default_bundle() -> Result<CString, OutOfMemory> {
    // The probe would answer with the variable, which a privileged program must not follow.
    let is_overridden = environment::read(c"SSL_CERT_FILE", |_| ()).is_some();
    let file = (!is_overridden).then(|| openssl_probe::probe().cert_file);
    c_path(&file.flatten().unwrap_or_default())
}

/// The platform's hashed directory of roots. It is never left to OpenSSL, whose own is no platform's.
pub(super) fn default_directory() -> Result<Option<CString>, OutOfMemory> {
    let found = openssl_probe::candidate_cert_dirs().next();
    c_path(found.unwrap_or(Path::new("/etc/ssl/certs"))).map(Some)
}

fn c_path(path: &Path) -> Result<CString, OutOfMemory> {
    try_c_string(path.as_os_str().as_bytes())
}
