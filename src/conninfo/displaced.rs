//! The defaults of the libpq whose place the wheel has given to this library.

use std::ffi::{CStr, CString};
use std::sync::OnceLock;

use super::Key;

static ADOPTED: OnceLock<Displaced> = OnceLock::new();

#[derive(PartialEq)]
#[cfg_attr(not(feature = "portable"), allow(dead_code))]
pub(crate) struct Displaced {
    pub(crate) sockets: CString,
    pub(crate) configuration: CString,
    pub(crate) gss_enc_mode: Option<CString>,
    /// OpenSSL applies it. It is here because drivers that differ in it cannot share a library.
    pub(crate) policy_file: Option<CString>,
}

impl Displaced {
    /// Says whether the library has these defaults now. The first that it is given stay.
    #[cfg(feature = "portable")]
    pub(crate) fn adopt(self) -> bool {
        match ADOPTED.set(self) {
            Ok(()) => true,
            Err(later) => ADOPTED.get() == Some(&later),
        }
    }

    pub(super) fn adopted() -> Option<&'static Self> {
        ADOPTED.get()
    }
}

impl Key {
    pub(crate) fn default_value(self) -> Option<&'static CStr> {
        let displaced = Displaced::adopted().filter(|_| self == Self::GssEncMode);
        let adopted = displaced.and_then(|displaced| displaced.gss_enc_mode.as_deref());
        adopted.or(self.declaration().default)
    }
}
