//! Follows a channel's reads, writes and waits, for the reply timeout and the log. It counts bytes
//! and never looks at them: the layer above says whether the server owes a reply.

mod stopwatch;
mod timeout;
mod watchdog;

use std::os::fd::RawFd;
use std::time::Duration;

pub(crate) use stopwatch::{Stamp, Stopwatch};

use self::timeout::Timeout;
use super::StreamError;
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::socket_probe::SocketProbe;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Expecting {
    Nothing,
    Reply,
    /// The peer may neither read nor write for any time.
    Stream,
}

#[derive(Debug)]
pub(crate) struct Monitor {
    pub(crate) sent: u64,
    pub(crate) received: u64,
    pub(crate) stopwatch: Option<Stopwatch>,
    timeout: Option<Timeout>,
    expecting: Expecting,
    /// The socket did not take all of the last write.
    is_write_blocked: bool,
    has_moved: bool,
    is_lost: bool,
}

impl Monitor {
    /// `unparsed` bytes have been read already.
    pub(crate) fn new(
        socket: RawFd,
        unparsed: usize,
        limit: Option<Duration>,
        is_timed: bool,
    ) -> Result<Self, Errno> {
        let socket = SocketProbe::new(socket)?;
        Ok(Self {
            sent: 0,
            received: unparsed as u64,
            stopwatch: is_timed.then(|| Stopwatch::new(socket)),
            timeout: limit.map(|limit| Timeout::new(socket, limit)).transpose()?,
            expecting: Expecting::Nothing,
            is_write_blocked: false,
            has_moved: false,
            is_lost: false,
        })
    }

    /// Whether there has been a transfer since the last [`Self::expect`].
    pub(crate) fn has_moved(&self) -> bool {
        self.has_moved
    }

    pub(crate) fn expect(&mut self, expecting: Expecting) {
        (self.expecting, self.has_moved) = (expecting, false);
        self.update(false);
    }

    /// The application is about to get rows.
    pub(crate) fn on_handout(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_handout();
        }
    }

    /// The error to report in place of any other, once the timeout has ended the connection.
    pub(super) fn timeout(&self) -> Option<StreamError> {
        self.timeout.as_ref()?.error()
    }

    /// `has_backlog` says that the read has probably left bytes in the socket.
    pub(super) fn on_read(&mut self, count: usize, has_backlog: bool) {
        self.received += count as u64;
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_read((count > 0).then_some(self.received), has_backlog);
        }
        if count > 0 {
            // The reply may be complete, so the clock stops until the layer above has looked.
            if self.expecting == Expecting::Reply {
                self.expecting = Expecting::Nothing;
            }
            self.has_moved = true;
            self.update(true);
        }
    }

    pub(super) fn on_write(&mut self, count: usize, is_blocked: bool) {
        // A server that has stopped must not be kept alive by further commands, which the kernel
        // goes on accepting for a long time.
        let is_progress = self.is_write_blocked || self.expecting != Expecting::Reply;
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_write(self.received);
        }
        self.sent += count as u64;
        (self.is_write_blocked, self.has_moved) = (is_blocked, true);
        self.update(count > 0 && is_progress);
    }

    pub(super) fn before_wait(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.before_wait();
        }
    }

    /// Comes before the socket is closed.
    pub(super) fn on_loss(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_loss();
        }
        (self.timeout, self.is_lost) = (None, true);
        self.update(false);
    }

    fn update(&mut self, has_progressed: bool) {
        let awaited = match self.expecting {
            _ if self.is_lost => None,
            Expecting::Stream => None,
            _ if self.is_write_blocked => Some(Interest::Either),
            Expecting::Reply => Some(Interest::Read),
            Expecting::Nothing => None,
        };
        if let Some(timeout) = &mut self.timeout {
            timeout.update(has_progressed, awaited);
        }
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.is_servers_turn = awaited.is_some();
        }
    }
}
