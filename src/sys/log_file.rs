//! Writes a line where an operator reads it, without raising a signal or blocking on a slow reader.

use std::ffi::{CStr, c_int};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use super::errno::{Errno, uninterrupted};
use super::poll::{self, Interest};
use super::stdio::SignalHeld;
use super::{cancellation, dynamic, path};

/// Opens the file for this line alone. So a log can be rotated, and no descriptor is left that the
/// application might close and reuse. Returns how much was written.
pub(crate) fn append(path: &CStr, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    cancellation::postponed(|| {
        let file = path::open_to_append_without_waiting(path)?;
        write(file.as_raw_fd(), line, deadline)
    })
}

/// Like [`append`], for standard output or standard error.
pub(crate) fn print(fd: RawFd, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    // SAFETY: the call takes no pointer, and accepts any number.
    let flags = Errno::check(unsafe { libc::fcntl(fd, libc::F_GETFD) })?;
    // A standard stream is inherited. Anything else has taken the number of a closed one, and may
    // be our own socket. Node is the exception: it has libuv set the flag, and keeps the streams open.
    if flags & libc::FD_CLOEXEC != 0 && !dynamic::is_exported(c"uv_disable_stdio_inheritance") {
        return Err(Errno(libc::EBADF));
    }
    cancellation::postponed(|| write(fd, line, deadline))
}

/// Makes one successful write at most, because another writer could come between two.
fn write(fd: RawFd, line: &[u8], deadline: Instant) -> Result<usize, Errno> {
    let signal = match file_type(fd)? {
        libc::S_IFREG => {
            let _held = SignalHeld::new(libc::SIGXFSZ);
            return write_once(fd, line, 0);
        }
        libc::S_IFCHR => libc::SIGTTOU,
        _ => libc::SIGPIPE,
    };
    let _held = SignalHeld::new(signal);
    loop {
        if !poll::wait(fd, Interest::Write, Some(deadline))? {
            return Err(Errno(libc::EAGAIN));
        }
        // Another writer may take the room first. `O_NONBLOCK` is not ours to set on a standard
        // stream, and not every kind of file takes the flag that stands in for it.
        let written = match write_once(fd, line, libc::RWF_NOWAIT) {
            Err(Errno(libc::EOPNOTSUPP)) => write_once(fd, line, 0),
            written => written,
        };
        if written != Err(Errno(libc::EAGAIN)) || deadline <= Instant::now() {
            return written;
        }
    }
}

fn write_once(fd: RawFd, line: &[u8], flags: c_int) -> Result<usize, Errno> {
    let part = libc::iovec {
        iov_base: line.as_ptr().cast_mut().cast(),
        iov_len: line.len(),
    };
    // SAFETY: `part` describes a slice, which the kernel only reads. -1 is the current offset.
    uninterrupted(|| unsafe { libc::pwritev2(fd, &part, 1, -1, flags) })
}

fn file_type(fd: RawFd) -> Result<libc::mode_t, Errno> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: `found` has room for the struct, and a call that succeeds fills it in.
    unsafe {
        Errno::check(libc::fstat64(fd, found.as_mut_ptr()))?;
        Ok(found.assume_init().st_mode & libc::S_IFMT)
    }
}
