//! Tells the time that a connection waits for the server from the time that its application takes.

use std::mem;
use std::time::{Duration, Instant};

use crate::sys::poll::Interest;
use crate::sys::socket_probe::SocketProbe;

/// A shorter pause between two reads may be our own parsing. The kernel's clock is no finer either.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);

/// A reading of two clocks.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stamp {
    pub(super) time: Instant,
    /// Runs only while the server or the network holds things up.
    pub(super) waited: Duration,
}

/// What ends an interval.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Lap {
    /// Bytes have just been read.
    Read,
    /// The connection is lost. That makes the socket ready, although no input has waited.
    Loss,
    /// Anything else. Input that has arrived is still in the socket.
    Other,
}

#[derive(Debug)]
pub(super) struct Stopwatch {
    socket: SocketProbe,
    pub(super) last: Stamp,
    /// As of the last lap, a reply was due or a write was blocked.
    pub(super) is_servers_turn: bool,
    /// The last read left bytes in the socket.
    pub(super) has_backlog: bool,
    /// The application has had rows since the last lap.
    pub(super) has_handed_out: bool,
}

impl Stopwatch {
    pub(super) fn new(socket: SocketProbe) -> Self {
        Self {
            socket,
            last: Stamp {
                time: Instant::now(),
                waited: Duration::ZERO,
            },
            is_servers_turn: false,
            has_backlog: false,
            has_handed_out: false,
        }
    }

    /// Gives the time since the last lap to the server or to the application.
    pub(super) fn lap(&mut self, lap: Lap) -> Stamp {
        let now = Instant::now();
        let interval = now - mem::replace(&mut self.last.time, now);
        if self.is_servers_turn {
            self.last.waited += interval.saturating_sub(self.unread_for(interval, lap));
        }
        self.has_handed_out = false;
        self.last
    }

    /// How long, at the end of `interval`, input had been waiting for the application.
    fn unread_for(&self, interval: Duration, lap: Lap) -> Duration {
        let is_long = interval >= SHORTEST_DELAY;
        if self.has_backlog && (is_long || self.has_handed_out) {
            return interval;
        }
        // Only TCP knows when the input came. Otherwise a caller that reads is taken to have been
        // polling, and one that does something else to have been late all along.
        let unread_for = |otherwise| self.socket.time_since_arrival().unwrap_or(otherwise);
        match lap {
            Lap::Read if is_long => unread_for(Duration::ZERO),
            Lap::Other if is_long && self.socket.is_ready(Interest::Read) => unread_for(interval),
            _ => Duration::ZERO,
        }
    }
}
