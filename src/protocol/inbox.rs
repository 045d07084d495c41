//! Bytes from the server that wait to be parsed. The transport fills it, and the session takes
//! messages from its front.

use std::collections::VecDeque;

use bytes::BufMut;
use bytes::buf::Limit;

use super::backend::{Frame, HEADER_LEN, LostSync, Message, Messages};
use super::over_limit;
use crate::sys::buffer_pool;
use crate::sys::fifo::Fifo;
use crate::sys::memory::{MallocBytes, OutOfMemory};

/// An idle connection keeps a buffer only up to this size.
pub(crate) const IDLE_CAPACITY: usize = 16 * 1024;
/// With this much of a message still to come, receiving it directly beats copying it.
const SMALLEST_DIRECT_READ: usize = 128 * 1024;

#[derive(Debug, Default)]
pub(crate) struct Inbox {
    buffer: Fifo<u8>,
    /// The front message, when it is received into a block of its own.
    direct: Option<DirectMessage>,
    /// How much is still to come of a message that was skipped.
    skipping: usize,
    /// The position of the buffer's end in the stream, not counting the bytes that were dropped.
    end: u64,
    /// The positions, counted like `end`, at which rows over the result limit were dropped.
    gaps: VecDeque<u64>,
    /// The buffer's length after the last scan by [`Self::drop_rows_beyond`].
    scanned_len: usize,
    compactions: u64,
    /// The longest body so far. Short messages need not be counted.
    largest_body: usize,
}

#[derive(Debug)]
struct DirectMessage {
    tag: u8,
    /// Ends with as much of the body as has arrived.
    block: MallocBytes,
    body_start: usize,
    missing: usize,
}

/// Where the next read puts its bytes.
pub(crate) enum Destination<'a> {
    Buffer(Limit<&'a mut Vec<u8>>),
    Direct(Limit<&'a mut MallocBytes>),
}

/// The parser's side.
impl Inbox {
    /// The buffered bytes. Start-up reads them directly.
    pub(crate) fn unparsed(&self) -> &[u8] {
        self.buffer.as_slice()
    }

    /// Drops `count` of the [unparsed](Self::unparsed) bytes.
    pub(crate) fn advance(&mut self, count: usize) {
        self.buffer.advance(count);
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.buffer.is_empty() && self.direct.is_none()
    }

    /// The buffered messages that are next in the stream. They end at the first gap, and there are
    /// none while a message is received directly.
    pub(crate) fn messages(&mut self) -> Messages<'_> {
        let mut bytes = self.buffer.as_slice();
        if self.direct.is_some() || !self.gaps.is_empty() {
            bytes = bytes.split_at(self.len_before_break()).0;
        }
        Messages::new(bytes, &mut self.largest_body)
    }

    fn len_before_break(&self) -> usize {
        match self.direct {
            None => self.len_before_gap(),
            Some(_) => 0,
        }
    }

    /// The next message's body, if it has this `tag` and all of it has arrived.
    pub(crate) fn whole_front(&self, tag: u8) -> Option<&[u8]> {
        if self.direct.is_none() {
            let message = Message::first(self.unparsed().get(..self.len_before_gap())?)?;
            return (message.tag == tag).then_some(message.body);
        }
        let frame = self.front().ok()??;
        (frame.tag == tag && frame.is_whole()).then_some(frame.body)
    }

    /// The next message, or as much of it as has arrived.
    pub(crate) fn front(&self) -> Result<Option<Frame<'_>>, LostSync> {
        match &self.direct {
            None => Frame::first(self.buffer.as_slice()),
            Some(message) => Ok(Some(Frame {
                tag: message.tag,
                body: message.block.split_at(message.body_start).1,
                missing: message.missing,
            })),
        }
    }

    /// Drops the front message, which has `body_len` bytes of its body here.
    pub(crate) fn pop(&mut self, body_len: usize) {
        if body_len > self.largest_body {
            self.largest_body = body_len;
        }
        match self.direct {
            None => self.buffer.advance(HEADER_LEN + body_len),
            Some(_) => self.drop_direct(),
        }
    }

    fn drop_direct(&mut self) {
        self.direct = None;
    }

    /// Drops the front message, including what has yet to arrive.
    pub(crate) fn skip(&mut self) {
        if let Ok(Some(Frame { body, missing, .. })) = self.front() {
            self.pop(body.len());
            self.skipping = missing;
        }
    }

    /// The front message, if it has this `tag` and so much of it is missing that
    /// [`Self::receive_directly`] pays.
    pub(crate) fn large_front(&self, tag: u8) -> Option<Frame<'_>> {
        let frame = self.front().ok().flatten()?;
        (frame.tag == tag && frame.missing >= SMALLEST_DIRECT_READ && self.direct.is_none())
            .then_some(frame)
    }

    /// Appends the front message's body to `block`, which has room for it, and reads the rest
    /// straight into there.
    pub(crate) fn receive_directly(&mut self, mut block: MallocBytes) {
        if let Ok(Some(frame)) = self.front() {
            let (tag, body_start, missing) = (frame.tag, block.len(), frame.missing);
            block.put_slice(frame.body);
            self.pop(frame.body.len());
            self.direct = Some(DirectMessage {
                tag,
                block,
                body_start,
                missing,
            });
        }
    }

    /// Takes the front message's block, if it has this `tag` and has been
    /// [received directly](Self::receive_directly).
    pub(crate) fn take_direct(&mut self, tag: u8) -> Option<MallocBytes> {
        let is_ready = |message: &mut DirectMessage| message.missing == 0 && message.tag == tag;
        self.direct.take_if(is_ready).map(|message| message.block)
    }

    /// Whether rows were dropped just before the front message.
    pub(crate) fn is_at_gap(&self) -> bool {
        !self.gaps.is_empty() && self.len_before_gap() == 0 && self.direct.is_none()
    }

    fn len_before_gap(&self) -> usize {
        match self.gaps.front() {
            Some(gap) => gap.saturating_sub(self.start()) as usize,
            None => self.buffer.len(),
        }
    }

    pub(crate) fn pass_gap(&mut self) {
        self.gaps.pop_front();
    }

    /// How often rows have been dropped, which moves what lay behind them.
    pub(crate) fn compactions(&self) -> u64 {
        self.compactions
    }

    /// The position of the first unparsed byte in the stream, not counting dropped bytes.
    pub(crate) fn start(&self) -> u64 {
        self.end - self.buffer.len() as u64
    }
}

