//! A ClientHello that is written to memory, to see what a context would offer.

use std::{ptr, slice};

use foreign_types::ForeignType;
use openssl::ssl::Ssl;
use openssl_sys as ffi;

use super::{Context, Reason, check, non_null, take_reason};

/// An `SSL` whose `BIO` for writing holds the hello.
pub(crate) struct TrialHello(Ssl);

impl TrialHello {
    pub(crate) fn new(context: &Context) -> Result<Self, Reason> {
        let trial = Self(context.new_ssl()?);
        let ssl = trial.0.as_ptr();
        // SAFETY: the `SSL` is live, and takes over both `BIO`s.
        unsafe {
            let input = non_null(ffi::BIO_new(ffi::BIO_s_mem()))?.as_ptr();
            let output = ffi::BIO_new(ffi::BIO_s_mem());
            ffi::SSL_set_bio(ssl, input, output);
            non_null(output)?;
            // A hello leaves out the groups of other versions, which a connection may yet allow.
            check(ffi::SSL_set_min_proto_version(ssl, 0))?;
            check(ffi::SSL_set_max_proto_version(ssl, 0))?;
            let outcome = ffi::SSL_get_error(ssl, ffi::SSL_connect(ssl));
            let reason = take_reason();
            (outcome == ffi::SSL_ERROR_WANT_READ)
                .then_some(trial)
                .ok_or(reason)
        }
    }

    /// The hello's record.
    pub(crate) fn bytes(&self) -> &[u8] {
        let mut start = ptr::null_mut();
        // SAFETY: the `BIO` holds the hello in memory, and nothing writes to it any more.
        unsafe {
            let len = ffi::BIO_get_mem_data(ffi::SSL_get_wbio(self.0.as_ptr()), &raw mut start);
            slice::from_raw_parts(start.cast(), len as usize)
        }
    }
}
