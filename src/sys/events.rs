//! Descriptors that become ready for reasons other than network traffic.

use std::os::fd::{AsRawFd, RawFd};
use std::ptr;
use std::time::{Duration, Instant};

use super::cancellation;
use super::errno::Errno;
use super::poll::Interest;

/// Not an `OwnedFd`, whose `close` would abort the process if the thread were cancelled in it.
struct Descriptor(RawFd);

impl Descriptor {
    /// # Safety
    /// `returned` is what a call that opens a descriptor has just returned.
    unsafe fn new(returned: RawFd) -> Result<Self, Errno> {
        Errno::check(returned).map(Self)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        cancellation::postponed(|| unsafe { libc::close(self.0) });
    }
}

/// An eventfd. It is always writable, and readable once it has been raised.
pub(crate) struct Flag(Descriptor);

impl Flag {
    pub(crate) fn new() -> Result<Self, Errno> {
        let flags = libc::EFD_CLOEXEC | libc::EFD_NONBLOCK;
        // SAFETY: the call opens a descriptor.
        unsafe { Descriptor::new(libc::eventfd(0, flags)) }.map(Self)
    }

    pub(crate) fn raise(&self) {
        // SAFETY: the descriptor is our eventfd, and the call takes no pointer.
        unsafe { libc::eventfd_write(self.as_raw_fd(), 1) };
    }
}

impl AsRawFd for Flag {
    fn as_raw_fd(&self) -> RawFd {
        self.0.0
    }
}

/// A timerfd. It is readable once its deadline has passed.
pub(super) struct Timer(Descriptor);

impl Timer {
    pub(super) fn new() -> Result<Self, Errno> {
        use libc::{CLOCK_MONOTONIC, TFD_CLOEXEC};
        // SAFETY: the call opens a descriptor.
        unsafe { Descriptor::new(libc::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) }.map(Self)
    }

    /// Replaces any earlier deadline, even one that has passed.
    pub(super) fn set(&self, deadline: Option<Instant>) -> Result<(), Errno> {
        // To the kernel, zero means never.
        let left = deadline.map_or(Duration::ZERO, |deadline| {
            (deadline.saturating_duration_since(Instant::now())).max(Duration::from_nanos(1))
        });
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(left),
        };
        let timer = self.as_raw_fd();
        // SAFETY: `setting` is a whole struct, and the pointer for the old setting may be NULL.
        Errno::check(unsafe { libc::timerfd_settime(timer, 0, &setting, ptr::null_mut()) })?;
        Ok(())
    }
}

impl AsRawFd for Timer {
    fn as_raw_fd(&self) -> RawFd {
        self.0.0
    }
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs() as _,
        tv_nsec: duration.subsec_nanos() as _,
    }
}

/// An epoll descriptor. It is readable while any descriptor that it watches is ready.
pub(crate) struct Epoll(Descriptor);

impl Epoll {
    pub(crate) fn new() -> Result<Self, Errno> {
        // SAFETY: the call opens a descriptor.
        unsafe { Descriptor::new(libc::epoll_create1(libc::EPOLL_CLOEXEC)) }.map(Self)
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
        self.0.0
    }
}

/// An [`Epoll`] that is also readable once a deadline has passed.
pub(super) struct Alarm {
    epoll: Epoll,
    timer: Timer,
}

impl Alarm {
    pub(crate) fn new() -> Result<Self, Errno> {
        let (epoll, timer) = (Epoll::new()?, Timer::new()?);
        epoll.watch(timer.as_raw_fd(), Interest::Read)?;
        Ok(Self { epoll, timer })
    }

    pub(crate) fn watch(&self, fd: RawFd, interest: Interest) -> Result<(), Errno> {
        self.epoll.watch(fd, interest)
    }

    pub(crate) fn forget(&self, fd: RawFd) -> Result<(), Errno> {
        self.epoll.forget(fd)
    }

    /// Replaces any earlier deadline, even one that has passed.
    pub(super) fn ring_at(&self, deadline: Option<Instant>) -> Result<(), Errno> {
        self.timer.set(deadline)
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.epoll.as_raw_fd()
    }
}
