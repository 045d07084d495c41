//! Merges a run of small COPY rows into one CopyData message, which costs the server less. The
//! data of a COPY IN is one stream, and the protocol lets messages cut it anywhere.

use std::mem;
use std::ops::Range;

use crate::protocol::frontend::{CopyData, Request, Sink};
use crate::sys::append::append_to;
use crate::sys::fifo::Fifo;

/// A message's type and length.
pub(super) const HEADER_LEN: usize = 5;
/// The server reads a whole message before it parses a row of it, and a longer one saves no more.
const LONGEST_MESSAGE: usize = 8 * 1024;

#[derive(Debug, Default)]
pub(super) struct RowMerger {
    /// Where in the outbox the message lies that may take more rows. No write has seen any of it.
    open: Option<Range<usize>>,
    has_merged: bool,
}

impl RowMerger {
    /// Appends `row` to `buffer`, which has room for it and a header. Says whether it joined the
    /// message before it.
    pub(super) fn push(&mut self, buffer: &mut Fifo<u8>, row: &[u8]) -> bool {
        let end = buffer.len();
        if let Some(open) = &mut self.open
            && open.end == end
            && end - open.start + row.len() <= LONGEST_MESSAGE
        {
            open.end += row.len();
            let length = (open.end - open.start - 1) as u32;
            #[expect(clippy::indexing_slicing, reason = "the message is within the buffer")]
            buffer.as_mut_slice()[open.start + 1..][..4].copy_from_slice(&length.to_be_bytes());
            append_to(buffer.back(), |appender| appender.payload(row));
            self.has_merged = true;
            return true;
        }
        CopyData::alone(row).append_to(buffer.back());
        self.open = Some(end..buffer.len());
        false
    }

    /// Must come before any of the buffer's bytes are dropped or written.
    pub(super) fn close_message(&mut self) {
        self.open = None;
    }

    /// Whether a row was merged since the last call.
    pub(super) fn take_has_merged(&mut self) -> bool {
        mem::take(&mut self.has_merged)
    }
}
