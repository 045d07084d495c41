//! Getting from options to ReadyForQuery. One resumable state machine serves blocking and polling
//! connects, resets, pings and cancel requests.
//!
//! This file steps the machine, and `waiting` waits between the steps. `stage` lists the states,
//! and each state's work has its own file.

mod attempt;
mod cancel;
mod dial;
mod encryption;
mod error;
mod failover;
mod finding;
mod gss;
mod hosts;
mod keepalive;
mod lone;
mod lookup;
mod oauth;
mod password;
mod password_command;
mod race;
mod recent_failures;
mod record;
mod retry;
mod reuse;
mod route;
mod stage;
mod startup;
mod target;
mod tls;
mod version;
mod waiting;

use std::ffi::CStr;
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

pub(crate) use attempt::{Attempt, LoginState};
pub(crate) use cancel::cancel_request;
pub(crate) use keepalive::Keepalive;
pub(crate) use lone::note_parsed;
pub(crate) use stage::{Pause, Status};
pub(crate) use startup::is_not_ready;
pub(crate) use waiting::Mode;

use crate::auth::oauth::{Oauth, Question};
use crate::auth::scram;
use crate::conninfo::{self, ChangedPasswords, Config, Host, Redactor, Rejected};
use crate::link::{Lease, Link};
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::memory::{Arc, OutOfMemory, try_box, try_share};
use crate::sys::poll::Interest;
use crate::sys::waker::Waker;
use crate::transport::tls::Passphrase;
use attempt::{Context, IpText};
use error::{Error, invalid_state};
use failover::SecondChance;
use finding::Finding;
use lone::Lone;
use record::{Outcome, Record};
use retry::Retry;
use reuse::Pooling;
use route::{Found, Route};
use stage::{AttemptStage, Stage, Step, Wait};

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
        /// The only kind to try. With `None`, the options decide.
        encryption: Option<encryption::Method>,
        /// Only if the session's backend may be kept.
        lease: Option<Lease>,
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
    passwords: ChangedPasswords,
    /// Replaced whole for each address, so that nothing learnt at one survives into the next.
    attempt: Option<Attempt>,
    ip: IpText,
    pub(crate) oauth: Oauth,
    stage: Stage,
    /// What must happen before the stage can go on.
    wait: Option<Wait>,
    /// Set only in a blocking call, or under `OXIPQ_ASYNC_CONNECT`.
    connect_timeout: Option<Duration>,
    deadline: Option<Instant>,
    pub(crate) mode: Mode,
    waker: Option<Waker>,
    retry: Option<Retry>,
    lone: Option<Lone>,
    second_chance: SecondChance,
    /// A server has refused a password or a token that was sent encrypted.
    was_secret_refused: bool,
    /// As a C string, once a server has refused the connect.
    sqlstate: Option<[u8; 6]>,
    /// Only under `OXIPQ_LOG`, and while the connect is under way.
    record: Option<Box<Record>>,
    /// Only under `OXIPQ_POOL`, once a connect has been started.
    pooling: Option<Box<Pooling>>,
}

impl Connector {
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
    pub(crate) fn for_cancel(
        &self,
        link: &Link,
        request: Vec<u8>,
    ) -> Result<Option<Box<Self>>, OutOfMemory> {
        let Some(address) = self.address(link) else {
            return Ok(None);
        };
        let passphrase = link.login().and_then(|login| login.passphrase.clone());
        let purpose = Purpose::Cancel {
            address,
            request,
            passphrase: passphrase.unwrap_or(Passphrase::Withheld),
            lease: link.lease(),
            encryption: None,
        };
        let route = self.route.current_host_only()?;
        Self::with(self.config.clone(), purpose, route).map(Some)
    }

