//! Writes a line where an operator reads it, without raising a signal or blocking on a slow reader.

use std::ffi::CStr;
use std::io::IoSlice;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Instant;

use rustix::fs::{FileType, fstat};
use rustix::io::{FdFlags, ReadWriteFlags, fcntl_getfd, pwritev2, retry_on_intr};

use super::errno::Errno;
use super::poll::{self, Interest};
use super::stdio::SignalHeld;
use super::{cancellation, dynamic, path};

/// Returns how much was written. The file is opened for each line, so that the log can be rotated
/// and the application cannot close our descriptor.
pub(crate) fn append(path: &CStr, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    cancellation::postponed(|| {
        let file = path::open_to_append_without_waiting(path)?;
        write(file.as_fd(), line, deadline)
    })
}

/// Like [`append`], for standard output or standard error.
pub(crate) fn print(fd: BorrowedFd<'_>, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    // An inherited stream is not close-on-exec. A descriptor with that flag has taken the number of
    // a closed stream, and may be our own socket. Node, though, has libuv set it on the real streams.
    if fcntl_getfd(fd)?.contains(FdFlags::CLOEXEC)
        && !dynamic::is_exported(c"uv_disable_stdio_inheritance")
    {
        return Err(Errno(libc::EBADF));
    }
    cancellation::postponed(|| write(fd, line, deadline))
}

/// Makes one successful write at most, because another writer could come between two.
fn write(fd: BorrowedFd<'_>, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    let signal = match FileType::from_raw_mode(fstat(fd)?.st_mode) {
        FileType::RegularFile => {
            let _held = SignalHeld::new(libc::SIGXFSZ);
            return write_once(fd, line, ReadWriteFlags::empty());
        }
        FileType::CharacterDevice => libc::SIGTTOU,
        _ => libc::SIGPIPE,
    };
    let _held = SignalHeld::new(signal);
    loop {
        if !poll::wait(fd.as_raw_fd(), Interest::Write, Some(deadline))? {
            return Err(Errno(libc::EAGAIN));
        }
        // Another writer may take the room first. We must not set `O_NONBLOCK` on a standard
        // stream, so the write has `NOWAIT`, which some kinds of file refuse.
        let written = match write_once(fd, line, ReadWriteFlags::NOWAIT) {
            Err(Errno(libc::EOPNOTSUPP)) => write_once(fd, line, ReadWriteFlags::empty()),
            written => written,
        };
        if written != Err(Errno(libc::EAGAIN)) || deadline <= Instant::now() {
            return written;
        }
    }
}

fn write_once(fd: BorrowedFd<'_>, line: &[u8], flags: ReadWriteFlags) -> Result<usize, Errno> {
    const CURRENT_OFFSET: u64 = u64::MAX;
    let parts = [IoSlice::new(line)];
    Ok(retry_on_intr(|| {
        pwritev2(fd, &parts, CURRENT_OFFSET, flags)
    })?)
}
