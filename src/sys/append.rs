//! Copies of a few bytes, without the bookkeeping of `Vec` or a call to `memcpy` for each.

use std::{ptr, slice};

/// Fills the room that a vector has reserved. Its place stays in a register, where a vector's own
/// length would be stored and loaded again around every write.
pub struct Appender<'a> {
    vec: &'a mut Vec<u8>,
    start: *mut u8,
    len: usize,
    room: usize,
}

impl<'a> Appender<'a> {
    #[inline(always)]
    pub fn new(vec: &'a mut Vec<u8>) -> Self {
        let spare = vec.spare_capacity_mut();
        let (start, room) = (spare.as_mut_ptr().cast(), spare.len());
        Self {
            vec,
            start,
            len: 0,
            room,
        }
    }

    #[inline(always)]
    pub fn append(&mut self, bytes: &[u8]) {
        assert!(
            bytes.len() <= self.room - self.len,
            "the room was not reserved"
        );
        // SAFETY: there is room, and nothing else can borrow it.
        unsafe { copy_mostly_short(bytes, self.start.add(self.len)) };
        self.len += bytes.len();
    }

    #[inline(always)]
    pub fn appended(&mut self) -> &mut [u8] {
        // SAFETY: `append` wrote these.
        unsafe { slice::from_raw_parts_mut(self.start, self.len) }
    }
}

impl Drop for Appender<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        // SAFETY: `append` wrote these, within the capacity.
        unsafe { self.vec.set_len(self.vec.len() + self.len) };
    }
}

/// Copies as much of `bytes` as fits.
#[inline(always)]
pub fn copy_short(bytes: &[u8], to: &mut [u8]) {
    // SAFETY: what is copied fits, and the borrows are apart.
    unsafe { copy_mostly_short(bytes.get(..to.len()).unwrap_or(bytes), to.as_mut_ptr()) }
}

/// Most values are short, and two overlapping moves beat a call to `memcpy`.
///
/// # Safety
/// `to` has room for `bytes`, and is apart from them.
#[inline(always)]
pub unsafe fn copy_mostly_short(bytes: &[u8], to: *mut u8) {
    #[inline]
    unsafe fn ends<const N: usize>(bytes: &[u8], to: *mut u8) {
        let last = bytes.len() - N;
        // SAFETY: the caller's promise, and `bytes` has at least `N`.
        unsafe {
            ptr::copy_nonoverlapping(bytes.as_ptr(), to, N);
            ptr::copy_nonoverlapping(bytes.as_ptr().add(last), to.add(last), N);
        }
    }
    // SAFETY: the caller's promise; each arm has from `N` to `2 * N` bytes.
    unsafe {
        if bytes.len() < 8 {
            match bytes.len() {
                4.. => ends::<4>(bytes, to),
                2.. => ends::<2>(bytes, to),
                1 => ends::<1>(bytes, to),
                0 => {}
            }
        } else if bytes.len() <= 16 {
            ends::<8>(bytes, to);
        } else if bytes.len() <= 32 {
            ends::<16>(bytes, to);
        } else {
            ptr::copy_nonoverlapping(bytes.as_ptr(), to, bytes.len());
        }
    }
}
