//! A large DataRow is received into a block of its own, which the table then keeps.

use std::ops::Range;

use bytes::BufMut;

use super::{RowError, Table};
use crate::protocol::reader::{Malformed, Reader};
use crate::result::arena::ALIGNMENT;
use crate::result::cell::Cell;
use crate::result::forecast::RowLayout;
use crate::sys::memory::{MallocBytes, OutOfMemory};

/// Where the body starts in its block. The first value is then aligned, and need not move.
const BODY_START: usize = 2;

/// A block that is ready to receive a DataRow with a body of `body_len` bytes.
pub(crate) fn block_for_row(
    layout: RowLayout,
    body_len: usize,
) -> Result<MallocBytes, OutOfMemory> {
    let padding = layout.column_count * (layout.alignment() - 1);
    let size = BODY_START + body_len + padding + 1;
    let mut block = MallocBytes::with_capacity(size)?;
    block.put_bytes(0, BODY_START);
    Ok(block)
}

/// Where a value was received, and where it has to start to be aligned.
struct Move {
    from: Range<usize>,
    to: usize,
}

impl Table {
    /// The DataRow's body in a block from [`block_for_row`].
    pub(crate) fn body_in(block: &MallocBytes) -> &[u8] {
        block.split_at(BODY_START).1
    }

    /// Stores the DataRow in a block from [`block_for_row`], by keeping the block.
    ///
    /// Any other block is safe too: the values and their padding are checked against its bounds.
    pub(in super::super) fn adopt_row(&mut self, mut block: MallocBytes) -> Result<(), RowError> {
        let mut fields = Reader::new(Self::body_in(&block));
        self.begin_row(&mut fields)?;
        let moves = plan_moves(&mut fields, block.len(), self.layout())?;
        fields.finish().map_err(|Malformed| RowError::ExtraBytes)?;

        let last = moves.iter().flatten().next_back();
        let end = last.map_or(0, |value| value.to + value.from.len() + 1);
        if end > block.capacity() {
            return Err(RowError::Malformed);
        }
        block.put_bytes(0, end.saturating_sub(block.len()));
        // Values move towards the end, so the last one is moved first.
        for Move { from, to } in moves.iter().flatten().rev() {
            if *to != from.start {
                block.copy_within(from.clone(), *to);
            }
            *block.get_mut(to + from.len()).ok_or(Malformed)? = 0;
        }

        let cells = self.null_cells()?;
        let start = self.arena.adopt(block)?;
        for (column, value) in moves.iter().enumerate() {
            if let Some(Move { from, to }) = value {
                // SAFETY: there is a cell for each move, and the arena keeps the value and its NUL.
                unsafe {
                    cells
                        .add(column)
                        .write(Cell::new(start.add(*to), Some(from.len())))
                };
            }
        }
        // SAFETY: `begin_row` made room in the index, and every cell is written.
        unsafe { self.end_row(cells) };
        Ok(())
    }
}

/// One entry for each column, and `None` for a NULL. `fields` end at offset `end` of their block.
fn plan_moves(
    fields: &mut Reader<'_>,
    end: usize,
    layout: RowLayout,
) -> Result<Vec<Option<Move>>, RowError> {
    let mut moves = Vec::new();
    moves
        .try_reserve_exact(layout.column_count)
        .map_err(OutOfMemory::from)?;
    let mut first_free = 0;
    for _ in 0..layout.column_count {
        moves.push(fields.value()?.map(|value| {
            let value_end = end - fields.remaining().len();
            let from = value_end - value.len()..value_end;
            let to = from
                .start
                .max(first_free)
                .next_multiple_of(layout.alignment());
            first_free = to + value.len() + 1;
            Move { from, to }
        }));
    }
    Ok(moves)
}

const _: () = assert!((BODY_START + size_of::<u16>() + size_of::<u32>()).is_multiple_of(ALIGNMENT));
