//! GSSAPI authentication: tokens go back and forth until the security context is established.

use super::{Authenticator, Channel, Error, Login, Reply, reply};
use crate::sys::gss::Context;
use crate::sys::thread_lock::ThreadLock;
use crate::transport::gss::new_context;

impl Authenticator {
    pub(crate) fn gss_context(&self) -> Option<&Context> {
        self.gss.as_ref()
    }

    pub(super) fn begin_gss(&mut self, login: &Login<'_>) -> Result<Option<Reply>, Error> {
        if self.gss.is_some() || matches!(login.channel, Channel::Gss) {
            return Err(Error::RepeatedGss);
        }
        let _lock = ThreadLock::acquire();
        self.gss = Some(new_context(login.config, login.host, 0)?);
        self.step_gss(&[])
    }

    pub(super) fn continue_gss(&mut self, token: &[u8]) -> Result<Option<Reply>, Error> {
        let _lock = ThreadLock::acquire();
        self.step_gss(token)
    }

    fn step_gss(&mut self, token: &[u8]) -> Result<Option<Reply>, Error> {
        let context = self.gss.as_mut().filter(|gss| !gss.is_established());
        let context = context.ok_or(Error::GssNotUnderWay)?;
        let outcome = context.step(token);
        self.has_authenticated |= context.is_established();
        // A context that has failed is of no use, so `PQgetgssctx` must not return it.
        let answer = outcome.map_err(|failure| {
            self.gss = None;
            Error::GssStep(failure.into())
        })?;
        Ok(answer.map(|token| reply(&[&token])).transpose()?)
    }
}
