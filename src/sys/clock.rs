//! A clock that is cheap enough to read for every message.

use rustix::time::{ClockId, clock_gettime};

/// Monotonic time in nanoseconds, as of the kernel's last tick. Ticks are 1 to 10 ms apart.
#[inline]
pub(crate) fn coarse_nanos() -> u64 {
    let now = clock_gettime(ClockId::MonotonicCoarse);
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
