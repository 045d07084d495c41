//! When the commands in flight were written, and when the current one's reply began.

use std::num::Wrapping;

use crate::sys::fifo::Fifo;
use crate::transport::{Stamp, Stopwatch};

/// An idle connection keeps room for this many batches.
const IDLE_CAPACITY: usize = 32;

/// The entries of the queue that one call wrote.
#[derive(Clone, Copy)]
struct Batch {
    entries: u32,
    sent: Stamp,
    /// How many bytes had been received by then.
    received: u64,
    /// How many commands had ended by then.
    ended: Wrapping<u32>,
}

/// What the log says of one command's place in time and in the stream.
pub(super) struct Span {
    pub(super) sent: Stamp,
    pub(super) first_byte: Stamp,
    pub(super) last_byte: Stamp,
    pub(super) bytes_received: u64,
    pub(super) ahead: u32,
}

#[derive(Default)]
pub(super) struct Timeline {
    /// The first holds the oldest command that has not ended.
    batches: Fifo<Batch>,
    /// The entries before this number have been written.
    written: u64,
    /// The number of the first batch's first entry.
    first: u64,
    ended: Wrapping<u32>,
    /// Where the previous reply ended, in bytes received.
    start: u64,
    first_byte: Option<Stamp>,
}

impl Timeline {
    /// Takes the stopwatch's news. `end` is the number of the queue's next entry, and `parsed` says
    /// how many of the bytes received the parser has passed.
    pub(super) fn follow(&mut self, stopwatch: &mut Stopwatch, end: u64, parsed: u64) {
        if let Some((sent, received)) = stopwatch.take_first_write()
            && self.written < end
        {
            let batch = Batch {
                entries: (end - self.written) as u32,
                sent,
                received,
                ended: self.ended,
            };
            // Without memory, these commands are timed from a later write.
            if self.batches.push(&[batch]).is_ok() {
                self.written = end;
            }
        }
        if self.first_byte.is_none() && !self.batches.is_empty() {
            self.first_byte = stopwatch.arrival_of(self.reply_start() + 1);
        }
        stopwatch.forget_arrivals_before(parsed);
    }

    fn reply_start(&self) -> u64 {
        self.start
            .max(self.batches.first().map_or(0, |batch| batch.received))
    }

    /// Ends the command of this `number`. Its reply ends after `position` bytes, which came at
    /// `last_byte`.
    pub(super) fn end(&mut self, number: u64, position: u64, last_byte: Stamp) -> Span {
        self.forget_batches_before(number);
        let batch = self.batches.first();
        let span = Span {
            sent: batch.map_or(last_byte, |batch| batch.sent),
            first_byte: self
                .first_byte
                .take()
                .map_or(last_byte, |at| at.min(last_byte)),
            last_byte,
            bytes_received: position.saturating_sub(self.reply_start()),
            ahead: batch.map_or(0, |batch| (self.ended - batch.ended).0),
        };
        self.start = position;
        self.ended += 1;
        span
    }

    /// The reply to the entry of this `number` begins after `position` bytes.
    pub(super) fn restart(&mut self, number: u64, position: u64) {
        self.forget_batches_before(number);
        (self.start, self.first_byte) = (position, None);
    }

    fn forget_batches_before(&mut self, number: u64) {
        while let Some(batch) = self.batches.first()
            && self.first + u64::from(batch.entries) <= number
        {
            self.first += u64::from(batch.entries);
            self.batches.pop();
        }
        self.batches.shrink_if_larger(IDLE_CAPACITY);
    }
}
