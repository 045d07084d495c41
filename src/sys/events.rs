//! Descriptors that become ready for reasons other than network traffic.

use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::time::{Duration, Instant};

use rustix::event::{EventfdFlags, epoll, eventfd};
use rustix::time::{self, Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};

use super::cancellation;
use super::errno::Errno;
use super::poll::Interest;

/// `OwnedFd` must not close it: that would abort the process if the thread were cancelled there.
struct Descriptor(ManuallyDrop<OwnedFd>);

impl Descriptor {
    fn new(opened: rustix::io::Result<OwnedFd>) -> Result<Self, Errno> {
        Ok(Self(ManuallyDrop::new(opened?)))
    }
}

impl AsFd for Descriptor {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        cancellation::postponed(|| unsafe { libc::close(self.0.as_raw_fd()) });
    }
}

/// An eventfd. It is always writable, and readable once it has been raised.
pub(crate) struct Flag(Descriptor);

impl Flag {
    pub(crate) fn new() -> Result<Self, Errno> {
        Descriptor::new(eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)).map(Self)
    }

    pub(crate) fn raise(&self) {
        // The write fails only if the counter is full, and then the flag is up already.
        _ = rustix::io::write(&self.0, &1u64.to_ne_bytes());
    }
}

impl AsRawFd for Flag {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

/// A timerfd. It is readable once its deadline has passed.
pub(super) struct Timer(Descriptor);

impl Timer {
    pub(super) fn new() -> Result<Self, Errno> {
        let opened = time::timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC);
        Descriptor::new(opened).map(Self)
    }

    /// Replaces any earlier deadline, even one that has passed.
    pub(super) fn set(&self, deadline: Option<Instant>) -> Result<(), Errno> {
        // To the kernel, zero means never.
        let left = deadline.map_or(Duration::ZERO, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            left.max(Duration::from_nanos(1))
        });
        let setting = Itimerspec {
            it_interval: Timespec::default(),
            it_value: left.try_into().or(Err(Errno(libc::EINVAL)))?,
        };
        time::timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &setting)?;
        Ok(())
    }
}

impl AsRawFd for Timer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}

/// An epoll descriptor. It is readable while any descriptor that it watches is ready.
pub(crate) struct Epoll(Descriptor);

impl Epoll {
    pub(crate) fn new() -> Result<Self, Errno> {
        Descriptor::new(epoll::create(epoll::CreateFlags::CLOEXEC)).map(Self)
    }

    pub(crate) fn watch(&self, fd: RawFd, interest: Interest) -> Result<(), Errno> {
        self.control(libc::EPOLL_CTL_ADD, fd, interest)
    }

    /// Stops watching `fd`. Closing `fd` would not do that while a forked child has a copy.
    pub(crate) fn forget(&self, fd: RawFd) -> Result<(), Errno> {
        self.control(libc::EPOLL_CTL_DEL, fd, Interest::Read)
    }

    fn control(&self, operation: i32, fd: RawFd, interest: Interest) -> Result<(), Errno> {
        // `poll` and `epoll` number their events alike.
        let events = interest as u32;
        let mut event = libc::epoll_event { events, u64: 0 };
        // SAFETY: `event` is a whole struct, which the kernel copies.
        Errno::check(unsafe { libc::epoll_ctl(self.as_raw_fd(), operation, fd, &mut event) })?;
        Ok(())
    }
}

impl AsRawFd for Epoll {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_fd().as_raw_fd()
    }
}
