//! Waiting between the steps of a connect, and keeping to `connect_timeout`.

use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use super::race::ATTEMPT_DELAY;
use super::stage::{AttemptStage, Pause, Stage, Wait};
use super::waker::{Waker, Wakeup};
use super::{Connector, Error, PollStatus};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::poll::{self, Interest};

/// A timeout may be late by this fraction of itself, so that connections can share their timers.
const TIMEOUT_SLACK_DIVISOR: u32 = 64;

impl Connector {
    /// Takes as many steps as it can without waiting.
    pub(crate) fn poll(&mut self, link: &mut Link) -> Result<PollStatus, Pause> {
        if self.waker.is_none() {
            return self.advance(link);
        }
        // The waker does not say why it woke the caller, so check the socket without waiting.
        let status = self.wait_and_advance(link, Some(Instant::now()))?;
        let (PollStatus::Pending(interest), Some(fd)) = (status, self.awaited_descriptor(link))
        else {
            return Ok(status);
        };
        let wakeup = Wakeup {
            fd,
            interest,
            is_lookup: matches!(self.stage, Stage::Resolving(_)),
            time: self.wakeup_time(),
        };
        match self.waker.as_mut().map(|waker| waker.arm(&wakeup)) {
            Some(Err(errno)) => Ok(self.fail_with(link, Error::Waker(errno))),
            _ => Ok(PollStatus::Pending(Interest::Read)),
        }
    }

    /// Blocks until the connect is over, and says whether it succeeded.
    pub(crate) fn finish(&mut self, link: &mut Link) -> Result<bool, Pause> {
        if self.connect_timeout.is_none()
            && !link.is_broken()
            && self.enforce_timeout(link).is_err()
        {
            self.fail(link);
        }
        loop {
            let until = self.wakeup_time().map(|window| *window.start());
            match self.wait_and_advance(link, until)? {
                PollStatus::Pending(_) => {}
                status => return Ok(status == PollStatus::Done),
            }
        }
    }

    pub(super) fn enable_waker(&mut self, link: &mut Link) -> Result<(), Logged> {
        if !self.config.settings.async_connect {
            return Ok(());
        }
        self.waker = Some(Waker::new().map_err(|errno| link.fail(Error::Waker(errno)))?);
        self.enforce_timeout(link)
    }

    fn enforce_timeout(&mut self, link: &mut Link) -> Result<(), Logged> {
        let timeout = self.config.connect_timeout();
        self.connect_timeout = timeout.map_err(|error| link.fail(error))?;
        self.restart_clock();
        Ok(())
    }

    pub(super) fn restart_clock(&mut self) {
        self.start_clock_at(Instant::now());
    }

    pub(super) fn start_clock_at(&mut self, start: Instant) {
        self.deadline = self
            .connect_timeout
            .and_then(|limit| start.checked_add(limit));
    }

    /// When to take the next step, if the awaited descriptor has not become ready by then.
    fn wakeup_time(&self) -> Option<RangeInclusive<Instant>> {
        let timeout = self
            .deadline
            .zip(self.connect_timeout)
            .and_then(|(deadline, timeout)| {
                Some(deadline..=deadline.checked_add(timeout / TIMEOUT_SLACK_DIVISOR)?)
            });
        let next_step = match &self.stage {
            Stage::Resolving(lookup) => {
                let (now, interval) = (Instant::now(), lookup.poll_interval());
                Some(now + interval..=now + interval + interval / 2)
            }
            _ => self
                .race_time()
                .map(|time| time..=time + ATTEMPT_DELAY / 16),
        };
        timeout
            .into_iter()
            .chain(next_step)
            .min_by_key(|window| *window.end())
    }

    fn has_lookup_to_begin(&self) -> bool {
        matches!(&self.stage, Stage::Resolving(lookup) if !lookup.has_begun())
    }

    pub(super) fn awaited_descriptor(&self, link: &Link) -> Option<RawFd> {
        match &self.stage {
            Stage::Resolving(lookup) => Some(lookup.as_raw_fd()),
            Stage::Racing(race) => Some(race.as_raw_fd()),
            Stage::At(AttemptStage::Oauth(_)) => self.oauth.descriptor().or_else(|| link.socket()),
            Stage::At(AttemptStage::Password(stage)) => stage.descriptor(),
            _ => link.socket(),
        }
    }

    fn wait_and_advance(
        &mut self,
        link: &mut Link,
        until: Option<Instant>,
    ) -> Result<PollStatus, Pause> {
        let (Some(wait), Some(fd)) = (self.wait, self.awaited_descriptor(link)) else {
            return self.advance(link);
        };
        if self.has_lookup_to_begin() {
            self.restart_clock();
        }
        let disarmed = self.waker.as_mut().map_or(Ok(()), Waker::disarm);
        let is_ready = disarmed.and_then(|()| match wait {
            Wait::Yield => Ok(true),
            _ => poll::wait(fd, wait.interest(), until),
        });
        match is_ready {
            Ok(true) => {}
            Ok(false) if self.deadline.is_some_and(|end| end <= Instant::now()) => {
                self.time_out(link);
            }
            // A lookup may need a thread by now, or have to begin again after a fork.
            Ok(false) if matches!(self.stage, Stage::Resolving(_) | Stage::Racing(_)) => {}
            Ok(false) if self.race_time().is_some_and(|time| time <= Instant::now()) => {
                if self.begin_race(link).is_err() {
                    return Ok(self.fail(link));
                }
                if self.stage.is_dialing() {
                    return Ok(PollStatus::Pending(wait.interest()));
                }
            }
            Ok(false) => return Ok(PollStatus::Pending(wait.interest())),
            Err(errno) => return Ok(self.fail_with(link, Error::Wait(errno))),
        }
        self.advance(link)
    }

    fn time_out(&mut self, link: &mut Link) {
        let (error, next) = match (&self.stage, self.host()) {
            (Stage::Resolving(_), Some(host)) => {
                (Error::LookupTimeout(host.name().into()), Stage::NextHost)
            }
            _ => (Error::Timeout, Stage::NextAddress),
        };
        link.fail(error);
        self.wait = None;
        self.enter(next, link);
    }
}
