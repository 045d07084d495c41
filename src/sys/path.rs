//! Files by their C names. `std::fs` would copy a long name, and abort if it had no memory to.

use std::ffi::CStr;
use std::fs::File;

use rustix::fs::{Mode, OFlags};
use rustix::io::retry_on_intr;

use super::errno::Errno;
use super::file::Metadata;

const TO_APPEND: OFlags = OFlags::WRONLY.union(OFlags::APPEND).union(OFlags::CREATE);

pub(crate) fn status(path: &CStr) -> Result<Metadata, Errno> {
    Ok(rustix::fs::stat(path)?.into())
}

pub(crate) fn exists(path: &CStr) -> bool {
    status(path).is_ok()
}

pub(crate) fn open_to_read(path: &CStr) -> Result<File, Errno> {
    open(path, OFlags::RDONLY)
}

/// If the file is new, only its owner can read it.
pub(crate) fn open_to_append(path: &CStr) -> Result<File, Errno> {
    open(path, TO_APPEND)
}

/// Like [`open_to_append`], but a FIFO with no reader is an error, and no write blocks.
pub(super) fn open_to_append_without_waiting(path: &CStr) -> Result<File, Errno> {
    open(path, TO_APPEND | OFlags::NONBLOCK | OFlags::NOCTTY)
}

fn open(path: &CStr, flags: OFlags) -> Result<File, Errno> {
    let open = || rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::RUSR | Mode::WUSR);
    Ok(retry_on_intr(open)?.into())
}
