//! Operating-system error numbers, worded as `strerror` words them.

use std::ffi::c_int;
use std::{fmt, io};

use super::dynamic::lossy;
use super::search::before_nul;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Errno(pub c_int);

impl Errno {
    pub(crate) fn last() -> Self {
        io::Error::last_os_error().into()
    }

    /// Makes this the calling thread's `errno`.
    pub(crate) fn set(self) {
        // SAFETY: libc returns the address of this thread's errno.
        unsafe { *libc::__errno_location() = self.0 }
    }

    /// Turns libc's negative-on-failure convention into a `Result`.
    pub(crate) fn check<T: PartialOrd + Default>(returned: T) -> Result<T, Self> {
        if returned < T::default() {
            Err(Self::last())
        } else {
            Ok(returned)
        }
    }
}

/// Repeats a system call for as long as signals interrupt it.
pub(super) fn uninterrupted(mut call: impl FnMut() -> isize) -> Result<usize, Errno> {
    loop {
        match Errno::check(call()) {
            Err(Errno(libc::EINTR)) => {}
            outcome => return outcome.map(isize::unsigned_abs),
        }
    }
}

impl From<super::memory::OutOfMemory> for Errno {
    fn from(_: super::memory::OutOfMemory) -> Self {
        Self(libc::ENOMEM)
    }
}

impl From<io::Error> for Errno {
    fn from(error: io::Error) -> Self {
        Self(error.raw_os_error().unwrap_or(match error.kind() {
            io::ErrorKind::OutOfMemory => libc::ENOMEM,
            io::ErrorKind::InvalidInput => libc::EINVAL,
            _ => libc::EIO,
        }))
    }
}

impl From<rustix::io::Errno> for Errno {
    fn from(errno: rustix::io::Errno) -> Self {
        Self(errno.raw_os_error())
    }
}

impl fmt::Display for Errno {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = [0u8; 256];
        // SAFETY: the length passed leaves the buffer's last NUL in place.
        unsafe { libc::strerror_r(self.0, text.as_mut_ptr().cast(), text.len() - 1) };
        write!(out, "{}", lossy(before_nul(&text)))
    }
}

impl std::error::Error for Errno {}
