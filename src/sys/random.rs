//! Randomness from the kernel, which needs no set-up and is not shared with a forked child.

use super::errno::Errno;

// Unlike rustix's `getrandom`, this is no cancellation point. The libc crate lacks it for musl.
unsafe extern "C" {
    fn getentropy(buffer: *mut std::ffi::c_void, len: usize) -> std::ffi::c_int;
}

pub(crate) fn bytes<const N: usize>() -> Result<[u8; N], Errno> {
    const { assert!(N <= 256, "getentropy gives at most 256 bytes") };
    let mut bytes = [0; N];
    // SAFETY: the buffer has N bytes.
    Errno::check(unsafe { getentropy(bytes.as_mut_ptr().cast(), N) })?;
    Ok(bytes)
}

/// Puts `items` in a random order. Should randomness fail, any order will do.
pub(crate) fn shuffle<T>(items: &mut [T]) {
    for last in 1..items.len() {
        let draw = bytes().map_or(last, usize::from_ne_bytes);
        items.swap(last, draw % (last + 1));
    }
}
