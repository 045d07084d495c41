//! The server writes a long reply 8 kB at a time, and a wake-up costs more than parsing that much.
//! So once a reply is streaming, we pause and let a larger batch gather in the socket.
//!
//! A pause is a plain sleep. Unlike `SO_RCVLOWAT`, it works on Unix-domain sockets, and leaves
//! nothing on the socket that a `longjmp` could fail to undo.

use std::time::{Duration, Instant};

use crate::sys::socket::Socket;

/// The kernel may add 50 µs to any sleep, so a shorter pause cannot be kept.
pub(in super::super) const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_micros(750);
/// The reply may end during a pause. That delay is at most this part of the time that it has taken.
const DELAY_DIVISOR: u32 = 16;
/// One small piece makes a fast reply look slow, and a long pause then blocks the server. So a
/// pause lets at most this much gather at the reply's average pace.
const LARGEST_BATCH: u32 = 384 * 1024;
/// A reply is streaming after this many waits in a row that were closer than a third of the longest
/// pause.
const QUICK_WAITS: u32 = 4;

/// What a pause lets gather in a socket.
#[derive(Clone, Copy)]
pub(in super::super) struct Batch {
    bytes: u32,
    /// Whether the socket holds much more, so that a pause may last longer than the batch needs.
    may_be_exceeded: bool,
}

impl Batch {
    /// A Unix-domain socket holds about 200 kB, so the server does not block.
    const UNIX: Self = Self {
        bytes: 128 * 1024,
        may_be_exceeded: false,
    };
    /// Without a pause, a fast server pays for waking us. The larger size and the longer pauses
    /// both pay in the COPY-out benchmarks.
    const TCP: Self = Self {
        bytes: 256 * 1024,
        may_be_exceeded: true,
    };

