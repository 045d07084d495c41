//! Allocation that reports failure, and memory that C callers may `free`.

use std::alloc::{self, Layout};
use std::collections::TryReserveError;
use std::ffi::{CStr, CString, c_char};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::slice;

use bytes::BufMut;
use bytes::buf::UninitSlice;
/// Unlike the standard library's `Arc`, this one reports a failed allocation: see [`try_share`].
pub(crate) use triomphe::Arc;

use super::search::before_nul;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("out of memory")]
pub(crate) struct OutOfMemory;

impl From<TryReserveError> for OutOfMemory {
    fn from(_: TryReserveError) -> Self {
        Self
    }
}

/// `Vec` operations that fail instead of aborting the process.
pub(crate) trait TryGrow<T> {
    fn try_push(&mut self, item: T) -> Result<(), OutOfMemory>;
    fn try_extend(&mut self, items: &[T]) -> Result<(), OutOfMemory>
    where
        T: Clone;
}

impl<T> TryGrow<T> for Vec<T> {
    fn try_push(&mut self, item: T) -> Result<(), OutOfMemory> {
        self.try_reserve(1)?;
        self.push(item);
        Ok(())
    }

    fn try_extend(&mut self, items: &[T]) -> Result<(), OutOfMemory>
    where
        T: Clone,
    {
        self.try_reserve(items.len())?;
        self.extend_from_slice(items);
        Ok(())
    }
}

/// glibc copies anything longer with `rep movsb`. On AMD that is 25 times slower for some pairs of
/// addresses, and a COPY would meet the same pair with every row.
pub(crate) const LONGEST_COPY: usize = 2 * 1024;

/// Appends to a buffer that has the room, in copies of at most [`LONGEST_COPY`].
pub(crate) fn extend_in_pieces(buffer: &mut Vec<u8>, bytes: &[u8]) {
    super::append::append_to(buffer, |appender| appender.append_in_pieces(bytes));
}

pub(crate) fn try_to_vec<T: Clone>(items: &[T]) -> Result<Vec<T>, OutOfMemory> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(items.len())?;
    copy.extend_from_slice(items);
    Ok(copy)
}

pub(crate) fn try_box<T>(value: T) -> Result<Box<T>, OutOfMemory> {
    const { assert!(size_of::<T>() > 0) };
    // SAFETY: the layout is not empty.
    let place = NonNull::new(unsafe { alloc::alloc(Layout::new::<T>()) }).ok_or(OutOfMemory)?;
    // SAFETY: the block is fresh from the global allocator, with `T`'s layout.
    unsafe {
        place.cast().write(value);
        Ok(Box::from_raw(place.cast().as_ptr()))
    }
}

pub(crate) fn try_share<T>(value: T) -> Result<Arc<T>, OutOfMemory> {
    Arc::try_new(value).map_err(|_| OutOfMemory)
}

/// Allocates once, so that a secret leaves no stray copy behind.
pub(crate) fn try_concat(parts: &[&[u8]]) -> Result<Vec<u8>, OutOfMemory> {
    let mut whole = Vec::new();
    whole.try_reserve_exact(parts.iter().map(|part| part.len()).sum())?;
    parts.iter().for_each(|part| whole.extend_from_slice(part));
    Ok(whole)
}

pub(crate) fn try_path(parts: &[&[u8]]) -> Result<CString, OutOfMemory> {
    try_c_string(&try_concat(parts)?)
}

/// Copies `text` up to its first NUL, as C would read it.
pub(crate) fn try_c_string(text: &[u8]) -> Result<CString, OutOfMemory> {
    let text = before_nul(text);
    let mut copy = Vec::new();
    copy.try_reserve_exact(text.len() + 1)?;
    copy.extend_from_slice(text);
    // SAFETY: `text` was cut at its first NUL.
    Ok(unsafe { CString::from_vec_unchecked(copy) })
}

/// # Safety
/// `text` is NULL or a C string that lives for `'a`.
pub(crate) unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: `text` is not NULL, so it is a C string that lives for `'a`.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// Bytes in a `malloc` block of fixed capacity, which can be handed to a C caller.
#[derive(Debug)]
pub(crate) struct MallocBytes {
    start: NonNull<u8>,
    len: usize,
    capacity: usize,
}

// SAFETY: the block has one owner, and any thread may free it.
unsafe impl Send for MallocBytes {}

impl MallocBytes {
    pub(crate) fn with_capacity(capacity: usize) -> Result<Self, OutOfMemory> {
        isize::try_from(capacity).map_err(|_| OutOfMemory)?;
        // SAFETY: malloc has no preconditions. The size is at least 1, so NULL always means
        // failure.
        let start = NonNull::new(unsafe { libc::malloc(capacity.max(1)) }).ok_or(OutOfMemory)?;
        Ok(Self {
            start: start.cast(),
            len: 0,
            capacity,
        })
    }

    /// A copy of `bytes` with a NUL after it.
    pub(crate) fn terminated(bytes: &[u8]) -> Result<Self, OutOfMemory> {
        let mut copy = Self::with_capacity(bytes.len() + 1)?;
        copy.put_slice(bytes);
        copy.put_slice(&[0]);
        Ok(copy)
    }

    fn spare_capacity(&mut self) -> &mut [MaybeUninit<u8>] {
        // SAFETY: `len..capacity` lies within the block.
        unsafe {
            let spare = self.start.add(self.len).cast();
            slice::from_raw_parts_mut(spare.as_ptr(), self.capacity - self.len)
        }
    }

    /// The start of the whole block, not only of its initialised part.
    pub(crate) fn start(&self) -> NonNull<u8> {
        self.start
    }

    pub(crate) fn capacity(&self) -> usize {
        self.capacity
    }

    /// Gives the block up; its new owner calls `free`.
    pub(crate) fn into_raw<T>(self) -> *mut T {
        ManuallyDrop::new(self).start.as_ptr().cast()
    }
}

impl Deref for MallocBytes {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the first `len` bytes are initialised.
        unsafe { slice::from_raw_parts(self.start.as_ptr(), self.len) }
    }
}

impl DerefMut for MallocBytes {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: the first `len` bytes are initialised, and ours alone.
        unsafe { slice::from_raw_parts_mut(self.start.as_ptr(), self.len) }
    }
}

// SAFETY: `chunk_mut` is exactly the `remaining_mut` bytes that follow the initialised ones.
unsafe impl BufMut for MallocBytes {
    fn remaining_mut(&self) -> usize {
        self.capacity - self.len
    }

    unsafe fn advance_mut(&mut self, count: usize) {
        self.len += count;
    }

    fn chunk_mut(&mut self) -> &mut UninitSlice {
        self.spare_capacity().into()
    }

    // The default copies in a loop, which made `calls/PQescapeLiteral` slower than stock.
    #[inline]
    fn put_slice(&mut self, bytes: &[u8]) {
        self.spare_capacity().put_slice(bytes);
        self.len += bytes.len();
    }
}

impl Drop for MallocBytes {
    fn drop(&mut self) {
        // SAFETY: the block came from malloc and is still ours.
        unsafe { libc::free(self.start.as_ptr().cast()) }
    }
}