/// The transport's side.
impl Inbox {
    /// The length of the largest message body so far, including one that is still arriving.
    pub(crate) fn largest_body(&self) -> usize {
        let front = self.front().ok().flatten();
        let arriving = front.map_or(0, |frame| frame.body.len() + frame.missing);
        self.largest_body.max(arriving)
    }

    /// Room for one read of up to `size` bytes, or for the rest of a message that is received
    /// directly. Follow the read with [`Self::commit`].
    pub(crate) fn destination(&mut self, size: usize) -> Result<Destination<'_>, OutOfMemory> {
        if let Some(direct) = self.direct.as_mut().filter(|direct| direct.missing > 0) {
            return Ok(Destination::Direct(
                (&mut direct.block).limit(direct.missing),
            ));
        }
        self.buffer.compact_if_cheap();
        // Short of memory, a smaller read still makes progress.
        if self.buffer.room() < size / 2
            && self.buffer.reserve_from(&buffer_pool::INBOX, size).is_err()
            && self.buffer.room() == 0
        {
            self.buffer.reserve(IDLE_CAPACITY)?;
        }
        let room = self.buffer.room().min(size);
        Ok(Destination::Buffer(self.buffer.back().limit(room)))
    }

    /// Records that `count` bytes were read into the last [`Self::destination`].
    pub(crate) fn commit(&mut self, count: usize) {
        if let Some(direct) = self.direct.as_mut().filter(|direct| direct.missing > 0) {
            direct.missing -= count;
            return;
        }
        let skipped = self.skipping.min(count);
        if skipped > 0 {
            let (len, first_new) = (self.buffer.len(), self.buffer.len() - count);
            let bytes = self.buffer.as_mut_slice();
            bytes.copy_within(first_new + skipped.., first_new);
            self.buffer.truncate(len - skipped);
            self.skipping -= skipped;
        }
        self.end += (count - skipped) as u64;
    }

    /// Keeps the first `limit` bytes of each result's unparsed rows, drops the others, and records
    /// the gap.
    pub(crate) fn drop_rows_beyond(&mut self, limit: usize) {
        self.scanned_len = self.scanned_len.min(self.buffer.len());
        // The buffer is scanned again only once it has grown by an eighth, which bounds the cost
        // per byte.
        if self.buffer.len() <= limit.max(self.scanned_len + self.scanned_len / 8) {
            return;
        }
        let (start, gaps) = (self.start(), &mut self.gaps);
        let last_gap = gaps.back().map(|gap| gap.saturating_sub(start) as usize);
        let dropped =
            over_limit::drop_rows(self.buffer.as_mut_slice(), limit, last_gap, |offset| {
                let has_room = gaps.try_reserve(1).is_ok();
                gaps.extend(has_room.then_some(start + offset as u64));
                has_room
            });
        self.buffer.truncate(dropped.len);
        self.end = start + dropped.len as u64;
        self.skipping += dropped.missing;
        self.scanned_len = dropped.len;
        self.compactions += 1;
    }

    pub(crate) fn shrink_when_idle(&mut self) {
        self.buffer
            .release_if_larger(&buffer_pool::INBOX, IDLE_CAPACITY);
    }
}
