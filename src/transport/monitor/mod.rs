//! Follows a channel's reads, writes and waits, for the timeouts and the log. It counts bytes
//! and never looks at them: the layer above says whether the server owes a reply.

mod cancel;
mod clocks;
mod stopwatch;
mod timeout;
mod watch;
mod watchdog;

use std::os::fd::RawFd;

pub(crate) use cancel::{Cancel, Cancelled};
pub(crate) use stopwatch::{Stamp, Stopwatch};
pub(crate) use timeout::{Expiry, Limits, Running, Timeouts};

use crate::protocol::Turn;
use crate::sys::errno::Errno;
use crate::sys::socket_probe::SocketProbe;

pub(crate) struct Monitor {
    pub(crate) sent: u64,
    pub(crate) received: u64,
    pub(crate) stopwatch: Option<Stopwatch>,
    pub(crate) timeouts: Option<Timeouts>,
    socket: SocketProbe,
    turn: Turn,
    running: Option<Running>,
    /// The socket did not take all of the last write.
    is_write_blocked: bool,
    has_moved: bool,
    is_lost: bool,
}

impl Monitor {
    /// `unparsed` bytes have been read already.
    pub(crate) fn new(socket: RawFd, unparsed: usize, is_timed: bool) -> Result<Self, Errno> {
        let socket = SocketProbe::new(socket)?;
        Ok(Self {
            sent: 0,
            received: unparsed as u64,
            stopwatch: is_timed.then(|| Stopwatch::new(socket)),
            timeouts: None,
            socket,
            turn: Turn::Client,
            running: None,
            is_write_blocked: false,
            has_moved: false,
            is_lost: false,
        })
    }

    pub(crate) fn start_timeouts(
        &mut self,
        limits: Limits,
        cancel: Box<dyn Cancel>,
    ) -> Result<(), Errno> {
        self.timeouts = Some(Timeouts::new(self.socket, limits, cancel)?);
        self.update(false);
        Ok(())
    }

    /// Whether there has been a transfer since the last [`Self::expect`].
    pub(crate) fn has_moved(&self) -> bool {
        self.has_moved
    }

    pub(crate) fn expect(&mut self, turn: Turn, running: Option<Running>) {
        (self.turn, self.running, self.has_moved) = (turn, running, false);
        self.update(false);
    }

    /// The application is about to get rows.
    pub(crate) fn on_handout(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_handout();
        }
    }

    /// A read may bring only a part of an encrypted record, so `has_moved` can hold with a `count` of
    /// 0. `has_backlog` says that it has probably left bytes in the socket.
    pub(super) fn on_read(&mut self, count: usize, has_moved: bool, has_backlog: bool) {
        self.received += count as u64;
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_read((count > 0).then_some(self.received), has_backlog);
        }
        if count > 0 {
            // The reply may be complete, so the clock stops until the layer above has looked.
            if self.turn == Turn::Server {
                self.turn = Turn::Client;
            }
            self.running = self.running.filter(|running| running.is_alone);
            self.has_moved = true;
        }
        if has_moved {
            self.update(true);
        }
    }

    pub(super) fn on_write(&mut self, count: usize, is_blocked: bool) {
        // A server that has stopped must not be kept alive by further commands, which the kernel
        // goes on accepting for a long time.
        let is_progress = self.is_write_blocked || self.turn != Turn::Server;
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_write(self.received);
        }
        if let Some(timeouts) = &mut self.timeouts {
            timeouts.on_write(count);
        }
        self.sent += count as u64;
        (self.is_write_blocked, self.has_moved) = (is_blocked, true);
        self.update(count > 0 && is_progress);
    }

    pub(super) fn before_wait(&mut self) -> Result<(), Expiry> {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.before_wait();
        }
        self.timeouts.as_ref().map_or(Ok(()), Timeouts::follow_fork)
    }

    /// Comes before the socket is closed.
    pub(super) fn on_loss(&mut self) {
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.on_loss();
        }
        (self.timeouts, self.is_lost) = (None, true);
        self.update(false);
    }

    fn update(&mut self, has_progressed: bool) {
        if let Some(timeouts) = &mut self.timeouts {
            timeouts.update(
                self.turn,
                self.running,
                self.is_write_blocked,
                has_progressed,
            );
        }
        if let Some(stopwatch) = &mut self.stopwatch {
            stopwatch.is_servers_turn =
                !self.is_lost && is_waiting(self.turn, self.is_write_blocked);
        }
    }
}

/// Whether the connection waits for the server.
fn is_waiting(turn: Turn, is_write_blocked: bool) -> bool {
    turn == Turn::Server || is_write_blocked && turn != Turn::Nobody
}
