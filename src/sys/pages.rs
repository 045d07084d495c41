//! Large blocks on huge pages, which take one page fault where ordinary pages take 512.

use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};

use super::memory::OutOfMemory;

pub const HUGE_PAGE: usize = 2 << 20;

/// Asks for huge pages wherever a whole one fits in `block`. The kernel may decline.
///
/// The advice covers each page that the block touches. Any less would split the mapping that malloc
/// made for it, which `realloc` could then no longer grow without a copy.
#[inline]
pub fn prefer_huge_pages<T>(block: *const [T]) {
    let size = block.len() * size_of::<T>();
    if size >= HUGE_PAGE {
        // SAFETY: sysconf has no preconditions, and this advice changes no memory's contents.
        unsafe {
            let lead = block.addr() % libc::sysconf(libc::_SC_PAGESIZE).unsigned_abs() as usize;
            let start = block.cast::<u8>().wrapping_sub(lead).cast_mut();
            libc::madvise(start.cast(), lead + size, libc::MADV_HUGEPAGE);
        }
    }
}

/// Memory straight from the kernel, which gets it back on drop whatever malloc would have done.
#[derive(Debug)]
pub struct HugePages {
    mapping: NonNull<[MaybeUninit<u8>]>,
}

impl HugePages {
    /// Maps at least `size` bytes.
    pub fn map(size: usize) -> Result<Self, OutOfMemory> {
        // The extra page is never touched: it only makes room to align the start.
        let len = size
            .checked_next_multiple_of(HUGE_PAGE)
            .and_then(|len| len.checked_add(HUGE_PAGE))
            .ok_or(OutOfMemory)?;
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED);
        let mapping = NonNull::slice_from_raw_parts(start.ok_or(OutOfMemory)?.cast(), len);
        let mut pages = Self { mapping };
        prefer_huge_pages(pages.spare());
        Ok(pages)
    }

    pub fn spare(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: the mapping is ours until we drop.
        let mapping = unsafe { self.mapping.as_mut() };
        let (lead, len) = (mapping.as_ptr().align_offset(HUGE_PAGE), mapping.len());
        let aligned = mapping.get_mut(lead..lead + len - HUGE_PAGE);
        aligned.unwrap_or_default()
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        // SAFETY: the mapping is ours, and is not used again.
        unsafe { libc::munmap(self.mapping.as_ptr().cast(), self.mapping.len()) };
    }
}
