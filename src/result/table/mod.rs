//! The columns and rows of a result, in the layout that C programs read.

mod data_rows;
mod descriptions;
mod large_row;

use std::ffi::c_int;
use std::ptr::{self, NonNull};

pub(crate) use data_rows::Run;
pub(crate) use large_row::block_for_row;

use self::descriptions::Description;
use super::arena::Arena;
use super::cell::Cell;
use super::columns::Columns;
use super::forecast::RowLayout;
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::memory::{MallocBytes, OutOfMemory};

/// The index points to each row's cells. The first one lies in the arena, and holds this many rows.
/// The second has a block of its own, which doubles when it is full.
const FIRST_INDEX: usize = 4;
const FIRST_INDEX_SIZE: usize = FIRST_INDEX * size_of::<*const Cell>();
const SECOND_INDEX: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum RowError {
    #[error("insufficient data in \"D\" message")]
    Malformed,
    #[error("message contents do not agree with length in message type \"D\"")]
    ExtraBytes,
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
pub(crate) struct Table {
    row_count: c_int,
    column_count: c_int,
    /// `column_count` of them, in the arena.
    descriptions: *const Description,
    /// `row_count` pointers, each to `column_count` cells in the arena.
    index: *mut NonNull<Cell>,
    index_capacity: usize,
    /// What a NULL reads as: a NUL in the arena, once there are columns. Each table has its own,
    /// because programs write to values in place.
    empty_value: NonNull<u8>,
    /// How many bytes of column names follow `empty_value`.
    names_len: u32,
    has_binary: bool,
    arena: Arena,
}

impl Table {
    pub(super) const fn new(arena: Arena) -> Self {
        Self {
            row_count: 0,
            column_count: 0,
            descriptions: ptr::null(),
            index: ptr::dangling_mut(),
            index_capacity: 0,
            empty_value: NonNull::dangling(),
            names_len: 0,
            has_binary: false,
            arena,
        }
    }

    /// The room that a table needs for `columns` and the one DataRow in `body`.
    pub(super) fn room_for(columns: &Columns, body: &[u8]) -> usize {
        let layout = RowLayout {
            column_count: columns.count(),
            has_binary: columns.has_binary(),
        };
        Self::room_before_rows(columns) + layout.size_of(body)
    }

    pub(crate) fn row_count(&self) -> usize {
        self.row_count.cast_unsigned() as usize
    }

    pub(crate) fn column_count(&self) -> usize {
        self.column_count.cast_unsigned() as usize
    }

    pub(crate) fn layout(&self) -> RowLayout {
        RowLayout {
            column_count: self.column_count(),
            has_binary: self.has_binary,
        }
    }

    pub(crate) fn cell(&self, row: usize, column: usize) -> Option<&Cell> {
        // SAFETY: the cell is initialised, and lives as long as the table.
        self.place_of(row, column)
            .map(|cell| unsafe { cell.as_ref() })
    }

    fn place_of(&self, row: usize, column: usize) -> Option<NonNull<Cell>> {
        // SAFETY: the index has `row_count` rows, and each has `column_count` cells.
        (row < self.row_count() && column < self.column_count())
            .then(|| unsafe { self.index.add(row).read().add(column) })
    }

    pub(super) fn has_other_allocations(&self) -> bool {
        self.index_capacity > FIRST_INDEX || self.arena.has_blocks()
    }

    pub(super) fn memory_size(&self) -> usize {
        self.arena.size() + self.index_capacity * size_of::<*const Cell>()
    }

    /// Aligned memory that lives as long as the table.
    pub(super) fn allocate(&mut self, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
        self.arena.allocate(size.max(1))
    }

    /// Gives back the memory that was set aside for more rows.
    pub(super) fn shrink_to_fit(&mut self) {
        // A longer index is at least half full already.
        if self.index_capacity == SECOND_INDEX && self.row_count() > FIRST_INDEX {
            _ = self.move_index(self.row_count());
        }
    }

    /// Changes a value, in a new row of NULLs if `row` is the row count. A value that is out of
    /// range is not stored.
    pub(super) fn set(
        &mut self,
        row: usize,
        column: usize,
        value: Option<&[u8]>,
    ) -> Result<(), RowError> {
        if value.is_some_and(|bytes| c_int::try_from(bytes.len()).is_err()) {
            return Err(RowError::OutOfMemory);
        }
        let place = match value {
            None | Some([]) => self.empty_value,
            Some(bytes) => self.arena.store(bytes)?,
        };
        if row == self.row_count() {
            self.reserve_row()?;
            let cells = self.null_cells()?;
            // SAFETY: the index has room, and the cells are written.
            unsafe { self.end_row(cells) };
        }
        if let Some(cell) = self.place_of(row, column) {
            // SAFETY: the table is borrowed exclusively, the length is checked, and `place` holds
            // the value and its NUL.
            unsafe { cell.write(Cell::new(place, value.map(<[u8]>::len))) };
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

    fn null_cells(&mut self) -> Result<NonNull<Cell>, OutOfMemory> {
        let cells = self
            .arena
            .allocate(self.layout().cells_size())?
            .cast::<Cell>();
        for column in 0..self.column_count() {
            // SAFETY: the cells were just allocated, and a table with columns has its empty value.
            unsafe { cells.add(column).write(Cell::new(self.empty_value, None)) };
        }
        Ok(cells)
    }

    /// Reads a DataRow's field count, and makes room in the index.
    fn begin_row(&mut self, fields: &mut Reader<'_>) -> Result<(), RowError> {
        if usize::from(fields.u16()?) != self.column_count() {
            return Err(RowError::FieldCount);
        }
        self.reserve_row()
    }

    fn reserve_row(&mut self) -> Result<(), RowError> {
        if self.row_count() < self.index_capacity {
            return Ok(());
        }
        self.grow_index()
    }

    fn grow_index(&mut self) -> Result<(), RowError> {
        if self.row_count == c_int::MAX {
            return Err(RowError::TooManyRows);
        }
        let capacity = (2 * self.index_capacity).clamp(SECOND_INDEX, c_int::MAX as usize);
        let block = self.index_block();
        if block.is_null() {
            return Ok(self.move_index(capacity)?);
        }
        let size = capacity * size_of::<*const Cell>();
        // SAFETY: the block is ours, from malloc.
        let grown =
            NonNull::new(unsafe { libc::realloc(block.cast(), size) }).ok_or(OutOfMemory)?;
        (self.index, self.index_capacity) = (grown.cast().as_ptr(), capacity);
        Ok(())
    }

    /// Moves a short index to a new block. `capacity` exceeds [`FIRST_INDEX`], and holds every row.
    /// Shrinking with `realloc` would leave a sliver that malloc seldom uses again.
    fn move_index(&mut self, capacity: usize) -> Result<(), OutOfMemory> {
        let moved = MallocBytes::with_capacity(capacity * size_of::<*const Cell>())?.into_raw();
        // SAFETY: the new block holds every row. The old one is NULL or from malloc, and is not used again.
        unsafe {
            ptr::copy_nonoverlapping(self.index, moved, self.row_count());
            libc::free(self.index_block().cast());
        }
        (self.index, self.index_capacity) = (moved, capacity);
        Ok(())
    }

    /// The index if it has a block of its own, or NULL.
    fn index_block(&self) -> *mut NonNull<Cell> {
        if self.index_capacity > FIRST_INDEX {
            self.index
        } else {
            ptr::null_mut()
        }
    }

    /// # Safety
    /// [`Self::reserve_row`] has succeeded, and `cells` are a full row in the arena.
    unsafe fn end_row(&mut self, cells: NonNull<Cell>) {
        // SAFETY: the index has room for one more row.
        unsafe { self.index.add(self.row_count()).write(cells) };
        self.row_count += 1;
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        let block = self.index_block();
        if !block.is_null() {
            // SAFETY: the block is ours, from malloc.
            unsafe { libc::free(block.cast()) };
        }
    }
}
