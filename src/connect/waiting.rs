//! Waiting between the steps of a connect, and keeping to `connect_timeout`.
//!
//! A polling caller waits on nothing but `PQsocket`. While it must also be woken at some time, and
//! always under `OXIPQ_ASYNC_CONNECT`, that is a [`Waker`] in place of the server's socket.

use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use super::failover::{Haste, SecondChance};
use super::finding::Finding;
use super::reuse::ReuseStage;
use super::stage::{AttemptStage, Pause, Stage, Wait};
use super::{Connector, Error, PollStatus};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::errno::Errno;
use crate::sys::poll::{self, Interest};
use crate::sys::waker::{ArmError, Cause, Waker};

const TIMEOUT_LEAD: Duration = Duration::from_millis(200);

/// How the caller drives a connect.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Mode {
    Polling,
    Blocking,
    /// It blocks, and asks only how the server is now.
    Ping,
}

impl Connector {
    /// Takes as many steps as it can without waiting.
    pub(crate) fn poll(&mut self, link: &mut Link) -> Result<PollStatus, Pause> {
        let shown = self.descriptor(link);
        let mut status = match self.waker {
            None => self.proceed(link)?,
            // The waker does not say why it woke the caller, so check the socket without waiting.
            Some(_) => self.wait_and_advance(link, Some(Instant::now()))?,
        };
        while let PollStatus::Pending(interest) = status {
            let time = self.wakeup_time(link);
            let does_socket_suffice = time.is_none() && matches!(self.stage, Stage::At(_));
            if self.needs_waker(link) {
                match self.arm_waker(interest, time, shown, link) {
                    Ok(()) => return Ok(PollStatus::Pending(Interest::Read)),
                    Err(ArmError::NoThread) if does_socket_suffice => {}
                    // Blocking is the only way left to keep to the time.
                    Err(ArmError::NoThread) => {
                        status = self.wait_and_advance(link, time)?;
                        continue;
                    }
                    Err(ArmError::Other(errno)) => {
                        return Ok(self.fail_with(link, Error::Waker(errno)));
                    }
                }
            }
            self.waker = None;
            break;
        }
        Ok(status)
    }

    /// Blocks until the connect is over, and says whether it succeeded.
    pub(crate) fn finish(&mut self, link: &mut Link) -> Result<bool, Pause> {
        self.waker = None;
        if self.connect_timeout.is_none()
            && !link.is_broken()
            && self.enforce_timeout(link).is_err()
        {
            self.fail(link);
        }
        loop {
            match self.wait_and_advance(link, self.wakeup_time(link))? {
                PollStatus::Pending(_) => {}
                status => return Ok(status == PollStatus::Done),
            }
        }
    }

    fn needs_waker(&self, link: &Link) -> bool {
        self.mode == Mode::Polling
            && (self.config.settings.async_connect || self.wakeup_time(link).is_some())
    }

    /// Prepares for a polling caller's first wait, which is for writing.
    pub(super) fn prepare_first_wait(&mut self, link: &mut Link) -> Result<(), Logged> {
        if self.needs_waker(link) {
            let waker = Waker::new(None).map_err(|errno| link.fail(Error::Waker(errno)))?;
            self.waker = Some(waker);
        }
        Ok(())
    }

    fn arm_waker(
        &mut self,
        interest: Interest,
        time: Option<Instant>,
        shown: Option<RawFd>,
        link: &Link,
    ) -> Result<(), ArmError> {
        let mut waker = self.waker.take().map_or_else(|| Waker::new(shown), Ok)?;
        let time = match self.wait {
            Some(Wait::Yield) => Some(Instant::now()),
            _ => time,
        };
        let ready = self.awaited(link).map(|fd| Cause::Ready(fd, interest));
        let armed = waker.arm(ready.chain(time.map(Cause::Time)));
        self.waker = Some(waker);
        armed
    }

    /// Under `OXIPQ_ASYNC_CONNECT`, a polling connect keeps to `connect_timeout` too. Under
    /// `OXIPQ_FAILOVER` alone, it does so to get to the next host.
    pub(super) fn enforce_timeout_if_polling(&mut self, link: &mut Link) -> Result<(), Logged> {
        if self.config.settings.async_connect {
            return self.enforce_timeout(link);
        }
        if self.mode == Mode::Polling && self.has_failover() && self.config.hosts.len() > 1 {
            // Stock's polling connect takes any value.
            self.connect_timeout = self.config.connect_timeout().ok().flatten();
            self.restart_clock();
        }
        Ok(())
    }

    /// Whether `connect_timeout` is left to the caller.
    pub(super) fn is_callers_timeout(&self) -> bool {
        self.mode == Mode::Polling && !self.config.settings.async_connect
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
        // ruby-pg has the same timeout of its own, at which it gives up on the later hosts too.
        let must_be_first =
            self.mode == Mode::Polling && self.has_failover() && self.route.has_next_host();
        let lead = if must_be_first {
            TIMEOUT_LEAD
        } else {
            Duration::ZERO
        };
        self.deadline = self
            .connect_timeout
            .filter(|_| must_be_first || !self.is_callers_timeout())
            .and_then(|limit| start.checked_add(limit.saturating_sub(lead)));
    }

