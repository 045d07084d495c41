//! Descriptors that become ready for reasons other than network traffic.

use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::time::{Duration, Instant};

use super::errno::Errno;
use super::poll::Interest;

/// # Safety
/// `returned` is what a call that opens a descriptor has just returned.
unsafe fn own(returned: RawFd) -> Result<OwnedFd, Errno> {
    // SAFETY: the caller's promise.
    Errno::check(returned).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
}

/// Always writable, and readable once raised.
pub struct Flag(OwnedFd);

impl Flag {
    pub fn new() -> Result<Self, Errno> {
        // SAFETY: the call opens a descriptor.
        unsafe { own(libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK)) }.map(Self)
    }

    pub fn raise(&self) {
        // SAFETY: no pointers are involved.
        unsafe { libc::eventfd_write(self.as_raw_fd(), 1) };
    }
}

impl AsRawFd for Flag {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Readable once another descriptor is ready, or a deadline has passed.
pub struct Alarm {
    set: OwnedFd,
    timer: OwnedFd,
    watched: Option<RawFd>,
}

impl Alarm {
    pub fn new() -> Result<Self, Errno> {
        use libc::{CLOCK_MONOTONIC, EPOLL_CLOEXEC, TFD_CLOEXEC};
        let alarm = Self {
            // SAFETY: the call opens a descriptor.
            set: unsafe { own(libc::epoll_create1(EPOLL_CLOEXEC)) }?,
            // SAFETY: the call opens a descriptor.
            timer: unsafe { own(libc::timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC)) }?,
            watched: None,
        };
        alarm.watch(alarm.timer.as_raw_fd(), Interest::Read)?;
        Ok(alarm)
    }

    pub fn arm(
        &mut self,
        fd: RawFd,
        interest: Interest,
        deadline: Option<Instant>,
    ) -> Result<(), Errno> {
        self.watch(fd, interest)?;
        self.watched = Some(fd);
        self.ring_at(deadline)
    }

    pub fn watch(&self, fd: RawFd, interest: Interest) -> Result<(), Errno> {
        self.control(libc::EPOLL_CTL_ADD, fd, interest)
    }

    pub fn forget(&self, fd: RawFd) -> Result<(), Errno> {
        self.control(libc::EPOLL_CTL_DEL, fd, Interest::Read)
    }

    /// Replaces any earlier deadline, even one that has passed.
    pub fn ring_at(&self, deadline: Option<Instant>) -> Result<(), Errno> {
        // To the kernel, zero means never.
        let left = deadline.map_or(Duration::ZERO, |deadline| {
            (deadline.saturating_duration_since(Instant::now())).max(Duration::from_nanos(1))
        });
        let setting = libc::itimerspec {
            it_interval: timespec(Duration::ZERO),
            it_value: timespec(left),
        };
        let timer = self.timer.as_raw_fd();
        // SAFETY: the kernel only reads the setting, and the old one is not asked for.
        Errno::check(unsafe { libc::timerfd_settime(timer, 0, &setting, ptr::null_mut()) })?;
        Ok(())
    }

    /// Lets go of the descriptor. Closing it would not, while a forked child has a copy.
    pub fn disarm(&mut self) -> Result<(), Errno> {
        self.watched.take().map_or(Ok(()), |fd| self.forget(fd))
    }

    fn control(&self, operation: i32, fd: RawFd, interest: Interest) -> Result<(), Errno> {
        // `poll` and `epoll` number their events alike.
        let events = interest as u32;
        let mut event = libc::epoll_event { events, u64: 0 };
        // SAFETY: the kernel only reads the event.
        Errno::check(unsafe { libc::epoll_ctl(self.as_raw_fd(), operation, fd, &mut event) })?;
        Ok(())
    }
}

impl AsRawFd for Alarm {
    fn as_raw_fd(&self) -> RawFd {
        self.set.as_raw_fd()
    }
}

fn timespec(duration: Duration) -> libc::timespec {
    libc::timespec {
        tv_sec: duration.as_secs() as _,
        tv_nsec: duration.subsec_nanos() as _,
    }
}
