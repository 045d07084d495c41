//! The send path against a simulated socket that takes any number of bytes, none included.

use std::collections::VecDeque;
use std::io::IoSlice;
use std::ops::Range;
use std::time::Instant;

use bytes::BufMut;
use proptest::collection::vec;
use proptest::prelude::*;

use super::{Channel, Flushed, Wait, WritePolicy};
use crate::protocol::frontend::{BindAndExecute, Bodyless, CopyData, Request};
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::socket::MAX_PARTS;
use crate::transport::{Outbox, StreamError, Transfer};

#[derive(Default)]
struct Socket {
    /// How much each write may take. Zero is EAGAIN; past the end there is no limit.
    allowances: VecDeque<usize>,
    fails_after: Option<usize>,
    received: Vec<u8>,
    /// Where the bytes lay when they were taken.
    sources: Vec<Range<*const u8>>,
    writes: usize,
    has_read_since_write: bool,
}

impl Transfer for Socket {
    fn read(&mut self, _: &mut impl BufMut) -> Result<usize, StreamError> {
        self.has_read_since_write = true;
        Ok(0)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        if self.fails_after == Some(self.writes) {
            return Err(StreamError::Closed);
        }
        self.writes += 1;
        self.has_read_since_write = false;
        let before = self.received.len();
        let mut allowance = self.allowances.pop_front().unwrap_or(usize::MAX);
        for part in parts.iter().take(MAX_PARTS) {
            let taken = &part[..part.len().min(allowance)];
            allowance -= taken.len();
            self.received.extend(taken);
            self.sources.push(taken.as_ptr_range());
        }
        Ok(self.received.len() - before)
    }
}

impl Wait for Socket {
    fn wait(&mut self, interest: Interest, _: Option<Instant>) -> Result<bool, Errno> {
        assert!(
            self.has_read_since_write,
            "waiting without reading deadlocks"
        );
        assert_eq!(interest, Interest::Either);
        Ok(true)
    }

    fn shut_down_output(&mut self) -> Result<(), Errno> {
        Ok(())
    }
}

fn channel(socket: Socket, threshold: usize, is_nonblocking: bool) -> Channel<Socket> {
    Channel {
        stream: Some(socket),
        outbox: Outbox::new(threshold),
        is_nonblocking,
        ..Channel::default()
    }
}

fn socket(channel: &Channel<Socket>) -> &Socket {
    channel.stream.as_ref().unwrap()
}

#[derive(Clone, Debug)]
enum Call {
    Row(usize),
    Query(Vec<Option<usize>>),
    Sync(WritePolicy),
    Flush,
}

fn any_call() -> impl Strategy<Value = Call> {
    let size = || prop_oneof![0..200usize, 1000..1050usize, 1050..9000usize];
    prop_oneof![
        size().prop_map(Call::Row),
        vec(prop::option::weighted(0.9, size()), 0..5).prop_map(Call::Query),
        Just(Call::Sync(WritePolicy::Now)),
        Just(Call::Sync(WritePolicy::WhenDue)),
        Just(Call::Flush),
    ]
}

fn any_allowances() -> impl Strategy<Value = VecDeque<usize>> {
    let allowance = prop_oneof![Just(0), 1..8usize, 8..12_000usize, Just(usize::MAX)];
    vec(allowance, 0..80).prop_map(VecDeque::from)
}

