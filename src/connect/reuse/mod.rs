//! `OXIPQ_POOL`: a connect takes a kept backend if it can, and otherwise offers its own to the pool.

mod key;

use std::mem;
use std::time::Instant;

use super::attempt::Attempt;
use super::stage::{AttemptStage, Stage, Step, Wait};
use super::{Connector, Mode, Purpose, finding, invalid_state, record};
use crate::conninfo::{Key, TargetSession};
use crate::link::{Epoch, Link, PoolKey, Readiness, Reason, Terms};
use crate::log::Line;
use crate::session::Logged;
use crate::sys::memory::try_box;
use crate::sys::poll::Interest;
use crate::transport::tls::Passphrase;

/// A connector's dealings with the pool.
pub(super) struct Pooling {
    /// An error says why the backend can be neither taken nor kept.
    ticket: Result<(PoolKey, Epoch), Reason>,
    /// Why the connect dials.
    miss: Option<Reason>,
    /// The idle backends have been closed for this connect, which happens once at most.
    has_evicted: bool,
}

/// How far the connect has got with a kept backend.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ReuseStage {
    Taking,
    /// The backend has until then to answer.
    Checking(Instant),
}

impl Connector {
    /// The stage with which a connect begins.
    // Not inlined, so that a connect with no pool has no room for a digest: see test_stack.py.
    #[inline(never)]
    pub(super) fn first_stage(&mut self) -> Stage {
        if self.config.settings.pool == 0 || !matches!(self.purpose, Purpose::Session) {
            return Stage::NextHost;
        }
        let ticket = self.ticket();
        let is_reset = self.pooling.is_some();
        let miss = ticket.err().or(is_reset.then_some(Reason::Reset));
        self.pooling = try_box(Pooling {
            ticket,
            miss,
            has_evicted: false,
        })
        .ok();
        match miss {
            None if self.pooling.is_some() => Stage::Reusing(ReuseStage::Taking),
            _ => Stage::NextHost,
        }
    }

    fn ticket(&self) -> Result<(PoolKey, Epoch), Reason> {
        if self.mode == Mode::Ping {
            Err(Reason::Ping)
        } else if self.config.options.non_empty(Key::Replication).is_some() {
            Err(Reason::Replication)
        } else {
            Ok((key::of(&self.config, &self.passwords)?, Epoch::now()?))
        }
    }

    #[inline(never)]
    pub(super) fn reuse(&mut self, stage: ReuseStage, link: &mut Link) -> Result<Step, Logged> {
        let Some(Ok((key, epoch))) = self.pooling.as_ref().map(|pooling| pooling.ticket) else {
            return Err(invalid_state(link));
        };
        if stage == ReuseStage::Taking && !link.take_kept(&key) {
            return Ok(self.dial_instead());
        }
        let step = self.check_kept(stage, epoch, link);
        Ok(step.unwrap_or_else(|reason| {
            link.close_kept();
            record::take_reason(link);
            if let Some(pooling) = &mut self.pooling {
                pooling.miss = Some(reason);
            }
            match reason {
                // The others are probably as silent.
                Reason::Unanswered => self.dial_instead(),
                _ => Step::Enter(Stage::Reusing(ReuseStage::Taking)),
            }
        }))
    }

    fn check_kept(
        &mut self,
        stage: ReuseStage,
        epoch: Epoch,
        link: &mut Link,
    ) -> Result<Step, Reason> {
        let wait = |link: &Link| {
            let next = ReuseStage::Checking(link.kept_deadline()?);
            Ok(Step::EnterAfter(
                Wait::Ready(Interest::Read),
                Stage::Reusing(next),
            ))
        };
        let readiness = link.check_kept()?;
        // An idle backend does not say that it has been promoted or made read-only.
        let has_target = self.config.target_session != TargetSession::Any;
        if has_target && stage == ReuseStage::Taking {
            return link.refresh_kept().and_then(|()| wait(link));
        }
        if readiness == Readiness::Doubtful || has_target && readiness != Readiness::Settled {
            return wait(link);
        }
        self.check_target(link)?;
        self.route.go_to(link.adopt_kept(epoch)?);
        let login = link.login().ok_or(Reason::Lost)?;
        self.ip.set(&login.address);
        let attempt = self
            .attempt
            .insert(Attempt::new(login.address, &self.config));
        attempt.login.passphrase = login.passphrase.clone();
        if let Some(pooling) = &mut self.pooling {
            pooling.miss = None;
        }
        Ok(Step::after(Wait::Yield, AttemptStage::Reused))
    }

    /// Under `prefer-standby` a primary never passes, since a standby may be back.
    fn check_target(&self, link: &Link) -> Result<(), Reason> {
        let is_met = link.server().may_meet(match self.config.target_session {
            TargetSession::PreferStandby => TargetSession::Standby,
            target => target,
        });
        is_met.then_some(()).ok_or(Reason::Target)
    }

    fn dial_instead(&mut self) -> Step {
        if let Some(pooling) = &mut self.pooling {
            pooling.miss.get_or_insert(Reason::NoneIdle);
        }
        Step::Enter(Stage::NextHost)
    }

    /// Our own idle backends may hold the slots of a server that is full. If there are any, this
    /// closes them, and makes the current address the next to be tried.
    #[inline(never)]
    pub(super) fn make_room(&mut self, link: &Link) -> bool {
        let (Some(pooling), Stage::At(_), Some(attempt)) =
            (&mut self.pooling, &self.stage, &self.attempt)
        else {
            return false;
        };
        finding::is_full(link.server())
            && self.mode != Mode::Ping
            && !mem::replace(&mut pooling.has_evicted, true)
            && Link::evict_kept()
            && self.route.put_back(attempt.address).is_ok()
    }

    /// Comes when `attempt` has logged in.
    #[inline(never)]
    pub(super) fn offer_to_pool(&self, attempt: &Attempt, link: &mut Link) {
        let Some(pooling) = &self.pooling else {
            return;
        };
        let terms = pooling.ticket.and_then(|(key, epoch)| {
            self.check_credentials(attempt)?;
            self.check_target(link)?;
            Ok(Terms {
                key,
                epoch,
                host: self.route.host_index().ok_or(Reason::Lost)?,
                limit: self.config.settings.pool,
                longest_idle: self.config.settings.pool_idle,
            })
        });
        link.offer_to_pool(terms);
    }

    /// The next connect might get another ticket, token or passphrase, and the key cannot tell.
    fn check_credentials(&self, Attempt { login, .. }: &Attempt) -> Result<(), Reason> {
        let is_passphrase_in_key = match &login.passphrase {
            Some(Passphrase::Given(given)) => {
                ***given == self.config.options.bytes(Key::SslPassword)
            }
            other => other.is_none(),
        };
        let is_in_key = is_passphrase_in_key
            && !login.is_gss_encrypted
            && !matches!(login.authenticator.method(), Some("gss" | "sspi" | "oauth"));
        is_in_key.then_some(()).ok_or(Reason::Credentials)
    }

    pub(super) fn describe_reuse(&self, line: &mut Line) {
        if let Some(pooling) = &self.pooling {
            line.flag("reused", pooling.miss.is_none());
            if let Some(reason) = pooling.miss {
                line.message("not_reused", reason);
            }
        }
    }
}
