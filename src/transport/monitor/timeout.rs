//! One connection's side of the reply timeout and the query timeout.

use std::mem;
use std::time::Duration;

use super::cancel::Cancel;
use super::clocks::{NEVER, Nanos, Run, Verdict, Wait, Word, nanos};
use super::watch::Watch;
use super::watchdog;
use crate::protocol::Turn;
use crate::sys::clock;
use crate::sys::errno::Errno;
use crate::sys::memory::{Arc, try_share};
use crate::sys::socket_probe::SocketProbe;
use crate::transport::Stream;

/// TCP sends this much at once, without waiting for the peer.
const FIRST_FLIGHT: u64 = 8 * 1024;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) reply: Option<Duration>,
    pub(crate) query: Option<Duration>,
}

/// The command that the server is running.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Running {
    /// Differs from that of every other command.
    pub(crate) number: u64,
    /// See [`Run::is_alone`].
    pub(crate) is_alone: bool,
}

/// Why a timeout has ended the connection. Each begins as stock's message for `tcp_user_timeout`
/// does, which pools take for a lost connection. The limits are kept as numbers, which are smaller.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Expiry {
    #[error(
        "{TIMED_OUT}\n\
         \tThe server was silent for {limit:?}, the limit set by OXIPQ_REPLY_TIMEOUT or oxipq_reply_timeout.\n\
         \t{MAY_RUN}",
        limit = Duration::from_nanos(*.0)
    )]
    Silent(Nanos),
    #[error(
        "{TIMED_OUT}\n\
         \tA command ran for {limit:?}, {QUERY_LIMIT}\n\
         \tThe request to cancel it went unanswered.\n\
         \t{MAY_RUN}",
        limit = Duration::from_nanos(*.0)
    )]
    CancelUnanswered(Nanos),
    #[error(
        "{TIMED_OUT}\n\
         \tA command ran for {limit:?}, {QUERY_LIMIT}\n\
         \tNo thread could be started to cancel it.\n\
         \t{MAY_RUN}",
        limit = Duration::from_nanos(*.0)
    )]
    NoThreadToCancel(Nanos),
    #[error(
        "could not receive data from server: could not start the thread for {0} since a fork: {1}"
    )]
    NoWatchdog(Variable, Errno),
}

const TIMED_OUT: &str = "could not receive data from server: Connection timed out";
const QUERY_LIMIT: &str = "the limit set by OXIPQ_QUERY_TIMEOUT or oxipq_query_timeout.";
const MAY_RUN: &str = "The connection is closed, but the server may still run the command.";

/// A setting that needs the watchdog.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Variable {
    #[error("OXIPQ_REPLY_TIMEOUT")]
    Reply,
    #[error("OXIPQ_QUERY_TIMEOUT")]
    Query,
}

impl Limits {
    /// `None` if neither limit is set.
    pub(crate) fn variable(self) -> Option<Variable> {
        let reply = self.reply.map(|_| Variable::Reply);
        reply.or(self.query.map(|_| Variable::Query))
    }
}

pub(crate) struct Timeouts {
    watch: Arc<Watch>,
    /// As this process last published them. It publishes only a change, so a process that another
    /// has left behind publishes nothing.
    wait: Option<Wait>,
    run: Option<Run>,
    /// The last command that was running, and since when.
    started: Option<(u64, Nanos)>,
    is_in_copy: bool,
    /// What has been written since every command was last answered.
    written: u64,
    cancels_seen: u64,
}

impl Timeouts {
    pub(super) fn new(
        socket: SocketProbe,
        limits: Limits,
        cancel: Box<dyn Cancel>,
    ) -> Result<Self, Errno> {
        let watch = Watch::new(socket, limits, cancel).and_then(try_share)?;
        watchdog::add(&watch)?;
        Ok(Self {
            watch,
            wait: None,
            run: None,
            started: None,
            is_in_copy: false,
            written: 0,
            cancels_seen: 0,
        })
    }

    pub(super) fn on_write(&mut self, count: usize) {
        self.written += count as u64;
    }

    pub(crate) fn on_all_answered(&mut self) {
        self.written = 0;
    }

    /// `has_progressed` restarts the reply timeout.
    pub(super) fn update(
        &mut self,
        turn: Turn,
        running: Option<Running>,
        is_write_blocked: bool,
        has_progressed: bool,
    ) {
        let watch = &*self.watch;
        self.is_in_copy = turn == Turn::CopyIn;
        let wait = match self.wait {
            _ if !super::is_waiting(turn, is_write_blocked) => None,
            Some(wait) if !has_progressed && wait.is_write_blocked() == is_write_blocked => {
                Some(wait)
            }
            _ => {
                let is_upload = is_write_blocked || self.written > FIRST_FLIGHT;
                let is_alone = running.is_some_and(|running| running.is_alone);
                Some(Wait::new(
                    clock::nanos(),
                    is_write_blocked,
                    is_upload,
                    is_alone,
                ))
            }
        };
        let run = match (running, wait) {
            _ if watch.limits.query.is_none() => None,
            (Some(Running { number, is_alone }), _) => {
                let started = self.started.filter(|&(known, _)| known == number);
                let started = started.unwrap_or_else(|| (number, clock::nanos()));
                Some(Run::new(self.started.insert(started).1, is_alone))
            }
            // A server that has stopped reading is stuck in a command that we cannot name.
            (None, Some(wait)) if is_write_blocked => Some(Run::new(wait.since(), false)),
            (None, _) => None,
        };
        let mut due = NEVER;
        if mem::replace(&mut self.wait, wait) != wait {
            watch.clocks.set(Word::Wait, wait.map_or(0, |wait| wait.0));
            due = wait.map_or(NEVER, |wait| watch.first_look_at(wait));
        }
        if mem::replace(&mut self.run, run) != run {
            watch.clocks.set(Word::Run, run.map_or(0, |run| run.0));
            due = due.min(run.map_or(NEVER, |run| watch.deadline_of(run)));
        }
        watchdog::look_by(watch, due);
    }

