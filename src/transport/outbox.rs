//! Bytes on their way to the server. Small requests are buffered. A large payload is written
//! directly from the caller's memory, and only what the socket does not take is copied.

use std::io::IoSlice;
use std::iter;

use smallvec::SmallVec;
use zeroize::Zeroize;

use super::row_merger::{HEADER_LEN, RowMerger};
use super::stream::{StreamError, Transfer};
use crate::conninfo::DEFAULT_SEND_BUFFER;
use crate::protocol::frontend::{Request, RequestSize, Sink};
use crate::sys::buffer_pool;
use crate::sys::clock::coarse_nanos;
use crate::sys::fifo::Fifo;
use crate::sys::memory::{OutOfMemory, TryGrow, extend_in_pieces};
use crate::sys::socket::MAX_PARTS;

/// Stock libpq writes whenever this much is pending.
const STOCK_THRESHOLD: usize = 8 * 1024;
/// The data that surely fits the kernel's largest TCP packet.
const LARGEST_PACKET: usize = 63 * 1024;
/// How long bytes that stock would have written may wait for more.
const LONGEST_DELAY_NANOS: u64 = 10_000_000;
/// For a fast caller, the clock is read only once in this many bytes.
const CLOCK_STEP: usize = 512;
/// Below this, another entry in the vectored write costs more than the copy that it saves.
const SMALLEST_DIRECT_PAYLOAD: usize = 1024;
/// Stock's buffer has the same limit. Non-blocking callers rely on the refusal to know when to
/// wait.
const MAX_UNSENT: usize = i32::MAX as usize;
/// An idle connection keeps a buffer only up to this size.
const IDLE_CAPACITY: usize = 16 * 1024;

#[derive(Debug)]
pub(crate) struct Outbox {
    buffer: Fifo<u8>,
    merger: RowMerger,
    /// The bytes that the last write left do not count towards the next write being due. The
    /// headers that merging saved do, so that it delays no row. This is the first less the second.
    uncounted: isize,
    threshold: usize,
    smallest_direct_payload: usize,
    /// No write is due until this many bytes have been added.
    next_check: usize,
    /// When the added bytes become overdue, on the coarse clock.
    deadline: Option<u64>,
    pace: Pace,
}

/// How fast the caller adds bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Pace {
    Unknown,
    /// The bytes that wait now were found overdue.
    Slow,
    /// The last write was large, and not overdue.
    Fast,
}

impl Default for Outbox {
    fn default() -> Self {
        Self::new(DEFAULT_SEND_BUFFER)
    }
}

impl Outbox {
    /// An outbox that buffers small requests until there are `threshold` bytes of them.
    pub(crate) fn new(threshold: usize) -> Self {
        Self {
            buffer: Fifo::default(),
            merger: RowMerger::default(),
            uncounted: 0,
            threshold,
            smallest_direct_payload: threshold.clamp(SMALLEST_DIRECT_PAYLOAD, STOCK_THRESHOLD),
            next_check: 0,
            deadline: None,
            pace: Pace::Unknown,
        }
    }

    /// From now on a payload of any size is copied in.
    pub(crate) fn stop_sending_directly(&mut self) {
        self.smallest_direct_payload = usize::MAX;
    }

    pub(crate) fn unsent(&self) -> &[u8] {
        self.buffer.as_slice()
    }

    /// What has been added since the last write.
    fn added_since_write(&self) -> usize {
        (self.buffer.len() as isize - self.uncounted) as usize
    }

    /// Whether the buffered bytes are enough for a write, or have waited long enough.
    pub(super) fn is_due(&mut self) -> bool {
        self.added_since_write() >= self.next_check && self.check_if_due()
    }

