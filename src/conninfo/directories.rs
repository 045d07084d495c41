//! The default directories: those that the build compiled in, or else the running platform's.

use super::platforms;
use crate::sys::path;

pub(super) fn sockets() -> &'static [u8] {
    option_env!("OXIPQ_SOCKET_DIR")
        .unwrap_or_else(|| platforms::directories(path::exists).sockets)
        .as_bytes()
}

pub(super) fn configuration() -> &'static [u8] {
    option_env!("OXIPQ_SYSCONF_DIR")
        .unwrap_or_else(|| platforms::directories(path::exists).configuration)
        .as_bytes()
}
