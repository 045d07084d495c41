//! Bytes from the server that wait to be parsed.

use bytes::BufMut;

use super::stream::{StreamError, Transfer};
use super::surplus;
use crate::protocol::backend::{Frame, HEADER_LEN, LostSync, split_short};
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::sys::pages::prefer_huge_pages;
use crate::sys::spare;

/// Reads start at this size and double while they come back full.
const SMALL_READ: usize = 16 * 1024;
/// Large enough to make system calls cheap, and small enough to be parsed from the CPU's cache.
const LARGE_READ: usize = 256 * 1024;
/// The most that one call reads, and the backlog at which [`Appetite::Polite`] slows down.
const READ_BOUND: usize = 1024 * 1024;

/// How much one call to [`Inbox::fill`] reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Appetite {
    /// One read, for a caller that parses next.
    Once,
    /// While reads come back full, but only a trickle once the caller has fallen behind.
    Polite,
    /// While reads come back full, to unblock a server that will not read until we do.
    Greedy,
}

#[derive(Debug, Default)]
pub struct Inbox {
    buffer: Vec<u8>,
    /// How much of `buffer` is parsed. Advancing this keeps the cost independent of the backlog.
    parsed: usize,
    /// The first message, when it is received outside the buffer.
    landing: Option<Landing>,
    /// How much is still to come of a message that nobody wants.
    skipping: usize,
    /// The backlog that [`Self::drop_surplus_rows`] last left.
    inspected: usize,
    read_size: usize,
    /// The largest read since the connection was last idle.
    largest_read: usize,
    was_last_read_full: bool,
    /// A failure that followed some data. It waits, so that the server's last words come first.
    failure: Option<StreamError>,
}

#[derive(Debug)]
struct Landing {
    tag: u8,
    message: Landed,
    missing: usize,
}

/// A message's body in a block of its own, with room for a NUL after it.
#[derive(Debug)]
pub struct Landed {
    pub block: MallocBytes,
    /// Where the body starts in the block.
    pub offset: usize,
}

impl Inbox {
    /// The raw bytes, for the exchanges before messages begin.
    #[inline]
    pub fn unparsed(&self) -> &[u8] {
        self.buffer.get(self.parsed..).unwrap_or_default()
    }

    /// Drops `count` of the [unparsed](Self::unparsed) bytes.
    #[inline]
    pub fn advance(&mut self, count: usize) {
        self.parsed = self.buffer.len().min(self.parsed + count);
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.parsed == self.buffer.len() && self.landing.is_none()
    }

    /// The usual case of [`Self::front`], in a few instructions: a whole, short message's type and body.
    #[inline(always)]
    pub fn front_if_short(&self) -> Option<(u8, &[u8])> {
        split_short(self.buffered_messages()).map(|(tag, body, _)| (tag, body))
    }

    /// The [unparsed](Self::unparsed) bytes, unless a message that has landed comes before them.
    #[inline(always)]
    pub fn buffered_messages(&self) -> &[u8] {
        if self.landing.is_some() {
            &[]
        } else {
            self.unparsed()
        }
    }

