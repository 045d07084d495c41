//! Which kinds of encryption are tried at an address, and in what order.

use super::attempt::Context;
use super::stage::{AttemptStage, Step};
use super::{gss, invalid_state, tls};
use crate::conninfo::{Config, GssEncMode, SslMode};
use crate::session::Logged;
use crate::sys::address::SocketAddress;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Gss,
    Tls,
    Plain,
}

/// The methods that are left, the current one first.
pub(super) struct Plan(&'static [Method]);

impl Plan {
    pub(crate) fn new(address: &SocketAddress, config: &Config) -> Self {
        use Method::{Gss, Plain, Tls};
        let mut plan = Self(match config.ssl_mode {
            _ if config.gss_enc_mode == GssEncMode::Require => &[Gss],
            _ if address.is_unix() => &[Gss, Plain],
            SslMode::Disable => &[Gss, Plain],
            SslMode::Allow => &[Gss, Plain, Tls],
            SslMode::Prefer => &[Gss, Tls, Plain],
            SslMode::Require | SslMode::VerifyCa | SslMode::VerifyFull => &[Gss, Tls],
        });
        if config.gss_enc_mode == GssEncMode::Disable {
            plan.fall_back();
        }
        plan
    }

    pub(super) fn only(method: Method) -> Self {
        Self(match method {
            Method::Gss => &[Method::Gss],
            Method::Tls => &[Method::Tls],
            Method::Plain => &[Method::Plain],
        })
    }

    fn current(&self) -> Option<Method> {
        self.0.first().copied()
    }

    /// Drops the current method, and says whether there is another.
    pub(super) fn fall_back(&mut self) -> bool {
        self.0.split_off_first();
        !self.0.is_empty()
    }

    /// Drops the attempt in the clear that would follow TLS, and says whether there was one.
    pub(super) fn rule_out_clear(&mut self) -> bool {
        let rest = self.0.strip_suffix(&[Method::Plain]);
        rest.map(|rest| self.0 = rest).is_some()
    }
}

/// Skips GSSAPI if it cannot work, or fails if it is required. Runs before a socket is opened.
pub(super) fn check_possible(cx: &mut Context<'_>) -> Result<(), Logged> {
    if cx.attempt.encryption.current() == Some(Method::Gss)
        && let Err(error) = gss::check_possible(cx)
        && !cx.attempt.encryption.fall_back()
    {
        return Err(cx.link.fail(error));
    }
    if matches!(cx.attempt.encryption.0, [Method::Gss, _, ..]) && gss::is_futile(cx) {
        cx.attempt.encryption.fall_back();
    }
    Ok(())
}

pub(super) fn begin(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let method = cx.attempt.encryption.current();
    match method.ok_or_else(|| invalid_state(cx.link))? {
        Method::Plain => Ok(Step::to(AttemptStage::Secured)),
        Method::Gss => gss::begin(cx),
        Method::Tls => tls::begin(cx),
    }
}
