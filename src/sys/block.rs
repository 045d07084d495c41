//! A block of bytes with a fixed address and capacity, from malloc or on huge pages.

use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use bytes::BufMut;
use bytes::buf::UninitSlice;

use super::memory::{MallocBytes, OutOfMemory};
use super::pages::HugePages;

#[derive(Debug)]
pub(crate) enum Block {
    Heap(MallocBytes),
    Mapped(MappedBytes),
}

#[derive(Debug)]
pub(crate) struct MappedBytes {
    pages: HugePages,
    len: usize,
}

impl Block {
    pub(crate) fn on_heap(capacity: usize) -> Result<Self, OutOfMemory> {
        MallocBytes::with_capacity(capacity).map(Self::Heap)
    }

    pub(crate) fn on_huge_pages(capacity: usize) -> Option<Self> {
        HugePages::map(capacity).map(|pages| Self::Mapped(MappedBytes { pages, len: 0 }))
    }

    /// The start of the whole block, which is aligned like memory from malloc.
    pub(crate) fn start(&self) -> NonNull<u8> {
        match self {
            Self::Heap(bytes) => bytes.start(),
            Self::Mapped(bytes) => bytes.pages.start(),
        }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.len() + self.remaining_mut()
    }

    /// Gives back what it can of the memory beyond the first `size` bytes, and says how much.
    ///
    /// # Safety
    /// No pointer into that memory is used again.
    pub(crate) unsafe fn shrink_to(&mut self, size: usize) -> usize {
        // `realloc` may move a block even to shrink it.
        let Self::Mapped(MappedBytes { pages, len }) = self else {
            return 0;
        };
        let before = pages.len();
        // SAFETY: the caller is done with the memory beyond `size`, and our own bytes end at `len`.
        unsafe { pages.truncate(size.max(*len)) };
        before - pages.len()
    }

    /// The bytes in a block that a C caller can free. Only a mapped block is copied.
    pub(crate) fn into_malloc_bytes(self) -> Result<MallocBytes, OutOfMemory> {
        match self {
            Self::Heap(bytes) => Ok(bytes),
            mapped => {
                let mut copy = MallocBytes::with_capacity(mapped.len())?;
                copy.put_slice(&mapped);
                Ok(copy)
            }
        }
    }

    fn filled(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.len(),
            Self::Mapped(bytes) => bytes.len,
        }
    }
}

impl Deref for Block {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the filled part is initialised.
        unsafe { slice::from_raw_parts(self.start().as_ptr(), self.filled()) }
    }
}

impl DerefMut for Block {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the filled part is initialised, and the block is borrowed exclusively.
        unsafe { slice::from_raw_parts_mut(self.start().as_ptr(), self.filled()) }
    }
}

// SAFETY: `chunk_mut` is exactly the `remaining_mut` bytes that follow the filled part.
unsafe impl BufMut for Block {
    fn remaining_mut(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.remaining_mut(),
            Self::Mapped(bytes) => bytes.pages.len() - bytes.len,
        }
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        match self {
            // SAFETY: the caller has initialised `count` more bytes.
            Self::Heap(bytes) => unsafe { bytes.advance_mut(count) },
            Self::Mapped(bytes) => bytes.len += count,
        }
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        // SAFETY: the range lies within the block, which is ours alone.
        unsafe {
            let unfilled = self.start().add(self.filled());
            UninitSlice::from_raw_parts_mut(unfilled.as_ptr(), self.remaining_mut())
        }
    }
}
