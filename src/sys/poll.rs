//! Waiting for one descriptor, or for a moment.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::ptr;
use std::time::{Duration, Instant};

use super::errno::Errno;

// These are cancellation points, so `pthread_cancel` may unwind out of them.
unsafe extern "C-unwind" {
    fn poll(fds: *mut libc::pollfd, count: libc::nfds_t, timeout: c_int) -> c_int;
    fn nanosleep(time: *const libc::timespec, left: *mut libc::timespec) -> c_int;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i16)]
pub(crate) enum Interest {
    Read = libc::POLLIN,
    Write = libc::POLLOUT,
    Either = libc::POLLIN | libc::POLLOUT,
}

/// Whether `fd` became ready within `timeout`. A signal ends the wait with `EINTR`.
pub(crate) fn poll_once(
    fd: RawFd,
    interest: Interest,
    timeout: Option<Duration>,
) -> Result<bool, Errno> {
    let milliseconds = timeout.map_or(-1, |timeout| {
        c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX)
    });
    let mut watched = libc::pollfd {
        fd,
        events: interest as i16,
        revents: 0,
    };
    // SAFETY: `watched` is the one entry that the count announces.
    Errno::check(unsafe { poll(&mut watched, 1, milliseconds) }).map(|ready| ready > 0)
}

/// Sleeps for `time`, which is under a second, or until a signal.
pub(crate) fn pause(time: Duration) {
    let time = libc::timespec {
        tv_sec: 0,
        tv_nsec: time.subsec_nanos().into(),
    };
    // SAFETY: `time` is readable, and the remainder is not asked for.
    unsafe { nanosleep(&time, ptr::null_mut()) };
}

/// Whether `fd` became ready before `deadline`. Signals do not end the wait.
pub(crate) fn wait(
    fd: RawFd,
    interest: Interest,
    deadline: Option<Instant>,
) -> Result<bool, Errno> {
    loop {
        let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        match poll_once(fd, interest, timeout) {
            Err(Errno(libc::EINTR)) => {}
            outcome => return outcome,
        }
    }
}
