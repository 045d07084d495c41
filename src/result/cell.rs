//! One value of a result.

use std::ffi::{c_char, c_int};
use std::slice;
use std::sync::atomic::AtomicU64;

use crate::sys::append::copy_mostly_short;

/// What a NULL reads as. It is a whole word, because binary values are aligned, and writable,
/// because programs that trim values in place store its NUL again.
static NO_VALUE: AtomicU64 = AtomicU64::new(0);

/// Ends in NUL, and lives as long as its table.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Cell {
    /// -1 for SQL's NULL.
    len: c_int,
    value: *const c_char,
}

impl Cell {
    pub(super) const NULL: Self = Self {
        len: -1,
        value: NO_VALUE.as_ptr().cast(),
    };

    /// A value that stays where it is.
    ///
    /// # Safety
    /// `len` bytes at `value`, and one more for [`Self::terminate`], live as long as the table.
    pub(super) unsafe fn at(value: *mut u8, len: usize) -> Self {
        Self {
            len: len as c_int,
            value: value.cast(),
        }
    }

    pub(super) fn terminate(&self) {
        if let Some(len) = self.length() {
            // SAFETY: both ways to make a value give it a byte for this.
            unsafe { self.value.cast_mut().add(len).write(0) };
        }
    }

    /// # Safety
    /// `place` has room for `bytes` and a NUL, and lives as long as the table.
    #[inline]
    pub(super) unsafe fn write(bytes: &[u8], place: *mut u8) -> Self {
        // SAFETY: the caller's promise.
        unsafe {
            copy_mostly_short(bytes, place);
            place.add(bytes.len()).write(0);
            Self::at(place, bytes.len())
        }
    }

    #[inline]
    pub fn as_ptr(&self) -> *const c_char {
        self.value
    }

    /// `None` for SQL's NULL.
    #[inline]
    pub fn length(&self) -> Option<usize> {
        self.len.try_into().ok()
    }

    /// `None` for SQL's NULL.
    #[inline]
    pub fn bytes(&self) -> Option<&[u8]> {
        let len = self.length()?;
        // SAFETY: a cell is only lent out by its table, which holds the value.
        Some(unsafe { slice::from_raw_parts(self.value.cast(), len) })
    }
}
