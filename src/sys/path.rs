//! Files by their C names. `std::fs` would copy a long name, and abort if it had no memory to.

use std::ffi::{CStr, c_int};
use std::fs::File;
use std::mem::MaybeUninit;
use std::os::fd::FromRawFd;

use super::errno::{Errno, uninterrupted};

pub(crate) struct Status {
    pub(crate) is_regular: bool,
    pub(crate) size: u64,
    pub(crate) owner: libc::uid_t,
    pub(crate) mode: libc::mode_t,
}

pub(crate) fn status(path: &CStr) -> Result<Status, Errno> {
    let mut found = MaybeUninit::uninit();
    // SAFETY: the path is a C string, and a call that succeeds fills `found` in.
    let found = unsafe {
        Errno::check(libc::stat64(path.as_ptr(), found.as_mut_ptr()))?;
        found.assume_init()
    };
    Ok(Status {
        is_regular: found.st_mode & libc::S_IFMT == libc::S_IFREG,
        size: found.st_size.unsigned_abs(),
        owner: found.st_uid,
        mode: found.st_mode,
    })
}

pub(crate) fn exists(path: &CStr) -> bool {
    status(path).is_ok()
}

pub(crate) fn open_to_read(path: &CStr) -> Result<File, Errno> {
    open(path, libc::O_RDONLY)
}

/// A file that this creates is for its owner alone.
pub(crate) fn open_to_append(path: &CStr) -> Result<File, Errno> {
    open(path, libc::O_WRONLY | libc::O_APPEND | libc::O_CREAT)
}

/// Like [`open_to_append`], but a FIFO with no reader is an error, and no write blocks.
pub(super) fn open_to_append_without_waiting(path: &CStr) -> Result<File, Errno> {
    use libc::{O_APPEND, O_CREAT, O_NOCTTY, O_NONBLOCK, O_WRONLY};
    open(path, O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_NOCTTY)
}

fn open(path: &CStr, flags: c_int) -> Result<File, Errno> {
    // SAFETY: the path is a C string, and the mode is the one further argument.
    let call = || unsafe { libc::open64(path.as_ptr(), flags | libc::O_CLOEXEC, 0o600) } as isize;
    // SAFETY: the descriptor is new, and so ours alone.
    uninterrupted(call).map(|fd| unsafe { File::from_raw_fd(fd as c_int) })
}
