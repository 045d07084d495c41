//! Judges a kept backend, and gives it to the next handle.

use std::time::{Duration, Instant};

use super::{Epoch, LIFETIME, Lease, PoolKey, Reason, idle};
use crate::link::Link;
use crate::link::backend::Backend;
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::Bodyless;
use crate::session::{Upkeep, Vetting};
use crate::sys::memory::try_box;
use crate::sys::poll::Interest;
use crate::transport::{ReadPolicy, WritePolicy};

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
        let taken = idle::take(|terms| terms.key == *key);
        taken.map(|mut it| self.swap_backend(&mut it)).is_some()
    }

    /// Ends the idle backends, so that their connection slots are free. Says whether there were any.
    #[inline(never)]
    pub(crate) fn evict_kept() -> bool {
        let (deadline, mut has_evicted) = (Instant::now() + LONGEST_SILENCE, false);
        while Instant::now() < deadline
            && let Ok(mut link) = try_box(Self::default())
            && let Some(mut backend) = idle::take(|_| true)
        {
            if backend.tenancy.as_ref().is_some_and(|it| it.is_usable()) {
                link.swap_backend(&mut backend);
                link.await_exit(deadline);
            }
            has_evicted = true;
        }
        has_evicted
    }

    /// A backend gives up its slot before it closes its socket.
    fn await_exit(&mut self, deadline: Instant) {
        _ = self.send(&Bodyless::Terminate, WritePolicy::Now);
        while matches!(self.channel.wait(Interest::Read, Some(deadline)), Ok(true))
            && self.read_expecting_close().is_ok()
        {}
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
