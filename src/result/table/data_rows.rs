//! Checks DataRows and copies them into a table, in one pass.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

use bytes::BufMut;

use super::{RowError, Table};
use crate::protocol::backend::{Message, tag};
use crate::protocol::reader::{Malformed, Reader};
use crate::result::arena::{ALIGNMENT, write_terminated};
use crate::result::cell::Cell;
use crate::result::forecast::Following;

/// Whether the DataRows that follow the first are stored in the same call.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Run {
    OneRow,
    ManyRows,
}

impl Table {
    /// Stores `row`. A run also stores the rows after it, until the table has `capacity` rows.
    /// `row` is left at the last row that was stored, or at the one that failed.
    #[inline]
    pub(in super::super) fn push_rows(
        &mut self,
        row: &mut Message<'_>,
        capacity: usize,
        run: Run,
    ) -> Result<(), RowError> {
        if self.has_binary {
            self.push_aligned::<ALIGNMENT>(row, capacity, run)
        } else {
            self.push_aligned::<1>(row, capacity, run)
        }
    }

    #[inline]
    fn push_aligned<const ALIGN: usize>(
        &mut self,
        row: &mut Message<'_>,
        capacity: usize,
        run: Run,
    ) -> Result<(), RowError> {
        loop {
            self.begin_row(&mut Reader::new(row.body))?;
            let Some(cells) = self.write_row::<ALIGN>(row)? else {
                self.grow_for_row(row.body, row.following, capacity)?;
                continue;
            };
            // SAFETY: `begin_row` made room in the index, and `write_row` wrote every cell.
            unsafe { self.end_row(cells) };
            if row.following.first() == Some(&tag::DATA_ROW)
                && run == Run::ManyRows
                && self.row_count() < capacity
                && let Some(next) = row.next_if_short()
            {
                *row = next;
            } else {
                return Ok(());
            }
        }
    }

    /// Writes the row's cells into the arena, and after them its values, each at a multiple of
    /// `ALIGN`. `None` if they do not fit the current block.
    #[inline]
    fn write_row<const ALIGN: usize>(
        &mut self,
        row: &Message<'_>,
    ) -> Result<Option<NonNull<Cell>>, RowError> {
        // A short value is read as 16 bytes, which may reach into the next message.
        let mut values = Reader::new(row.body_and_following.get(2..).ok_or(Malformed)?);
        let (mut unused, count) = (self.arena.unused(), self.column_count());
        // SAFETY: nothing else refers to the unused bytes.
        let parts = unsafe { unused.as_mut() }.split_at_mut_checked(self.layout().cells_size());
        let Some((cells, mut room)) = parts else {
            return Ok(None);
        };
        // SAFETY: those bytes are aligned for `count` cells, which may be uninitialised.
        let cells: &mut [MaybeUninit<Cell>] =
            unsafe { slice::from_raw_parts_mut(cells.as_mut_ptr().cast(), count) };
        for cell in cells {
            let (start, len) = if let Some((place, len)) =
                copy_short_value::<ALIGN>(&mut values, &mut room)
            {
                (place, Some(len))
            } else if let Some(bytes) = values.value()? {
                let Some(place) = room.split_off_mut(..(bytes.len() + 1).next_multiple_of(ALIGN))
                else {
                    return Ok(None);
                };
                write_terminated(place, bytes).ok_or(Malformed)?;
                (NonNull::from(place).cast(), Some(bytes.len()))
            } else {
                (self.empty_value, None)
            };
            // SAFETY: `start` holds the value and its NUL, and the arena keeps them once the row is
            // claimed. Only then is the cell lent out. The length came from an `i32`.
            cell.write(unsafe { Cell::new(start, len) });
        }
        if values.remaining().len() < row.following.len() {
            return Err(RowError::Malformed);
        } else if values.remaining().len() > row.following.len() {
            return Err(RowError::ExtraBytes);
        }
        Ok(Some(self.arena.claim(unused.len() - room.len()).cast()))
    }

    /// Makes room for the DataRow in `body`, so that the next [`Self::write_row`] succeeds.
    #[cold]
    fn grow_for_row(
        &mut self,
        body: &[u8],
        messages: &[u8],
        capacity: usize,
    ) -> Result<(), RowError> {
        // The size is only right for a row that is well formed.
        let mut fields = Reader::new(body);
        for _ in 0..fields.u16()? {
            fields.value()?;
        }
        let following = Following {
            messages,
            max_rows: capacity.saturating_sub(self.row_count() + 1),
        };
        let layout = self.layout();
        let size = layout.block_size(layout.size_of(body), following);
        Ok(self.arena.grow(size)?)
    }
}

/// Copies the next value and a NUL to the start of `room`, if it is short. Returns its place and
/// length. Moving a fixed size, whatever the value's own, pays in the row benchmarks.
fn copy_short_value<const ALIGN: usize>(
    values: &mut Reader<'_>,
    room: &mut &mut [MaybeUninit<u8>],
) -> Option<(NonNull<u8>, usize)> {
    let place = room.first_chunk_mut::<16>()?;
    let (padded, len) = values.short_value()?;
    place.as_mut_slice().put_slice(padded);
    place.get_mut(len)?.write(0);
    let place = room.split_off_mut(..(len + 1).next_multiple_of(ALIGN))?;
    Some((NonNull::from(place).cast(), len))
}
