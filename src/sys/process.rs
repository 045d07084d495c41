//! Tells a process from those that it was forked from. The pid cannot: it repeats in a new
//! namespace.

use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// A whole number of pages, whatever their size.
const SPAN: usize = 64 * 1024;

/// Has room for one aligned [`SPAN`], which a fork fills with zeros in the child. Static memory
/// needs no allocation, and goes with `dlclose`.
static AREA: [AtomicU32; 2 * SPAN / size_of::<AtomicU32>()] = [const { AtomicU32::new(0) }; _];
/// The highest number that this process or an ancestor has taken.
static LAST_NUMBER: AtomicU32 = AtomicU32::new(0);

/// Differs from that of every ancestor, so it says whether some state was inherited.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Process(u32);

impl Process {
    /// Only the first call in a process makes a system call.
    pub(crate) fn current() -> Self {
        let mark = mark();
        if mark.load(SeqCst) == 0 {
            if LAST_NUMBER.load(SeqCst) == 0 {
                clear_in_children(mark);
            }
            _ = mark.compare_exchange(0, LAST_NUMBER.fetch_add(1, SeqCst) + 1, SeqCst, SeqCst);
        }
        Self(mark.load(SeqCst))
    }

    /// Never 0.
    pub(crate) fn number(self) -> u32 {
        self.0
    }
}

/// Holds this process's number, or 0 until it has one.
#[expect(clippy::indexing_slicing, reason = "the area has two spans")]
fn mark() -> &'static AtomicU32 {
    &AREA[AREA.as_ptr().align_offset(SPAN)]
}

/// The kernel's wipe also covers a raw `clone`. The handler covers emulators, which ignore it.
fn clear_in_children(own: &'static AtomicU32) {
    extern "C" fn clear() {
        mark().store(0, SeqCst);
    }
    // SAFETY: the span lies within `AREA`, where zeros are valid. libc drops the handler at
    // `dlclose`.
    unsafe {
        libc::madvise(own.as_ptr().cast(), SPAN, libc::MADV_WIPEONFORK);
        libc::pthread_atfork(None, None, Some(clear));
    }
}
