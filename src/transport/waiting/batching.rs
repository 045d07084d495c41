//! The server writes a long reply 8 kB at a time, and a wake-up costs more than parsing that much.
//! So once a reply is streaming, we pause and let a larger batch gather in the socket.
//!
//! A pause is a plain sleep. Unlike `SO_RCVLOWAT`, it works on Unix-domain sockets, and leaves
//! nothing on the socket that a `longjmp` could fail to undo.

use std::time::{Duration, Instant};

use crate::sys::socket::Socket;

/// What a pause lets gather, if the socket has the room.
const BATCH: u32 = 256 * 1024;
/// The kernel may add 50 µs to any sleep, so a shorter pause cannot be kept.
pub(in super::super) const SHORTEST_PAUSE: Duration = Duration::from_micros(50);
const LONGEST_PAUSE: Duration = Duration::from_micros(750);
/// The reply may end during a pause. That delay is at most this part of the time that it has taken.
const DELAY_DIVISOR: u32 = 16;
/// A reply is streaming after this many waits in a row that were closer than a third of the longest
/// pause.
const QUICK_WAITS: u32 = 4;

/// How many bytes can gather in `socket` without blocking the server. A pause that blocks it makes
/// the reply look slow, and the next pause is longer still.
pub(in super::super) fn room_in(socket: &Socket) -> u32 {
    if socket.is_unix() {
        // The sender's buffer holds the bytes. Ours has the same default size.
        (socket.send_buffer_size().unwrap_or(0) / 5 * 3).min(BATCH / 2)
    } else {
        // The kernel counts its own overhead in a buffer's size, and that can be over half of it.
        socket.receive_buffer_size().unwrap_or(0) / 3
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
    /// `received` counts the bytes read from the stream, and `room` asks for [`room_in`] its socket.
    ///
    /// Less than [`SHORTEST_PAUSE`] means that the batch may have gathered already. The caller then
    /// reads first, and makes the shortest pause only if the socket is still empty.
    pub(in super::super) fn next_pause(
        &mut self,
        received: u64,
        room: impl FnOnce() -> u32,
        clock: impl FnOnce() -> Instant,
    ) -> Option<Duration> {
        match self {
            Self::Unread => *self = Self::WaitedOnce,
            Self::WaitedOnce => *self = Self::Timed(Pace::new(received, clock())),
            Self::Timed(pace) => return pace.next_pause(received, room, clock()),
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
        room: impl FnOnce() -> u32,
        now: Instant,
    ) -> Option<Duration> {
        let (cycle, bytes) = (now - self.last_wait, received.saturating_sub(self.received));
        (self.last_wait, self.received) = (now, received);
        let is_quick = self.last_pause.is_some() || cycle < LONGEST_PAUSE / 3;
        self.quick_waits = if is_quick {
            QUICK_WAITS.min(self.quick_waits + 1)
        } else {
            0
        };
        // Bytes also gather while the caller works on the last batch, so that time is subtracted.
        let work = cycle.saturating_sub(self.last_pause.take().unwrap_or_default());
        let (elapsed, total) = (
            now - self.start,
            received.saturating_sub(self.received_before),
        );
        let longest_delay = LONGEST_PAUSE.min(elapsed / DELAY_DIVISOR);
        if self.quick_waits < QUICK_WAITS || longest_delay < SHORTEST_PAUSE {
            return None;
        }
        let room = room();
        let batch = BATCH.min(room);
        // One small piece makes a fast reply look slow, and a long pause then blocks the server. So
        // a pause lets at most this much gather at the reply's average pace.
        let largest_batch = batch + batch / 2;
        let longest = time_to_gather(largest_batch, total, elapsed).min(longest_delay);
        let pause = time_to_gather(batch, bytes, cycle)
            .saturating_sub(work)
            .min(longest);
        // A fast server loses time on each wake-up that it causes. So with room to spare, too long
        // a pause is better than none. That pays in the COPY-out benchmarks.
        let may_round_up = room >= largest_batch && longest >= SHORTEST_PAUSE;
        self.last_pause = (pause >= SHORTEST_PAUSE || may_round_up).then_some(pause);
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

    const SMALL: u32 = 128 * 1024;
    const LARGE: u32 = 2 << 20;

    struct Reading {
        wake_ups: u64,
        pauses: u64,
        /// How long after its arrival the last piece was read.
        delay: Duration,
    }

    /// Reads a reply of `count` pieces of `size` bytes, which arrive `interval` microseconds apart.
    fn read(room: u32, count: u64, size: u64, interval: u64) -> Reading {
        let (start, mut batching) = (Instant::now(), Batching::default());
        let (mut now, mut pieces, mut wake_ups, mut pauses) = (0, 0, 0, 0);
        while pieces < count {
            let clock = start + Duration::from_micros(now);
            if let Some(pause) = batching.next_pause(pieces * size, || room, || clock) {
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
            let wake_ups = read(SMALL, 10_000, 8192, interval).wake_ups;
            assert!((10_000 / 17..10_000 / 12).contains(&wake_ups), "{wake_ups}");
        }
    }

    #[test]
    fn a_fast_reply_is_read_in_larger_batches_if_there_is_room() {
        let wake_ups = read(LARGE, 10_000, 64 * 1024, 20).wake_ups;
        assert!((10_000 / 5..10_000 / 3).contains(&wake_ups), "{wake_ups}");
        assert_eq!(read(SMALL, 10_000, 64 * 1024, 20).pauses, 0);
    }

    #[test]
    fn a_unix_socket_is_read_in_batches_unless_the_reply_is_fast() {
        let room = room_in(&Socket::open(libc::AF_UNIX).unwrap());
        assert!(read(room, 10_000, 8192, 20).pauses > 0);
        assert_eq!(read(room, 10_000, 64 * 1024, 20).pauses, 0);
    }

    #[test]
    fn the_end_of_a_reply_is_late_by_a_small_part_of_its_time() {
        for (count, interval) in (1..400).flat_map(|count| [(count, 10), (count, 100)]) {
            let limit = Duration::from_micros(count * interval / 16).min(LONGEST_PAUSE);
            for room in [SMALL, LARGE] {
                assert!(read(room, count, 8192, interval).delay <= limit);
            }
        }
    }

    #[test]
    fn short_and_slow_replies_are_read_at_once() {
        for room in [SMALL, LARGE] {
            assert_eq!(read(room, 25, 8192, 20).pauses, 0);
            assert_eq!(read(room, 1000, 100, 300).pauses, 0);
        }
    }

    #[test]
    fn large_pieces_are_waited_for_only_where_they_cannot_block_the_server() {
        assert_eq!(read(SMALL, 1000, 128 * 1024, 60).pauses, 0);
        assert!(read(LARGE, 1000, 256 * 1024, 45).pauses > 800);
        // At this pace even the shortest pause would gather more than the largest batch.
        assert_eq!(read(LARGE, 1000, 512 * 1024, 45).pauses, 0);
    }

    #[test]
    fn a_small_piece_does_not_stall_a_fast_reply() {
        for room in [SMALL, LARGE] {
            let (start, mut batching) = (Instant::now(), Batching::default());
            let (mut now, mut received) = (start, 0);
            // 4 kB a microsecond, in rows of 400 kB that each end with a few bytes of their own.
            for (bytes, micros) in [(400 * 1024, 95), (5, 5)].repeat(1000) {
                now += Duration::from_micros(micros);
                received += bytes;
                let pause = batching
                    .next_pause(received, || room, || now)
                    .unwrap_or_default();
                assert!(pause <= Duration::from_micros(100), "{pause:?}");
            }
        }
    }
}
