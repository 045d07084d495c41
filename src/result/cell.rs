//! One value of a result.

use std::ffi::{c_char, c_int};
use std::ptr::NonNull;
use std::slice;

/// A cell points into its table's memory. It is neither `Copy` nor `Clone`, so it cannot outlive a
/// borrow of the table.
#[repr(C)]
pub(crate) struct Cell {
    /// -1 for SQL's NULL.
    len: c_int,
    value: NonNull<u8>,
}

impl Cell {
    /// A cell for a value. A `len` of `None` means SQL's NULL.
    ///
    /// # Safety
    /// `len` fits a `c_int`. That many bytes and a NUL lie at `value` while the cell is borrowed.
    pub(super) unsafe fn new(value: NonNull<u8>, len: Option<usize>) -> Self {
        let len = len.map_or(-1, |len| len as c_int);
        Self { len, value }
    }

    /// The value with a NUL after it. SQL's NULL reads as an empty string.
    pub(crate) fn as_ptr(&self) -> *const c_char {
        self.value.as_ptr().cast()
    }

    /// `None` for SQL's NULL.
    pub(crate) fn length(&self) -> Option<usize> {
        self.len.try_into().ok()
    }

    /// `None` for SQL's NULL.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        let len = self.length()?;
        // SAFETY: the cell is borrowed from its table, which holds `len` bytes at `value`.
        Some(unsafe { slice::from_raw_parts(self.value.as_ptr(), len) })
    }
}
