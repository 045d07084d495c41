//! Getting from options to ReadyForQuery. One resumable state machine serves blocking and polling
//! connects, resets, pings and cancel requests.
//!
//! This file drives the machine. `stage` lists its states, and each state's work has its own file.

mod attempt;
mod dial;
mod encryption;
mod error;
mod gss;
mod oauth;
mod route;
mod stage;
mod startup;
mod target;
mod tls;
mod version;
mod waker;

use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

pub(crate) use attempt::{Attempt, LoginState};
pub(crate) use dial::Keepalive;
pub(crate) use stage::{Pause, Status};
pub(crate) use startup::is_not_ready;

use crate::auth::oauth::{Oauth, Question};
use crate::conninfo::{self, Config, Host, Rejected};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::memory::{Arc, OutOfMemory, try_box, try_share, try_to_vec};
use crate::sys::poll::{self, Interest};
use crate::transport::ReadPolicy;
use crate::transport::tls::Passphrase;
use attempt::{Context, IpText};
use error::Error;
use route::{Found, Route};
use stage::{AttemptStage, Stage, Step, Wait};
use waker::{Waker, Wakeup};

/// A timeout may be late by this fraction of itself, so that connections can share their timers.
const TIMEOUT_SLACK_DIVISOR: u32 = 64;

/// What a connection is made for.
enum Purpose {
    Session,
    Cancel {
        /// The session's address. Its host name might resolve to another by now.
        address: SocketAddress,
        request: Vec<u8>,
        /// The session's key passphrase. The application's hook needs a `PGconn`, so it cannot be
        /// asked again.
        passphrase: Passphrase,
    },
    /// The options were rejected, so no connection is made. The first start logs the reason.
    InvalidOptions(Option<conninfo::Error>),
}

/// What `PQconnectPoll` reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PollStatus {
    Pending(Interest),
    Done,
    Failed,
}

pub(crate) struct Connector {
    config: Arc<Config>,
    purpose: Purpose,
    route: Route,
    /// Replaced whole for each address, so that nothing learnt at one survives into the next.
    attempt: Option<Attempt>,
    ip: IpText,
    pub(crate) oauth: Oauth,
    stage: Stage,
    /// What must happen before the stage can go on.
    wait: Option<Wait>,
    /// Set only while the timeout is enforced: in a blocking call, or under `OXIPQ_ASYNC_CONNECT`.
    connect_timeout: Option<Duration>,
    deadline: Option<Instant>,
    waker: Option<Waker>,
}

impl Connector {
    // Not inlined, so that its large frame is gone before the connect starts: see test_stack.py.
    #[inline(never)]
    pub(crate) fn new(config: Result<Config, Rejected>) -> Result<Box<Self>, OutOfMemory> {
        let (config, purpose) = match config {
            Ok(config) => (config, Purpose::Session),
            Err(Rejected { config, error }) => (config, Purpose::InvalidOptions(Some(error))),
        };
        let config = try_share(config)?;
        let route = Route::new(&config)?;
        Self::with(config, purpose, route)
    }

    /// Makes a connector that sends the cancel `request` to the server that this one reached.
    pub(crate) fn for_cancel(&self, request: Vec<u8>) -> Result<Option<Box<Self>>, OutOfMemory> {
        let Some(Attempt { address, login, .. }) = &self.attempt else {
            return Ok(None);
        };
        let purpose = Purpose::Cancel {
            address: *address,
            request,
            passphrase: login.passphrase.clone().unwrap_or(Passphrase::Withheld),
        };
        let route = self.route.current_host_only()?;
        Self::with(self.config.clone(), purpose, route).map(Some)
    }

    fn with(config: Arc<Config>, purpose: Purpose, route: Route) -> Result<Box<Self>, OutOfMemory> {
        try_box(Self {
            config,
            purpose,
            route,
            attempt: None,
            ip: IpText::EMPTY,
            oauth: Oauth::default(),
            stage: Stage::Finished,
            wait: None,
            connect_timeout: None,
            deadline: None,
            waker: None,
        })
    }

    pub(crate) fn config(&self) -> &Config {
        &self.config
    }

    pub(crate) fn has_valid_options(&self) -> bool {
        !matches!(self.purpose, Purpose::InvalidOptions(_))
    }

    pub(crate) fn host(&self) -> Option<&Host> {
        self.route.host()
    }

    /// The numeric address that was last dialled. It is empty for a Unix-domain socket.
    pub(crate) fn ip(&self) -> &CStr {
        self.ip.as_c_str()
    }

