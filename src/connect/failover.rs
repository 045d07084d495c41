//! `OXIPQ_FAILOVER`: remembers which servers have failed, and gives up soon on a silent one.

use std::time::{Duration, Instant};

use super::Connector;
use super::finding::Finding;
use super::race::ATTEMPT_DELAY;
use super::recent_failures::{Endpoint, Fact};
use super::stage::Stage;
use crate::link::Link;
use crate::sys::address::SocketAddress;

/// How long an address that was silent moments ago may stay so again.
pub(super) const SHORT_WAIT: Duration = Duration::from_millis(500);

/// Until when an attempt is limited to the [`SHORT_WAIT`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Haste {
    /// There may be no other server, so one that is merely slow must get its time.
    UntilHeard,
    Throughout,
}

/// A host that was cut short in favour of the others gets its time if none of them serves.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum SecondChance {
    NotOwed,
    Owed,
    Given,
}

impl Connector {
    pub(super) fn has_failover(&self) -> bool {
        self.config.settings.failover && self.is_session()
    }

    pub(super) fn haste_at(&self, address: &SocketAddress) -> Option<Haste> {
        let endpoint = self.has_failover().then(|| Endpoint::at(address))?;
        let has_alternative = || {
            self.route.has_hopeful_next() || self.lone.is_some_and(|lone| lone.has_hopeful_other())
        };
        if endpoint.is_suspect() && self.second_chance != SecondChance::Given && has_alternative() {
            Some(Haste::Throughout)
        } else {
            endpoint.was_just_silent().then_some(Haste::UntilHeard)
        }
    }

    /// The stage that begins another round at once, if one is owed.
    pub(super) fn give_second_chance(&mut self) -> Option<Stage> {
        (self.second_chance == SecondChance::Owed).then(|| {
            self.second_chance = SecondChance::Given;
            Stage::Pausing {
                until: Instant::now(),
            }
        })
    }

    /// When to give up on an address that was silent moments ago.
    pub(super) fn give_up_time(&self, link: &Link) -> Option<Instant> {
        let attempt = self.attempt().filter(|attempt| attempt.haste.is_some())?;
        (self.awaits_server(link)).then(|| attempt.waiting_since + SHORT_WAIT)
    }

    /// ruby-pg keeps to `connect_timeout` by itself, and then leaves the connect to its garbage
    /// collector. So the attempt counts as silent from that time on, unless it has ended.
    pub(super) fn expect_answer(&self) {
        let is_patient = self.attempt().is_some_and(|at| at.haste.is_none());
        if self.has_failover()
            && self.is_callers_timeout()
            && is_patient
            && let Ok(Some(timeout)) = self.config.connect_timeout()
        {
            let endpoints = self.endpoints();
            endpoints.for_each(|endpoint| endpoint.note_overdue_after(timeout));
        }
    }

    /// Judges an attempt that the caller has dropped.
    pub(super) fn conclude_abandoned(&mut self, link: &Link) {
        let (Stage::At(_), Some(attempt), Some(wait)) = (&self.stage, self.attempt(), self.wait)
        else {
            return self.conclude_abandoned_race();
        };
        let silence = attempt.waiting_since.elapsed();
        let is_silent = silence >= ATTEMPT_DELAY
            && self.awaits_server(link)
            && self.wait_until(wait, Some(Instant::now()), link) == Ok(false);
        match self.config.connect_timeout() {
            // The garbage collector has come. What this attempt shows is known, and may be outdated.
            Ok(Some(timeout)) if silence > timeout.saturating_mul(2) => {}
            _ if is_silent => self.conclude(Finding::Silent),
            _ => (self.endpoints()).for_each(|endpoint| endpoint.forget(Fact::overdue())),
        }
    }

    /// Notes what the current attempt has found. A host fails only with its last address.
    pub(super) fn remember(&self, finding: Finding) {
        if let Some(attempt) = self.attempt() {
            Endpoint::at(&attempt.address).note(finding, &self.config);
        }
        let has_answered = matches!(finding, Finding::Served | Finding::WrongKind { .. });
        match self.host().map(Endpoint::of) {
            Some(host) if has_answered || !self.route.has_next_address() => {
                host.note(finding, &self.config);
            }
            Some(host) => host.forget(Fact::overdue()),
            None => {}
        }
    }

    pub(super) fn remember_host_failure(&self) {
        if let Some(host) = self.host().filter(|_| self.has_failover()) {
            Endpoint::of(host).note_failure();
        }
    }

    fn endpoints(&self) -> impl Iterator<Item = Endpoint> {
        let address = self.attempt().map(|attempt| Endpoint::at(&attempt.address));
        address.into_iter().chain(self.host().map(Endpoint::of))
    }
}
