//! The server writes a long reply 8 kB at a time, and a wake-up costs more than parsing that much.
//! So once a reply is streaming, we pause and let a larger batch gather in the socket.
//!
//! A pause is a plain sleep. Unlike `SO_RCVLOWAT`, it works on Unix-domain sockets, and leaves
//! nothing on the socket that a `longjmp` could fail to undo.

use std::time::{Duration, Instant};

use crate::sys::socket::Socket;

/// What a pause aims to let gather, and the most that it may.
const BATCH: u32 = 256 * 1024;
const LARGEST_BATCH: u32 = BATCH / 2 * 3;
/// The kernel's timer slack is 50 µs, so a shorter pause cannot be kept.
pub(in super::super) const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
/// A pause ends about this late, as an idle core also needs time to wake.
const OVERSLEEP: Duration = Duration::from_micros(100);
const LONGEST_PAUSE: Duration = Duration::from_micros(750);
/// The reply may end during a pause. That delay is at most this part of the time that it has taken.
const DELAY_DIVISOR: u32 = 16;
/// A reply is streaming after this many waits in a row that were closer than a third of the longest
/// pause.
const QUICK_WAITS: u32 = 4;
/// Linux's default size for the send buffer of a Unix-domain socket.
const DEFAULT_UNIX_BUFFER: u32 = 208 * 1024;

/// What can gather in a socket before the server blocks, whatever the size of its writes. A pause
/// that blocks it makes the reply look slow, and the next pause is longer still.
#[derive(Clone, Copy, Debug)]
pub(in super::super) struct Capacity {
    bytes: u32,
    /// The least time in which tiny writes, such as one for each notice, fill the socket.
    time: Duration,
}

impl Capacity {
    pub(in super::super) fn of(socket: &Socket) -> Self {
        if socket.is_unix() {
            // The sender's buffer holds the bytes. Ours has the same default size.
            Self::unix(socket.send_buffer_size().unwrap_or(0))
        } else {
            Self::tcp(socket.receive_buffer_size().unwrap_or(0))
        }
    }

    fn unix(buffer: u32) -> Self {
        // The program may have enlarged our buffer, but not the server's.
        let buffer = buffer.min(DEFAULT_UNIX_BUFFER);
        Self {
            // The kernel rounds each write up, so that one of 1.7 kB takes over 4 kB of the buffer.
            bytes: buffer / 8 * 3,
            // A write uses at least 768 bytes of the buffer. The server needs 1.5 µs for each.
            time: Duration::from_nanos(1500) * (buffer / 768),
        }
    }

    fn tcp(buffer: u32) -> Self {
        Self {
            // The kernel counts its own overhead in a buffer's size, and merges small writes.
            bytes: buffer / 2,
            time: Duration::MAX,
        }
    }
}

/// The pace of one reply.
#[derive(Debug, Default)]
pub(in super::super) enum Batching {
    #[default]
    Unread,
    /// Most replies end here, and never cause the clock to be read.
    WaitedOnce,
    Timed(Pace),
}

#[derive(Debug)]
pub(in super::super) struct Pace {
    start: Instant,
    /// The stream's byte count at the start.
    received_before: u64,
    last_wait: Instant,
    /// The stream's byte count at the last wait.
    received: u64,
    /// The last answer of `next_pause`. A very short one stands for the shortest pause, or none.
    last_pause: Option<Duration>,
    quick_waits: u32,
}

impl Batching {
    /// How long to pause, now that the socket has been emptied and the reply is not complete.
    /// `received` counts the bytes read from the stream, and `capacity` is that of its socket.
    ///
    /// Less than [`SHORTEST_PAUSE`] means that the batch may have gathered already. The caller then
    /// reads first, and makes the shortest pause only if the socket is still empty.
    pub(in super::super) fn next_pause(
        &mut self,
        received: u64,
        capacity: impl FnOnce() -> Capacity,
        clock: impl FnOnce() -> Instant,
    ) -> Option<Duration> {
        match self {
            Self::Unread => *self = Self::WaitedOnce,
            Self::WaitedOnce => *self = Self::Timed(Pace::new(received, clock())),
            Self::Timed(pace) => return pace.next_pause(received, capacity, clock()),
        }
        None
    }

    /// Nothing arrived during the pause, so the reply is no longer streaming.
    pub(in super::super) fn on_empty_pause(&mut self) {
        if let Self::Timed(pace) = self {
            (pace.last_pause, pace.quick_waits) = (None, 0);
        }
    }
}

impl Pace {
    fn new(received: u64, now: Instant) -> Self {
        Self {
            start: now,
            received_before: received,
            last_wait: now,
            received,
            last_pause: None,
            quick_waits: 0,
        }
    }

    fn next_pause(
        &mut self,
        received: u64,
        capacity: impl FnOnce() -> Capacity,
        now: Instant,
    ) -> Option<Duration> {
        let (cycle, bytes) = (now - self.last_wait, received.saturating_sub(self.received));
        (self.last_wait, self.received) = (now, received);
        let last_pause = self.last_pause.take();
        let is_quick = last_pause.is_some() || cycle < LONGEST_PAUSE / 3;
        self.quick_waits = if is_quick {
            QUICK_WAITS.min(self.quick_waits + 1)
        } else {
            0
        };
        let (elapsed, total) = (
            now - self.start,
            received.saturating_sub(self.received_before),
        );
        let longest_delay = LONGEST_PAUSE.min(elapsed / DELAY_DIVISOR);
        if self.quick_waits < QUICK_WAITS || longest_delay < SHORTEST_PAUSE {
            return None;
        }
        let capacity = capacity();
        if last_pause.is_some() && bytes >= capacity.bytes.into() {
            // The pause may have filled the socket, so the average pace is no longer to be trusted.
            *self = Self::new(received, now);
            return None;
        }
        // Bytes also gather while the caller works on the last batch, so that time is subtracted.
        let work = cycle.saturating_sub(last_pause.unwrap_or_default());
        // One small piece makes a fast reply look slow, so the limits use its average pace.
        let time_to_fill = time_to_gather(capacity.bytes, total, elapsed).min(capacity.time);
        // After a pause, `work` includes its oversleep. A third of the socket stays free, because
        // the next pause may end later still.
        let longest = (time_to_fill / 3 * 2)
            .saturating_sub(work.max(OVERSLEEP))
            .min(time_to_gather(LARGEST_BATCH, total, elapsed))
            .min(longest_delay);
        let pause = time_to_gather(BATCH, bytes, cycle)
            .saturating_sub(work)
            .min(longest);
        // A fast server loses time on each wake-up that it causes. So within the limits, too long a
        // pause is better than none. That pays in the COPY-out benchmarks.
        self.last_pause = (longest >= SHORTEST_PAUSE).then_some(pause);
        self.last_pause
    }
}

/// How long `wanted` bytes take to arrive, if `bytes` took `time`.
fn time_to_gather(wanted: u32, bytes: u64, time: Duration) -> Duration {
    let nanoseconds = time.as_nanos() * u128::from(wanted) / u128::from(bytes.max(1));
    Duration::from_nanos(nanoseconds.try_into().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests;
