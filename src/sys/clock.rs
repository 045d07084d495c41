//! Monotonic clocks whose readings are plain numbers.

use rustix::time::{ClockId, clock_gettime};

/// Time in nanoseconds. It is the same in every process.
pub(crate) fn nanos() -> u64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}

/// [`nanos`] as of the kernel's last tick, which is cheap enough to read for every message. Ticks are
/// 1 to 10 ms apart.
#[inline]
pub(crate) fn coarse_nanos() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
