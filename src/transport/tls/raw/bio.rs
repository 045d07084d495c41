//! A `BIO` that reads and writes the buffers of a [`Wire`], and never its socket.
//!
//! The `openssl` crate's `SslStream` does the same, but aborts when it cannot allocate.

use std::ffi::{c_char, c_int, c_long, c_void};
use std::mem::MaybeUninit;
use std::ptr::NonNull;
use std::slice;

use openssl_sys::{self as ffi, BIO, BIO_METHOD};

use super::{Reason, check, non_null};
use crate::transport::records::Wire;

pub(super) struct WireMethod(NonNull<BIO_METHOD>);

impl WireMethod {
    pub(crate) fn new() -> Result<Self, Reason> {
        // SAFETY: the name is a C string that is never freed.
        let method = unsafe { ffi::BIO_meth_new(ffi::BIO_TYPE_NONE, c"oxipq".as_ptr()) };
        let method = Self(non_null(method)?);
        // SAFETY: the method is live, and no `BIO` uses it yet.
        unsafe {
            let method = method.0.as_ptr();
            check(ffi::BIO_meth_set_read__fixed_rust(method, Some(read)))?;
            check(ffi::BIO_meth_set_write__fixed_rust(method, Some(write)))?;
            check(ffi::BIO_meth_set_ctrl__fixed_rust(method, Some(control)))?;
        }
        Ok(method)
    }

    /// # Safety
    /// `self` and `wire` outlive the `BIO`, and `wire` is not borrowed while OpenSSL uses it.
    pub(super) unsafe fn new_bio(&self, wire: *mut Wire) -> Result<NonNull<BIO>, Reason> {
        // SAFETY: the method is live, and the new `BIO` has no other user.
        unsafe {
            let bio = non_null(ffi::BIO_new(self.0.as_ptr()))?;
            ffi::BIO_set_data(bio.as_ptr(), wire.cast());
            ffi::BIO_set_init(bio.as_ptr(), 1);
            Ok(bio)
        }
    }
}

impl Drop for WireMethod {
    fn drop(&mut self) {
        // SAFETY: `new_bio` requires that each `BIO` is freed before its method.
        unsafe { ffi::BIO_meth_free(self.0.as_ptr()) }
    }
}

unsafe extern "C" fn read(bio: *mut BIO, into: *mut c_char, room: c_int) -> c_int {
    // SAFETY: `new_bio` made the data a live wire that nobody borrows, and OpenSSL passes `room`
    // writable bytes.
    unsafe {
        ffi::BIO_clear_retry_flags(bio);
        let wire = &mut *ffi::BIO_get_data(bio).cast::<Wire>();
        let into = slice::from_raw_parts_mut(into.cast::<MaybeUninit<u8>>(), room as usize);
        match wire.copy_out(into) {
            0 => {
                ffi::BIO_set_retry_read(bio);
                -1
            }
            count => count as c_int,
        }
    }
}

unsafe extern "C" fn write(bio: *mut BIO, bytes: *const c_char, len: c_int) -> c_int {
    // SAFETY: `new_bio` made the data a live wire that nobody borrows, and OpenSSL passes `len`
    // readable bytes.
    unsafe {
        ffi::BIO_clear_retry_flags(bio);
        let wire = &mut *ffi::BIO_get_data(bio).cast::<Wire>();
        let queued = wire.queue(slice::from_raw_parts(bytes.cast(), len as usize));
        queued.map_or(-1, |()| len)
    }
}

/// A flush succeeds at once, because the wire's owner writes to the socket after each call.
extern "C" fn control(_: *mut BIO, command: c_int, _: c_long, _: *mut c_void) -> c_long {
    (command == ffi::BIO_CTRL_FLUSH).into()
}
