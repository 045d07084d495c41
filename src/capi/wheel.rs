//! What the wheel's import hook calls. Only the portable library has these exports.

use std::ffi::{CStr, c_char, c_int};

use super::boundary::{c_str, entry, malloc_message, store};
use crate::conninfo::{Displaced, directories};
use crate::sys::memory::try_c_string;
use crate::transport::tls::{Policy, PolicyError};

/// 1 if the default directories are those of this platform's libpq, and 0 if they are a guess.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn oxipq_knows_platform() -> c_int {
    entry(|| directories::are_known().into())
}

/// Takes on the defaults of the libpq that this library displaces, before its first connection.
/// A NULL directory is the platform's, and a NULL `openssl_conf` is no file.
///
/// Returns 1 if the library has those defaults now, and 0 if an earlier call gave it others.
/// Returns -1 if it cannot take them on, with a message for PQfreemem() in `*errmsg`.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn oxipq_adopt_defaults(
    sockets: *const c_char,
    configuration: *const c_char,
    gssencmode: *const c_char,
    openssl_conf: *const c_char,
    errmsg: *mut *mut c_char,
) -> c_int {
    entry(|| {
        // SAFETY: each is NULL or a C string.
        let strings =
            [sockets, configuration, gssencmode, openssl_conf].map(|s| unsafe { c_str(s) });
        adopt(strings).map_or_else(
            |error| {
                // SAFETY: `errmsg` is NULL or writable.
                unsafe { store(errmsg, malloc_message(error)) };
                -1
            },
            c_int::from,
        )
    })
}

fn adopt(
    [sockets, configuration, gss_enc_mode, openssl_conf]: [Option<&CStr>; 4],
) -> Result<bool, PolicyError> {
    let policy = openssl_conf.map(Policy::read).transpose()?.flatten();
    let copy = |text: Option<&CStr>| text.map(|text| try_c_string(text.to_bytes())).transpose();
    let platform = directories::of_platform();
    let displaced = Displaced {
        sockets: try_c_string(sockets.map_or(platform.sockets.as_bytes(), CStr::to_bytes))?,
        configuration: try_c_string(
            configuration.map_or(platform.configuration.as_bytes(), CStr::to_bytes),
        )?,
        gss_enc_mode: copy(gss_enc_mode)?,
        policy_file: copy(policy.as_ref().and(openssl_conf))?,
    };
    let is_adopted = displaced.adopt();
    if is_adopted && let Some(policy) = policy {
        policy.apply()?;
    }
    Ok(is_adopted)
}
