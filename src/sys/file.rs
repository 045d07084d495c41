//! A file that may be a pipe, and so may block for as long as a socket. Unlike with `std::fs`, a
//! thread can be cancelled while it waits, and a failure to close is reported.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};

use bytes::BufMut;

use super::errno::{Errno, uninterrupted};

unsafe extern "C-unwind" {
    // musl's offsets always have 64 bits, and it has no second name for the call.
    #[cfg_attr(target_env = "musl", link_name = "open")]
    fn open64(path: *const c_char, flags: c_int, ...) -> c_int;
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
            || unsafe { open64(path.as_ptr(), flags | libc::O_CLOEXEC, 0o666) } as isize,
        )?;
        Ok(Self(fd as c_int))
    }

    pub(crate) fn metadata(&self) -> Result<Metadata, Errno> {
        let mut found = MaybeUninit::uninit();
        // SAFETY: `found` has room for the struct, and a call that succeeds fills it in.
        let found = unsafe {
            Errno::check(libc::fstat64(self.0, found.as_mut_ptr()))?;
            found.assume_init()
        };
        Ok(Metadata {
            is_regular: found.st_mode & libc::S_IFMT == libc::S_IFREG,
            size: found.st_size.try_into().unwrap_or(usize::MAX),
            mode: found.st_mode,
            owner: found.st_uid,
        })
    }

    pub(crate) fn rewind(&self) -> Result<(), Errno> {
        // SAFETY: the call takes no pointer, and the descriptor is ours.
        Errno::check(unsafe { libc::lseek64(self.0, 0, libc::SEEK_SET) }).map(drop)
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
            bytes = bytes.get(count..).unwrap_or_default();
        }
        Ok(())
    }

    pub(crate) fn close(self) -> Result<(), Errno> {
        // SAFETY: the descriptor is ours, and is not used again.
        Errno::check(unsafe { close(ManuallyDrop::new(self).0) }).map(drop)
    }
}

impl Drop for PlainFile {
    fn drop(&mut self) {
        // SAFETY: the descriptor is ours, and is not used again.
        unsafe { close(self.0) };
    }
}
