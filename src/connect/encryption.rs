//! Which kinds of encryption are tried at an address, and in what order.

use super::attempt::Context;
use super::stage::{Leg, Step};
use super::tls;
use crate::conninfo::{Config, GssEncMode, SslMode};
use crate::session::Logged;
use crate::sys::address::SocketAddress;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("GSSAPI encryption required but it is not supported over a local socket")]
    GssOverLocalSocket,
    #[error("GSSAPI encryption required but no credential cache")]
    NoGssCredentials,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Method {
    Tls,
    Plain,
}

/// The methods that are left, the current one first.
pub struct Plan(&'static [Method]);

impl Plan {
    pub fn new(address: &SocketAddress, config: &Config) -> Self {
        Self(match config.ssl_mode {
            _ if address.is_unix() => &[Method::Plain],
            SslMode::Disable => &[Method::Plain],
            SslMode::Allow => &[Method::Plain, Method::Tls],
            SslMode::Prefer => &[Method::Tls, Method::Plain],
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => &[Method::Tls],
        })
    }

    fn current(&self) -> Option<Method> {
        self.0.first().copied()
    }

    /// Gives the current method up, and says whether there is another.
    pub fn fall_back(&mut self) -> bool {
        self.0.split_off_first();
        !self.0.is_empty()
    }
}

/// Fails before a socket is opened, if the options demand what cannot be had.
pub(super) fn check_possible(cx: &mut Context<'_>) -> Result<(), Logged> {
    match cx.config.gss_enc_mode {
        GssEncMode::Require if cx.attempt.address.is_unix() => {
            Err(cx.link.fail(Error::GssOverLocalSocket))
        }
        GssEncMode::Require => Err(cx.link.fail(Error::NoGssCredentials)),
        GssEncMode::Prefer | GssEncMode::Disable => Ok(()),
    }
}

pub(super) fn begin(cx: &mut Context<'_>) -> Result<Step, Logged> {
    match cx.attempt.encryption.current().ok_or(Logged)? {
        Method::Plain => Ok(Step::to(Leg::Secured)),
        Method::Tls => tls::begin(cx),
    }
}
