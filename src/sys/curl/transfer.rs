//! One HTTP request and its response.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::{ptr, slice};

use zeroize::Zeroizing;

use super::api::{self, Curl, NumberOption, option};
use super::{Error, Request, Response, Settings};
use crate::sys::memory::{OutOfMemory, c_str, try_box, try_concat, try_to_vec};
use crate::sys::search::before_nul;
use crate::sys::stdio;

pub(crate) struct Transfer {
    curl: &'static Curl,
    handle: *mut c_void,
    /// libcurl reads the form from here, because a copy of its own would not be wiped.
    form: Zeroizing<Vec<u8>>,
    /// An owned box. It is a raw pointer because libcurl holds pointers into it.
    received: *mut Received,
}

struct Received {
    /// Never grows, so it leaves no copy of a token behind.
    body: RefCell<Zeroizing<Vec<u8>>>,
    has_overflowed: Cell<bool>,
    error_buffer: Cell<[u8; api::ERROR_BUFFER_LEN]>,
}

impl Transfer {
    pub(crate) fn new(
        curl: &'static Curl,
        request: &Request<'_>,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let mut body = Zeroizing::new(Vec::new());
        body.try_reserve_exact(settings.max_response_len)
            .map_err(OutOfMemory::from)?;
        let transfer = Self {
            curl,
            form: try_concat(&[request.form.unwrap_or_default(), b"\0"])?.into(),
            received: Box::into_raw(try_box(Received {
                body: body.into(),
                has_overflowed: false.into(),
                error_buffer: [0; api::ERROR_BUFFER_LEN].into(),
            })?),
            // SAFETY: the library is initialised.
            handle: unsafe { (curl.curl_easy_init)() },
        };
        if transfer.handle.is_null() {
            return Err(OutOfMemory.into());
        }
        transfer.set_options(settings)?;
        transfer.set_request(request)?;
        Ok(transfer)
    }

    pub(crate) fn handle(&self) -> *mut c_void {
        self.handle
    }

    fn received(&self) -> &Received {
        // SAFETY: only `drop` frees the box, and nothing makes a `&mut` to it.
        unsafe { &*self.received }
    }

    fn set_options(&self, settings: &Settings) -> Result<(), Error> {
        let plain = if settings.allows_plain_http {
            api::PROTOCOL_HTTP
        } else {
            0
        };
        self.set_number(NumberOption::Protocols, api::PROTOCOL_HTTPS | plain)?;
        self.set_number(NumberOption::NoSignal, 1)?;
        // Giving up must not wait for a name lookup. Before 7.87 there is no such choice.
        self.set_number(NumberOption::QuickExit, 1).ok();
        self.set_number(NumberOption::Verbose, settings.traces.into())?;
        // SAFETY: each value is of its option's type. The name is copied, and the rest outlive
        // the handle.
        unsafe {
            if let Some(file) = &settings.ca_file {
                self.set(option::CA_FILE, file.as_ptr())?;
                // A build of libcurl that refuses this option has no directory of roots to turn off.
                self.set(option::CA_PATH, ptr::null::<c_char>()).ok();
            }
            self.set(option::DEBUG_FUNCTION, trace as *const ())?;
            self.set(option::WRITE_FUNCTION, receive as *const ())?;
            self.set(option::WRITE_DATA, self.received)?;
            self.set(option::ERROR_BUFFER, self.received().error_buffer.as_ptr())
        }
    }

    fn set_request(&self, request: &Request<'_>) -> Result<(), Error> {
        // SAFETY: each value is a C string. All are copied but the form, which outlives the handle.
        unsafe {
            if request.form.is_some() {
                self.set(option::POST_FIELDS, self.form.as_ptr())?;
            }
            if let Some((user, password)) = request.login {
                self.set(option::USER, user.as_ptr())?;
                self.set(option::PASSWORD, password.as_ptr())?;
            }
            self.set(option::URL, request.url.as_ptr())
        }
    }

