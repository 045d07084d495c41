//! `PQExpBuffer`, the growing string of PostgreSQL's own tools. `internal/pqexpbuffer.h` declares
//! it. psql, pg_dump and psqlODBC import it from libpq, and read and write its fields.

/// cbindgen:ignore
mod variadic;

use std::ffi::{c_char, c_int};
use std::ptr;

use super::boundary::{c_array, c_str, entry};
use crate::text::printf::Output;

/// The `maxlen` of a new buffer.
#[expect(unreachable_pub, reason = "cbindgen leaves out other constants")]
pub const INITIAL_EXPBUFFER_SIZE: usize = 256;
/// Callers keep lengths in an `int`.
const MAX_CAPACITY: usize = c_int::MAX as usize;

/// What a buffer without memory points to.
static EMPTY: c_char = 0;

/// `data` is a malloc block of `maxlen` bytes that holds `len` bytes and a NUL. A buffer that ran
/// out of memory is "broken": its `maxlen` is 0, and it ignores appends until it is reset.
#[repr(C)]
pub(super) struct PQExpBufferData {
    data: *mut c_char,
    len: usize,
    maxlen: usize,
}

impl PQExpBufferData {
    const BROKEN: Self = Self {
        data: (&raw const EMPTY).cast_mut(),
        len: 0,
        maxlen: 0,
    };

    fn new() -> Self {
        // SAFETY: malloc has no preconditions.
        let data: *mut c_char = unsafe { libc::malloc(INITIAL_EXPBUFFER_SIZE) }.cast();
        if data.is_null() {
            return Self::BROKEN;
        }
        // SAFETY: the block is not empty.
        unsafe { data.write(0) };
        Self {
            data,
            len: 0,
            maxlen: INITIAL_EXPBUFFER_SIZE,
        }
    }

    fn release(&mut self) {
        if self.data != Self::BROKEN.data {
            // SAFETY: any other `data` came from malloc, or is NULL.
            unsafe { libc::free(self.data.cast()) };
        }
        *self = Self::BROKEN;
    }

    fn reset(&mut self) {
        if self.maxlen == 0 {
            *self = Self::new();
        } else {
            self.len = 0;
            // SAFETY: the block is not empty.
            unsafe { self.data.write(0) };
        }
    }

    /// Makes room for `extra` more bytes and a NUL, or breaks the buffer.
    fn reserve(&mut self, extra: usize) -> bool {
        extra < self.maxlen.saturating_sub(self.len) || self.grow(extra)
    }

    fn grow(&mut self, extra: usize) -> bool {
        if self.maxlen == 0 {
            return false;
        }
        let needed = self.len.saturating_add(extra).saturating_add(1);
        if needed <= MAX_CAPACITY {
            let capacity = needed.next_power_of_two().min(MAX_CAPACITY);
            // SAFETY: a buffer with capacity holds a malloc block.
            let data = unsafe { libc::realloc(self.data.cast(), capacity) };
            if !data.is_null() {
                (self.data, self.maxlen) = (data.cast(), capacity);
                return true;
            }
        }
        self.release();
        false
    }
}

impl Output for PQExpBufferData {
    fn append(&mut self, bytes: &[u8]) {
        if self.reserve(bytes.len()) {
            // SAFETY: `reserve` made room for the bytes and the NUL.
            unsafe {
                let end = self.data.add(self.len);
                self.len += bytes.len();
                ptr::copy(bytes.as_ptr().cast(), end, bytes.len());
                end.add(bytes.len()).write(0);
            }
        }
    }

    fn append_repeated(&mut self, byte: u8, count: usize) {
        if self.reserve(count) {
            // SAFETY: `reserve` made room for the bytes and the NUL.
            unsafe {
                let end = self.data.add(self.len);
                self.len += count;
                end.write_bytes(byte, count);
                end.add(count).write(0);
            }
        }
    }
}

/// Allocates an empty buffer. Returns NULL without memory.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn createPQExpBuffer() -> *mut PQExpBufferData {
    entry(|| {
        // SAFETY: malloc has no preconditions.
        let buffer: *mut PQExpBufferData =
            unsafe { libc::malloc(size_of::<PQExpBufferData>()) }.cast();
        if !buffer.is_null() {
            // SAFETY: the block is new, and of the right size.
            unsafe { buffer.write(PQExpBufferData::new()) };
        }
        buffer
    })
}

/// Makes an empty buffer of a struct that the caller allocated.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn initPQExpBuffer(buffer: *mut PQExpBufferData) {
    entry(|| {
        if !buffer.is_null() {
            // SAFETY: `buffer` is not NULL, so it is writable.
            unsafe { buffer.write(PQExpBufferData::new()) };
        }
    });
}

/// Frees a buffer from createPQExpBuffer().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn destroyPQExpBuffer(buffer: *mut PQExpBufferData) {
    // SAFETY: `buffer` is NULL or came from `createPQExpBuffer`, and is not used again.
    entry(|| unsafe {
        if let Some(buffer) = buffer.as_mut() {
            buffer.release();
        }
        libc::free(buffer.cast());
    });
}

/// Frees the contents but not the struct, which is left broken.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn termPQExpBuffer(buffer: *mut PQExpBufferData) {
    // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
    entry(|| unsafe { buffer.as_mut() }.map(PQExpBufferData::release));
}

/// Empties the buffer, and makes it usable again if it is broken.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn resetPQExpBuffer(buffer: *mut PQExpBufferData) {
    // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
    entry(|| unsafe { buffer.as_mut() }.map(PQExpBufferData::reset));
}

/// Makes room for `needed` more bytes. Returns 1, or 0 with the buffer broken.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn enlargePQExpBuffer(
    buffer: *mut PQExpBufferData,
    needed: usize,
) -> c_int {
    entry(|| {
        // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
        unsafe { buffer.as_mut() }
            .is_some_and(|buffer| buffer.reserve(needed))
            .into()
    })
}

/// Appends a string.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn appendPQExpBufferStr(
    buffer: *mut PQExpBufferData,
    data: *const c_char,
) {
    entry(|| {
        // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using. `data`
        // is NULL or a C string.
        unsafe { buffer.as_mut().zip(c_str(data)) }
            .map(|(buffer, text)| buffer.append(text.to_bytes()))
    });
}

/// Appends one byte.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn appendPQExpBufferChar(buffer: *mut PQExpBufferData, byte: c_char) {
    // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
    entry(|| unsafe { buffer.as_mut() }.map(|buffer| buffer.append(&byte.to_ne_bytes())));
}

/// Appends `length` bytes, which may include NULs.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn appendBinaryPQExpBuffer(
    buffer: *mut PQExpBufferData,
    data: *const c_char,
    length: usize,
) {
    entry(|| {
        // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
        if let Some(buffer) = unsafe { buffer.as_mut() }
            // This comes first, so that an absurd length breaks the buffer and never makes a slice.
            && buffer.reserve(length)
        {
            // SAFETY: `data` is NULL or has `length` bytes.
            buffer.append(unsafe { c_array(data.cast(), length) }.unwrap_or_default());
        }
    });
}
