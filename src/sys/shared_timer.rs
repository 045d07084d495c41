//! Timers that connections with nearly the same deadline share, to save descriptors.

use std::mem::ManuallyDrop;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use super::errno::Errno;
use super::events::Timer;
use super::memory::{Arc, try_share};
use super::per_process::{self, PerProcess};

/// The timers that this process has made and still uses.
static TIMERS: PerProcess<Vec<Listed>> = PerProcess::new();

struct Listed {
    due: Instant,
    /// This copy is not counted. A forked child never drops the list that it inherits, so a counted
    /// copy would keep the timer open after its last user.
    timer: ManuallyDrop<Arc<Timer>>,
}

/// A descriptor that becomes readable at a fixed time, and stays so. It is never read or set
/// again, so its users cannot disturb each other, even across a fork.
pub(crate) struct SharedTimer(ManuallyDrop<Arc<Timer>>);

impl SharedTimer {
    /// Finds or makes a timer that is due within `window`.
    pub(crate) fn due_within(window: &RangeInclusive<Instant>) -> Result<Self, Errno> {
        let mut timers = TIMERS.lock();
        if let Some(listed) = timers.iter().find(|listed| window.contains(&listed.due)) {
            return Ok(Self(listed.timer.clone()));
        }
        // The end of the window also suits those who ask a little later.
        let due = *window.end();
        let timer = Timer::new()?;
        timer.set(Some(due))?;
        let no_memory = Errno(libc::ENOMEM);
        let timer = try_share(timer).map_err(|_| no_memory)?;
        timers.try_reserve(1).map_err(|_| no_memory)?;
        let timer = ManuallyDrop::new(timer);
        timers.push(Listed {
            due,
            // SAFETY: the copy is never dropped, and the last user removes it from the list.
            timer: unsafe { std::ptr::read(&timer) },
        });
        Ok(Self(timer))
    }
}

impl AsRawFd for SharedTimer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Drop for SharedTimer {
    fn drop(&mut self) {
        // References are made and dropped only under the lock, so the count cannot change here.
        let mut timers = TIMERS.lock();
        if self.0.is_unique() {
            per_process::remove(&mut timers, |listed| Arc::ptr_eq(&listed.timer, &self.0));
        }
        // SAFETY: the reference is not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) };
    }
}
