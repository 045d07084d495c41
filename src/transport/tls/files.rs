//! The files that a handshake may read, for a caller that has to notice when one changes.

use std::ffi::CStr;

use super::pem;
use super::raw::SystemRoots;
use crate::conninfo::{Key, Options};
use crate::sys::memory::OutOfMemory;
use crate::sys::path;

/// Calls `visit` with each file and directory, whether it exists or not.
pub(crate) fn visit_files(
    options: &Options,
    mut visit: impl FnMut(&CStr),
) -> Result<(), OutOfMemory> {
    for (key, default) in [
        (Key::SslRootCert, ".postgresql/root.crt"),
        (Key::SslCrl, ".postgresql/root.crl"),
        (Key::SslCert, ".postgresql/postgresql.crt"),
        (Key::SslKey, ".postgresql/postgresql.key"),
    ] {
        if !options.get(key).is_some_and(|text| pem::is_text(key, text)) {
            options
                .path_or_in_home(key, default)?
                .inspect(|file| visit(file));
        }
    }
    if let Some(directory) = options.non_empty(Key::SslCrlDir) {
        path::visit_entries(directory, &mut visit)?;
    }
    if options.trusts_system_roots() {
        SystemRoots::locate()?.visit(visit)?;
    }
    Ok(())
}

/// Whether `sslkey` names a key in an engine or a provider, which no file shows to have changed.
pub(crate) fn has_key_in_token(options: &Options) -> bool {
    options.non_empty(Key::SslKey).is_some_and(|key| {
        key.to_bytes().contains(&b':') && !pem::is_text(Key::SslKey, key) && !path::exists(key)
    })
}
