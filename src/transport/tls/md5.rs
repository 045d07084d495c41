//! MD5 from OpenSSL, which obeys the system's FIPS mode.

use zeroize::Zeroizing;

use super::{HandshakeError, raw};
use crate::sys::cancellation;

pub(crate) fn md5(bytes: &[u8]) -> Result<Zeroizing<[u8; 16]>, HandshakeError> {
    // OpenSSL's first use reads its configuration file.
    cancellation::postponed(|| {
        raw::initialize_digests().map_err(HandshakeError::Md5)?;
        #[cfg(feature = "portable")]
        raw::configure()?;
        raw::md5(bytes).map_err(HandshakeError::Md5)
    })
}