    /// The next message, or as much of it as has arrived.
    #[inline(never)]
    pub fn front(&self) -> Result<Option<Frame<'_>>, LostSync> {
        let Some(landing) = &self.landing else {
            return self
                .buffer
                .get(self.parsed..)
                .map_or(Ok(None), Frame::first);
        };
        let Landed { block, offset } = &landing.message;
        Ok(Some(Frame {
            tag: landing.tag,
            body: block.get(*offset..).unwrap_or_default(),
            missing: landing.missing,
        }))
    }

    /// Drops the front message, which is whole and has a body of `body_len` bytes.
    #[inline]
    pub fn pop(&mut self, body_len: usize) {
        if self.landing.is_some() {
            self.landing = None;
        } else {
            self.parsed += HEADER_LEN + body_len;
        }
    }

    /// Drops the front message, including what has yet to arrive.
    pub fn skip(&mut self) {
        if let Ok(Some(Frame { body, missing, .. })) = self.front() {
            self.pop(body.len());
            self.skipping = missing;
        }
    }

    /// Whether so much of `frame`, the front message, is missing that [`Self::land`] pays.
    #[inline]
    pub fn is_worth_landing(&self, frame: &Frame<'_>) -> bool {
        frame.missing >= LARGE_READ / 2 && self.landing.is_none()
    }

    /// Receives the front message into a block of its own, with its body at `offset`.
    /// The block is address space only: memory is committed as bytes arrive.
    pub fn land(&mut self, offset: usize) -> Result<(), OutOfMemory> {
        let Ok(Some(Frame { tag, body, missing })) = self.front() else {
            return Ok(());
        };
        let mut block = MallocBytes::with_capacity(offset + body.len() + missing + 1)?;
        prefer_huge_pages(block.spare());
        block.put_bytes(0, offset);
        block.put_slice(body);
        self.pop(body.len());
        self.landing = Some(Landing {
            tag,
            message: Landed { block, offset },
            missing,
        });
        // The next message may be as large, and what the buffer gets of it has to be copied.
        self.read_size = SMALL_READ;
        Ok(())
    }

    #[inline]
    pub fn has_landed(&self) -> bool {
        (self.landing.as_ref()).is_some_and(|landing| landing.missing == 0)
    }

    /// Removes the front message, if it has this `tag` and has wholly arrived in a block of its own.
    #[inline]
    pub fn take_landed(&mut self, tag: u8) -> Option<Landed> {
        let landing = self
            .landing
            .take_if(|landing| landing.missing == 0 && landing.tag == tag)?;
        Some(landing.message)
    }

    /// Whether the next [`Self::fill`] has news, whatever the socket says.
    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a read is likely to find bytes, so that polling first would be a wasted call.
    pub fn expects_more(&self) -> bool {
        self.was_last_read_full
    }

    /// Reads what has arrived, and says whether anything had.
    pub fn fill(
        &mut self,
        stream: &mut impl Transfer,
        appetite: Appetite,
    ) -> Result<bool, StreamError> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        let mut total = 0;
        loop {
            let is_behind = appetite == Appetite::Polite && self.backlog() >= READ_BOUND;
            let limit = if is_behind {
                SMALL_READ / 2
            } else {
                usize::MAX
            };
            self.was_last_read_full = false;
            let (count, was_full) = match self.read(stream, limit) {
                Ok(outcome) => outcome,
                Err(failure) if total == 0 => return Err(failure),
                Err(failure) => {
                    self.failure = Some(failure);
                    return Ok(true);
                }
            };
            total += count;
            self.was_last_read_full = was_full;
            let is_hungry = appetite != Appetite::Once && !is_behind && total < READ_BOUND;
            // Callers poll the descriptor next, which cannot see into a decryption layer.
            if !(was_full && is_hungry || count > 0 && stream.holds_input()) {
                return Ok(total > 0);
            }
        }
    }

    /// Drops the unparsed rows of each result that go well beyond `limit` bytes.
    pub fn drop_surplus_rows(&mut self, limit: usize) {
        // A caller who takes the rows in a row mode, and keeps up, is never this far behind.
        let most = limit.saturating_add(4 * READ_BOUND);
        let backlog = self.unparsed().len();
        self.inspected = self.inspected.min(backlog);
        // Looking at ever longer intervals bounds the cost per byte.
        if backlog > most.max(self.inspected + self.inspected / 8) {
            self.skipping += surplus::drop_rows(&mut self.buffer, self.parsed, most);
            self.inspected = self.unparsed().len();
        }
    }

    /// The bytes that the caller could have parsed by now.
    fn backlog(&self) -> usize {
        match self.front() {
            Ok(Some(frame)) if !frame.is_whole() => 0,
            _ => self.unparsed().len(),
        }
    }

    /// One read: its size, and whether it took all that it was offered.
    fn read(
        &mut self,
        stream: &mut impl Transfer,
        limit: usize,
    ) -> Result<(usize, bool), StreamError> {
        if let Some(landing) = self.landing.as_mut().filter(|landing| landing.missing > 0) {
            let count = stream.read(&mut (&mut landing.message.block).limit(landing.missing))?;
            landing.missing -= count;
            return Ok((count, landing.missing == 0));
        }
        self.read_size = self.read_size.max(SMALL_READ);
        let room = self.make_room()?.min(self.read_size).min(limit);
        let count = stream.read(&mut (&mut self.buffer).limit(room))?;
        self.largest_read = self.largest_read.max(count);
        if count == room {
            self.read_size = LARGE_READ.min(2 * self.read_size);
        }
        if self.skipping > 0 {
            let (start, skipped) = (self.buffer.len() - count, self.skipping.min(count));
            self.buffer.drain(start..start + skipped);
            self.skipping -= skipped;
        }
        Ok((count, count == room))
    }

    fn make_room(&mut self) -> Result<usize, StreamError> {
        // Moving no more bytes than were parsed since the last move bounds the cost per byte.
        let waiting = self.unparsed().len();
        let is_cramped = self.room() < self.read_size / 2;
        if self.parsed >= waiting && (is_cramped || waiting <= SMALL_READ) {
            self.buffer.drain(..self.parsed);
            self.parsed = 0;
        }
        if self.room() <= self.read_size / 2
            && spare::INBOX
                .reserve(&mut self.buffer, self.read_size)
                .is_err()
        {
            // Short of memory, a smaller read still makes progress.
            self.buffer.drain(..self.parsed);
            self.parsed = 0;
            if self.room() == 0 && self.buffer.try_reserve_exact(SMALL_READ).is_err() {
                return Err(StreamError::InboxFull);
            }
        }
        Ok(self.room())
    }

    fn room(&self) -> usize {
        self.buffer.capacity() - self.buffer.len()
    }

    /// Gives back the memory of a burst, once nothing is in flight. The read size outlives the
    /// buffer, so that a run of large replies need not work its way up each time.
    #[inline]
    pub fn rest(&mut self) {
        if self.buffer.capacity() > SMALL_READ && self.unparsed().is_empty() {
            spare::INBOX.release(&mut self.buffer);
            self.parsed = 0;
            if self.largest_read < SMALL_READ {
                self.read_size = SMALL_READ;
            }
            self.largest_read = 0;
        }
    }
}
