//! Files by their C names. `std::fs` would copy a long name, and abort if it had no memory to.

use std::ffi::CStr;
use std::fmt::Debug;
use std::fs::File;

use rustix::fs::{FileType, Mode, OFlags, RawDir};
use rustix::io::retry_on_intr;

use super::errno::Errno;
use super::file::Metadata;
use super::memory::{OutOfMemory, try_path};
use super::{cancellation, user};

const TO_APPEND: OFlags = OFlags::WRONLY.union(OFlags::APPEND).union(OFlags::CREATE);

pub(crate) fn status(path: &CStr) -> Result<Metadata, Errno> {
    Ok(rustix::fs::stat(path)?.into())
}

pub(crate) fn exists(path: &CStr) -> bool {
    status(path).is_ok()
}

/// Differs once the file has been written, replaced or given other permissions.
pub(crate) fn version(path: &CStr) -> Option<impl Debug + use<>> {
    let it = rustix::fs::stat(path).ok()?;
    Some((
        it.st_dev,
        it.st_ino,
        it.st_size,
        it.st_ctime,
        it.st_ctime_nsec,
    ))
}

/// Calls `visit` with the path of each entry but `..`, if the directory can be read.
pub(crate) fn visit_entries(
    directory: &CStr,
    mut visit: impl FnMut(&CStr),
) -> Result<(), OutOfMemory> {
    let mut buffer = Vec::<u8>::new();
    buffer.try_reserve_exact(4096)?;
    cancellation::postponed(|| {
        let Ok(opened) = open(directory, OFlags::DIRECTORY) else {
            return Ok(());
        };
        let mut entries = RawDir::new(opened, buffer.spare_capacity_mut());
        while let Some(Ok(entry)) = entries.next() {
            let name = entry.file_name().to_bytes();
            if name != b".." {
                visit(&try_path(&[directory.to_bytes(), b"/", name])?);
            }
        }
        Ok(())
    })
}

pub(crate) fn open_to_read(path: &CStr) -> Result<File, Errno> {
    open(path, OFlags::RDONLY)
}

/// If the file is new, only its owner can read it.
pub(crate) fn open_to_append(path: &CStr) -> Result<File, Errno> {
    open(path, TO_APPEND)
}

/// Like [`open_to_append`], but a FIFO with no reader is an error, and no write blocks.
///
/// Root follows no other user's link: its programs share a log with workers, who may own the
/// directory and so could have it append to any file.
pub(super) fn open_to_append_without_waiting(path: &CStr) -> Result<File, Errno> {
    let flags = TO_APPEND | OFlags::NONBLOCK | OFlags::NOCTTY;
    match open(path, flags | OFlags::NOFOLLOW) {
        Err(Errno(libc::ELOOP)) => {}
        opened => return opened,
    }
    if user::effective_id() == 0 {
        let link = rustix::fs::lstat(path)?;
        if link.st_uid != 0 || FileType::from_raw_mode(link.st_mode) != FileType::Symlink {
            return Err(Errno(libc::EACCES));
        }
    }
    open(path, flags)
}

fn open(path: &CStr, flags: OFlags) -> Result<File, Errno> {
    let open = || rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR);
    Ok(retry_on_intr(open)?.into())
}
