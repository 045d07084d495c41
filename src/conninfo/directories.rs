//! The default directories: those that the build compiled in, or else those of the libpq that the
//! wheel displaced, or else the running platform's.

use super::displaced::Displaced;
use super::platforms::{self, Directories};
use crate::sys::path;

pub(super) fn sockets() -> &'static [u8] {
    match (option_env!("OXIPQ_SOCKET_DIR"), Displaced::adopted()) {
        (Some(compiled), _) => compiled.as_bytes(),
        (None, Some(displaced)) => displaced.sockets.as_bytes(),
        (None, None) => of_platform().sockets.as_bytes(),
    }
}

pub(super) fn configuration() -> &'static [u8] {
    match (option_env!("OXIPQ_SYSCONF_DIR"), Displaced::adopted()) {
        (Some(compiled), _) => compiled.as_bytes(),
        (None, Some(displaced)) => displaced.configuration.as_bytes(),
        (None, None) => of_platform().configuration.as_bytes(),
    }
}

pub(crate) fn of_platform() -> &'static Directories {
    platforms::directories(path::exists)
}

#[cfg(feature = "portable")]
pub(crate) fn are_known() -> bool {
    option_env!("OXIPQ_SOCKET_DIR").is_some() || platforms::recognize(path::exists).is_some()
}
