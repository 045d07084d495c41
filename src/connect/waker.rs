//! The descriptor that `PQsocket` shows during a connect under `OXIPQ_ASYNC_CONNECT`. It wakes the
//! caller when the socket is ready, when a name has been looked up, and at `connect_timeout`.

use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use crate::sys::errno::Errno;
use crate::sys::events::{Epoll, Flag};
use crate::sys::poll::Interest;
use crate::sys::process::Process;
use crate::sys::shared_timer::SharedTimer;

pub(super) enum Waker {
    /// A caller's first wait is for writing, which an epoll descriptor would never satisfy.
    Writable(Flag),
    Watching(Watch),
}

pub(crate) struct Watch {
    epoll: Epoll,
    /// A forked child shares `epoll`, so only this process may change it. Nobody may once it
    /// watches a lookup, because both processes can then go on with the connect.
    owner: Option<Process>,
    watched: Option<RawFd>,
    timer: Option<SharedTimer>,
}

/// What the caller is to be woken for.
pub(super) struct Wakeup {
    pub(crate) fd: RawFd,
    pub(crate) interest: Interest,
    pub(super) is_lookup: bool,
    /// When to wake the caller if `fd` does not become ready.
    pub(crate) time: Option<RangeInclusive<Instant>>,
}

impl Waker {
    pub(crate) fn new() -> Result<Self, Errno> {
        Flag::new().map(Self::Writable)
    }

    /// Makes the descriptor readable at `wakeup`. It may be another descriptor afterwards. The old
    /// one is closed last, so that an event loop can tell the two apart by their numbers.
    pub(super) fn arm(&mut self, wakeup: &Wakeup) -> Result<(), Errno> {
        self.disarm()?;
        match self {
            Self::Watching(watch) if watch.may_change() => watch.arm(wakeup),
            _ => {
                let mut watch = Watch {
                    epoll: Epoll::new()?,
                    owner: Some(Process::current()),
                    watched: None,
                    timer: None,
                };
                watch.arm(wakeup)?;
                *self = Self::Watching(watch);
                Ok(())
            }
        }
    }

    /// Stops watching. This must come before a step, which may close the watched descriptor.
    pub(super) fn disarm(&mut self) -> Result<(), Errno> {
        if let Self::Watching(watch) = self
            && watch.may_change()
            && let Some(fd) = watch.watched.take()
        {
            watch.epoll.forget(fd)?;
            // Adding a timer again gives an edge-triggered caller a new event, if it is due.
            if let Some(timer) = &watch.timer {
                watch.epoll.forget(timer.as_raw_fd())?;
            }
        }
        Ok(())
    }
}

impl Watch {
    fn may_change(&self) -> bool {
        self.owner == Some(Process::current())
    }

    fn arm(&mut self, wakeup: &Wakeup) -> Result<(), Errno> {
        self.timer = wakeup
            .time
            .as_ref()
            .map(SharedTimer::due_within)
            .transpose()?;
        if let Some(timer) = &self.timer {
            self.epoll.watch(timer.as_raw_fd(), Interest::Read)?;
        }
        self.epoll.watch(wakeup.fd, wakeup.interest)?;
        self.watched = Some(wakeup.fd);
        if wakeup.is_lookup {
            self.owner = None;
        }
        Ok(())
    }
}

impl AsRawFd for Waker {
    fn as_raw_fd(&self) -> RawFd {
        match self {
            Self::Writable(flag) => flag.as_raw_fd(),
            Self::Watching(watch) => watch.epoll.as_raw_fd(),
        }
    }
}
