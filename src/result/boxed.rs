//! A result on the heap. Its first rows share its allocation, so a small result is just one.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;

use super::arena::Arena;
use super::{QueryResult, Status, Table};
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::text::encoding::Encoding;

/// The largest block that glibc serves from its per-thread cache.
const SMALL_RESULT: usize = 1024;

pub struct ResultBox(NonNull<QueryResult>);

impl ResultBox {
    /// A result that is not expected to hold rows.
    #[inline]
    pub fn new(status: Status, encoding: Encoding) -> Result<Self, OutOfMemory> {
        Self::with_room(status, encoding, 0)
    }

    /// A result for an unknown number of rows.
    #[inline]
    pub fn for_rows(status: Status, encoding: Encoding) -> Result<Self, OutOfMemory> {
        Self::with_room(status, encoding, SMALL_RESULT - size_of::<QueryResult>())
    }

    /// A result with `room` bytes for its table.
    #[inline]
    pub fn with_room(status: Status, encoding: Encoding, room: usize) -> Result<Self, OutOfMemory> {
        let size = room
            .checked_add(size_of::<QueryResult>())
            .ok_or(OutOfMemory)?;
        let block = MallocBytes::with_capacity(size)?.into_raw::<QueryResult>();
        // SAFETY: the block is not NULL, and holds a result and then `room` bytes. Those live
        // as long as the arena, which is dropped just before the block is freed.
        unsafe {
            let arena = Arena::starting_in(block.add(1).cast(), room);
            block.write(QueryResult::new(status, encoding, Table::new(arena)));
            Ok(Self(NonNull::new_unchecked(block)))
        }
    }

    #[inline]
    pub fn into_raw(self) -> NonNull<QueryResult> {
        ManuallyDrop::new(self).0
    }

    /// # Safety
    /// `result` came from [`Self::into_raw`], and is not used again.
    #[inline]
    pub unsafe fn from_raw(result: NonNull<QueryResult>) -> Self {
        Self(result)
    }
}

impl Deref for ResultBox {
    type Target = QueryResult;

    #[inline]
    fn deref(&self) -> &QueryResult {
        // SAFETY: we own the result.
        unsafe { self.0.as_ref() }
    }
}

impl DerefMut for ResultBox {
    #[inline]
    fn deref_mut(&mut self) -> &mut QueryResult {
        // SAFETY: we own the result.
        unsafe { self.0.as_mut() }
    }
}

impl Drop for ResultBox {
    #[inline(always)]
    fn drop(&mut self) {
        #[inline(never)]
        unsafe fn drop_all(result: NonNull<QueryResult>) {
            // SAFETY: the caller's promise.
            unsafe { result.drop_in_place() }
        }
        // SAFETY: we own the result and its block, which came from malloc.
        unsafe {
            // A small result has nothing to drop but its share of the columns.
            if self.extras.is_some() || !self.table.release_if_small() {
                drop_all(self.0);
            }
            libc::free(self.0.as_ptr().cast());
        }
    }
}
