//! Searching text that is usually short.

use std::ffi::CStr;

/// The index of the first `byte` in `text`.
///
/// The C library's `memchr` starts in half the instructions of the crate's, which shows in the
/// benchmark's `calls` section.
pub(crate) fn find_byte(byte: u8, text: &[u8]) -> Option<usize> {
    // SAFETY: memchr reads at most `text.len()` bytes from the start of `text`.
    let found = unsafe { libc::memchr(text.as_ptr().cast(), byte.into(), text.len()) };
    (!found.is_null()).then(|| found.addr() - text.as_ptr().addr())
}

/// The C string that `text` starts with. [`CStr::from_bytes_until_nul`] is several times slower,
/// which shows in the same benchmarks.
pub(crate) fn until_nul(text: &[u8]) -> Option<&CStr> {
    let with_nul = text.get(..=find_byte(0, text)?)?;
    // SAFETY: the slice ends at its first NUL.
    Some(unsafe { CStr::from_bytes_with_nul_unchecked(with_nul) })
}

/// What C would read of `text`.
pub(crate) fn before_nul(text: &[u8]) -> &[u8] {
    until_nul(text).map_or(text, CStr::to_bytes)
}

pub(crate) fn contains(text: &[u8], part: &[u8]) -> bool {
    memchr::memmem::find(text, part).is_some()
}