    /// A forked child that carries on with a command needs a watchdog of its own.
    pub(crate) fn follow_fork(&self) -> Result<(), Expiry> {
        match self.wait.is_some() || self.run.is_some() {
            true => self.need_watchdog(),
            false => Ok(()),
        }
    }

    fn need_watchdog(&self) -> Result<(), Expiry> {
        let variable = || self.watch.limits.variable().unwrap_or(Variable::Reply);
        watchdog::add(&self.watch).map_err(|errno| Expiry::NoWatchdog(variable(), errno))
    }

    /// The error to report in place of any other, once the watchdog has ended the connection.
    pub(crate) fn expiry(&self) -> Option<Expiry> {
        let Watch { clocks, limits, .. } = &*self.watch;
        if clocks.get(Word::ClosesAt) == 0 {
            return None;
        }
        let limit = |limit: Option<Duration>| limit.map_or(0, nanos);
        Some(match clocks.get(Word::Verdict) {
            code if code == Verdict::Silent as u64 => Expiry::Silent(limit(limits.reply)),
            code if code == Verdict::CancelUnanswered as u64 => {
                Expiry::CancelUnanswered(limit(limits.query))
            }
            _ => Expiry::NoThreadToCancel(limit(limits.query)),
        })
    }

    /// False in the moment that a cancel gets before the connection is closed.
    pub(crate) fn may_read(&self) -> Result<bool, Expiry> {
        match self.expiry() {
            None => self.follow_fork().map(|()| true),
            Some(_) if clock::nanos() < self.watch.clocks.get(Word::ClosesAt) => Ok(false),
            Some(expiry) => Err(expiry),
        }
    }

    /// False while a cancel could hit what is written.
    pub(crate) fn may_write(&self) -> Result<bool, Expiry> {
        self.need_watchdog()?;
        if !self.is_clear_to_write()? {
            return Ok(false);
        }
        if self.watch.limits.query.is_some() && !self.is_in_copy {
            self.watch.clocks.set(Word::WrittenAt, clock::nanos());
            return self.is_clear_to_write();
        }
        Ok(true)
    }

    fn is_clear_to_write(&self) -> Result<bool, Expiry> {
        let Watch { clocks, limits, .. } = &*self.watch;
        if clocks.get(Word::Verdict) != 0 {
            return self.may_read().map(|_| false);
        }
        match (clocks.get(Word::CancelEndsAt), clocks.get(Word::HeldUntil)) {
            (0, 0) => Ok(true),
            (0, until) => Ok(until <= clock::nanos()),
            (end, _) if clock::nanos() < end => Ok(false),
            // The request may still be on its way.
            _ => Err(Expiry::CancelUnanswered(limits.query.map_or(0, nanos))),
        }
    }

    /// Whether the server is sure to send more, or the watchdog to shut the socket down.
    pub(crate) fn is_waiting(&self) -> bool {
        self.wait.is_some_and(|wait| !wait.is_write_blocked())
    }

    /// The query timeout, if it has begun a cancel since the last call.
    pub(crate) fn take_cancel(&mut self) -> Option<Duration> {
        let cancels = self.watch.clocks.get(Word::Cancels);
        let is_new = mem::replace(&mut self.cancels_seen, cancels) != cancels;
        self.watch.limits.query.filter(|_| is_new)
    }

    /// Stops the clocks for good. True if no cancel is outstanding and no verdict has been passed.
    pub(crate) fn stop(&self) -> bool {
        let clocks = &self.watch.clocks;
        // A child that has put another file in the socket's place leaves its parent's command alone.
        if (self.wait.is_some() || self.run.is_some()) && self.watch.socket.is_current() {
            clocks.set(Word::Wait, 0);
            clocks.set(Word::Run, 0);
        }
        clocks.get(Word::CancelEndsAt) == 0 && clocks.get(Word::Verdict) == 0
    }

    /// Takes the stream of a lost connection, if a cancel needs it to stay open.
    pub(crate) fn keep_for_cancel(&self, stream: &mut Option<Stream>) {
        self.watch.canceller.keep(stream);
    }
}

impl Drop for Timeouts {
    fn drop(&mut self) {
        watchdog::remove(&self.watch);
    }
}
