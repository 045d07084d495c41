//! What every entry point needs to cross from C: the panic guard and the pointer conversions.

use std::ffi::{CStr, c_char, c_int};
use std::fmt::Display;
use std::mem::{self, MaybeUninit};
use std::{process, ptr, slice, thread};

pub(super) use crate::protocol::Oid;
use crate::sys::memory::MallocBytes;
pub(super) use crate::sys::memory::c_str;
use crate::text::message::render;

/// Runs the body of an entry point. C++ exceptions and `pthread_cancel` unwind through it, but a
/// Rust panic aborts, because C frames are not prepared for one.
pub(super) fn entry<T>(body: impl FnOnce() -> T) -> T {
    struct AbortOnPanic;

    impl Drop for AbortOnPanic {
        fn drop(&mut self) {
            if thread::panicking() {
                process::abort();
            }
        }
    }

    let guard = AbortOnPanic;
    let value = body();
    mem::forget(guard);
    value
}

/// The bytes of `text` up to its NUL, but no more than `limit`.
///
/// # Safety
/// `text` is NULL, or has a NUL or `limit` bytes, and lives for `'a`.
pub(super) unsafe fn c_str_within<'a>(text: *const c_char, limit: usize) -> Option<&'a [u8]> {
    // SAFETY: `strnlen` stops at the NUL or at `limit`, and `text` has that many bytes.
    (!text.is_null())
        .then(|| unsafe { slice::from_raw_parts(text.cast(), libc::strnlen(text, limit)) })
}

/// # Safety
/// `items` is NULL or points to `count` items that live for `'a`.
pub(super) unsafe fn c_array<'a, T>(items: *const T, count: usize) -> Option<&'a [T]> {
    // SAFETY: `items` is not NULL, so it has `count` items that live for `'a`.
    (!items.is_null()).then(|| unsafe { slice::from_raw_parts(items, count) })
}

/// The caller's input. Returns `None` if `buffer` is NULL although `len` is not 0.
///
/// # Safety
/// `buffer` is NULL or points to `len` bytes that live for `'a`.
pub(super) unsafe fn bytes_at<'a>(buffer: *const c_char, len: usize) -> Option<&'a [u8]> {
    // SAFETY: `buffer` is NULL or has `len` bytes that live for `'a`.
    unsafe { c_array(buffer.cast(), len) }.or((len == 0).then_some(&[]))
}

/// The caller's output buffer. Returns `None` if `buffer` is NULL although `len` is not 0.
///
/// # Safety
/// `buffer` is NULL or points to `len` bytes that nothing else uses during `'a`.
pub(super) unsafe fn buffer_at<'a>(
    buffer: *mut c_char,
    len: usize,
) -> Option<&'a mut [MaybeUninit<u8>]> {
    if buffer.is_null() {
        return (len == 0).then_some(&mut []);
    }
    // SAFETY: `buffer` is not NULL, so it has `len` bytes that nothing else uses during `'a`.
    Some(unsafe { slice::from_raw_parts_mut(buffer.cast(), len) })
}

/// Stores `value` through an optional output argument.
///
/// # Safety
/// `out` is NULL or writable.
pub(super) unsafe fn store<T>(out: *mut T, value: T) {
    if !out.is_null() {
        // SAFETY: `out` is not NULL, so it is writable.
        unsafe { out.write(value) }
    }
}

/// Reads an enum argument as the integer that it is: C may pass any value.
///
/// # Safety
/// `value` came from C, and so is initialised.
pub(super) unsafe fn enum_value<E>(value: MaybeUninit<E>) -> c_int {
    const { assert!(size_of::<E>() == size_of::<c_int>()) };
    // SAFETY: `value` is initialised, and has the size of an `int`.
    unsafe { value.as_ptr().cast::<c_int>().read() }
}

/// The reverse of [`enum_value`]: an enum for C, holding a number that C may have chosen.
pub(super) fn enum_holding<E>(number: c_int) -> MaybeUninit<E> {
    const { assert!(size_of::<E>() == size_of::<c_int>()) };
    let mut value = MaybeUninit::<E>::uninit();
    // SAFETY: the sizes agree, and `MaybeUninit` may hold any bits.
    unsafe { value.as_mut_ptr().cast::<c_int>().write_unaligned(number) };
    value
}

/// Points to a string that the library keeps, or is NULL for `None`. Many libpq functions return
/// `char *` for what callers must not change.
pub(super) fn as_char_ptr<'a>(text: impl Into<Option<&'a CStr>>) -> *mut c_char {
    text.into()
        .map_or(ptr::null_mut(), |text| text.as_ptr().cast_mut())
}

/// A copy for the caller to free, or NULL without memory.
pub(super) fn malloc_copy(text: &[u8]) -> *mut c_char {
    MallocBytes::terminated(text).map_or(ptr::null_mut(), MallocBytes::into_raw)
}

/// An error as a line for the caller to free, or NULL without memory.
// Not inlined, so that a call that succeeds does not pay for its frame: see test_stack.py.
#[inline(never)]
pub(super) fn malloc_message(error: impl Display) -> *mut c_char {
    let mut line = Vec::new();
    render(format_args!("{error}\n"), &mut line).map_or(ptr::null_mut(), |()| malloc_copy(&line))
}
