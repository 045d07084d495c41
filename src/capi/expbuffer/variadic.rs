//! The `printf`-style functions, which begin in `variadic.c`.
//!
//! rustc exports only its own symbols, and all of those. So each entry point is a jump to a hidden
//! C function, and C comes back through a hidden jump.

use std::arch::{global_asm, naked_asm};
use std::ffi::{c_char, c_void};

use super::{INITIAL_CAPACITY, PQExpBufferData};
use crate::capi::boundary::{c_str, c_str_within, entry};
use crate::sys::errno::Errno;
use crate::text::printf::{Arguments, CType, Value, printf};

#[cfg(any(target_arch = "x86_64", target_arch = "x86"))]
macro_rules! jump {
    () => {
        "jmp {}"
    };
}

#[cfg(target_arch = "aarch64")]
macro_rules! jump {
    () => {
        "b {}"
    };
}

unsafe extern "C" {
    fn oxipq_buffer_printf();
    fn oxipq_buffer_append();
    fn oxipq_buffer_append_list();
    fn oxipq_next_int(list: *mut c_void) -> i64;
    fn oxipq_next_long(list: *mut c_void) -> i64;
    fn oxipq_next_long_long(list: *mut c_void) -> i64;
    fn oxipq_next_double(list: *mut c_void) -> f64;
    fn oxipq_next_pointer(list: *mut c_void) -> *const u8;
}

/// `void printfPQExpBuffer(PQExpBuffer, const char *format, ...)` replaces the contents.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn printfPQExpBuffer() {
    naked_asm!(jump!(), sym oxipq_buffer_printf)
}

/// `void appendPQExpBuffer(PQExpBuffer, const char *format, ...)` adds to the contents.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn appendPQExpBuffer() {
    naked_asm!(jump!(), sym oxipq_buffer_append)
}

/// `bool appendPQExpBufferVA(PQExpBuffer, const char *format, va_list)` adds to the contents.
/// False would ask the caller to try again, which is never needed.
#[unsafe(naked)]
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn appendPQExpBufferVA() {
    naked_asm!(jump!(), sym oxipq_buffer_append_list)
}

global_asm!(
    ".pushsection .text.oxipq_buffer_format, \"ax\"",
    ".balign 4",
    ".globl oxipq_buffer_format",
    ".hidden oxipq_buffer_format",
    "oxipq_buffer_format:",
    jump!(),
    ".popsection",
    sym format_into,
);

unsafe extern "C" fn format_into(
    buffer: *mut PQExpBufferData,
    replace: bool,
    format: *const c_char,
    list: *mut c_void,
) {
    entry(|| {
        let errno = Errno::last();
        // The text is made apart from the buffer, into which an argument may point.
        let mut text = Vec::new();
        // SAFETY: the contract.
        let made = unsafe { c_str(format) }.is_some_and(|format| {
            text.try_reserve(INITIAL_CAPACITY).is_ok()
                && printf(&mut text, format.to_bytes(), VaList(list), errno).is_ok()
        });
        // SAFETY: the contract.
        if let Some(buffer) = unsafe { buffer.as_mut() } {
            if replace {
                buffer.reset();
            }
            if made {
                buffer.append(&text);
            } else {
                buffer.release();
            }
        }
        errno.set();
    });
}

/// A `va_list *` whose arguments are what the format says.
struct VaList(*mut c_void);

impl Arguments for VaList {
    fn next(&mut self, c_type: CType) -> Value {
        // SAFETY: the caller passed an argument of the type that its format names.
        unsafe {
            match c_type {
                CType::Int => Value::Integer(oxipq_next_int(self.0)),
                CType::Long => Value::Integer(oxipq_next_long(self.0)),
                CType::LongLong => Value::Integer(oxipq_next_long_long(self.0)),
                CType::Double => Value::Double(oxipq_next_double(self.0)),
                CType::Pointer => Value::Pointer(oxipq_next_pointer(self.0)),
            }
        }
    }

    fn string(&self, start: *const u8, limit: usize) -> Option<&[u8]> {
        // SAFETY: the caller passed a string for `%s`.
        unsafe { c_str_within(start.cast(), limit) }
    }
}
