//! A result on the heap. Its first rows share its allocation, so a small result takes one `malloc`.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::NonNull;

use super::arena::Arena;
use super::{Columns, QueryResult, ResultMut, Status, Table};
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::text::encoding::Encoding;

/// The room for a new table. It brings the result to 1 kB, the largest size that glibc serves from
/// its per-thread cache, which pays in the pipeline benchmarks.
const SMALL_TABLE: usize = 1024 - size_of::<QueryResult>();

pub(crate) struct ResultBox(NonNull<QueryResult>);

impl ResultBox {
    /// A result that is not expected to hold rows.
    pub(crate) fn new(status: Status, encoding: Encoding) -> Result<Self, OutOfMemory> {
        Self::with_room(status, encoding, 0)
    }

    /// A result with `columns`, for an unknown number of rows.
    #[inline]
    pub(crate) fn for_rows(
        status: Status,
        encoding: Encoding,
        columns: &Columns,
    ) -> Result<Self, OutOfMemory> {
        let room = SMALL_TABLE.max(Table::room_before_rows(columns));
        let mut result = Self::with_room(status, encoding, room)?;
        result.edit().begin_table(columns)?;
        Ok(result)
    }

    /// A result of single-row mode, with room for the DataRow in `body`.
    #[inline]
    pub(crate) fn for_one_row(
        encoding: Encoding,
        columns: &Columns,
        body: &[u8],
    ) -> Result<Self, OutOfMemory> {
        let room = Table::room_for(columns, body);
        let mut result = Self::with_room(Status::SINGLE_TUPLE, encoding, room)?;
        result.edit().begin_table(columns)?;
        Ok(result)
    }

    fn with_room(status: Status, encoding: Encoding, room: usize) -> Result<Self, OutOfMemory> {
        let size = size_of::<QueryResult>() + room;
        let block = MallocBytes::with_capacity(size)?.into_raw::<QueryResult>();
        // SAFETY: the block is not NULL, and holds a result and then `room` bytes. Those live
        // as long as the arena, which is dropped just before the block is freed.
        unsafe {
            let block = NonNull::new_unchecked(block);
            let arena = Arena::starting_in(block.add(1).cast(), room);
            block.write(QueryResult::new(status, encoding, Table::new(arena)));
            Ok(Self(block))
        }
    }

    pub(crate) fn edit(&mut self) -> ResultMut<'_> {
        // SAFETY: the box owns an initialised result, and the borrow of the box covers it.
        ResultMut::from(unsafe { self.0.as_mut() })
    }

    pub(crate) fn as_ptr(&mut self) -> *mut QueryResult {
        self.0.as_ptr()
    }

    pub(crate) fn into_raw(self) -> NonNull<QueryResult> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `result` came from [`Self::into_raw`], and is not used again.
    pub(crate) unsafe fn from_raw(result: NonNull<QueryResult>) -> Self {
        Self(result)
    }
}

impl Deref for ResultBox {
    type Target = QueryResult;

    fn deref(&self) -> &QueryResult {
        // SAFETY: the box owns an initialised result, and the borrow of the box covers it.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for ResultBox {
    fn drop(&mut self) {
        // SAFETY: we own the result and its block, which came from malloc.
        unsafe {
            // Most results have nothing to drop, and skipping the call pays in the pipeline benchmarks.
            if self.has_other_allocations() {
                self.0.drop_in_place();
            }
            libc::free(self.0.as_ptr().cast());
        }
    }
}
