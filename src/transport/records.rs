//! What every encrypted stream shares: ciphertext buffers that carry many records per system call,
//! and the cutting of plaintext into whole records.

use std::io::IoSlice;

use bytes::BufMut;

use super::stream::{StreamError, Transfer};
use crate::sys::buffer_pool;
use crate::sys::errno::Errno;
use crate::sys::memory::{LONGEST_COPY, OutOfMemory, extend_in_pieces};
use crate::sys::poll::Interest;
use crate::sys::socket::Socket;

/// The most ciphertext that one system call carries, give or take a record. It stays in the CPU's
/// cache between the copy and the cipher.
const BATCH: usize = 128 * 1024;
/// Reading this much more than the caller has room for makes up for the records' own overhead.
const READ_MARGIN: usize = 2 * 1024;
/// Only a peer that provokes replies and never reads them can push the backlog this far.
const MAX_UNSENT: usize = 4 * BATCH;
/// An idle connection keeps a buffer only up to this size.
const IDLE_CAPACITY: usize = 1024;

/// How far a handshake has got.
pub(crate) enum Progress {
    Pending(Interest),
    Done,
}

/// A socket with a buffer of ciphertext in each direction.
pub(crate) struct Wire {
    socket: Socket,
    incoming: Vec<u8>,
    consumed: usize,
    was_last_receive_full: bool,
    /// How many bytes the socket has given so far.
    received: u64,
    outgoing: Vec<u8>,
    sent: usize,
}

impl Wire {
    pub(crate) fn new(socket: Socket) -> Self {
        Self {
            socket,
            incoming: Vec::new(),
            consumed: 0,
            was_last_receive_full: false,
            received: 0,
            outgoing: Vec::new(),
            sent: 0,
        }
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    pub(crate) fn unread(&self) -> &[u8] {
        self.incoming.split_at(self.consumed).1
    }

    pub(super) fn consume(&mut self, count: usize) {
        self.consumed += count.min(self.unread().len());
    }

    /// Consumes as much as fits `into`, and says how much that was.
    pub(super) fn copy_out(&mut self, mut into: impl BufMut) -> usize {
        let unread = self.take(into.remaining_mut());
        for piece in unread.chunks(LONGEST_COPY) {
            into.put_slice(piece);
        }
        unread.len()
    }

    /// Consumes `count` bytes, and lends them out to be decrypted in place.
    pub(crate) fn take(&mut self, count: usize) -> &mut [u8] {
        let start = self.consumed;
        self.consume(count);
        let (consumed, _) = self.incoming.split_at_mut(self.consumed);
        consumed.split_at_mut(start).1
    }

    /// Makes room to [receive](Self::receive) about `plaintext` bytes' worth of records.
    pub(crate) fn make_room(&mut self, plaintext: usize) -> Result<usize, OutOfMemory> {
        self.incoming.drain(..self.consumed);
        self.consumed = 0;
        let room = plaintext.saturating_add(READ_MARGIN).min(BATCH);
        buffer_pool::CIPHERTEXT_IN.exchange(&mut self.incoming, room);
        self.incoming.try_reserve(room)?;
        Ok(room)
    }

    /// Reads once, with the outcomes of [`Socket::receive`].
    pub(crate) fn receive(&mut self, room: usize) -> Result<usize, Errno> {
        let outcome = self.socket.receive(&mut (&mut self.incoming).limit(room));
        self.was_last_receive_full = outcome == Ok(room);
        self.received += outcome.map_or(0, |count| count as u64);
        outcome
    }

    pub(super) fn received(&self) -> u64 {
        self.received
    }

    pub(super) fn was_last_receive_full(&self) -> bool {
        self.was_last_receive_full
    }

    pub(crate) fn unsent(&self) -> &[u8] {
        self.outgoing.split_at(self.sent).1
    }

    pub(crate) fn queue(&mut self, ciphertext: &[u8]) -> Result<(), OutOfMemory> {
        if self.outgoing.len() >= MAX_UNSENT {
            return Err(OutOfMemory);
        }
        buffer_pool::CIPHERTEXT_OUT.exchange(&mut self.outgoing, ciphertext.len());
        self.outgoing.try_reserve(ciphertext.len())?;
        extend_in_pieces(&mut self.outgoing, ciphertext);
        Ok(())
    }

    /// Writes once if anything is queued, and says whether all has been sent. A failure drops the
    /// rest.
    pub(crate) fn flush(&mut self) -> Result<bool, StreamError> {
        let unsent = self.outgoing.split_at(self.sent).1;
        if unsent.is_empty() {
            return Ok(true);
        }
        let outcome = self.socket.write(&[IoSlice::new(unsent)]);
        match outcome {
            Ok(count) if count < unsent.len() => self.sent += count,
            _ => {
                self.outgoing.clear();
                self.sent = 0;
            }
        }
        outcome.map(|_| self.outgoing.is_empty())
    }

    /// Gives back the memory of a burst, once nothing is in flight.
    pub(crate) fn shrink_when_idle(&mut self) {
        if self.unread().is_empty() {
            buffer_pool::CIPHERTEXT_IN.release(&mut self.incoming);
            self.consumed = 0;
        }
        if self.outgoing.is_empty() && self.outgoing.capacity() > IDLE_CAPACITY {
            buffer_pool::CIPHERTEXT_OUT.release(&mut self.outgoing);
        }
    }
}

/// A cipher that turns plaintext into records on a [`Wire`].
pub(super) trait Seal {
    fn wire(&mut self) -> &mut Wire;

