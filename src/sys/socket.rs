//! A non-blocking stream socket that never raises SIGPIPE.

use std::ffi::{c_int, c_void};
use std::io::IoSlice;
use std::mem;
use std::os::fd::{AsRawFd, RawFd};

use bytes::BufMut;

use super::cancellation;
use super::errno::{Errno, uninterrupted};

/// The most slices that one vectored write takes.
pub(crate) const MAX_PARTS: usize = libc::UIO_MAXIOV as usize;

/// Some applications clear `O_NONBLOCK` on our descriptor, so each call says not to wait.
const RECEIVE_FLAGS: c_int = libc::MSG_DONTWAIT;
const SEND_FLAGS: c_int = libc::MSG_DONTWAIT | libc::MSG_NOSIGNAL;

// These are cancellation points, so `pthread_cancel` may unwind out of them.
unsafe extern "C-unwind" {
    fn close(fd: c_int) -> c_int;
    pub(super) fn recv(fd: c_int, buffer: *mut c_void, len: usize, flags: c_int) -> isize;
    pub(super) fn send(fd: c_int, buffer: *const c_void, len: usize, flags: c_int) -> isize;
    fn sendmsg(fd: c_int, message: *const libc::msghdr, flags: c_int) -> isize;
}

/// Not an `OwnedFd`: applications do close the descriptor behind our back, and must get an error.
#[derive(Debug)]
pub(crate) struct Socket {
    fd: RawFd,
}

#[cfg(any(test, fuzzing))]
impl From<std::os::unix::net::UnixStream> for Socket {
    fn from(stream: std::os::unix::net::UnixStream) -> Self {
        Self {
            fd: std::os::fd::IntoRawFd::into_raw_fd(stream),
        }
    }
}

impl Socket {
    pub(crate) fn open(family: c_int) -> Result<Self, Errno> {
        Self::with_kind(family, libc::SOCK_STREAM)
    }

    pub(super) fn with_kind(family: c_int, kind: c_int) -> Result<Self, Errno> {
        let kind = kind | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
        // SAFETY: no pointers are involved.
        Errno::check(unsafe { libc::socket(family, kind, 0) }).map(|fd| Self { fd })
    }

    /// Two sockets that are connected to each other.
    pub(crate) fn pair() -> Result<[Self; 2], Errno> {
        let kind = libc::SOCK_STREAM | libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC;
        let mut fds = [0; 2];
        // SAFETY: there is room for two descriptors.
        Errno::check(unsafe { libc::socketpair(libc::AF_UNIX, kind, 0, fds.as_mut_ptr()) })?;
        Ok(fds.map(|fd| Self { fd }))
    }

    pub(crate) fn duplicate(&self) -> Result<Self, Errno> {
        // SAFETY: no pointers are involved.
        Errno::check(unsafe { libc::fcntl(self.fd, libc::F_DUPFD_CLOEXEC, 0) })
            .map(|fd| Self { fd })
    }

    /// Appends what has arrived to `into`, which must have room. Zero means end of file.
    pub(crate) fn receive(&self, into: &mut impl BufMut) -> Result<usize, Errno> {
        let room = into.chunk_mut();
        let (start, len) = (room.as_mut_ptr(), room.len());
        // SAFETY: the kernel writes at most `len` bytes at `start`.
        let count = uninterrupted(|| unsafe { recv(self.fd, start.cast(), len, RECEIVE_FLAGS) })?;
        // SAFETY: the kernel initialised that many.
        unsafe { into.advance_mut(count) };
        Ok(count)
    }

    /// Sends as much of `parts` as the kernel takes in one call.
    pub(crate) fn send(&self, parts: &[IoSlice<'_>]) -> Result<usize, Errno> {
        if let [only] = parts {
            let (start, len) = (only.as_ptr().cast(), only.len());
            // SAFETY: the pointer and length are a slice's.
            return uninterrupted(|| unsafe { send(self.fd, start, len, SEND_FLAGS) });
        }
        // SAFETY: all zeroes is an empty message header.
        let mut message: libc::msghdr = unsafe { mem::zeroed() };
        message.msg_iov = parts.as_ptr().cast_mut().cast();
        message.msg_iovlen = parts.len().min(MAX_PARTS) as _;
        // SAFETY: `IoSlice` has the layout of `iovec`, and the kernel only reads them.
        uninterrupted(|| unsafe { sendmsg(self.fd, &message, SEND_FLAGS) })
    }

    /// How many bytes have arrived and are not yet received.
    pub(crate) fn unread_len(&self) -> Result<usize, Errno> {
        let mut len: c_int = 0;
        // SAFETY: the request writes one `int`.
        Errno::check(unsafe { libc::ioctl(self.fd, libc::FIONREAD, &raw mut len) })?;
        Ok(len as usize)
    }

    /// Sends the peer an end of file. What the peer still sends can be read.
    pub(crate) fn shut_down_output(&self) -> Result<(), Errno> {
        // SAFETY: no pointers are involved.
        Errno::check(unsafe { libc::shutdown(self.fd, libc::SHUT_WR) }).map(drop)
    }
}

impl AsRawFd for Socket {
    fn as_raw_fd(&self) -> RawFd {
        self.fd
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        // A cancelled `close` would leave the descriptor open, with no owner.
        // SAFETY: the descriptor is ours, and is not used again.
        cancellation::postponed(|| unsafe { close(self.fd) });
    }
}
