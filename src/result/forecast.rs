//! How much memory rows will take. A table looks at the rows that have arrived behind the one that
//! it is storing, and allocates just what they need.

use super::arena::ALIGNMENT;
use super::cell::Cell;
use crate::protocol::backend::{Header, Message, tag};
use crate::protocol::reader::{Malformed, Reader};

/// How far to look ahead. Any further would push the rows out of the CPU's cache, and ask for
/// blocks so large that malloc calls `mmap` for each.
const LOOKAHEAD: usize = 64 * 1024;
/// Rows that arrive one at a time get blocks of about this size, as in stock libpq.
const SMALLEST_BLOCK: usize = 2048;

/// What decides how a table's rows lie in memory.
#[derive(Clone, Copy)]
pub(crate) struct RowLayout {
    pub(super) column_count: usize,
    pub(super) has_binary: bool,
}

/// The rows that may follow the one being stored.
#[derive(Clone, Copy)]
pub(super) struct Following<'a> {
    /// The bytes after that row, as far as they have arrived.
    pub(super) messages: &'a [u8],
    /// How many more rows the table can get.
    pub(super) max_rows: usize,
}

impl RowLayout {
    /// Text is packed tightly. Binary values are aligned, because programs read numbers from them
    /// in place.
    pub(super) fn alignment(self) -> usize {
        if self.has_binary { ALIGNMENT } else { 1 }
    }

    pub(super) fn cells_size(self) -> usize {
        self.column_count * size_of::<Cell>()
    }

    /// The size of the values, cells and index entry of a DataRow whose body has `body_len` bytes.
    /// The result limit counts this, because it does not depend on how the row arrives.
    pub(crate) fn net_size(self, body_len: usize) -> usize {
        let values = body_len.saturating_sub(2 + 4 * self.column_count);
        values + self.cells_size() + size_of::<*const Cell>()
    }

    /// The room that the DataRow in `body` needs, if it is well formed.
    pub(super) fn size_of(self, body: &[u8]) -> usize {
        let values = if self.has_binary {
            aligned_size(body).unwrap_or(0)
        } else {
            // Each value loses its length and gains a NUL.
            body.len().saturating_sub(2 + 3 * self.column_count)
        };
        self.cells_size() + values.next_multiple_of(ALIGNMENT)
    }

    /// The size of a block for a row that needs `row_size`, and for those that follow it.
    pub(super) fn block_size(self, row_size: usize, following: Following<'_>) -> usize {
        let (mut size, mut messages) = (row_size, following.messages);
        for _ in 0..following.max_rows {
            match Header::split(messages).map(|(header, _)| header.tag) {
                Some(tag::DATA_ROW) => {}
                Some(tag::COMMAND_COMPLETE) => break,
                _ => return size.max(SMALLEST_BLOCK.next_multiple_of(row_size.max(1))),
            }
            let fits = |row: &Message<'_>| size + row.body.len() <= LOOKAHEAD;
            let Some(row) = Message::first(messages).filter(fits) else {
                break;
            };
            size += self.size_of(row.body);
            messages = row.following;
        }
        size
    }
}

/// The size of a DataRow's values, each with its NUL and its padding.
fn aligned_size(body: &[u8]) -> Result<usize, Malformed> {
    let mut fields = Reader::new(body);
    (0..fields.u16()?).try_fold(0, |size, _| {
        let value = fields.value()?;
        Ok(size + value.map_or(0, |bytes| (bytes.len() + 1).next_multiple_of(ALIGNMENT)))
    })
}
