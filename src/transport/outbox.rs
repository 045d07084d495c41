//! Bytes on their way to the server. Small requests gather in a buffer; a large payload leaves
//! from the caller's memory, and only what the socket will not take is copied.

use std::io::IoSlice;
use std::iter;

use smallvec::SmallVec;
use zeroize::Zeroize;

use super::stream::{StreamError, Transfer};
use crate::protocol::frontend::{Extent, Request, Sink, fill_in_length};
use crate::sys::append::Appender;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::sys::socket::MOST_PARTS;
use crate::sys::spare;

const DEFAULT_THRESHOLD: usize = 64 * 1024;
/// Below this, another entry in the vectored write costs more than the copy that it saves.
const SMALLEST_DIRECT_PAYLOAD: usize = 1024;
/// An idle connection keeps a buffer only up to this size.
const RESTING_CAPACITY: usize = 16 * 1024;

#[derive(Debug)]
pub struct Outbox {
    buffer: Vec<u8>,
    /// How much of `buffer` has left. Advancing this keeps the cost independent of the backlog.
    sent: usize,
    /// How much was left over by the last write, which is no reason to try the next one early.
    refused: usize,
    threshold: usize,
    /// Such a payload would cause a write even if it were copied, so sending it costs no extra one.
    smallest_direct_payload: usize,
}

impl Default for Outbox {
    fn default() -> Self {
        Self::new(DEFAULT_THRESHOLD)
    }
}

impl Outbox {
    /// Small requests gather until there are `threshold` bytes of them.
    pub fn new(threshold: usize) -> Self {
        Self {
            buffer: Vec::new(),
            sent: 0,
            refused: 0,
            threshold,
            smallest_direct_payload: threshold.max(SMALLEST_DIRECT_PAYLOAD),
        }
    }

    /// From now on a payload of any size is copied in.
    pub fn stop_sending_directly(&mut self) {
        self.smallest_direct_payload = usize::MAX;
    }

    #[inline]
    pub fn unsent(&self) -> &[u8] {
        self.buffer.get(self.sent..).unwrap_or_default()
    }

    #[inline]
    pub fn is_due(&self) -> bool {
        self.unsent().len() - self.refused >= self.threshold
    }

    #[inline]
    pub fn should_send_directly(&self, extent: Extent) -> bool {
        extent.largest_payload >= self.smallest_direct_payload
    }

    /// Copies in the whole of `request`, or none of it.
    #[inline(always)]
    pub fn gather(&mut self, request: &impl Request, extent: Extent) -> Result<(), OutOfMemory> {
        self.reserve(extent.size())?;
        request.encode(&mut Appender::new(&mut self.buffer));
        Ok(())
    }

    /// Lays `request` out for sending from where its large payloads lie.
    pub fn parcel<'a>(&self, request: &'a impl Request) -> Result<Parcel<'a>, OutOfMemory> {
        let mut parcel = Parcel {
            smallest_borrowed: self.smallest_direct_payload,
            framing: Vec::new(),
            borrowed: Vec::new(),
            len: 0,
            outcome: Ok(()),
        };
        request.encode(&mut parcel);
        parcel.outcome.map(|()| parcel)
    }

    #[inline]
    pub fn reserve(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        if self.buffer.capacity() - self.buffer.len() >= additional {
            return Ok(());
        }
        self.make_room(additional)
    }

    #[cold]
    fn make_room(&mut self, additional: usize) -> Result<(), OutOfMemory> {
        // Moving no more bytes than have left since the last move bounds the cost per byte.
        if self.sent >= self.unsent().len() {
            self.buffer.drain(..self.sent);
            self.sent = 0;
        }
        spare::OUTBOX.reserve(&mut self.buffer, additional)
    }

    /// Writes once: the gathered bytes and, behind them, `parts`, which it advances past what left.
    pub fn write(
        &mut self,
        stream: &mut impl Transfer,
        parts: &mut &mut [IoSlice<'_>],
    ) -> Result<(), StreamError> {
        let gathered = self.unsent();
        let written = if parts.is_empty() {
            stream.write(&[IoSlice::new(gathered)])?
        } else if gathered.is_empty() {
            stream.write(parts)?
        } else {
            let all = iter::once(IoSlice::new(gathered)).chain(parts.iter().copied());
            let mut list = SmallVec::<[_; 8]>::new();
            // Without memory for a longer list, the write is shorter.
            _ = list.try_reserve_exact(MOST_PARTS.min(1 + parts.len()));
            list.extend(all.take(list.capacity()));
            stream.write(&list)?
        };
        let from_gathered = written.min(gathered.len());
        IoSlice::advance_slices(parts, written - from_gathered);
        self.sent += from_gathered;
        self.refused = self.unsent().len();
        if self.refused == 0 {
            self.clear();
        }
        Ok(())
    }

    /// Copies in what the socket did not take of a parcel. Room for it was [reserved](Self::reserve).
    pub fn keep(&mut self, parts: &[IoSlice<'_>]) {
        for part in parts {
            self.buffer.extend_from_slice(part);
        }
        self.refused = self.unsent().len();
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        self.sent = 0;
        self.refused = 0;
    }

    /// Erases what the buffer still holds of messages that have left.
    pub fn wipe(&mut self) {
        self.buffer.spare_capacity_mut().zeroize();
    }

    /// Gives back the memory of a burst, once nothing is in flight.
    #[inline]
    pub fn rest(&mut self) {
        if self.buffer.capacity() > RESTING_CAPACITY && self.buffer.is_empty() {
            spare::OUTBOX.release(&mut self.buffer);
        }
    }
}

/// A request whose large payloads still lie in the caller's memory.
pub struct Parcel<'a> {
    smallest_borrowed: usize,
    /// Everything else, back to back.
    framing: Vec<u8>,
    /// Each large payload, and the offset in `framing` where it belongs.
    borrowed: Vec<(usize, &'a [u8])>,
    len: usize,
    outcome: Result<(), OutOfMemory>,
}

impl Parcel<'_> {
    /// The request's bytes, in order.
    pub fn parts(&self) -> Result<Vec<IoSlice<'_>>, OutOfMemory> {
        let mut parts = Vec::new();
        parts.try_reserve_exact(2 * self.borrowed.len() + 1)?;
        let mut start = 0;
        for &(end, payload) in &self.borrowed {
            parts.push(IoSlice::new(
                self.framing.get(start..end).unwrap_or_default(),
            ));
            parts.push(IoSlice::new(payload));
            start = end;
        }
        parts.push(IoSlice::new(self.framing.get(start..).unwrap_or_default()));
        parts.retain(|part| !part.is_empty());
        Ok(parts)
    }
}

impl<'a> Sink<'a> for Parcel<'a> {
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
        fill_in_length(&mut self.framing, at, self.len - start);
    }
}
