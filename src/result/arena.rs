//! The memory behind a result: blocks that never move, all freed together.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

use bytes::BufMut;

use crate::sys::memory::{MallocBytes, OutOfMemory, TryGrow};

/// Every allocation starts at a multiple of this.
pub(super) const ALIGNMENT: usize = 8;
/// An allocation of this size gets a block of its own, rather than waste the rest of the current one.
const LARGEST_SHARED: usize = 1024;

pub(super) struct Arena {
    /// The unused end of the current block. Both are multiples of [`ALIGNMENT`].
    next: NonNull<u8>,
    room: usize,
    /// The size of all the blocks.
    size: usize,
    blocks: Vec<MallocBytes>,
}

impl Arena {
    pub(super) const EMPTY: Self = Self {
        next: NonNull::<u64>::dangling().cast(),
        room: 0,
        size: 0,
        blocks: Vec::new(),
    };

    /// # Safety
    /// `start` is aligned, and its `room` bytes are the arena's alone for as long as it lives.
    pub(super) unsafe fn starting_in(start: NonNull<u8>, room: usize) -> Self {
        Self {
            next: start,
            room: room - room % ALIGNMENT,
            size: room,
            blocks: Vec::new(),
        }
    }

    /// Whether the arena has ever grown past the room that it started in.
    pub(super) fn has_blocks(&self) -> bool {
        self.blocks.capacity() > 0
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// The unused end of the current block. What is [claimed](Self::claim) of it stays in place
    /// for as long as the arena lives.
    pub(super) fn unused(&mut self) -> NonNull<[MaybeUninit<u8>]> {
        NonNull::slice_from_raw_parts(self.next.cast(), self.room)
    }

    /// Keeps the first `size` of the [unused](Self::unused) bytes, and returns their address.
    pub(super) fn claim(&mut self, size: usize) -> NonNull<u8> {
        let (start, size) = (self.next, size.next_multiple_of(ALIGNMENT).min(self.room));
        // SAFETY: `size` is within the current block's room.
        self.next = unsafe { start.add(size) };
        self.room -= size;
        start
    }

    /// `size` bytes that live as long as the arena.
    #[inline]
    pub(super) fn allocate(&mut self, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
        if size > self.room {
            if size >= LARGEST_SHARED {
                return self.adopt(MallocBytes::with_capacity(size)?);
            }
            self.grow((self.size / 16).clamp(2 * LARGEST_SHARED, 64 * LARGEST_SHARED))?;
        }
        Ok(self.claim(size))
    }

    /// A copy of `bytes` with a NUL after it.
    pub(super) fn store(&mut self, bytes: &[u8]) -> Result<NonNull<u8>, OutOfMemory> {
        let place = self.allocate(bytes.len() + 1)?;
        // SAFETY: `place` was just allocated with this length.
        let room = unsafe { slice::from_raw_parts_mut(place.cast().as_ptr(), bytes.len() + 1) };
        write_terminated(room, bytes).ok_or(OutOfMemory)?;
        Ok(place)
    }

    /// Takes ownership of `block`, and returns its address.
    #[cold]
    pub(super) fn adopt(&mut self, block: MallocBytes) -> Result<NonNull<u8>, OutOfMemory> {
        // Most results that need a block need just one.
        if self.blocks.is_empty() {
            self.blocks.try_reserve_exact(1)?;
        }
        let (start, capacity) = (block.start(), block.capacity());
        self.blocks.try_push(block)?;
        self.size += capacity;
        Ok(start)
    }

    /// Goes on in a new block of `size` bytes.
    #[cold]
    pub(super) fn grow(&mut self, size: usize) -> Result<(), OutOfMemory> {
        self.next = self.adopt(MallocBytes::with_capacity(size)?)?;
        self.room = size - size % ALIGNMENT;
        Ok(())
    }
}

/// Writes `bytes` and a NUL at the start of `room`, if they fit.
pub(super) fn write_terminated(room: &mut [MaybeUninit<u8>], bytes: &[u8]) -> Option<()> {
    let (nul, mut text) = room.get_mut(..=bytes.len())?.split_last_mut()?;
    text.put_slice(bytes);
    nul.write(0);
    Some(())
}