/// Frames a message by hand, so that the encoder is not its own judge.
fn framed(tag: u8, body: &[u8]) -> Vec<u8> {
    [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// An application that reuses one buffer for all its data, and wipes it after every call.
#[derive(Default)]
struct Caller {
    buffer: Vec<u8>,
    /// With a message for each row.
    expected: Vec<u8>,
    may_merge: bool,
}

impl Caller {
    fn fill(&mut self, len: usize) {
        let start = self.expected.len();
        self.buffer.clear();
        self.buffer
            .extend((start..start + len).map(|at| (at % 251 + 1) as u8));
    }

    fn make(&mut self, call: &Call, channel: &mut Channel<Socket>) -> Flushed {
        let flushed = match call {
            Call::Row(len) => {
                self.fill(*len);
                self.expected.extend(framed(b'd', &self.buffer));
                let (data, may_merge) = (&self.buffer[..], self.may_merge);
                send(channel, &CopyData { data, may_merge }, WritePolicy::WhenDue)
            }
            Call::Query(lens) => self.query(lens, channel),
            Call::Sync(write_policy) => {
                self.expected.extend(framed(b'S', b""));
                send(channel, &Bodyless::Sync, *write_policy)
            }
            Call::Flush => channel.flush().unwrap(),
        };
        self.buffer.fill(0);
        flushed
    }

    fn query(&mut self, lens: &[Option<usize>], channel: &mut Channel<Socket>) -> Flushed {
        self.fill(lens.iter().flatten().sum());
        let mut rest = &self.buffer[..];
        let values: Vec<_> = lens.iter().map(|len| rest.split_off(..(*len)?)).collect();

        let mut bind = b"\0name\0\0\0".to_vec();
        bind.put_u16(values.len() as u16);
        for value in &values {
            bind.put_i32(value.map_or(-1, |bytes| bytes.len() as i32));
            bind.put_slice(value.unwrap_or_default());
        }
        bind.put_slice(&[0, 1, 0, 1]);
        let messages = [
            framed(b'B', &bind),
            framed(b'D', b"P\0"),
            framed(b'E', &[0; 5]),
        ];
        self.expected.extend(messages.concat());

        let run = BindAndExecute {
            statement: c"name",
            formats: &[],
            values: &values,
            result_format: 1,
        };
        send(channel, &run, WritePolicy::WhenDue)
    }
}

fn send(
    channel: &mut Channel<Socket>,
    request: &impl Request,
    write_policy: WritePolicy,
) -> Flushed {
    channel.send(request, request.size(), write_policy).unwrap()
}

proptest! {
    #[test]
    fn bytes_arrive_once_and_in_order(
        calls in vec(any_call(), 0..30),
        allowances in any_allowances(),
        threshold in prop_oneof![0..10_000usize, Just(65_536)],
        is_nonblocking: bool,
    ) {
        let mut channel = channel(Socket { allowances, ..Socket::default() }, threshold, is_nonblocking);
        let mut caller = Caller::default();
        for call in &calls {
            let flushed = caller.make(call, &mut channel);
            let received = &socket(&channel).received;
            prop_assert_eq!(&[received, channel.outbox.unsent()].concat(), &caller.expected);
            prop_assert_eq!(flushed == Flushed::All, *received == caller.expected);
        }
        while channel.flush().unwrap() == Flushed::Partly {
            prop_assert!(is_nonblocking && socket(&channel).has_read_since_write);
        }
        prop_assert_eq!(&socket(&channel).received, &caller.expected);
    }

    #[test]
    fn a_nonblocking_call_writes_at_most_once(
        calls in vec(any_call(), 0..30),
        allowances in any_allowances(),
        threshold in 0..10_000usize,
    ) {
        let mut channel = channel(Socket { allowances, ..Socket::default() }, threshold, true);
        let mut caller = Caller::default();
        for call in &calls {
            let before = socket(&channel).writes;
            caller.make(call, &mut channel);
            prop_assert!(socket(&channel).writes - before <= 1);
        }
    }

    #[test]
    fn sending_directly_writes_no_more_often_than_copying(
        calls in vec(any_call(), 0..30),
        threshold in 1..10_000usize,
    ) {
        let mut channel = channel(Socket::default(), threshold, false);
        let mut caller = Caller::default();
        let (mut copying_writes, mut written) = (0, 0);
        for call in &calls {
            caller.make(call, &mut channel);
            let is_urgent = matches!(call, Call::Flush | Call::Sync(WritePolicy::Now));
            if caller.expected.len() - written >= if is_urgent { 1 } else { threshold } {
                copying_writes += 1;
                written = caller.expected.len();
            }
        }
        prop_assert_eq!(socket(&channel).writes, copying_writes);
    }

    #[test]
    fn nothing_follows_a_failed_write(
        calls in vec(any_call(), 0..30),
        allowances in any_allowances(),
        fails_after in 0..20usize,
        is_nonblocking: bool,
    ) {
        let failing = Socket { allowances, fails_after: Some(fails_after), ..Socket::default() };
        let mut channel = channel(failing, 2000, is_nonblocking);
        let mut caller = Caller::default();
        for call in &calls {
            caller.make(call, &mut channel);
            if channel.write_failure.is_some() {
                // The socket recovers, but the stream has a hole in it now.
                channel.stream.as_mut().unwrap().fails_after = None;
            }
        }
        prop_assert!(caller.expected.starts_with(&socket(&channel).received));
        prop_assert!(socket(&channel).writes <= fails_after);
    }
}

/// The data of a run of CopyData messages is joined, so that where they cut it makes no difference.
fn without_seams(mut stream: &[u8]) -> Vec<(u8, Vec<u8>)> {
    let mut messages: Vec<(u8, Vec<u8>)> = Vec::new();
    while let Some((&[tag, length @ ..], rest)) = stream.split_first_chunk::<5>() {
        let body;
        (body, stream) = rest.split_at(u32::from_be_bytes(length) as usize - 4);
        match messages.last_mut() {
            Some((b'd', run)) if tag == b'd' => run.extend(body),
            _ => messages.push((tag, body.to_vec())),
        }
    }
    assert!(stream.is_empty());
    messages
}

proptest! {
    #[test]
    fn merging_keeps_the_data_and_changes_no_byte_that_a_write_has_seen(
        calls in vec(prop_oneof![4 => (1..200usize).prop_map(Call::Row), 1 => any_call()], 0..60),
        allowances in any_allowances(),
        threshold in prop_oneof![0..10_000usize, Just(65_536)],
        is_nonblocking: bool,
    ) {
        let mut channel = channel(Socket { allowances, ..Socket::default() }, threshold, is_nonblocking);
        let mut caller = Caller { may_merge: true, ..Caller::default() };
        let mut seen = Vec::new();
        for call in &calls {
            let writes = socket(&channel).writes;
            caller.make(call, &mut channel);
            let all = [&socket(&channel).received, channel.outbox.unsent()].concat();
            prop_assert_eq!(without_seams(&all), without_seams(&caller.expected));
            prop_assert!(all.starts_with(&seen));
            if socket(&channel).writes > writes {
                seen = all;
            }
        }
    }

    #[test]
    fn merging_delays_no_write(lens in vec(1..200usize, 0..200), threshold in 0..8000usize) {
        let outcomes = [false, true].map(|may_merge| {
            let mut channel = channel(Socket::default(), threshold, false);
            let mut caller = Caller { may_merge, ..Caller::default() };
            Vec::from_iter(lens.iter().map(|&len| caller.make(&Call::Row(len), &mut channel)))
        });
        prop_assert_eq!(&outcomes[0], &outcomes[1]);
    }
}

#[test]
fn a_write_may_stop_at_any_byte_of_a_direct_send() {
    let calls = [
        Call::Row(7),
        Call::Query(vec![Some(1024), None, Some(3), Some(1030)]),
    ];
    for is_nonblocking in [false, true] {
        for cut in 0..2200 {
            let allowances = [cut, 0, 1].into();
            let mut channel = channel(
                Socket {
                    allowances,
                    ..Socket::default()
                },
                1024,
                is_nonblocking,
            );
            let mut caller = Caller::default();
            for call in &calls {
                caller.make(call, &mut channel);
            }
            while channel.flush().unwrap() == Flushed::Partly {}
            assert!(socket(&channel).received == caller.expected, "cut at {cut}");
        }
    }
}

#[test]
fn a_large_payload_leaves_from_the_callers_memory_with_the_gathered_bytes() {
    let mut channel = channel(Socket::default(), 4096, true);
    let mut caller = Caller::default();
    caller.make(&Call::Row(100), &mut channel);
    caller.make(&Call::Row(4096), &mut channel);
    assert_eq!(socket(&channel).writes, 1);
    assert_eq!(
        socket(&channel).sources.last(),
        Some(&caller.buffer.as_ptr_range())
    );
}

#[test]
fn more_payloads_than_one_write_can_carry_all_arrive() {
    for is_nonblocking in [false, true] {
        let mut channel = channel(Socket::default(), 1024, is_nonblocking);
        let mut caller = Caller::default();
        caller.make(&Call::Row(1), &mut channel);
        caller.make(&Call::Query(vec![Some(1024); 2 * MAX_PARTS]), &mut channel);
        assert_eq!(channel.flush().unwrap(), Flushed::All);
        assert!(socket(&channel).received == caller.expected);
    }
}
