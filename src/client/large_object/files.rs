//! Copies between large objects and the client's files.

use std::ffi::{CStr, c_int};

use super::{LargeObjectError, LargeObjects};
use crate::client::Handle;
use crate::protocol::Oid;
use crate::session::Logged;
use crate::sys::errno::Errno;
use crate::sys::file::PlainFile;
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;

const WRITE_MODE: c_int = 0x2_0000;
const READ_MODE: c_int = 0x4_0000;
/// Each chunk costs a round trip.
const CHUNK: usize = 256 * 1024;

/// Stores a file as the object `id`, or under an id of the server's choosing.
pub(crate) fn import(
    objects: &mut LargeObjects<'_, impl Handle>,
    path: &CStr,
    id: Option<Oid>,
) -> Result<Oid, Logged> {
    let file = PlainFile::open(path);
    let file = file.map_err(|errno| fail(objects, LargeObjectError::Open, path, errno))?;
    let mut chunk = new_chunk(objects)?;
    let id = match id {
        Some(id) => objects.create(id),
        None => objects.create_any(READ_MODE | WRITE_MODE),
    }?;
    let fd = objects.open(id, WRITE_MODE)?;
    loop {
        chunk.clear();
        match file.read(&mut chunk) {
            Ok(0) => break,
            Ok(count) if objects.write(fd, &chunk)? as usize == count => {}
            Ok(_) => return Err(objects.clear_and_fail(LargeObjectError::ShortWrite)),
            Err(errno) => {
                _ = objects.close(fd);
                return Err(fail(objects, LargeObjectError::Read, path, errno));
            }
        }
    }
    objects.close(fd).map(|_| id)
}

/// Writes the object `id` to a file, replacing what that held.
pub(crate) fn export<H: Handle>(
    objects: &mut LargeObjects<'_, H>,
    id: Oid,
    path: &CStr,
) -> Result<(), Logged> {
    let mut chunk = new_chunk(objects)?;
    let fd = objects.open(id, READ_MODE)?;
    let close_and_fail = |objects: &mut LargeObjects<'_, H>, error, errno| {
        _ = objects.close(fd);
        fail(objects, error, path, errno)
    };
    let file = PlainFile::create(path);
    let file = file.map_err(|errno| close_and_fail(objects, LargeObjectError::Open, errno))?;
    while objects.read(fd, CHUNK as i32, &mut chunk)? > 0 {
        file.write_all(&chunk)
            .map_err(|errno| close_and_fail(objects, LargeObjectError::Write, errno))?;
        chunk.clear();
    }
    objects.close(fd)?;
    file.close()
        .map_err(|errno| fail(objects, LargeObjectError::Write, path, errno))
}

fn new_chunk(objects: &mut LargeObjects<'_, impl Handle>) -> Result<Vec<u8>, Logged> {
    let mut chunk = Vec::new();
    chunk
        .try_reserve_exact(CHUNK)
        .map_err(|_| objects.clear_and_fail(OutOfMemory))?;
    Ok(chunk)
}

/// Logs a file error, and leaves it in `errno` too, where applications look for it.
fn fail(
    objects: &mut LargeObjects<'_, impl Handle>,
    error: fn(Text, Errno) -> LargeObjectError,
    path: &CStr,
    errno: Errno,
) -> Logged {
    let logged = objects.clear_and_fail(error(path.into(), errno));
    errno.set();
    logged
}
