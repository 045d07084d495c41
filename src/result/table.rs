//! The rows of a result, in the layout that C programs read.

use std::ffi::c_int;
use std::{ptr, slice};

use super::arena::{ALIGNMENT, Arena};
use super::cell::Cell;
use super::columns::{Column, Columns};
use super::upcoming::Upcoming;
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::memory::{Arc, MallocBytes, OutOfMemory};
use crate::sys::pages::prefer_huge_pages;

/// The index of this many rows lies in the arena; a longer one has a block of its own, which grows.
const FIRST_INDEX: usize = 4;
const SECOND_INDEX: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RowError {
    #[error("insufficient data in \"D\" message")]
    Malformed,
    #[error("unexpected field count in \"D\" message")]
    FieldCount,
    #[error("out of memory for query result")]
    OutOfMemory,
    #[error("PGresult cannot support more than INT_MAX tuples")]
    TooManyRows,
}

impl From<Malformed> for RowError {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<OutOfMemory> for RowError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

/// The first four fields are what psycopg expects at the start of a `PGresult`.
#[repr(C)]
pub struct Table {
    row_count: c_int,
    column_count: c_int,
    descriptions: *const Column,
    /// `row_count` pointers, each to `column_count` cells.
    index: *mut *mut Cell,
    index_capacity: usize,
    columns: Option<Arc<Columns>>,
    arena: Arena,
}

impl Table {
    #[inline]
    pub(super) const fn new(arena: Arena) -> Self {
        Self {
            row_count: 0,
            column_count: 0,
            descriptions: ptr::null(),
            index: ptr::null_mut(),
            index_capacity: 0,
            columns: None,
            arena,
        }
    }

    /// The room that a table needs for just the one row in `body`.
    #[inline]
    pub fn room_for(column_count: usize, body: &[u8]) -> usize {
        FIRST_INDEX * size_of::<*mut Cell>() + row_bound(column_count, body.len())
    }

    #[inline]
    pub fn row_count(&self) -> usize {
        self.row_count.cast_unsigned() as usize
    }

    #[inline]
    pub fn column_count(&self) -> usize {
        self.column_count.cast_unsigned() as usize
    }

    #[inline]
    pub fn shared_columns(&self) -> Option<&Arc<Columns>> {
        self.columns.as_ref()
    }

    #[inline]
    pub fn columns(&self) -> Option<&Columns> {
        self.columns.as_deref()
    }

    /// Gives a table without columns these ones. Rows that it had were empty, and are dropped.
    #[inline(always)]
    pub(super) fn set_columns(&mut self, columns: &Arc<Columns>) {
        let list = columns.list();
        if let Ok(count @ 1..) = c_int::try_from(list.len()) {
            (self.row_count, self.column_count) = (0, count);
            self.descriptions = list.as_ptr();
            self.columns = Some(Arc::clone(columns));
        }
    }

    #[inline]
    pub fn cell(&self, row: usize, column: usize) -> Option<&Cell> {
        // SAFETY: the cell is within the table.
        (row < self.row_count() && column < self.column_count())
            .then(|| unsafe { &*self.index.add(row).read().add(column) })
    }

    pub fn memory_size(&self) -> usize {
        let columns = self.columns().map_or(0, Columns::memory_size);
        self.arena.size() + self.index_capacity * size_of::<*mut Cell>() + columns
    }

    /// Aligned memory that lives as long as the table.
    pub fn allocate(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
        self.arena.allocate(size.max(1))
    }

    /// Checks and stores a DataRow in one pass.
    #[inline(always)]
    pub fn push_row(
        &mut self,
        message: &mut Reader<'_>,
        upcoming: Upcoming<'_>,
    ) -> Result<(), RowError> {
        let mut fields = message.clone();
        let count = self.begin_row(&mut fields, upcoming)?;
        let misalignment = self.alignment() - 1;
        let bound = row_bound(count, message.rest().len());
        let start = match self.arena.offer(bound) {
            Some(start) => start,
            None => self.grow_arena(bound, upcoming)?,
        };
        let cells = start.cast::<Cell>();
        let mut used = count * size_of::<Cell>();
        for column in 0..count {
            let cell = match fields.value()? {
                None => Cell::NULL,
                Some(bytes) => {
                    let at = (used + misalignment) & !misalignment;
                    used = at + bytes.len() + 1;
                    // SAFETY: `row_bound` covers the cells and every value that the body can hold.
                    unsafe { Cell::write(bytes, start.add(at)) }
                }
            };
            // SAFETY: the offer begins with `count` cells.
            unsafe { cells.add(column).write(cell) };
        }
        self.arena.claim(used);
        // SAFETY: `begin_row` made room, and every cell is written.
        unsafe { self.end_row(cells) };
        *message = fields;
        Ok(())
    }