    /// When to take the next step, if no awaited descriptor has become ready by then.
    fn wakeup_time(&self, link: &Link) -> Option<Instant> {
        let next_step = match &self.stage {
            Stage::Resolving(lookup) => lookup.poll_time(),
            Stage::Pausing { until } | Stage::Reusing(ReuseStage::Checking(until)) => Some(*until),
            _ => self.race_time(),
        };
        let times = [self.deadline, self.give_up_time(link), next_step];
        times.into_iter().flatten().min()
    }

    fn has_lookup_to_begin(&self) -> bool {
        matches!(&self.stage, Stage::Resolving(lookup) if !lookup.has_begun())
    }

    /// The descriptor that the stage waits on, if it has just one.
    pub(super) fn awaited_descriptor(&self, link: &Link) -> Option<RawFd> {
        match &self.stage {
            Stage::Resolving(lookup) => Some(lookup.as_raw_fd()),
            Stage::At(AttemptStage::Oauth(_)) => self.oauth.descriptor().or_else(|| link.socket()),
            Stage::At(AttemptStage::Password(stage)) => stage.descriptor(),
            _ => link.socket(),
        }
    }

    fn awaited(&self, link: &Link) -> impl Iterator<Item = RawFd> {
        let racing = match &self.stage {
            Stage::Racing(race) => Some(race.sockets()),
            _ => None,
        };
        (racing.into_iter().flatten()).chain(self.awaited_descriptor(link))
    }

    pub(super) fn awaits_server(&self, link: &Link) -> bool {
        link.socket().is_some() && self.awaited_descriptor(link) == link.socket()
    }

    /// Whether what the stage waits on became ready before `until`.
    pub(super) fn wait_until(
        &self,
        wait: Wait,
        until: Option<Instant>,
        link: &Link,
    ) -> Result<bool, Errno> {
        match (wait, self.awaited_descriptor(link)) {
            (Wait::Yield, _) => Ok(true),
            (_, Some(fd)) => poll::wait(fd, wait.interest(), until),
            (_, None) if matches!(self.stage, Stage::Racing(_) | Stage::Pausing { .. }) => {
                let mut set = poll::Set::default();
                set.fill(self.awaited(link).map(|fd| (fd, wait.interest())))?;
                set.wait(until)
            }
            (_, None) => Ok(true),
        }
    }

    fn wait_and_advance(
        &mut self,
        link: &mut Link,
        until: Option<Instant>,
    ) -> Result<PollStatus, Pause> {
        // A step may close a descriptor that the waker watches.
        if let Some(waker) = &mut self.waker {
            waker.disarm();
        }
        let Some(wait) = self.wait else {
            return self.proceed(link);
        };
        if self.has_lookup_to_begin() {
            self.restart_clock();
        }
        let is_due = |time: Option<Instant>| time.is_some_and(|time| time <= Instant::now());
        match self.wait_until(wait, until, link) {
            Ok(true) => {}
            Ok(false) if is_due(self.deadline) => self.time_out(Error::Timeout, link),
            Ok(false) if is_due(self.give_up_time(link)) => self.time_out(Error::StillSilent, link),
            // These stages keep their own times. A lookup may also have to begin again after a fork.
            Ok(false) if !matches!(self.stage, Stage::At(_)) => {}
            Ok(false) if is_due(self.race_time()) => {
                if self.begin_race(link).is_err() {
                    return Ok(self.fail(link));
                }
            }
            Ok(false) => return Ok(PollStatus::Pending(wait.interest())),
            Err(errno) => return Ok(self.fail_with(link, Error::Wait(errno))),
        }
        self.proceed(link)
    }

    /// Takes the next steps, and keeps track of how long the server has been silent.
    fn proceed(&mut self, link: &mut Link) -> Result<PollStatus, Pause> {
        if let Some(attempt) = &mut self.attempt
            && attempt.haste == Some(Haste::UntilHeard)
            && self
                .wait
                .is_some_and(|wait| wait.interest() == Interest::Read)
        {
            attempt.haste = None;
        }
        let status = self.advance(link);
        if let Some(attempt) = &mut self.attempt {
            attempt.waiting_since = Instant::now();
        }
        status
    }

    fn time_out(&mut self, error: Error, link: &mut Link) {
        if let Some(attempt) = &mut self.attempt {
            attempt.finding = Some(Finding::of(&error));
            let is_cut_short =
                matches!(error, Error::StillSilent) && attempt.haste == Some(Haste::Throughout);
            if is_cut_short && self.lone.is_none() {
                self.second_chance = SecondChance::Owed;
            }
        }
        let (error, next) = match (&self.stage, self.host()) {
            (Stage::Resolving(_), Some(host)) => {
                (Error::LookupTimeout(host.name().into()), Stage::NextHost)
            }
            _ => (error, Stage::NextAddress),
        };
        link.fail(error);
        self.wait = None;
        self.enter(next, link);
    }
}
