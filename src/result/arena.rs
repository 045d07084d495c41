//! The memory behind a result's rows: slabs that never move, all freed together.

use std::mem::MaybeUninit;
use std::ptr;

use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::sys::pages::{HUGE_PAGE, HugePages};

/// Everything handed out starts at a multiple of this.
pub const ALIGNMENT: usize = 8;
/// With the room in the result itself, this holds what stock's first block does, in less memory.
const SMALLEST_SLAB: usize = 1280;
/// Up to this size an arena grows by what is asked for, and from then on by half each time.
const SMALL_ARENA: usize = 64 * 1024;
const LARGEST_SLAB: usize = 16 * HUGE_PAGE;

enum Slab {
    Heap(MallocBytes),
    Mapped(HugePages),
}

impl Slab {
    fn spare(&mut self) -> &mut [MaybeUninit<u8>] {
        match self {
            Self::Heap(block) => block.spare(),
            Self::Mapped(pages) => pages.spare(),
        }
    }
}

pub struct Arena {
    /// The unused end of the current slab. `next` is aligned.
    next: *mut u8,
    room: usize,
    size: usize,
    slabs: Vec<Slab>,
}

impl Arena {
    pub const EMPTY: Self = Self {
        next: ptr::dangling_mut::<u64>().cast(),
        room: 0,
        size: 0,
        slabs: Vec::new(),
    };

    /// # Safety
    /// `start` is aligned, and its `room` bytes are the arena's alone for as long as it lives.
    #[inline]
    pub unsafe fn starting_in(start: *mut u8, room: usize) -> Self {
        Self {
            next: start,
            room: room - room % ALIGNMENT,
            size: room,
            slabs: Vec::new(),
        }
    }

    #[inline]
    pub fn has_allocated(&self) -> bool {
        self.slabs.capacity() > 0
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// Space for `size` bytes, if the current slab has it. The caller may [`Self::claim`] fewer.
    #[inline]
    pub fn offer(&self, size: usize) -> Option<*mut u8> {
        (size <= self.room).then_some(self.next)
    }

    /// Keeps the first `size` bytes of the last offer.
    #[inline]
    pub fn claim(&mut self, size: usize) {
        let size = size.next_multiple_of(ALIGNMENT).min(self.room);
        self.next = self.next.wrapping_add(size);
        self.room -= size;
    }

    #[inline(always)]
    pub fn allocate(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
        let start = self.offer(size).map_or_else(|| self.grow(size), Ok)?;
        self.claim(size);
        Ok(start)
    }

    /// Takes over a block that is already filled, and says where it starts.
    pub fn adopt(&mut self, mut block: MallocBytes) -> Result<*mut u8, OutOfMemory> {
        self.slabs.try_reserve(1)?;
        self.size += block.len();
        let start = block.as_mut_ptr();
        self.slabs.push(Slab::Heap(block));
        Ok(start)
    }

    /// Offers a new slab of at least `needed` bytes, and bounds both the number of slabs and the
    /// unused share.
    #[cold]
    pub fn grow(&mut self, needed: usize) -> Result<*mut u8, OutOfMemory> {
        let step = if self.size < SMALL_ARENA {
            SMALLEST_SLAB
        } else {
            self.size / 2
        };
        self.grow_by(step.min(LARGEST_SLAB).max(needed))
    }

    /// Offers a new slab of `size` bytes.
    pub fn grow_by(&mut self, size: usize) -> Result<*mut u8, OutOfMemory> {
        let size = size
            .checked_next_multiple_of(ALIGNMENT)
            .ok_or(OutOfMemory)?;
        // Most results that need a slab need just one.
        self.slabs
            .try_reserve_exact(usize::from(self.slabs.is_empty()))?;
        self.slabs.try_reserve(1)?;
        let mut slab = if self.size.max(size) < HUGE_PAGE {
            Slab::Heap(MallocBytes::with_capacity(size)?)
        } else {
            Slab::Mapped(HugePages::map(size)?)
        };
        let spare = slab.spare();
        (self.next, self.room) = (spare.as_mut_ptr().cast(), spare.len());
        self.size += self.room;
        self.slabs.push(slab);
        Ok(self.next)
    }
}
