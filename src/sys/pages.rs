//! Mappings of our own on huge pages, which take one page fault in place of 512 or more.
//! `MADV_HUGEPAGE` is never set on memory from malloc, where it would outlive our use of the block.

use std::ptr::{self, NonNull};

/// 2 MB with pages of 4 kB. On AArch64 it may also be 32 MB with 16 kB, or 512 MB with 64 kB.
pub(crate) fn huge_page_size() -> usize {
    // A huge page takes the place of one page table, which is a page of 8-byte entries.
    let page = page_size();
    page * (page / 8)
}

#[derive(Debug)]
pub(super) struct HugePages {
    start: NonNull<u8>,
    /// A multiple of the page size.
    len: usize,
}

impl HugePages {
    /// Maps at least `size` bytes. `None` if they do not fill a huge page or the kernel gives none,
    /// because ordinary pages are cheaper from malloc, which may have some that are resident already.
    pub(crate) fn map(size: usize) -> Option<Self> {
        let huge_page = huge_page_size();
        if size < huge_page {
            return None;
        }
        let len = size.checked_next_multiple_of(page_size())?;
        // The extra length makes room to align the start.
        let mut pages = Self::map_anywhere(len.checked_add(huge_page)?)?;
        let lead = pages.start.align_offset(huge_page);
        // SAFETY: `lead` is less than the extra length, and nothing uses the pages before it.
        unsafe {
            libc::munmap(pages.start.as_ptr().cast(), lead);
            pages.start = pages.start.add(lead);
        }
        pages.len -= lead;
        // SAFETY: nothing uses the mapping yet.
        unsafe { pages.unmap_from(len) };
        pages.fault_in_a_huge_page().then_some(pages)
    }

    fn map_anywhere(len: usize) -> Option<Self> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), len, access, kind, -1, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED)?;
        Some(Self {
            start: start.cast(),
            len,
        })
    }

    /// Whether the kernel gives a huge page. `madvise` succeeds even where huge pages are off, so
    /// this writes to the first page and checks that the last page of the huge one became resident.
    fn fault_in_a_huge_page(&mut self) -> bool {
        let mut residence = 0;
        // SAFETY: the mapping is ours and spans a huge page, and `mincore` writes one byte for one page.
        unsafe {
            libc::madvise(self.start.as_ptr().cast(), self.len, libc::MADV_HUGEPAGE);
            self.start.write_volatile(0);
            let last_page = self.start.add(huge_page_size() - page_size());
            libc::mincore(last_page.as_ptr().cast(), 1, &raw mut residence);
        }
        residence & 1 == 1
    }

    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Gives the pages beyond the first `size` bytes back to the kernel.
    ///
    /// # Safety
    /// Nothing uses those pages again.
    pub(crate) unsafe fn truncate(&mut self, size: usize) {
        let len = size.next_multiple_of(page_size());
        if len < self.len {
            // SAFETY: the range is the unused end of the mapping.
            unsafe {
                // `MADV_FREE` splits a partly used huge page now. Unmapping alone would free none
                // of it until memory runs short.
                let unused = self.start.add(len).as_ptr().cast();
                libc::madvise(unused, self.len - len, libc::MADV_FREE);
                self.unmap_from(len);
            }
        }
    }

    /// # Safety
    /// `len` is a page boundary within the mapping, and nothing uses the pages from there on.
    unsafe fn unmap_from(&mut self, len: usize) {
        // SAFETY: the range is the unused end of the mapping.
        if unsafe { libc::munmap(self.start.add(len).as_ptr().cast(), self.len - len) } == 0 {
            self.len = len;
        }
    }
}

impl Drop for HugePages {
    fn drop(&mut self) {
        // SAFETY: the mapping is not used again.
        unsafe { self.unmap_from(0) };
    }
}

fn page_size() -> usize {
    // SAFETY: sysconf has no preconditions.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }.unsigned_abs() as usize
}