    /// Stores the DataRow at `offset` in `block` by keeping the block. Each value's NUL goes where
    /// the next value's length was. Says whether the row ended with the block.
    pub fn adopt_row(&mut self, mut block: MallocBytes, offset: usize) -> Result<bool, RowError> {
        let end = block.len();
        block.spare().first_mut().ok_or(Malformed)?.write(0);
        let start = self.arena.adopt(block)?;
        // SAFETY: the arena keeps the block, whose first `end` bytes are initialised.
        let bytes = unsafe { slice::from_raw_parts(start, end) };
        let mut fields = Reader::new(bytes.get(offset..).ok_or(Malformed)?);
        let count = self.begin_row(&mut fields, Upcoming::UNKNOWN)?;
        let cells = self.null_cells()?;
        for cell in (0..count).map(|column| cells.wrapping_add(column)) {
            let Some(value) = fields.value()? else {
                continue;
            };
            let stored = if value.as_ptr().addr().is_multiple_of(self.alignment()) {
                // SAFETY: the value lies in the block, before a length or the spare byte.
                unsafe { Cell::at(start.with_addr(value.as_ptr().addr()), value.len()) }
            } else {
                self.store(Some(value))?
            };
            // SAFETY: `cells` has `count` cells.
            unsafe { cell.write(stored) };
        }
        let is_exact = fields.finish().is_ok();
        // SAFETY: the cells are written, the lengths are no longer needed, and `begin_row` made room.
        unsafe {
            slice::from_raw_parts(cells, count)
                .iter()
                .for_each(Cell::terminate);
            self.end_row(cells);
        }
        Ok(is_exact)
    }

    /// The offset at which a DataRow that starts with `arrived` should land, so that the value
    /// now arriving, which is likely the large one, is aligned and need not move.
    pub fn landing_offset(arrived: &[u8]) -> usize {
        let mut fields = Reader::new(arrived);
        if fields.u16().is_ok() {
            while fields.value().is_ok() {}
        }
        let position = arrived.len() - fields.rest().len();
        position.next_multiple_of(ALIGNMENT) - position
    }

    /// Changes a value, in a new row of NULLs if `row` is the row count. Out of range, does nothing.
    pub fn set(&mut self, row: usize, column: usize, value: Option<&[u8]>) -> Result<(), RowError> {
        let cell = self.store(value)?;
        if row == self.row_count() {
            self.reserve_row(Upcoming::UNKNOWN)?;
            let cells = self.null_cells()?;
            // SAFETY: there is room, and the cells are written.
            unsafe { self.end_row(cells) };
        }
        if self.cell(row, column).is_some() {
            // SAFETY: the cell is within the table.
            unsafe { self.index.add(row).read().add(column).write(cell) };
        }
        Ok(())
    }

    pub(super) fn copy_rows(&mut self, source: &Self) -> Result<(), RowError> {
        for row in 0..source.row_count() {
            for column in 0..source.column_count() {
                self.set(row, column, source.cell(row, column).and_then(Cell::bytes))?;
            }
        }
        Ok(())
    }

    fn store(&mut self, value: Option<&[u8]>) -> Result<Cell, OutOfMemory> {
        let Some(bytes) = value else {
            return Ok(Cell::NULL);
        };
        let place = self.arena.allocate(bytes.len() + 1)?;
        // SAFETY: `place` was just allocated for this.
        Ok(unsafe { Cell::write(bytes, place) })
    }

    fn null_cells(&mut self) -> Result<*mut Cell, OutOfMemory> {
        let count = self.column_count();
        let cells = self
            .arena
            .allocate(count * size_of::<Cell>())?
            .cast::<Cell>();
        for column in 0..count {
            // SAFETY: `count` cells were just allocated.
            unsafe { cells.add(column).write(Cell::NULL) };
        }
        Ok(cells)
    }

    /// Text is packed tightly; a binary value may be read as a number where it lies.
    #[inline]
    fn alignment(&self) -> usize {
        if self.columns().is_some_and(Columns::has_binary) {
            ALIGNMENT
        } else {
            1
        }
    }

