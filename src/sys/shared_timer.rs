//! Timers that connections with nearly the same deadline share, to save descriptors.

use std::mem::ManuallyDrop;
use std::ops::RangeInclusive;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use super::errno::Errno;
use super::events::{self, Timer};
use super::memory::{Arc, try_share};
use super::per_process::{self, PerProcess};

static TIMERS: PerProcess<Arc<Entry>> = PerProcess::new();

struct Entry {
    due: Instant,
    /// The last user closes it. The entry itself is never dropped in a child that inherits it.
    timer: ManuallyDrop<Timer>,
    /// Changes only while [`TIMERS`] is locked.
    users: AtomicUsize,
}

/// A descriptor that becomes readable at a fixed time, and stays so. It is never read or set
/// again, so its users cannot disturb each other, even across a fork.
pub struct SharedTimer(Arc<Entry>);

impl SharedTimer {
    /// Finds or makes a timer that is due within `window`.
    pub fn due_within(window: &RangeInclusive<Instant>) -> Result<Self, Errno> {
        let mut timers = TIMERS.lock();
        if let Some(entry) = timers.iter().find(|entry| window.contains(&entry.due)) {
            entry.users.fetch_add(1, Relaxed);
            return Ok(Self(entry.clone()));
        }
        // The end of the window also suits those who ask a little later.
        let due = *window.end();
        let timer = Timer::new()?;
        timer.set(Some(due))?;
        let fd = timer.as_raw_fd();
        let entry = Entry {
            due,
            timer: ManuallyDrop::new(timer),
            users: AtomicUsize::new(1),
        };
        let (Ok(entry), Ok(())) = (try_share(entry), timers.try_reserve(1)) else {
            events::close(fd);
            return Err(Errno(libc::ENOMEM));
        };
        timers.push(entry.clone());
        Ok(Self(entry))
    }
}

impl AsRawFd for SharedTimer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.timer.as_raw_fd()
    }
}

impl Drop for SharedTimer {
    fn drop(&mut self) {
        let mut timers = TIMERS.lock();
        if self.0.users.fetch_sub(1, Relaxed) == 1 {
            per_process::remove(&mut timers, |entry| Arc::ptr_eq(entry, &self.0));
            events::close(self.as_raw_fd());
        }
    }
}
