use std::iter::repeat_n;

use super::*;

fn unix() -> Capacity {
    Capacity::unix(DEFAULT_UNIX_BUFFER)
}

fn tcp() -> Capacity {
    Capacity::tcp(6 << 20)
}

#[derive(Debug, Default)]
struct Reading {
    wake_ups: u64,
    pauses: u64,
    /// How long after its arrival the last piece was read.
    delay: Duration,
    /// How long the server waited for room in the socket.
    blocked: Duration,
}

/// Reads a reply of `count` pieces of `size` bytes, which arrive `interval` microseconds apart.
fn read(capacity: Capacity, count: usize, size: u64, interval: u64) -> Reading {
    read_pieces(capacity, size, repeat_n(interval, count))
}

/// The server takes each of the `intervals` to make a piece, and stops while the socket is full.
fn read_pieces(capacity: Capacity, size: u64, intervals: impl Iterator<Item = u64>) -> Reading {
    let mut intervals = intervals.map(Duration::from_micros).peekable();
    let (mut batching, mut reading) = (Batching::default(), Reading::default());
    let mut now = Instant::now();
    let (mut written_at, mut received) = (now, 0);
    while let Some(&first) = intervals.peek() {
        if let Some(pause) = batching.next_pause(received, || capacity, || now) {
            now += pause.max(SHORTEST_PAUSE) + OVERSLEEP;
            reading.pauses += 1;
            reading.wake_ups += 1;
            if now < written_at + first {
                batching.on_empty_pause();
            }
        }
        if now < written_at + first {
            now = written_at + first;
            reading.wake_ups += 1;
        }
        let mut gathered = 0;
        while let Some(interval) = intervals.next_if(|&interval| written_at + interval <= now) {
            written_at += interval;
            if gathered >= capacity.bytes.into() {
                reading.blocked += now - written_at;
                written_at = now;
            }
            gathered += size;
        }
        received += gathered;
    }
    reading.delay = now - written_at;
    reading
}

#[test]
fn a_long_reply_is_read_in_batches() {
    for (capacity, interval, pieces) in [(tcp(), 10, 32), (tcp(), 20, 32), (unix(), 40, 6)] {
        let batch = 10_000 / read(capacity, 10_000, 8192, interval).wake_ups;
        assert!((pieces * 2 / 3..=pieces).contains(&batch), "{batch}");
    }
}

#[test]
fn a_fast_reply_is_read_in_larger_batches_if_there_is_room() {
    let wake_ups = read(tcp(), 10_000, 64 * 1024, 40).wake_ups;
    assert!((10_000 / 5..10_000 / 3).contains(&wake_ups), "{wake_ups}");
    assert_eq!(read(unix(), 10_000, 64 * 1024, 40).pauses, 0);
}

#[test]
fn a_unix_socket_is_read_in_batches_unless_the_reply_is_fast() {
    let capacity = Capacity::of(&Socket::open(libc::AF_UNIX).unwrap());
    assert!(read(capacity, 10_000, 8192, 40).pauses > 0);
    assert_eq!(read(capacity, 10_000, 8192, 5).pauses, 0);
}

#[test]
fn a_steady_reply_never_blocks_the_server() {
    for buffer in [32 << 10, 100 << 10, DEFAULT_UNIX_BUFFER, 1 << 20] {
        for capacity in [Capacity::unix(buffer), Capacity::tcp(buffer)] {
            for interval in 1..300 {
                let reading = read(capacity, 2000, 8192, interval);
                assert!(reading.blocked.is_zero(), "{capacity:?} {interval}");
            }
        }
    }
}

#[test]
fn a_reply_that_speeds_up_blocks_the_server_once() {
    for fast in 1..20 {
        let intervals = repeat_n(100, 5000).chain(repeat_n(fast, 5000));
        let reading = read_pieces(unix(), 8192, intervals);
        assert!(reading.blocked < LONGEST_PAUSE, "{fast} {reading:?}");
    }
}

#[test]
fn the_end_of_a_reply_is_late_by_a_small_part_of_its_time() {
    for (count, interval) in (1..400).flat_map(|count| [(count, 10), (count, 100)]) {
        let time = Duration::from_micros(count as u64 * interval);
        let limit = (time / 16).min(LONGEST_PAUSE) + OVERSLEEP;
        for capacity in [unix(), tcp()] {
            assert!(read(capacity, count, 8192, interval).delay <= limit);
        }
    }
}

#[test]
fn short_and_slow_replies_are_read_at_once() {
    for capacity in [unix(), tcp()] {
        assert_eq!(read(capacity, 25, 8192, 20).pauses, 0);
        assert_eq!(read(capacity, 1000, 100, 300).pauses, 0);
    }
}

#[test]
fn large_pieces_are_waited_for_only_where_they_cannot_block_the_server() {
    assert_eq!(read(unix(), 1000, 128 * 1024, 60).pauses, 0);
    let reading = read(tcp(), 1000, 256 * 1024, 45);
    assert!(reading.pauses * 10 > reading.wake_ups * 9, "{reading:?}");
    // At this pace even the shortest pause would gather more than the largest batch.
    assert_eq!(read(tcp(), 1000, 512 * 1024, 45).pauses, 0);
}

#[test]
fn a_small_piece_does_not_stall_a_fast_reply() {
    for capacity in [unix(), tcp()] {
        let mut batching = Batching::default();
        let (mut now, mut received) = (Instant::now(), 0);
        // 4 kB a microsecond, in rows of 400 kB that each end with a few bytes of their own.
        for (bytes, micros) in [(400 * 1024, 95), (5, 5)].repeat(1000) {
            now += Duration::from_micros(micros);
            received += bytes;
            let pause = batching.next_pause(received, || capacity, || now);
            assert!(pause <= Some(Duration::from_micros(100)), "{pause:?}");
        }
    }
}
