//! Tells the time that a connection waits for the server from the time that its application takes.

use std::time::{Duration, Instant};

use crate::sys::fifo::Fifo;
use crate::sys::poll::Interest;
use crate::sys::socket_probe::SocketProbe;

/// A shorter pause between two reads may be our own parsing. The kernel's clock is no finer either.
const SHORTEST_DELAY: Duration = Duration::from_millis(10);
/// An idle connection keeps room for this many arrivals.
const IDLE_CAPACITY: usize = 32;

/// A reading of two clocks, in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Stamp {
    time: u64,
    /// Runs only while the server or the network holds things up.
    waited: u64,
}

impl Stamp {
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.time.saturating_sub(earlier.time))
    }

    pub(crate) fn waited_since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.waited.saturating_sub(earlier.waited))
    }
}

/// What ends an interval.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Lap {
    /// Bytes have just been read.
    Read,
    /// The connection is lost. That makes the socket ready, although no input has waited.
    Loss,
    /// Anything else. Input that has arrived is still in the socket.
    Other,
}

#[derive(Debug)]
pub(crate) struct Stopwatch {
    socket: SocketProbe,
    start: Instant,
    last: Stamp,
    /// A reply is due, or a write is blocked.
    pub(super) is_servers_turn: bool,
    /// The last read left bytes in the socket.
    has_backlog: bool,
    /// The application has had rows since the last lap.
    has_handed_out: bool,
    first_write: Option<(Stamp, u64)>,
    /// For each read that is not yet parsed: the bytes received in all, and when.
    arrivals: Fifo<(u64, Stamp)>,
}

impl Stopwatch {
    pub(super) fn new(socket: SocketProbe) -> Self {
        Self {
            socket,
            start: Instant::now(),
            last: Stamp::default(),
            is_servers_turn: false,
            has_backlog: false,
            has_handed_out: false,
            first_write: None,
            arrivals: Fifo::default(),
        }
    }

    /// The time of the first write since the last call, and the bytes received by then.
    pub(crate) fn take_first_write(&mut self) -> Option<(Stamp, u64)> {
        self.first_write.take()
    }

    /// When this many bytes had been received.
    pub(crate) fn arrival_of(&self, count: u64) -> Option<Stamp> {
        let arrivals = self.arrivals.as_slice();
        let index = arrivals.partition_point(|&(received, _)| received < count);
        Some(arrivals.get(index)?.1)
    }

    pub(crate) fn forget_arrivals_before(&mut self, count: u64) {
        while self
            .arrivals
            .first()
            .is_some_and(|(received, _)| received < count)
        {
            self.arrivals.pop();
        }
        self.arrivals.shrink_if_larger(IDLE_CAPACITY);
    }

    /// What follows is the application's time, however short.
    pub(crate) fn on_command_end(&mut self) -> Stamp {
        let now = self.lap(Lap::Other);
        self.on_handout();
        now
    }

    pub(super) fn on_handout(&mut self) {
        self.has_handed_out = true;
    }

    /// `received` is the new total, if anything came.
    pub(super) fn on_read(&mut self, received: Option<u64>, has_backlog: bool) {
        if let Some(received) = received {
            let now = self.lap(Lap::Read);
            // Without memory, these bytes count as part of the next read.
            _ = self.arrivals.push(&[(received, now)]);
        }
        self.has_backlog = has_backlog;
    }

    pub(super) fn on_write(&mut self, received: u64) {
        let now = self.lap(Lap::Other);
        self.first_write.get_or_insert((now, received));
    }

    pub(super) fn before_wait(&mut self) {
        self.lap(Lap::Other);
        self.has_backlog = false;
    }

    pub(super) fn on_loss(&mut self) {
        self.lap(Lap::Loss);
    }

    /// Gives the time since the last lap to the server or to the application.
    fn lap(&mut self, lap: Lap) -> Stamp {
        let now = self.start.elapsed().as_nanos() as u64;
        let interval = Duration::from_nanos(now - self.last.time);
        if self.is_servers_turn {
            let waited = interval.saturating_sub(self.unread_for(interval, lap));
            self.last.waited += waited.as_nanos() as u64;
        }
        (self.last.time, self.has_handed_out) = (now, false);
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
