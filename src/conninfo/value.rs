//! The text of one option.

use std::ffi::CStr;
use std::fmt;
use std::ops::Deref;

use zeroize::Zeroizing;

use crate::sys::memory::OutOfMemory;
use crate::sys::search::before_nul;

/// A C string whose bytes never move, so that they can be lent out, and are wiped on drop.
#[derive(Default)]
pub(crate) struct Value(Zeroizing<Vec<u8>>);

impl Value {
    /// Copies `text` up to its first NUL.
    pub(crate) fn new(text: &[u8]) -> Result<Self, OutOfMemory> {
        let text = before_nul(text);
        Self::collect(text.len(), text.iter().copied())
    }

    /// Takes up to `limit` bytes. Allocating once leaves no stray copy of a secret behind.
    // A frame of its own would be the deepest of `PQconninfoParse`: see test_stack.py.
    #[inline(always)]
    pub(super) fn collect(
        limit: usize,
        bytes: impl Iterator<Item = u8>,
    ) -> Result<Self, OutOfMemory> {
        let mut value = Self::default();
        value.0.try_reserve_exact(limit.saturating_add(1))?;
        value.0.extend(bytes.take(limit).chain([0]));
        Ok(value)
    }
}

impl Deref for Value {
    type Target = CStr;

    fn deref(&self) -> &CStr {
        // With `sys::search`, PQconninfoParse goes over its stack limit: see test_stack.py.
        CStr::from_bytes_until_nul(&self.0).unwrap_or_default()
    }
}

/// Shows nothing: any value may be a secret.
impl fmt::Debug for Value {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("Value").finish_non_exhaustive()
    }
}
