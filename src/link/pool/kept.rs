//! Judges a kept backend, and gives it to the next handle.

use std::time::{Duration, Instant};

use super::{Epoch, LIFETIME, Lease, PoolKey, Reason, idle};
use crate::link::Link;
use crate::link::backend::Backend;
use crate::protocol::backend::{Message, tag};
use crate::session::{Upkeep, Vetting};
use crate::sys::memory::try_box;
use crate::transport::ReadPolicy;

/// A kept backend that owes a reply for this long is taken for dead.
const LONGEST_SILENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Readiness {
    /// It owes nothing.
    Settled,
    /// Commands may follow the reset.
    Resetting,
    /// It must not be used until it has answered.
    Doubtful,
}

impl Link {
    /// Takes a kept backend into a link that has none, and says whether there was one.
    pub(crate) fn take_kept(&mut self, key: &PoolKey) -> bool {
        let taken = idle::take(key).map(|mut backend| self.swap_backend(&mut backend));
        taken.is_some()
    }

    /// Takes in what a kept backend has sent, without waiting.
    pub(crate) fn check_kept(&mut self) -> Result<Readiness, Reason> {
        let tenancy = self.tenancy.as_deref().ok_or(Reason::Lost)?;
        let (asked, is_doubtful) = (tenancy.asked, tenancy.is_reset_doubtful);
        if tenancy.kept.elapsed() >= tenancy.terms.longest_idle
            || tenancy.logged_in.elapsed() >= LIFETIME
        {
            return Err(Reason::Expired);
        }
        if !tenancy.is_usable() || !self.hear_kept() {
            return Err(Reason::Lost);
        }
        self.check_vetting()?;
        // The server must not end the session between the connect and its first command.
        let timeout = self.session.idle_session_timeout();
        if timeout.is_some_and(|timeout| asked.elapsed() >= timeout / 2) {
            return Err(Reason::Expired);
        }
        if !self.session.has_hidden_reply() {
            Ok(Readiness::Settled)
        } else if asked.elapsed() >= LONGEST_SILENCE {
            Err(Reason::Unanswered)
        } else if is_doubtful || self.session.vetting() != Some(Vetting::Passed) {
            Ok(Readiness::Doubtful)
        } else {
            Ok(Readiness::Resetting)
        }
    }

    /// Says whether the server has sent only what it was asked for, and is still there.
    fn hear_kept(&mut self) -> bool {
        loop {
            let Ok(has_read) = self.read(ReadPolicy::Once) else {
                return false;
            };
            let has_error = Message::all(self.channel.inbox.unparsed())
                .any(|message| message.tag == tag::ERROR_RESPONSE);
            if has_error || !matches!(self.parse_hidden(), Ok(Ok(_))) {
                return false;
            }
            if !has_read {
                self.channel.shrink_when_idle();
                return self.session.has_hidden_reply() || self.channel.inbox.is_empty();
            }
        }
    }

    /// When [`Self::check_kept`] gives up on a reply.
    pub(crate) fn kept_deadline(&self) -> Result<Instant, Reason> {
        let tenancy = self.tenancy.as_ref().ok_or(Reason::Lost)?;
        // `poll` rounds its timeout down.
        Ok(tenancy.asked + LONGEST_SILENCE + Duration::from_millis(1))
    }

    /// Asks a kept backend for the parameters that have changed while it was idle.
    pub(crate) fn refresh_kept(&mut self) -> Result<(), Reason> {
        self.ask(Upkeep::Refresh)
    }

    /// Begins this handle's use of a kept backend, and returns its host's position.
    pub(crate) fn adopt_kept(&mut self, epoch: Epoch) -> Result<usize, Reason> {
        let tenancy = self.tenancy.as_mut().ok_or(Reason::Lost)?;
        (tenancy.lease, tenancy.terms.epoch) = (Lease::new()?, epoch);
        tenancy.is_reset_doubtful = false;
        self.session.server.publish_dialect();
        Ok(tenancy.terms.host)
    }

    /// Closes a kept backend that will not do, and leaves the link as new.
    #[inline(never)]
    pub(crate) fn close_kept(&mut self) {
        if let Ok(mut backend) = try_box(Backend::default()) {
            self.swap_backend(&mut backend);
        }
        self.reset();
        self.clear_errors();
    }
}