    #[cold]
    fn check_if_due(&mut self) -> bool {
        let added = self.added_since_write();
        // Not reading the clock for each message of a fast caller pays in the COPY-in benchmarks.
        let next = if self.pace == Pace::Fast && added >= STOCK_THRESHOLD {
            added + CLOCK_STEP
        } else {
            STOCK_THRESHOLD
        };
        self.next_check = next.min(self.threshold);
        added >= self.threshold || self.is_overdue()
    }

    /// Whether stock would have written by now, and the bytes have waited too long. The server's
    /// idle timeouts are running meanwhile.
    pub(crate) fn is_overdue(&mut self) -> bool {
        let would_stock_write = self.added_since_write() >= STOCK_THRESHOLD;
        if !would_stock_write && (self.deadline.is_some() || self.added_since_write() == 0) {
            return false;
        }
        let now = coarse_nanos();
        let is_late = now
            >= *self
                .deadline
                .get_or_insert_with(|| now + LONGEST_DELAY_NANOS);
        if is_late && would_stock_write {
            self.pace = Pace::Slow;
        }
        self.pace == Pace::Slow
    }

    /// Whether to send the request now, from the caller's memory. That pays if it has a large payload
    /// and would cause a write anyway. It also pays if one more such payload would overflow a packet,
    /// because a second packet wakes the server again.
    pub(super) fn should_send_directly(&self, size: RequestSize) -> bool {
        size.largest_payload >= self.smallest_direct_payload
            && self.is_worth_a_write(size.bytes(), size.largest_payload)
    }

    fn is_worth_a_write(&self, size: usize, largest_payload: usize) -> bool {
        let total = self.added_since_write() + size;
        total >= self.threshold || total + largest_payload > self.threshold.max(LARGEST_PACKET)
    }

    /// Copies in `request`, for which room was [reserved](Self::reserve).
    pub(super) fn push(&mut self, request: &impl Request) {
        let Some(row) = request.mergeable_row() else {
            return request.append_to(self.buffer.back());
        };
        if self.merger.push(&mut self.buffer, row) {
            self.uncounted -= HEADER_LEN as isize;
        }
    }

    /// The bytes that merging saved on the last row. It must be asked after each row.
    pub(crate) fn take_saving(&mut self) -> u64 {
        u64::from(self.merger.take_has_merged()) * HEADER_LEN as u64
    }

