//! The memory behind a result: blocks that never move, all freed together.

use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

use crate::sys::append::copy_bytes;
use crate::sys::block::Block;
use crate::sys::memory::OutOfMemory;
use crate::sys::pages::huge_page_size;

/// Every allocation starts at a multiple of this.
pub(super) const ALIGNMENT: usize = 8;
const LARGEST_MAPPING: usize = 32 << 20;
/// [`Arena::allocate`] gives this size or more a block of its own, if it does not fit the current
/// block. So little of a block is wasted.
const LARGEST_SHARED: usize = 1024;

pub(super) struct Arena {
    /// The unused end of the current block. Both are multiples of [`ALIGNMENT`].
    next: NonNull<u8>,
    room: usize,
    /// The size of all the blocks.
    size: usize,
    /// The current block is the last, unless the arena still allocates from the room that it
    /// started in.
    blocks: Vec<Block>,
    were_huge_pages_refused: bool,
}

impl Arena {
    pub(super) const EMPTY: Self = Self {
        next: NonNull::<u64>::dangling().cast(),
        room: 0,
        size: 0,
        blocks: Vec::new(),
        were_huge_pages_refused: false,
    };

    /// # Safety
    /// `start` is aligned, and its `room` bytes are the arena's alone for as long as it lives.
    #[inline]
    pub(super) unsafe fn starting_in(start: NonNull<u8>, room: usize) -> Self {
        Self {
            next: start,
            room: room - room % ALIGNMENT,
            size: room,
            blocks: Vec::new(),
            were_huge_pages_refused: false,
        }
    }

    /// Whether the arena has ever grown past the room that it started in.
    #[inline]
    pub(super) fn has_blocks(&self) -> bool {
        self.blocks.capacity() > 0
    }

    pub(super) fn size(&self) -> usize {
        self.size
    }

    /// The unused end of the current block. What is [claimed](Self::claim) of it stays in place
    /// for as long as the arena lives.
    #[inline]
    pub(super) fn unused(&mut self) -> NonNull<[MaybeUninit<u8>]> {
        NonNull::slice_from_raw_parts(self.next.cast(), self.room)
    }

    /// Keeps the first `size` of the [unused](Self::unused) bytes, and returns their address.
    #[inline]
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
                return self.adopt(Block::on_heap(size)?);
            }
            let step = (self.size / 16).clamp(2 * LARGEST_SHARED, 64 * LARGEST_SHARED);
            self.continue_in(Block::on_heap(step)?)?;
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

    /// Takes ownership of a filled block, and returns its address. The current block stays current.
    #[cold]
    pub(super) fn adopt(&mut self, block: Block) -> Result<NonNull<u8>, OutOfMemory> {
        let start = block.start();
        self.keep(block)?;
        if let [.., current, adopted] = &mut self.blocks[..] {
            std::mem::swap(current, adopted);
        }
        Ok(start)
    }

    /// Makes at least `needed` bytes [unused](Self::unused).
    ///
    /// A large arena grows by mappings on huge pages, whose unused end can be given back. A block
    /// from malloc cannot shrink, so it gets the size that `forecast` expects to be used.
    pub(super) fn grow(
        &mut self,
        needed: usize,
        forecast: impl FnOnce() -> usize,
    ) -> Result<(), OutOfMemory> {
        let huge_page = huge_page_size();
        if self.size >= huge_page && !self.were_huge_pages_refused {
            let size = (self.size / 2).min(LARGEST_MAPPING).max(needed);
            match Block::on_huge_pages(size.next_multiple_of(huge_page)) {
                Some(block) => return self.continue_in(block),
                None => self.were_huge_pages_refused = true,
            }
        }
        self.continue_in(Block::on_heap(forecast().max(needed))?)
    }

    #[cold]
    fn continue_in(&mut self, block: Block) -> Result<(), OutOfMemory> {
        self.shrink_to_fit();
        let (start, capacity) = (block.start(), block.capacity());
        self.keep(block)?;
        (self.next, self.room) = (start, capacity - capacity % ALIGNMENT);
        Ok(())
    }

    fn keep(&mut self, block: Block) -> Result<(), OutOfMemory> {
        // Most results that need a block need just one.
        (self.blocks).try_reserve_exact(usize::from(self.blocks.is_empty()))?;
        self.blocks.try_reserve(1)?;
        self.size += block.capacity();
        self.blocks.push(block);
        Ok(())
    }

    /// Gives back the unused end of the current block, if that is on huge pages.
    #[inline]
    pub(super) fn shrink_to_fit(&mut self) {
        if let Some(block @ Block::Mapped(_)) = self.blocks.last_mut()
            && let Some(used) = self
                .next
                .addr()
                .get()
                .checked_sub(block.start().addr().get())
            && used + self.room == block.capacity()
        {
            self.room = 0;
            // SAFETY: this is the current block, and the arena has just given up its unused end.
            self.size -= unsafe { block.shrink_to(used) };
        }
    }
}

/// Writes `bytes` and a NUL at the start of `room`, if they fit.
#[inline]
pub(super) fn write_terminated(room: &mut [MaybeUninit<u8>], bytes: &[u8]) -> Option<()> {
    let (nul, text) = room.get_mut(..=bytes.len())?.split_last_mut()?;
    copy_bytes(bytes, text);
    nul.write(0);
    Some(())
}
