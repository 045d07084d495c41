//! The `printf`-style functions, which begin in `variadic.c`.
//!
//! rustc exports only its own symbols, and all of those. So each entry point is a jump to a hidden
//! C function, and C comes back through a hidden jump.

use std::arch::{global_asm, naked_asm};
use std::ffi::{c_char, c_void};
use std::ptr::NonNull;

use super::PQExpBufferData;
use crate::capi::boundary::{c_str, c_str_within, entry};
use crate::sys::errno::Errno;
use crate::text::printf::{Arguments, CType, printf};

#[cfg(target_arch = "x86_64")]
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
    fn oxipq_next_pointer(list: *mut c_void) -> Option<NonNull<c_char>>;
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
        // SAFETY: `buffer` is NULL or an initialised buffer, which no other thread is using.
        let Some(buffer) = (unsafe { buffer.as_mut() }) else {
            return;
        };
        if replace {
            buffer.reset();
        }
        // SAFETY: `format` is NULL or a C string. As in libpq, it does not lie in the buffer.
        let format = unsafe { c_str(format) };
        // SAFETY: the caller passed the arguments that `format` names, and `printf` reads no others.
        let arguments = unsafe { VaList::new(list) };
        if format.is_none_or(|format| printf(buffer, format.to_bytes(), arguments, errno).is_err())
        {
            buffer.release();
        }
        errno.set();
    });
}

/// A `va_list *` whose arguments are what the format says.
struct VaList(*mut c_void);

impl VaList {
    /// # Safety
    /// `list` points to a started `va_list`. Each argument is read as the type that it was passed
    /// as, and only a C string is given to [`Arguments::string`].
    unsafe fn new(list: *mut c_void) -> Self {
        Self(list)
    }
}

impl Arguments for VaList {
    type Pointer = NonNull<c_char>;

    fn integer(&mut self, c_type: CType) -> i64 {
        // SAFETY: the format says that the next argument has this type.
        unsafe {
            match c_type {
                CType::Long => oxipq_next_long(self.0),
                CType::LongLong => oxipq_next_long_long(self.0),
                _ => oxipq_next_int(self.0),
            }
        }
    }

    fn double(&mut self) -> f64 {
        // SAFETY: the format says that the next argument is a double.
        unsafe { oxipq_next_double(self.0) }
    }

    fn pointer(&mut self) -> Option<Self::Pointer> {
        // SAFETY: the format says that the next argument is a pointer.
        unsafe { oxipq_next_pointer(self.0) }
    }

    fn string(&self, start: Self::Pointer, limit: usize) -> &[u8] {
        // SAFETY: the caller passed a string for `%s`.
        unsafe { c_str_within(start.as_ptr(), limit) }.unwrap_or_default()
    }
}