    fn with(config: Arc<Config>, purpose: Purpose, route: Route) -> Result<Box<Self>, OutOfMemory> {
        try_box(Self {
            config,
            purpose,
            route,
            passwords: ChangedPasswords::default(),
            attempt: None,
            ip: IpText::EMPTY,
            oauth: Oauth::default(),
            stage: Stage::Finished,
            wait: None,
            connect_timeout: None,
            deadline: None,
            mode: Mode::Polling,
            waker: None,
            retry: None,
            lone: None,
            second_chance: SecondChance::NotOwed,
            was_secret_refused: false,
            sqlstate: None,
            record: None,
            pooling: None,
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

    /// Where the link's socket goes.
    pub(crate) fn address(&self, link: &Link) -> Option<SocketAddress> {
        let logged_in = link.login().map(|login| login.address);
        logged_in.or_else(|| Some(self.attempt()?.address))
    }

    /// The current attempt, or the last one if the connect has failed.
    pub(crate) fn attempt(&self) -> Option<&Attempt> {
        self.attempt.as_ref()
    }

    /// Why the last server that was tried refused, if the connect has failed and it said so.
    pub(crate) fn sqlstate(&self) -> Option<&CStr> {
        CStr::from_bytes_with_nul(self.sqlstate.as_ref()?).ok()
    }

    /// The password for the current host. It is empty if there is none.
    pub(crate) fn password(&self) -> &CStr {
        let from_file = self.host().and_then(|host| self.passwords.latest(host));
        attempt::password(&self.config, from_file)
    }

    /// Picks up a password that has been rotated. Without memory for it, the old one is tried.
    pub(crate) fn read_password_file_again(&mut self) {
        if self.has_valid_options() {
            _ = self.passwords.read_again(&self.config);
        }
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
        let waker = self.waker.as_ref().map(Waker::as_raw_fd);
        waker.or_else(|| self.awaited_descriptor(link))
    }

    /// Starts connecting on a link that is new or closed. Returns false if that failed at once.
    /// Otherwise the caller first waits for writing.
    pub(crate) fn start(&mut self, link: &mut Link) -> bool {
        if let Purpose::InvalidOptions(reason) = &mut self.purpose {
            if let Some(error) = reason.take() {
                link.fail(self.config.options.explain(error));
            }
            link.mark_failed();
            return false;
        }
        self.abandon(link);
        link.reset();
        self.route.rewind();
        (self.retry, self.lone) = (self.new_retry(), self.new_lone());
        self.second_chance = SecondChance::NotOwed;
        self.attempt = None;
        self.was_secret_refused = false;
        *link.redactor() = Some(Redactor::new(self.config.clone()));
        if self.config.settings.log.is_some() {
            self.record = try_box(Record::new()).ok();
        }
        let has_variables = self.read_variables(link).is_ok();
        let first = self.first_stage();
        self.enter(first, link);
        // Nothing is read this early, so there is no notice to lose.
        let is_under_way = has_variables
            && self.enforce_timeout_if_polling(link).is_ok()
            && matches!(self.advance(link), Ok(PollStatus::Pending(_)))
            && self.prepare_first_wait(link).is_ok();
        if !is_under_way {
            self.end(Outcome::Failed, link);
            link.disconnect();
        }
        is_under_way
    }

    fn read_variables(&self, link: &mut Link) -> Result<(), Logged> {
        match self.purpose {
            Purpose::Session => self
                .config
                .read_variables()
                .map_err(|error| link.fail(error)),
            _ => Ok(()),
        }
    }

    /// Stops the connect, if one is under way.
    pub(crate) fn abandon(&mut self, link: &mut Link) {
        if self.keeps_findings() {
            self.conclude_abandoned(link);
        }
        self.end(Outcome::Abandoned, link);
    }

    /// Releases what the connect needed only while in progress.
    fn end(&mut self, outcome: Outcome, link: &mut Link) {
        self.waker = None;
        if let Some(lone) = self.lone.take() {
            lone.end();
        }
        self.record_end(outcome, link);
        self.record = None;
        self.sqlstate = None;
        if matches!(outcome, Outcome::Failed) {
            let code = self.attempt.as_ref().and(link.server().error_sqlstate());
            self.sqlstate = code.map(|[a, b, c, d, e]| [a, b, c, d, e, 0]);
            link.finish_errors();
        }
        *link.redactor() = None;
        self.stage = Stage::Finished;
        self.wait = None;
        self.oauth.abandon();
        if let Some(attempt) = &mut self.attempt {
            attempt.secret = None;
        }
        scram::wipe_expired_keys();
        self.connect_timeout = None;
        self.deadline = None;
    }

    // Not inlined, so that its frame is not on the stack during the connect: see test_stack.py.
    #[inline(never)]
    fn hand_over_login(&mut self, link: &mut Link) {
        // A kept backend has brought its login along.
        if let Some(attempt) = self.attempt.take().filter(|_| link.login().is_none()) {
            self.offer_to_pool(&attempt, link);
            link.set_login(attempt.into());
        }
    }

    fn enter(&mut self, next: Stage, link: &mut Link) {
        self.record_step(&next, link);
        if self.keeps_findings() {
            self.conclude_step(&next, link);
        }
        self.stage = next;
    }

    fn advance(&mut self, link: &mut Link) -> Result<PollStatus, Pause> {
        if link.is_broken() {
            return Ok(self.fail(link));
        }
        if self.wait.take() == Some(Wait::Input)
            && self.read(link).is_err()
            && !self.ask_source_after_hangup(link)
            && !self.recover(link)
        {
            return Ok(self.fail(link));
        }
        let wait = loop {
            match self.step(link) {
                Ok(Step::Enter(stage)) => self.enter(stage, link),
                Ok(Step::EnterAfter(wait, stage)) => {
                    self.enter(stage, link);
                    break wait;
                }
                Ok(Step::Stay(wait)) => break wait,
                Ok(Step::Pause(pause)) => return Err(pause),
                Ok(Step::Done) => {
                    let has_dialled = matches!(self.stage, Stage::At(_)) && link.login().is_none();
                    if self.keeps_findings() && has_dialled {
                        self.conclude(Finding::Served);
                    }
                    self.end(Outcome::Ok, link);
                    self.hand_over_login(link);
                    return Ok(PollStatus::Done);
                }
                Err(_) if self.recover(link) => {}
                Err(_) => return Ok(self.fail(link)),
            }
        };
        self.wait = Some(wait);
        Ok(PollStatus::Pending(wait.interest()))
    }

    fn read(&mut self, link: &mut Link) -> Result<(), Logged> {
        let login = &mut self
            .attempt
            .as_mut()
            .ok_or_else(|| invalid_state(link))?
            .login;
        link.read_during_startup(|error| login.has_hung_up = finding::is_hangup(error))
    }

    fn step(&mut self, link: &mut Link) -> Result<Step, Logged> {
        match &mut self.stage {
            Stage::Finished => Ok(Step::Done),
            Stage::NextAddress | Stage::At(AttemptStage::Dial) if self.oauth.end_flow() => {
                Ok(oauth::ask(Question::Cleanup))
            }
            &mut Stage::Reusing(stage) => self.reuse(stage, link),
            Stage::NextHost => self.next_host(link),
            Stage::Resolving(lookup) => {
                let host = self.route.host().ok_or_else(|| invalid_state(link))?;
                let addresses = match lookup.poll(self.mode != Mode::Polling) {
                    Ok(None) => return Ok(Step::Stay(Wait::Ready(Interest::Read))),
                    Ok(Some(answer)) => route::resolved(host, answer),
                    Err(errno) => Err(Error::LookupNotStarted(host.name().into(), errno)),
                };
                Ok(self.on_found(addresses.map(Found::Addresses), link))
            }
            Stage::NextAddress => Ok(self.next_address(link)),
            Stage::Racing(_) => self.step_race(link),
            &mut Stage::Pausing { until } => self.step_pause(until, link),
            Stage::At(stage) => {
                let (Some(host), Some(attempt)) = (self.route.host(), &mut self.attempt) else {
                    return Err(invalid_state(link));
                };
                let cx = &mut Context {
                    link,
                    config: &self.config,
                    purpose: &self.purpose,
                    host,
                    file_password: self.passwords.latest(host),
                    target: self.route.target(),
                    attempt,
                    ip: &mut self.ip,
                    oauth: &mut self.oauth,
                    was_secret_refused: &mut self.was_secret_refused,
                    deadline: self.deadline,
                };
                let step = stage.step(cx)?;
                if matches!(step, Step::Done) {
                    cancel::start_timeouts(cx)?;
                }
                Ok(step)
            }
        }
    }

    fn fail_with(&mut self, link: &mut Link, error: Error) -> PollStatus {
        link.fail(error);
        self.fail(link)
    }

    /// Ends the connect, whose reason for failing is in the error log.
    fn fail(&mut self, link: &mut Link) -> PollStatus {
        self.end(Outcome::Failed, link);
        link.mark_failed();
        PollStatus::Failed
    }
}