    pub(in super::super) fn for_socket(socket: &Socket) -> Self {
        if socket.is_unix() {
            Self::UNIX
        } else {
            Self::TCP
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
    last_pause: Option<Duration>,
    quick_waits: u32,
}

impl Batching {
    /// How long to pause for `batch`, now that the socket has been emptied and the reply is not
    /// complete. `received` counts the bytes read from the stream.
    ///
    /// Less than [`SHORTEST_PAUSE`] means that the batch may have gathered already. The caller then
    /// reads first, and makes the shortest pause only if the socket is still empty.
    pub(in super::super) fn next_pause(
        &mut self,
        batch: Batch,
        received: u64,
        clock: impl FnOnce() -> Instant,
    ) -> Option<Duration> {
        match self {
            Self::Unread => *self = Self::WaitedOnce,
            Self::WaitedOnce => *self = Self::Timed(Pace::new(received, clock())),
            Self::Timed(pace) => return pace.next_pause(batch, received, clock()),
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

    fn next_pause(&mut self, batch: Batch, received: u64, now: Instant) -> Option<Duration> {
        let (cycle, bytes) = (now - self.last_wait, received.saturating_sub(self.received));
        (self.last_wait, self.received) = (now, received);
        let is_quick = self.last_pause.is_some() || cycle < LONGEST_PAUSE / 3;
        self.quick_waits = if is_quick {
            QUICK_WAITS.min(self.quick_waits + 1)
        } else {
            0
        };
        // Bytes also gather while the caller works on the last batch, so that time is subtracted.
        let work = cycle.saturating_sub(self.last_pause.unwrap_or_default());
        let (elapsed, total) = (
            now - self.start,
            received.saturating_sub(self.received_before),
        );
        let longest = time_to_gather(LARGEST_BATCH, total, elapsed)
            .min(elapsed / DELAY_DIVISOR)
            .min(LONGEST_PAUSE);
        let pause = time_to_gather(batch.bytes, bytes, cycle)
            .saturating_sub(work)
            .min(longest);
        let allowed = if batch.may_be_exceeded {
            longest
        } else {
            pause
        };
        self.last_pause =
            (self.quick_waits == QUICK_WAITS && allowed >= SHORTEST_PAUSE).then_some(pause);
        self.last_pause
    }
}

/// How long `wanted` bytes take to arrive, if `bytes` took `time`.
fn time_to_gather(wanted: u32, bytes: u64, time: Duration) -> Duration {
    let nanoseconds = time.as_nanos() * u128::from(wanted) / u128::from(bytes.max(1));
    Duration::from_nanos(nanoseconds.try_into().unwrap_or(u64::MAX))
}

#[cfg(test)]
mod tests {
    use super::*;

    const BATCHES: [Batch; 2] = [Batch::UNIX, Batch::TCP];

    struct Reading {
        wake_ups: u64,
        pauses: u64,
        /// How long after its arrival the last piece was read.
        delay: Duration,
    }

    /// Reads a reply of `count` pieces of `size` bytes, which arrive `interval` microseconds apart.
    fn read(batch: Batch, count: u64, size: u64, interval: u64) -> Reading {
        let (start, mut batching) = (Instant::now(), Batching::default());
        let (mut now, mut pieces, mut wake_ups, mut pauses) = (0, 0, 0, 0);
        while pieces < count {
            let clock = start + Duration::from_micros(now);
            if let Some(pause) = batching.next_pause(batch, pieces * size, || clock) {
                now += pause.max(SHORTEST_PAUSE).as_micros() as u64;
                (wake_ups, pauses) = (wake_ups + 1, pauses + 1);
                if now / interval == pieces {
                    batching.on_empty_pause();
                }
            }
            if now / interval == pieces {
                now = (pieces + 1) * interval;
                wake_ups += 1;
            }
            pieces = now / interval;
        }
        let delay = Duration::from_micros(now - count * interval);
        Reading {
            wake_ups,
            pauses,
            delay,
        }
    }

    #[test]
    fn a_long_reply_is_read_in_batches() {
        for interval in [10, 20, 40] {
            let wake_ups = read(Batch::UNIX, 10_000, 8192, interval).wake_ups;
            assert!((10_000 / 17..10_000 / 12).contains(&wake_ups), "{wake_ups}");
        }
    }

    #[test]
    fn a_fast_reply_over_tcp_is_read_in_larger_batches() {
        let [tcp, unix] = [libc::AF_INET, libc::AF_UNIX].map(|family| {
            let batch = Batch::for_socket(&Socket::open(family).unwrap());
            read(batch, 10_000, 64 * 1024, 20)
        });
        assert!(
            (10_000 / 5..10_000 / 3).contains(&tcp.wake_ups),
            "{}",
            tcp.wake_ups
        );
        assert_eq!(unix.pauses, 0);
    }

    #[test]
    fn the_end_of_a_reply_is_late_by_a_small_part_of_its_time() {
        for (count, interval) in (1..400).flat_map(|count| [(count, 10), (count, 100)]) {
            let limit = Duration::from_micros(count * interval / 16).min(LONGEST_PAUSE);
            for batch in BATCHES {
                assert!(read(batch, count, 8192, interval).delay <= limit);
            }
        }
    }

    #[test]
    fn short_and_slow_replies_are_read_at_once() {
        for batch in BATCHES {
            assert_eq!(read(batch, 25, 8192, 20).pauses, 0);
            assert_eq!(read(batch, 1000, 100, 300).pauses, 0);
        }
    }

    #[test]
    fn large_pieces_are_waited_for_only_where_they_cannot_block_the_server() {
        assert_eq!(read(Batch::UNIX, 1000, 128 * 1024, 60).pauses, 0);
        assert!(read(Batch::TCP, 1000, 256 * 1024, 45).pauses > 800);
        assert_eq!(read(Batch::TCP, 1000, 512 * 1024, 45).pauses, 0);
    }

    #[test]
    fn a_small_piece_does_not_stall_a_fast_reply() {
        for batch in BATCHES {
            let (start, mut batching) = (Instant::now(), Batching::default());
            let (mut now, mut received) = (start, 0);
            // 4 kB a microsecond, in rows of 400 kB that each end with a few bytes of their own.
            for (bytes, micros) in [(400 * 1024, 95), (5, 5)].repeat(1000) {
                now += Duration::from_micros(micros);
                received += bytes;
                let pause = batching
                    .next_pause(batch, received, || now)
                    .unwrap_or_default();
                assert!(pause <= Duration::from_micros(100), "{pause:?}");
            }
        }
    }
}
