//! Under `OXIPQ_FAILOVER`, dials a host's other addresses while the first is silent, and keeps the
//! first that answers, as RFC 8305 describes.

use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use super::attempt::Attempt;
use super::error::ErrorPrefix;
use super::record::{Outcome, take_reason};
use super::stage::{Stage, Step, Wait};
use super::{Connector, Error, dial, invalid_state, route};
use crate::link::Link;
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::errno::Errno;
use crate::sys::events::Epoll;
use crate::sys::memory::TryGrow;
use crate::sys::poll::{self, Interest};
use crate::sys::socket::Socket;

/// The RFC's Connection Attempt Delay.
pub(super) const ATTEMPT_DELAY: Duration = Duration::from_millis(250);

pub(super) struct Race {
    /// Watches every runner's socket.
    epoll: Epoll,
    /// The oldest comes first.
    runners: Vec<Runner>,
    next_start: Instant,
}

/// A socket that is connecting.
struct Runner {
    address: SocketAddress,
    socket: Socket,
    began: Instant,
}

impl AsRawFd for Race {
    fn as_raw_fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }
}

impl Race {
    fn add(&mut self, runner: Runner) -> Result<(), Error> {
        self.epoll
            .watch(runner.socket.as_raw_fd(), Interest::Write)
            .map_err(Error::Wait)?;
        self.next_start = runner.began + ATTEMPT_DELAY;
        Ok(self.runners.try_push(runner)?)
    }

    /// The position and outcome of the first runner that has connected or failed.
    fn first_finished(&self, timeout: Option<Duration>) -> Option<(usize, Result<(), Error>)> {
        self.runners.iter().enumerate().find_map(|(index, runner)| {
            let outcome = match runner.has_connected() {
                Ok(true) => Ok(()),
                Ok(false) if timeout.is_none_or(|limit| runner.began.elapsed() < limit) => {
                    return None;
                }
                Ok(false) => Err(Error::Timeout),
                Err(errno) => Err(Error::TcpConnect(errno)),
            };
            Some((index, outcome))
        })
    }
}

impl Runner {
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
        let timeout = race
            .runners
            .first()
            .zip(self.connect_timeout)
            .and_then(|(oldest, timeout)| oldest.began.checked_add(timeout));
        next_start.into_iter().chain(timeout).min()
    }

    /// Makes the link's silent socket the first runner. If epoll fails, there is no race.
    pub(super) fn begin_race(&mut self, link: &mut Link) -> Result<(), Logged> {
        let attempt = self.attempt.as_mut().ok_or_else(|| invalid_state(link))?;
        let (Some(began), Ok(epoll)) = (attempt.may_race_since.take(), Epoll::new()) else {
            return Ok(());
        };
        let mut race = Race {
            epoll,
            runners: Vec::new(),
            next_start: began,
        };
        let runner = Runner {
            address: attempt.address,
            socket: link.take_socket().ok_or_else(|| invalid_state(link))?,
            began,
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
                _ = race.epoll.forget(runner.socket.as_raw_fd());
                race.next_start = Instant::now();
                match outcome {
                    Ok(()) => return self.win_race(runner, link),
                    Err(error) => self.fail_runner(&runner.address, runner.began, error, link),
                }
            } else if race.next_start <= Instant::now()
                && let Some(address) = self.route.next_address()
            {
                let began = Instant::now();
                let added = dial::open(&address, &self.config).and_then(|(socket, _)| {
                    race.add(Runner {
                        address,
                        socket,
                        began,
                    })
                });
                if let Err(error) = added {
                    race.next_start = began;
                    self.fail_runner(&address, began, error, link);
                }
            } else if race.runners.is_empty() {
                return Ok(Step::Enter(Stage::NextAddress));
            } else {
                return Ok(Step::Stay(Wait::Ready(Interest::Read)));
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
        route::endpoint_at(address).note_failure();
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
                    route::endpoint_at(&loser.address).note_failure();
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
        let attempt = self
            .attempt
            .insert(Attempt::new(winner.address, &self.config));
        attempt.connected_socket = Some(winner.socket);
        Ok(Step::redial())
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
