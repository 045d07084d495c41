//! Takes a descriptor out of the program's epoll sets, as closing it would.

use std::os::fd::RawFd;
use std::ptr;

use rustix::fs::RawDir;

use super::errno::Errno;
use super::{cancellation, path};

/// Trying more would take a good part of the time of a new connection.
const MOST_DESCRIPTORS: usize = 1024;

/// Nothing says which sets hold `fd`, so each of the process's descriptors is tried as one.
pub(crate) fn leave_all(fd: RawFd) -> Result<(), Errno> {
    let mut buffer = Vec::<u8>::new();
    buffer
        .try_reserve_exact(4096)
        .map_err(|_| Errno(libc::ENOMEM))?;
    cancellation::postponed(|| {
        let directory = path::open_to_read(c"/proc/thread-self/fd")?;
        let mut entries = RawDir::new(directory, buffer.spare_capacity_mut());
        for _ in 0..MOST_DESCRIPTORS {
            let Some(entry) = entries.next() else {
                return Ok(());
            };
            if let Ok(Ok(set)) = entry?.file_name().to_str().map(str::parse) {
                // SAFETY: this operation takes no event.
                unsafe { libc::epoll_ctl(set, libc::EPOLL_CTL_DEL, fd, ptr::null_mut()) };
            }
        }
        Err(Errno(libc::EMFILE))
    })
}
