//! An `SSL_CTX` for clients.

use foreign_types::ForeignType;
use openssl::ssl::{Ssl, SslContext};
use openssl_sys as ffi;

use super::session::log_key;
use super::{Reason, non_null, owned};

/// Only [`Session`](super::Session) can make an `SSL` from it, so the key log's callback always
/// finds a session's data.
#[derive(Clone)]
pub(crate) struct Context(SslContext);

impl Context {
    pub(crate) fn new(logs_keys: bool) -> Result<Self, Reason> {
        // SAFETY: the new context has no other user, and `SslContext` takes over its one reference.
        unsafe {
            let context = non_null(ffi::SSL_CTX_new(ffi::TLS_client_method()))?.as_ptr();
            ffi::SSL_CTX_set_options(context, ffi::SSL_OP_NO_SSLv3 | ffi::SSL_OP_NO_COMPRESSION);
            ffi::SSL_CTX_set_mode(context, ffi::SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER);
            if logs_keys {
                ffi::SSL_CTX_set_keylog_callback(context, Some(log_key));
            }
            Ok(Self(SslContext::from_ptr(context)))
        }
    }

    pub(super) fn new_ssl(&self) -> Result<Ssl, Reason> {
        // SAFETY: the context is live, and the new `SSL` holds its own reference to it.
        unsafe { owned(ffi::SSL_new(self.0.as_ptr())) }
    }
}