    /// Encodes `request` for a vectored write, borrowing its large payloads instead of copying
    /// them.
    pub(super) fn vectored<'a>(
        &self,
        request: &'a impl Request,
    ) -> Result<VectoredRequest<'a>, OutOfMemory> {
        let mut vectored = VectoredRequest {
            smallest_borrowed: self.smallest_direct_payload,
            framing: Vec::new(),
            borrowed: Vec::new(),
            len: 0,
            outcome: Ok(()),
        };
        request.encode(&mut vectored);
        vectored.outcome.map(|()| vectored)
    }

    pub(crate) fn has_room(&self, additional: usize) -> bool {
        additional <= self.buffer.room() && self.buffer.len() + additional <= MAX_UNSENT
    }

    pub(crate) fn reserve(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        if additional > MAX_UNSENT - self.buffer.len() {
            return Err(OutOfMemory);
        }
        if self.has_room(additional) {
            return Ok(());
        }
        self.buffer.reserve_from(&buffer_pool::OUTBOX, additional)
    }

    /// Makes one write of the buffered bytes and then `parts`. Advances `parts` past what was
    /// written, and says how many bytes that was in all.
    pub(crate) fn write(
        &mut self,
        stream: &mut impl Transfer,
        parts: &mut &mut [IoSlice<'_>],
    ) -> Result<usize, StreamError> {
        self.merger.close_message();
        let (buffered, added) = (self.unsent(), self.added_since_write());
        let written = if parts.is_empty() {
            stream.write(&[IoSlice::new(buffered)])?
        } else if buffered.is_empty() {
            stream.write(parts)?
        } else {
            let all = iter::once(IoSlice::new(buffered)).chain(parts.iter().copied());
            let mut list = SmallVec::<[_; 8]>::new();
            // Without memory for a longer list, the write is shorter.
            _ = list.try_reserve_exact(MAX_PARTS.min(1 + parts.len()));
            list.extend(all.take(list.capacity()));
            stream.write(&list)?
        };
        let from_buffered = written.min(buffered.len());
        IoSlice::advance_slices(parts, written - from_buffered);
        self.buffer.advance(from_buffered);
        self.uncounted = self.buffer.len() as isize;
        if self.buffer.is_empty() {
            self.buffer.clear();
        }
        self.next_check = 0;
        // For a slow caller the next delay counts from now, not from its next request. Otherwise
        // every second write would be held back.
        let was_slow = self.pace == Pace::Slow;
        self.deadline = was_slow.then(|| coarse_nanos() + LONGEST_DELAY_NANOS);
        let is_fast = !was_slow && added.max(written) >= 4 * STOCK_THRESHOLD;
        self.pace = if is_fast { Pace::Fast } else { Pace::Unknown };
        Ok(written)
    }

    /// Copies in what the socket did not take of a vectored request. Room for it was [reserved](Self::reserve).
    pub(crate) fn push_remainder(&mut self, parts: &[IoSlice<'_>]) {
        for part in parts {
            extend_in_pieces(self.buffer.back(), part);
        }
        self.uncounted = self.buffer.len() as isize;
    }

    pub(crate) fn clear(&mut self) {
        self.buffer.clear();
        self.merger.close_message();
        self.uncounted = 0;
        self.next_check = 0;
        self.deadline = None;
    }

    /// Erases what the buffer still holds of messages that have been sent.
    pub(crate) fn wipe(&mut self) {
        self.buffer.back().spare_capacity_mut().zeroize();
    }

    pub(crate) fn shrink_when_idle(&mut self) {
        self.buffer
            .release_if_larger(&buffer_pool::OUTBOX, IDLE_CAPACITY);
    }
}

/// A request whose large payloads still lie in the caller's memory.
pub(super) struct VectoredRequest<'a> {
    smallest_borrowed: usize,
    /// Everything else, back to back.
    framing: Vec<u8>,
    /// Each large payload, and the offset in `framing` where it belongs.
    borrowed: Vec<(usize, &'a [u8])>,
    len: usize,
    outcome: Result<(), OutOfMemory>,
}

impl VectoredRequest<'_> {
    /// The request's bytes, in order.
    pub(crate) fn parts(&self) -> Result<Vec<IoSlice<'_>>, OutOfMemory> {
        let mut parts = Vec::new();
        parts.try_reserve_exact(2 * self.borrowed.len() + 1)?;
        let mut rest = self.framing.as_slice();
        for &(offset, payload) in &self.borrowed {
            let before;
            (before, rest) = rest.split_at(offset + rest.len() - self.framing.len());
            parts.extend([before, payload].map(IoSlice::new));
        }
        parts.push(IoSlice::new(rest));
        parts.retain(|part| !part.is_empty());
        Ok(parts)
    }
}

impl<'a> Sink<'a> for VectoredRequest<'a> {
    fn put(&mut self, bytes: &[u8]) {
        self.len += bytes.len();
        self.outcome = self.outcome.and_then(|()| self.framing.try_extend(bytes));
    }

    fn payload(&mut self, bytes: &'a [u8]) {
        if bytes.len() < self.smallest_borrowed {
            return self.put(bytes);
        }
        self.len += bytes.len();
        let place = (self.framing.len(), bytes);
        self.outcome = self.outcome.and_then(|()| self.borrowed.try_push(place));
    }

    fn sized(&mut self, body: impl FnOnce(&mut Self)) {
        let (at, start) = (self.framing.len(), self.len);
        self.put(&[0; 4]);
        body(self);
        if let Some(length) = self.framing.get_mut(at..at + 4) {
            length.copy_from_slice(&((self.len - start) as u32).to_be_bytes());
        }
    }
}
