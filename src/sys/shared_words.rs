//! A few words of memory that stay shared with the children that the process forks.

use std::ptr::{self, NonNull};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};

use super::memory::{Arc, OutOfMemory, try_share};

/// The page that the next words come from. Nobody waits for the lock, so a child cannot hang on it.
static OPEN_PAGE: Mutex<Option<Arc<Mapping>>> = Mutex::new(None);

/// Fills a cache line, so that threads do not slow each other down.
#[repr(align(64))]
struct Slot([AtomicU64; 8]);

struct Page {
    /// No slot is used twice, since another process may still have it.
    taken: AtomicUsize,
    slots: [Slot; 63],
}

/// Eight words, which start as zeros.
pub(crate) struct SharedWords {
    page: Arc<Mapping>,
    index: usize,
}

impl SharedWords {
    pub(crate) fn new() -> Result<Self, OutOfMemory> {
        let mut open = OPEN_PAGE.try_lock().ok();
        if let Some(Some(page)) = open.as_deref()
            && let Some(words) = Self::take_from(page)
        {
            return Ok(words);
        }
        let page = try_share(Mapping::new()?)?;
        let words = Self::take_from(&page).ok_or(OutOfMemory);
        if let Some(open) = &mut open {
            **open = Some(page);
        }
        words
    }

    fn take_from(page: &Arc<Mapping>) -> Option<Self> {
        let index = page.get().taken.fetch_add(1, Relaxed);
        (index < page.get().slots.len()).then(|| Self {
            page: page.clone(),
            index,
        })
    }

    #[expect(clippy::indexing_slicing, reason = "`take_from` has checked the index")]
    pub(crate) fn get(&self) -> &[AtomicU64; 8] {
        &self.page.get().slots[self.index].0
    }
}

struct Mapping(NonNull<Page>);

// SAFETY: the page holds only atomics.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    fn new() -> Result<Self, OutOfMemory> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let kind = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
        // SAFETY: a new anonymous mapping overlaps nothing.
        let start = unsafe { libc::mmap(ptr::null_mut(), size_of::<Page>(), access, kind, -1, 0) };
        let start = NonNull::new(start).filter(|start| start.as_ptr() != libc::MAP_FAILED);
        Ok(Self(start.ok_or(OutOfMemory)?.cast()))
    }

    fn get(&self) -> &Page {
        // SAFETY: the mapping lasts as long as `self`, and any bytes are a valid page.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the page any more.
        unsafe { libc::munmap(self.0.as_ptr().cast(), size_of::<Page>()) };
    }
}

/// The loader runs this at `dlclose`, and at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn release_open_page() {
        if let Ok(mut open) = OPEN_PAGE.try_lock() {
            *open = None;
        }
    }
    release_open_page
};