    /// # Safety
    /// `value` is what `option` takes, and lives for as long as libcurl uses it.
    unsafe fn set<T>(&self, option: c_int, value: *const T) -> Result<(), Error> {
        // SAFETY: the handle is live, and `value` has the type and lifetime that `option` needs.
        let code = unsafe { (self.curl.curl_easy_setopt)(self.handle, option, value) };
        self.curl.check_easy(code)
    }

    fn set_number(&self, option: NumberOption, value: c_long) -> Result<(), Error> {
        // SAFETY: the handle is live, and every `NumberOption` takes a `long`.
        let code = unsafe { (self.curl.curl_easy_setopt)(self.handle, option as c_int, value) };
        self.curl.check_easy(code)
    }

    /// The response or the error, given the code with which the transfer ended.
    pub(crate) fn response(&self, outcome: c_int) -> Result<Response, Error> {
        if self.received().has_overflowed.get() {
            return Err(Error::TooLarge);
        }
        self.curl
            .check_easy(outcome)
            .map_err(|error| self.explain(error))?;
        let mut status: c_long = 0;
        let mut content_type = ptr::null::<c_char>();
        // SAFETY: each output is of the type asked for. The string lives as long as the handle.
        let content_type = unsafe {
            (self.curl.curl_easy_getinfo)(self.handle, api::INFO_STATUS, &raw mut status);
            (self.curl.curl_easy_getinfo)(
                self.handle,
                api::INFO_CONTENT_TYPE,
                &raw mut content_type,
            );
            c_str(content_type).map(CStr::to_bytes)
        };
        Ok(Response {
            status,
            content_type: content_type.map(try_to_vec).transpose()?,
            body: self.received().body.take(),
        })
    }

    fn explain(&self, error: Error) -> Error {
        let buffer = self.received().error_buffer.get();
        match (error, try_to_vec(before_nul(&buffer).trim_ascii_end())) {
            (Error::Curl(description), Ok(detail)) if !detail.is_empty() => {
                Error::Detailed(description, detail)
            }
            (error, _) => error,
        }
    }
}

impl Drop for Transfer {
    fn drop(&mut self) {
        // SAFETY: the handle is ours or NULL. Once it is gone, nothing points into the box.
        unsafe {
            (self.curl.curl_easy_cleanup)(self.handle);
            drop(Box::from_raw(self.received));
        }
    }
}

/// # Safety
/// `start` has `count` bytes, which live for `'a`.
unsafe fn bytes<'a>(start: *const u8, count: usize) -> &'a [u8] {
    match count {
        0 => &[],
        // SAFETY: `start` has `count` readable bytes for `'a`, so it is not NULL.
        _ => unsafe { slice::from_raw_parts(start, count) },
    }
}

/// libcurl's write callback. Returning less than `count` ends the transfer.
unsafe extern "C" fn receive(start: *const u8, _: usize, count: usize, into: &Received) -> usize {
    let mut body = into.body.borrow_mut();
    if count > body.capacity() - body.len() {
        into.has_overflowed.set(true);
        return 0;
    }
    // SAFETY: libcurl passes `count` bytes at `start`, which last until we return.
    body.extend_from_slice(unsafe { bytes(start, count) });
    count
}

unsafe extern "C" fn trace(
    _: *mut c_void,
    kind: c_int,
    start: *const u8,
    count: usize,
    _: *mut c_void,
) -> c_int {
    let prefix = match kind {
        api::TRACE_TEXT => b"[libcurl] * ",
        api::TRACE_HEADER_IN | api::TRACE_DATA_IN => b"[libcurl] < ",
        api::TRACE_HEADER_OUT | api::TRACE_DATA_OUT => b"[libcurl] > ",
        _ => return 0,
    };
    // SAFETY: libcurl passes `count` bytes at `start`, which last until we return.
    for line in unsafe { bytes(start, count) }.split_inclusive(|&byte| byte == b'\n') {
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        // The line is written in pieces, so that tracing needs no memory.
        stdio::warn(prefix);
        for (index, printable) in line.split(|byte| !matches!(byte, b' '..=b'~')).enumerate() {
            if index > 0 {
                stdio::warn(b"?");
            }
            stdio::warn(printable);
        }
        stdio::warn(b"\n");
    }
    0
}
