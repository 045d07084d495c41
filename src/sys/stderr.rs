//! C's `stderr`, which the application may have buffered or pointed elsewhere.

use std::ffi::c_void;

use libc::FILE;

unsafe extern "C-unwind" {
    static mut stderr: *mut FILE;
    fn fwrite(items: *const c_void, size: usize, count: usize, stream: *mut FILE) -> usize;
}

pub fn write(text: &[u8]) {
    // SAFETY: `text` is readable for its length, and `stderr` is libc's own stream.
    unsafe { fwrite(text.as_ptr().cast(), 1, text.len(), stderr) };
}