    /// The most plaintext that one record holds.
    fn record_len(&self) -> usize;

    /// Queues `plaintext` as one record, or returns false if the cipher must read from the peer
    /// first.
    fn seal(&mut self, plaintext: &[u8]) -> Result<bool, StreamError>;

    /// [`Transfer::write`]. Plaintext counts as written once it is encrypted and queued, so that no
    /// caller ever has to offer the same bytes again.
    fn write_records(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        if !self.wire().flush()? {
            return Ok(0);
        }
        let mut records = Records::new(parts, self.record_len());
        let mut taken = 0;
        while let Some(record) = records.next().map_err(|_| StreamError::OutboxFull)? {
            if !self.seal(record)? {
                break;
            }
            taken += record.len();
            if self.wire().unsent().len() >= BATCH && !self.wire().flush()? {
                return Ok(taken);
            }
        }
        self.wire().flush().map(|_| taken)
    }
}

/// Cuts parts into records of equal length. Only a record that spans parts is copied.
struct Records<'a> {
    front: &'a [u8],
    behind: &'a [IoSlice<'a>],
    record_len: usize,
    joined: Vec<u8>,
}

impl<'a> Records<'a> {
    fn new(parts: &'a [IoSlice<'a>], record_len: usize) -> Self {
        Self {
            front: &[],
            behind: parts,
            record_len,
            joined: Vec::new(),
        }
    }

    fn next(&mut self) -> Result<Option<&[u8]>, OutOfMemory> {
        let Some(mut piece) = self.piece(self.record_len) else {
            return Ok(None);
        };
        if piece.len() == self.record_len || self.behind.is_empty() {
            return Ok(Some(piece));
        }
        self.joined.clear();
        self.joined.try_reserve_exact(self.record_len)?;
        loop {
            self.joined.extend_from_slice(piece);
            match self.piece(self.record_len - self.joined.len()) {
                Some(next) => piece = next,
                None => return Ok(Some(&self.joined)),
            }
        }
    }

    /// The next contiguous bytes: at least one, and at most `limit`.
    fn piece(&mut self, limit: usize) -> Option<&'a [u8]> {
        while self.front.is_empty() {
            self.front = self.behind.split_off_first()?;
        }
        let piece = self.front.split_off(..limit.min(self.front.len()));
        piece.filter(|piece| !piece.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn records_ignore_the_seams_between_parts(
            parts in vec(vec(any::<u8>(), 0..40), 0..8),
            record_len in 1..20usize,
        ) {
            let slices: Vec<_> = parts.iter().map(|part| IoSlice::new(part)).collect();
            let mut records = Records::new(&slices, record_len);
            for expected in parts.concat().chunks(record_len) {
                prop_assert_eq!(records.next().unwrap(), Some(expected));
            }
            prop_assert_eq!(records.next().unwrap(), None);
        }
    }
}