    /// The current attempt, or the last one if the connect is over.
    pub(crate) fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// The password for the current host. It is empty if there is none.
    pub(crate) fn password(&self) -> &CStr {
        attempt::password(&self.config, self.host())
    }

    /// Answers [`Pause::Passphrase`].
    pub(crate) fn supply_passphrase(&mut self, passphrase: Passphrase) {
        if let Some(attempt) = &mut self.attempt {
            attempt.login.passphrase = Some(passphrase);
        }
    }

    pub(crate) fn status(&self, link: &Link) -> Status {
        match &self.stage {
            _ if link.is_broken() => Status::Bad,
            stage => stage.status(),
        }
    }

    /// The descriptor that the application waits on.
    pub(crate) fn descriptor(&self, link: &Link) -> Option<RawFd> {
        (self.waker.as_ref().map(Waker::as_raw_fd)).or_else(|| self.awaited_descriptor(link))
    }

    /// Starts connecting on a link that is new or closed. Returns false if that failed at once.
    /// Otherwise the caller first waits for writing.
    pub(crate) fn start(&mut self, link: &mut Link) -> bool {
        if let Purpose::InvalidOptions(reason) = &mut self.purpose {
            if let Some(error) = reason.take() {
                link.fail(error);
            }
            link.mark_failed();
            return false;
        }
        link.reset();
        self.abandon();
        self.route.rewind();
        self.attempt = None;
        self.stage = Stage::NextHost;
        // Nothing is read this early, so there is no notice to lose.
        let is_under_way = self.enable_waker(link).is_ok()
            && matches!(self.advance(link), Ok(PollStatus::Pending(_)));
        if !is_under_way {
            self.abandon();
            link.disconnect();
        }
        is_under_way
    }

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
            && let Err(logged) = self.enforce_timeout(link)
        {
            self.fail(link, logged);
        }
        loop {
            let until = self.wakeup_time().map(|window| *window.start());
            match self.wait_and_advance(link, until)? {
                PollStatus::Pending(_) => {}
                status => return Ok(status == PollStatus::Done),
            }
        }
    }

    /// Stops the connect, and releases what it needed only while in progress.
    pub(crate) fn abandon(&mut self) {
        self.stage = Stage::Finished;
        self.wait = None;
        self.waker = None;
        self.oauth.abandon();
        self.connect_timeout = None;
        self.deadline = None;
    }

    fn enable_waker(&mut self, link: &mut Link) -> Result<(), Logged> {
        if !self.config.settings.async_connect {
            return Ok(());
        }
        self.waker = Some(Waker::new().map_err(|errno| link.fail(Error::Waker(errno)))?);
        self.enforce_timeout(link)
    }

    fn enforce_timeout(&mut self, link: &mut Link) -> Result<(), Logged> {
        self.connect_timeout = (self.config.connect_timeout()).map_err(|error| link.fail(error))?;
        self.restart_clock();
        Ok(())
    }

    fn restart_clock(&mut self) {
        self.deadline = (self.connect_timeout)
            .and_then(|connect_timeout| Instant::now().checked_add(connect_timeout));
    }

    /// When to take the next step, if the awaited descriptor has not become ready by then.
    fn wakeup_time(&self) -> Option<RangeInclusive<Instant>> {
        let timeout = (self.deadline.zip(self.connect_timeout)).and_then(|(deadline, timeout)| {
            Some(deadline..=deadline.checked_add(timeout / TIMEOUT_SLACK_DIVISOR)?)
        });
        let Stage::Resolving(lookup) = &self.stage else {
            return timeout;
        };
        let (now, interval) = (Instant::now(), lookup.poll_interval());
        let next_poll = now + interval..=now + interval + interval / 2;
        let earlier = timeout.filter(|timeout| timeout.end() < next_poll.end());
        Some(earlier.unwrap_or(next_poll))
    }

    fn has_lookup_to_begin(&self) -> bool {
        matches!(&self.stage, Stage::Resolving(lookup) if !lookup.has_begun())
    }

    fn awaited_descriptor(&self, link: &Link) -> Option<RawFd> {
        match &self.stage {
            Stage::Resolving(lookup) => Some(lookup.as_raw_fd()),
            Stage::At(AttemptStage::Oauth(_)) => self.oauth.descriptor().or_else(|| link.socket()),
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
            Ok(false) if matches!(self.stage, Stage::Resolving(_)) => {}
            Ok(false) => return Ok(PollStatus::Pending(wait.interest())),
            Err(errno) => return Ok(self.fail_with(link, Error::Wait(errno))),
        }
        self.advance(link)
    }

    fn time_out(&mut self, link: &mut Link) {
        link.fail(match (&self.stage, self.host()) {
            (Stage::Resolving(_), Some(host)) => Error::LookupTimeout(host.name().into()),
            _ => Error::Timeout,
        });
        self.wait = None;
        self.stage = Stage::NextAddress;
    }

    fn advance(&mut self, link: &mut Link) -> Result<PollStatus, Pause> {
        if link.is_broken() {
            return Ok(self.fail(link, Logged));
        }
        // An edge-triggered caller gets no second event for input that is left in the socket.
        if self.wait.take() == Some(Wait::Input)
            && let Err(logged) = link.read(ReadPolicy::UntilBacklogIsFull)
        {
            return Ok(self.fail(link, logged));
        }
        let wait = loop {
            match self.step(link) {
                Ok(Step::Enter(stage)) => self.stage = stage,
                Ok(Step::EnterAfter(wait, stage)) => {
                    self.stage = stage;
                    break wait;
                }
                Ok(Step::Stay(wait)) => break wait,
                Ok(Step::Pause(pause)) => return Err(pause),
                Ok(Step::Done) => {
                    self.abandon();
                    return Ok(PollStatus::Done);
                }
                Err(logged) => return Ok(self.fail(link, logged)),
            }
        };
        self.wait = Some(wait);
        Ok(PollStatus::Pending(wait.interest()))
    }

    fn step(&mut self, link: &mut Link) -> Result<Step, Logged> {
        match &mut self.stage {
            Stage::Finished => Ok(Step::Done),
            Stage::NextAddress | Stage::At(AttemptStage::Dial) if self.oauth.end_flow() => {
                Ok(oauth::ask(Question::Cleanup))
            }
            Stage::NextHost => self.next_host(link),
            Stage::Resolving(lookup) => {
                let host = self.route.host().ok_or(Logged)?;
                let addresses = match lookup.poll() {
                    Ok(None) => return Ok(Step::Stay(Wait::Ready(Interest::Read))),
                    Ok(Some(answer)) => route::resolved(host, answer),
                    Err(errno) => Err(Error::LookupNotStarted(host.name().into(), errno)),
                };
                Ok(self.on_found(addresses.map(Found::Addresses), link))
            }
            Stage::NextAddress => Ok(self.next_address(link)),
            Stage::At(stage) => stage.step(&mut Context {
                link,
                config: &self.config,
                purpose: &self.purpose,
                host: self.route.host().ok_or(Logged)?,
                target: self.route.target(),
                attempt: self.attempt.as_mut().ok_or(Logged)?,
                ip: &mut self.ip,
                oauth: &mut self.oauth,
            }),
        }
    }

    /// Fails when no host is left. The log then says what went wrong with each.
    fn next_host(&mut self, link: &mut Link) -> Result<Step, Logged> {
        self.restart_clock();
        let host = self.route.next_host().ok_or(Logged)?;
        let found = match (&self.purpose, host.port()) {
            (Purpose::Cancel { address, .. }, _) => try_to_vec(&[*address])
                .map(Found::Addresses)
                .map_err(Error::from),
            (_, Ok(port)) => route::find_addresses(host, port, self.waker.is_none()),
            (_, Err(error @ conninfo::Error::PortOutOfRange(_))) => {
                link.fail(error);
                return Ok(Step::Enter(Stage::NextHost));
            }
            (_, Err(error)) => return Err(link.fail(error)),
        };
        Ok(self.on_found(found, link))
    }

    fn on_found(&mut self, found: Result<Found, Error>, link: &mut Link) -> Step {
        match found {
            Ok(Found::Addresses(addresses)) => {
                self.route.set_addresses(addresses);
                Step::Enter(Stage::NextAddress)
            }
            Ok(Found::Pending(lookup)) => Step::EnterAfter(Wait::Yield, Stage::Resolving(lookup)),
            Err(error) => {
                link.fail(error);
                Step::Enter(Stage::NextHost)
            }
        }
    }

    fn next_address(&mut self, link: &mut Link) -> Step {
        link.reset();
        self.restart_clock();
        if let Some(attempt) = &mut self.attempt {
            attempt.forget_login();
        }
        let Some(address) = self.route.next_address() else {
            return Step::Enter(Stage::NextHost);
        };
        self.attempt = Some(Attempt::new(address, &self.config));
        Step::redial()
    }

    fn fail_with(&mut self, link: &mut Link, error: Error) -> PollStatus {
        let logged = link.fail(error);
        self.fail(link, logged)
    }

    fn fail(&mut self, link: &mut Link, Logged: Logged) -> PollStatus {
        self.abandon();
        link.mark_failed();
        PollStatus::Failed
    }
}
