//! A file that may be a pipe, and so may block for as long as a socket. Unlike with `std::fs`, a
//! thread can be cancelled while it waits, and a failure to close is reported.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, BorrowedFd};

use bytes::{Buf, BufMut};
use rustix::fs::{FileType, SeekFrom, Stat};

use super::errno::{Errno, uninterrupted};

unsafe extern "C-unwind" {
    fn open(path: *const c_char, flags: c_int, ...) -> c_int;
    fn read(fd: c_int, buffer: *mut c_void, len: usize) -> isize;
    fn write(fd: c_int, buffer: *const c_void, len: usize) -> isize;
    fn close(fd: c_int) -> c_int;
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Metadata {
    pub(crate) is_regular: bool,
    pub(crate) size: usize,
    pub(crate) mode: libc::mode_t,
    pub(crate) owner: libc::uid_t,
}

impl From<Stat> for Metadata {
    fn from(stat: Stat) -> Self {
        Self {
            is_regular: FileType::from_raw_mode(stat.st_mode).is_file(),
            size: stat.st_size as usize,
            mode: stat.st_mode,
            owner: stat.st_uid,
        }
    }
}

/// Whether a file is too open to hold a secret. One that root owns may be group-readable, so that
/// services can share it.
pub(crate) fn is_exposed(owner: libc::uid_t, mode: libc::mode_t) -> bool {
    let forbidden = if owner == 0 { 0o037 } else { 0o077 };
    mode & forbidden != 0
}

pub(crate) struct PlainFile(c_int);

impl PlainFile {
    pub(crate) fn open(path: &CStr) -> Result<Self, Errno> {
        Self::with_flags(path, libc::O_RDONLY)
    }

    pub(crate) fn create(path: &CStr) -> Result<Self, Errno> {
        Self::with_flags(path, libc::O_WRONLY | libc::O_CREAT | libc::O_TRUNC)
    }

    fn with_flags(path: &CStr, flags: c_int) -> Result<Self, Errno> {
        // SAFETY: the path is a C string, and the mode is the one further argument.
        let fd = uninterrupted(
            || unsafe { open(path.as_ptr(), flags | libc::O_CLOEXEC, 0o666) } as isize,
        )?;
        Ok(Self(fd as c_int))
    }

    pub(crate) fn metadata(&self) -> Result<Metadata, Errno> {
        Ok(rustix::fs::fstat(self)?.into())
    }

    pub(crate) fn rewind(&self) -> Result<(), Errno> {
        rustix::fs::seek(self, SeekFrom::Start(0))?;
        Ok(())
    }

    /// Appends to `into`. Zero means end of file.
    pub(crate) fn read(&self, into: &mut impl BufMut) -> Result<usize, Errno> {
        let room = into.chunk_mut();
        let (start, len) = (room.as_mut_ptr(), room.len());
        // SAFETY: the kernel writes at most `len` bytes at `start`.
        let count = uninterrupted(|| unsafe { read(self.0, start.cast(), len) })?;
        // SAFETY: the kernel initialised the first `count` bytes of the chunk.
        unsafe { into.advance_mut(count) };
        Ok(count)
    }

    pub(crate) fn write_all(&self, mut bytes: &[u8]) -> Result<(), Errno> {
        while !bytes.is_empty() {
            // SAFETY: the kernel reads at most `bytes.len()` bytes, all inside `bytes`.
            let count =
                uninterrupted(|| unsafe { write(self.0, bytes.as_ptr().cast(), bytes.len()) })?;
            bytes.advance(count);
        }
        Ok(())
    }

    pub(crate) fn close(self) -> Result<(), Errno> {
        // SAFETY: the descriptor is ours, and is not used again.
        Errno::check(unsafe { close(ManuallyDrop::new(self).0) }).map(drop)
    }
}

impl AsFd for PlainFile {
    fn as_fd(&self) -> BorrowedFd<'_> {
        // SAFETY: the descriptor stays open for as long as `self` lives.
        unsafe { BorrowedFd::borrow_raw(self.0) }
    }
}

impl Drop for PlainFile {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { close(self.0) };
    }
}
