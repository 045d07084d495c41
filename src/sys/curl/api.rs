//! The functions and numbers of libcurl's interface that we use.

use std::ffi::{CStr, c_char, c_int, c_long, c_void};
use std::sync::OnceLock;

use super::Error;
use crate::sys::dynamic::dynamic_library;
use crate::sys::thread_lock::ThreadLock;

pub(super) const ERROR_BUFFER_LEN: usize = 256;
pub(super) const NO_SOCKET: c_int = -1;

/// The options of `curl_easy_setopt` that take a `long`.
#[derive(Clone, Copy)]
pub(super) enum NumberOption {
    Verbose = 41,
    NoSignal = 99,
    Protocols = 181,
    QuickExit = 322,
}

/// The options of `curl_easy_setopt` that take a pointer.
pub(crate) mod option {
    use std::ffi::c_int;

    pub(crate) const WRITE_DATA: c_int = 10_001;
    pub(crate) const URL: c_int = 10_002;
    pub(crate) const ERROR_BUFFER: c_int = 10_010;
    pub(crate) const POST_FIELDS: c_int = 10_015;
    pub(crate) const CA_FILE: c_int = 10_065;
    pub(crate) const CA_PATH: c_int = 10_097;
    pub(crate) const USER: c_int = 10_173;
    pub(crate) const PASSWORD: c_int = 10_174;
    pub(crate) const WRITE_FUNCTION: c_int = 20_011;
    pub(crate) const DEBUG_FUNCTION: c_int = 20_094;
}

pub(super) const MULTI_SOCKET_DATA: c_int = 10_002;
pub(super) const MULTI_SOCKET_FUNCTION: c_int = 20_001;

pub(super) const INFO_CONTENT_TYPE: c_int = 0x10_0012;
pub(super) const INFO_STATUS: c_int = 0x20_0002;

pub(super) const PROTOCOL_HTTP: c_long = 1;
pub(super) const PROTOCOL_HTTPS: c_long = 2;

pub(super) const POLL_IN: c_int = 1;
pub(super) const POLL_OUT: c_int = 2;
pub(super) const POLL_IN_OUT: c_int = 3;

pub(super) const TRACE_TEXT: c_int = 0;
pub(super) const TRACE_HEADER_IN: c_int = 1;
pub(super) const TRACE_HEADER_OUT: c_int = 2;
pub(super) const TRACE_DATA_IN: c_int = 3;
pub(super) const TRACE_DATA_OUT: c_int = 4;

const GLOBAL_SSL: c_long = 1;

/// libcurl's only kind of message, which says that a transfer has ended.
#[repr(C)]
pub(crate) struct Message {
    _kind: c_int,
    _transfer: *mut c_void,
    pub(crate) outcome: c_int,
}

dynamic_library! {
    pub(super) struct Curl from [c"libcurl.so.4", c"libcurl-gnutls.so.4"];
    fn curl_global_init(flags: c_long) -> c_int;
    fn curl_easy_init() -> *mut c_void;
    fn curl_easy_cleanup(easy: *mut c_void);
    fn curl_easy_setopt(easy: *mut c_void, option: c_int, ...) -> c_int;
    fn curl_easy_getinfo(easy: *mut c_void, info: c_int, ...) -> c_int;
    fn curl_easy_strerror(code: c_int) -> *const c_char;
    fn curl_multi_init() -> *mut c_void;
    fn curl_multi_cleanup(multi: *mut c_void) -> c_int;
    fn curl_multi_setopt(multi: *mut c_void, option: c_int, ...) -> c_int;
    fn curl_multi_add_handle(multi: *mut c_void, easy: *mut c_void) -> c_int;
    fn curl_multi_remove_handle(multi: *mut c_void, easy: *mut c_void) -> c_int;
    fn curl_multi_socket_action(
        multi: *mut c_void, socket: c_int, events: c_int, running: *mut c_int,
    ) -> c_int;
    fn curl_multi_timeout(multi: *mut c_void, milliseconds: *mut c_long) -> c_int;
    fn curl_multi_info_read(multi: *mut c_void, left: *mut c_int) -> *const Message;
    fn curl_multi_strerror(code: c_int) -> *const c_char;
}

impl Curl {
    pub(super) fn initialised() -> Result<&'static Self, Error> {
        static OUTCOME: OnceLock<c_int> = OnceLock::new();
        let curl = Self::get()?;
        curl.check_easy(*OUTCOME.get_or_init(|| {
            let _lock = ThreadLock::acquire();
            // SAFETY: the thread lock is held. Before 7.84 this function is not thread-safe, so an
            // application that also calls it must take the same lock.
            unsafe { (curl.curl_global_init)(GLOBAL_SSL) }
        }))?;
        Ok(curl)
    }

    pub(super) fn check_easy(&self, code: c_int) -> Result<(), Error> {
        // SAFETY: libcurl returns a static C string for any code, and is never unloaded.
        check(code, unsafe {
            CStr::from_ptr((self.curl_easy_strerror)(code))
        })
    }

    pub(super) fn check_multi(&self, code: c_int) -> Result<(), Error> {
        // SAFETY: libcurl returns a static C string for any code, and is never unloaded.
        check(code, unsafe {
            CStr::from_ptr((self.curl_multi_strerror)(code))
        })
    }
}

fn check(code: c_int, description: &'static CStr) -> Result<(), Error> {
    match code {
        0 => Ok(()),
        _ => Err(Error::Curl(description)),
    }
}
