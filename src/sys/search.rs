//! Searching text that is usually short.

/// The index of the first `byte` in `text`.
///
/// The C library's `memchr` starts in half the instructions of the crate's, which shows in the
/// benchmark's `calls` section.
#[inline]
pub(crate) fn find_byte(byte: u8, text: &[u8]) -> Option<usize> {
    // SAFETY: memchr reads at most `text.len()` bytes from the start of `text`.
    let found = unsafe { libc::memchr(text.as_ptr().cast(), byte.into(), text.len()) };
    (!found.is_null()).then(|| found.addr() - text.as_ptr().addr())
}
