//! Keeps glibc's malloc from handing the same pages to the kernel and back on every call.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Smaller blocks fit in the slack that malloc always keeps.
const SMALLEST: usize = 32 * 1024;
/// Beyond this, memory given back is worth more than the page faults.
const LARGEST: usize = 1024 * 1024;

/// Says that blocks of `size` are likely to be allocated and freed again and again.
///
/// glibc keeps free memory up to twice the largest mapped block that it has seen freed. A loop that
/// holds a value in two or three forms at once lands just above that, and spends most of its time
/// in page faults. Freeing one larger block, never touched, lifts the limit clear of it. An
/// application that has set malloc's thresholds itself is not affected.
#[inline]
pub fn expect_reuse(size: usize) {
    static ANNOUNCED: AtomicUsize = AtomicUsize::new(0);

    if cfg!(target_env = "gnu") && (SMALLEST..=LARGEST).contains(&size) {
        let block = 2 * size.next_power_of_two();
        if ANNOUNCED.fetch_max(block, Relaxed) < block {
            // SAFETY: what malloc returns may be freed, NULL included.
            unsafe { libc::free(black_box(libc::malloc(block))) };
        }
    }
}
