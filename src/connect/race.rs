//! Under `OXIPQ_FAILOVER`, dials a host's other addresses while the first is silent, and keeps the
//! first that answers, as RFC 8305 describes.

use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use super::error::ErrorPrefix;
use super::failover::SHORT_WAIT;
use super::finding::Finding;
use super::recent_failures::Endpoint;
use super::record::{Outcome, take_reason};
use super::stage::{Stage, Step, Wait};
use super::{Connector, Error, dial, invalid_state};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::errno::Errno;
use crate::sys::memory::TryGrow;
use crate::sys::poll::{self, Interest};
use crate::sys::socket::Socket;

/// The RFC's Connection Attempt Delay.
pub(super) const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Race {
    /// The oldest comes first.
    runners: Vec<Runner>,
    next_start: Instant,
}

/// A socket that is connecting.
struct Runner {
    address: SocketAddress,
    socket: Socket,
    began: Instant,
    /// The address was silent moments ago.
    is_hasty: bool,
}

impl Race {
    pub(super) fn sockets(&self) -> impl Iterator<Item = RawFd> {
        self.runners.iter().map(|runner| runner.socket.as_raw_fd())
    }

    fn add(&mut self, runner: Runner) -> Result<(), Error> {
        self.next_start = runner.began + ATTEMPT_DELAY;
        Ok(self.runners.try_push(runner)?)
    }

    /// The position and outcome of the first runner that has connected or failed.
    fn first_finished(&self, timeout: Option<Duration>) -> Option<(usize, Result<(), Error>)> {
        self.runners.iter().enumerate().find_map(|(index, runner)| {
            let outcome = match runner.has_connected() {
                Ok(true) => Ok(()),
                Ok(false)
                    if runner
                        .deadline(timeout)
                        .is_none_or(|end| Instant::now() < end) =>
                {
                    return None;
                }
                Ok(false) if runner.is_hasty => Err(Error::StillSilent),
                Ok(false) => Err(Error::Timeout),
                Err(errno) => Err(Error::TcpConnect(errno)),
            };
            Some((index, outcome))
        })
    }
}

impl Runner {
    fn deadline(&self, timeout: Option<Duration>) -> Option<Instant> {
        let limit = if self.is_hasty { SHORT_WAIT } else { timeout? };
        self.began.checked_add(limit)
    }

    fn has_connected(&self) -> Result<bool, Errno> {
        if !poll::wait(self.socket.as_raw_fd(), Interest::Write, Some(self.began))? {
            return Ok(false);
        }
        self.socket.take_error()?.map_or(Ok(true), Err)
    }
}

impl Connector {
    /// When a race must begin, start another runner, or time one out.
    pub(super) fn race_time(&self) -> Option<Instant> {
        let Stage::Racing(race) = &self.stage else {
            let attempt = self.attempt.as_ref().filter(|_| self.stage.is_dialing())?;
            return Some(attempt.may_race_since? + ATTEMPT_DELAY);
        };
        let next_start = self.route.has_next_address().then_some(race.next_start);
        let deadlines =
            (race.runners.iter()).filter_map(|runner| runner.deadline(self.connect_timeout));
        deadlines.chain(next_start).min()
    }

    /// Makes the link's silent socket the first runner.
    pub(super) fn begin_race(&mut self, link: &mut Link) -> Result<(), Logged> {
        let attempt = self.attempt.as_mut().ok_or_else(|| invalid_state(link))?;
        let began = attempt.may_race_since.take();
        let began = began.ok_or_else(|| invalid_state(link))?;
        let mut race = Race {
            runners: Vec::new(),
            next_start: began,
        };
        let runner = Runner {
            address: attempt.address,
            socket: link.take_socket().ok_or_else(|| invalid_state(link))?,
            began,
            is_hasty: attempt.haste.is_some(),
        };
        race.add(runner).map_err(|error| link.fail(error))?;
        // The error log already has this address's prefix.
        link.fail(Error::Silent);
        self.deadline = None;
        self.enter(Stage::Racing(race), link);
        Ok(())
    }

    pub(super) fn step_race(&mut self, link: &mut Link) -> Result<Step, Logged> {
        loop {
            let Stage::Racing(race) = &mut self.stage else {
                return Err(invalid_state(link));
            };
            if let Some((index, outcome)) = race.first_finished(self.connect_timeout) {
                let runner = race.runners.remove(index);
                race.next_start = Instant::now();
                match outcome {
                    Ok(()) => return self.win_race(runner, link),
                    Err(error) => self.fail_runner(&runner.address, runner.began, error, link),
                }
            } else if race.next_start <= Instant::now()
                && let Some(address) = self.route.next_address()
            {
                let began = Instant::now();
                let is_hasty = Endpoint::at(&address).was_just_silent();
                let added = dial::open(&address, &self.config).and_then(|(socket, _)| {
                    race.add(Runner {
                        address,
                        socket,
                        began,
                        is_hasty,
                    })
                });
                if let Err(error) = added {
                    race.next_start = began;
                    self.fail_runner(&address, began, error, link);
                }
            } else if race.runners.is_empty() {
                return Ok(Step::Enter(Stage::NextAddress));
            } else {
                return Ok(Step::Stay(Wait::Ready(Interest::Write)));
            }
        }
    }

    fn fail_runner(
        &mut self,
        address: &SocketAddress,
        began: Instant,
        error: Error,
        link: &mut Link,
    ) {
        let finding = Finding::of(&error);
        self.note_finding(finding);
        Endpoint::at(address).note(finding, &self.config);
        self.resume_record(began, link);
        self.ip.set(address);
        if let Some(host) = self.route.host() {
            link.log_error_prefix(ErrorPrefix(host, self.ip.as_c_str()));
        }
        link.fail(error);
        self.write_event(Outcome::Failed, Some(address), link);
    }

    fn win_race(&mut self, winner: Runner, link: &mut Link) -> Result<Step, Logged> {
        if let Stage::Racing(race) = &self.stage {
            for loser in race.runners.iter().rev() {
                if loser.began < winner.began {
                    Endpoint::at(&loser.address).note_failure();
                }
                // The winner may yet turn out to be full.
                self.route
                    .put_back(loser.address)
                    .map_err(|error| link.fail(error))?;
            }
        }
        self.record_end_of_race(Outcome::Abandoned, link);
        self.resume_record(winner.began, link);
        self.start_clock_at(winner.began);
        self.begin_attempt(winner.address).connected_socket = Some(winner.socket);
        Ok(Step::redial())
    }

    /// Notes the silence of a race that the caller has dropped.
    pub(super) fn conclude_abandoned_race(&self) {
        let Stage::Racing(race) = &self.stage else {
            return;
        };
        for runner in &race.runners {
            if runner.began.elapsed() >= ATTEMPT_DELAY && runner.has_connected() == Ok(false) {
                Endpoint::at(&runner.address).note(Finding::Silent, &self.config);
            }
        }
        if !self.route.has_next_address() {
            self.remember_host_failure();
        }
    }

    /// Closes the runners that are left, with an event for each.
    pub(super) fn record_end_of_race(&mut self, outcome: Outcome, link: &mut Link) {
        let Stage::Racing(race) = &mut self.stage else {
            return;
        };
        for runner in std::mem::take(&mut race.runners) {
            self.resume_record(runner.began, link);
            self.write_event(outcome, Some(&runner.address), link);
        }
    }

    fn resume_record(&mut self, began: Instant, link: &mut Link) {
        if let Some(record) = &mut self.record {
            record.restart_tcp(began);
            take_reason(link);
        }
    }
}
