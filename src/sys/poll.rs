//! Waiting for descriptors.

use std::ffi::c_int;
use std::os::fd::RawFd;
use std::time::{Duration, Instant};

use super::errno::Errno;
use super::memory::TryGrow;

// This is a cancellation point, so `pthread_cancel` may unwind out of it.
unsafe extern "C-unwind" {
    fn poll(fds: *mut libc::pollfd, count: libc::nfds_t, timeout: c_int) -> c_int;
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

/// Sleeps. A signal handler may call it, and a signal cuts it short.
pub(crate) fn pause(span: Duration) {
    // `poll` ignores a negative descriptor.
    _ = poll_once(-1, Interest::Read, Some(span));
}

/// Descriptors that are waited for together.
#[derive(Default)]
pub(crate) struct Set(Vec<libc::pollfd>);

impl Set {
    /// Replaces the set's contents.
    pub(crate) fn fill(
        &mut self,
        watched: impl Iterator<Item = (RawFd, Interest)>,
    ) -> Result<(), Errno> {
        self.0.clear();
        for (fd, interest) in watched {
            let (events, revents) = (interest as i16, 0);
            self.0.try_push(libc::pollfd {
                fd,
                events,
                revents,
            })?;
        }
        Ok(())
    }

    /// Whether any became ready before `deadline`. Only those stay in the set. A signal ends the wait.
    pub(crate) fn wait(&mut self, deadline: Option<Instant>) -> Result<bool, Errno> {
        let milliseconds = deadline.map_or(-1, |deadline| {
            let left = deadline.saturating_duration_since(Instant::now());
            c_int::try_from(left.as_nanos().div_ceil(1_000_000)).unwrap_or(c_int::MAX)
        });
        // SAFETY: the pointer and count are those of the vector.
        match Errno::check(unsafe { poll(self.0.as_mut_ptr(), self.0.len() as _, milliseconds) }) {
            Ok(_) | Err(Errno(libc::EINTR)) => {}
            Err(errno) => return Err(errno),
        }
        self.0.retain(|entry| entry.revents != 0);
        self.0.sort_unstable_by_key(|entry| entry.fd);
        Ok(!self.0.is_empty())
    }

    /// Whether the last wait found `fd` ready.
    pub(super) fn was_ready(&self, fd: RawFd) -> bool {
        self.0.binary_search_by_key(&fd, |entry| entry.fd).is_ok()
    }
}