    #[inline(always)]
    fn begin_row(
        &mut self,
        fields: &mut Reader<'_>,
        upcoming: Upcoming<'_>,
    ) -> Result<usize, RowError> {
        let count = usize::from(fields.u16()?);
        if count != self.column_count() {
            return Err(RowError::FieldCount);
        }
        self.reserve_row(upcoming)?;
        Ok(count)
    }

    #[inline(always)]
    fn reserve_row(&mut self, upcoming: Upcoming<'_>) -> Result<(), RowError> {
        if self.row_count() < self.index_capacity {
            return Ok(());
        }
        if self.index_capacity > 0 {
            return self.grow_index(upcoming);
        }
        self.index = self
            .arena
            .allocate(FIRST_INDEX * size_of::<*mut Cell>())?
            .cast();
        self.index_capacity = FIRST_INDEX;
        Ok(())
    }

    /// Offers a slab for a row of up to `bound` bytes, and for those that have arrived behind it.
    #[cold]
    fn grow_arena(&mut self, bound: usize, upcoming: Upcoming<'_>) -> Result<*mut u8, OutOfMemory> {
        let count = self.column_count();
        // A value gains its cell, its NUL and its padding, and loses its length.
        let gain = count * (size_of::<Cell>() + self.alignment() - 4);
        let usual_size = |body_len: usize| {
            (gain + body_len)
                .saturating_sub(2)
                .next_multiple_of(ALIGNMENT)
        };
        let forecast = upcoming.after(self.row_count() + 1, usual_size);
        if forecast.is_complete {
            self.arena.grow_by(bound + forecast.size)
        } else {
            self.arena.grow(bound + forecast.size)
        }
    }

    #[cold]
    fn grow_index(&mut self, upcoming: Upcoming<'_>) -> Result<(), RowError> {
        if self.row_count == c_int::MAX {
            return Err(RowError::TooManyRows);
        }
        let capacity = match upcoming.after(self.row_count() + 1, |body_len| body_len) {
            forecast if forecast.is_complete => self.row_count() + 1 + forecast.rows,
            _ => SECOND_INDEX.max(2 * self.index_capacity),
        };
        let capacity = capacity.min(c_int::MAX as usize);
        let size = capacity
            .checked_mul(size_of::<*mut Cell>())
            .ok_or(OutOfMemory)?;
        let block = self.index_block();
        // SAFETY: `block` is NULL or from malloc.
        let grown = unsafe { libc::realloc(block.cast(), size) }.cast::<*mut Cell>();
        if grown.is_null() {
            return Err(RowError::OutOfMemory);
        }
        if block.is_null() {
            // SAFETY: the new index is longer than the first, and apart from it.
            unsafe { ptr::copy_nonoverlapping(self.index, grown, self.row_count()) };
        }
        prefer_huge_pages(ptr::slice_from_raw_parts(grown, capacity));
        (self.index, self.index_capacity) = (grown, capacity);
        Ok(())
    }

    /// Lets go of the columns, if the table has no memory of its own. That stands in for its drop.
    #[inline(always)]
    pub(super) fn release_if_small(&mut self) -> bool {
        let is_small = self.index_capacity <= FIRST_INDEX && !self.arena.has_allocated();
        if is_small {
            self.columns = None;
        }
        is_small
    }

    /// The index if it has a block of its own, or NULL.
    #[inline]
    fn index_block(&self) -> *mut *mut Cell {
        if self.index_capacity > FIRST_INDEX {
            self.index
        } else {
            ptr::null_mut()
        }
    }

    /// # Safety
    /// `reserve_row` succeeded, and `cells` are a full row in the arena.
    #[inline]
    unsafe fn end_row(&mut self, cells: *mut Cell) {
        // SAFETY: the caller's promise.
        unsafe { self.index.add(self.row_count()).write(cells) };
        self.row_count += 1;
    }
}

impl Drop for Table {
    #[inline]
    fn drop(&mut self) {
        let block = self.index_block();
        if !block.is_null() {
            // SAFETY: the block is ours, from malloc.
            unsafe { libc::free(block.cast()) };
        }
    }
}

/// The most that a row can take. A value's four length bytes in the body pay for its NUL and for
/// three bytes of padding, which leaves four more to add.
#[inline]
fn row_bound(column_count: usize, body_len: usize) -> usize {
    (column_count * (size_of::<Cell>() + 4) + body_len).next_multiple_of(ALIGNMENT)
}
