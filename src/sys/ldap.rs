//! The part of OpenLDAP's client library that one anonymous search needs.

use std::ffi::{CStr, c_char, c_int, c_ulong, c_void};
use std::ptr::{self, NonNull};
use std::slice;
use std::time::Duration;

use libc::timeval;

use super::dynamic::{LoadError, dynamic_library};

const OPTION_PROTOCOL_VERSION: c_int = 0x11;
const OPTION_NETWORK_TIMEOUT: c_int = 0x5005;
const ALL_MESSAGES: c_int = 1;

#[repr(C)]
struct BerValue {
    length: c_ulong,
    bytes: *const u8,
}

dynamic_library! {
    struct Ldap from [c"libldap.so.2", c"libldap-2.5.so.0", c"libldap_r-2.4.so.2"];
    fn ldap_init(host: *const c_char, port: c_int) -> *mut c_void;
    fn ldap_unbind(handle: *mut c_void) -> c_int;
    fn ldap_set_option(handle: *mut c_void, option: c_int, value: *const c_void) -> c_int;
    fn ldap_simple_bind(handle: *mut c_void, who: *const c_char, password: *const c_char) -> c_int;
    fn ldap_result(
        handle: *mut c_void, request: c_int, all: c_int, timeout: *mut timeval,
        reply: *mut *mut c_void,
    ) -> c_int;
    fn ldap_search_st(
        handle: *mut c_void, base: *const c_char, scope: c_int, filter: *const c_char,
        attributes: *const *const c_char, names_only: c_int, timeout: *mut timeval,
        reply: *mut *mut c_void,
    ) -> c_int;
    fn ldap_err2string(code: c_int) -> *const c_char;
    fn ldap_msgfree(reply: *mut c_void) -> c_int;
    fn ldap_count_entries(handle: *mut c_void, reply: *mut c_void) -> c_int;
    fn ldap_first_entry(handle: *mut c_void, reply: *mut c_void) -> *mut c_void;
    fn ldap_get_values_len(
        handle: *mut c_void, entry: *mut c_void, attribute: *const c_char,
    ) -> *mut *const BerValue;
    fn ldap_value_free_len(values: *mut *const BerValue);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Scope {
    Base = 0,
    OneLevel = 1,
    Subtree = 2,
}

/// A handle on one directory server.
pub(crate) struct Directory {
    library: &'static Ldap,
    handle: *mut c_void,
}

impl Directory {
    /// Does not connect yet. `None` if the library rejects the host.
    pub(crate) fn new(host: &CStr, port: u16) -> Result<Option<Self>, LoadError> {
        let library = Ldap::get()?;
        // SAFETY: `host` is a C string.
        let handle = unsafe { (library.ldap_init)(host.as_ptr(), port.into()) };
        Ok((!handle.is_null()).then(|| Self { library, handle }))
    }

    /// Without this the library speaks version 2, which many servers refuse. The error is the
    /// library's wording.
    pub(crate) fn use_version_3(&self) -> Result<(), &'static CStr> {
        let version: *const c_int = &3;
        // SAFETY: the handle is live, and this option takes an `int`.
        self.check(unsafe {
            (self.library.ldap_set_option)(self.handle, OPTION_PROTOCOL_VERSION, version.cast())
        })
    }

    /// Returns whether the server answered in time, whatever it said.
    pub(crate) fn bind_anonymously(&self, timeout: Duration) -> bool {
        let mut limit = seconds(timeout.as_secs().try_into().unwrap_or(-1));
        let mut reply = Reply::empty(self);
        let (library, handle) = (self.library, self.handle);
        // SAFETY: the handle is live, and the other pointers are to locals or may be NULL.
        unsafe {
            (library.ldap_set_option)(handle, OPTION_NETWORK_TIMEOUT, (&raw const limit).cast());
            let request = (library.ldap_simple_bind)(handle, ptr::null(), ptr::null());
            if request != -1 {
                let messages = &raw mut reply.messages;
                (library.ldap_result)(handle, request, ALL_MESSAGES, &raw mut limit, messages);
            }
            (library.ldap_set_option)(
                handle,
                OPTION_NETWORK_TIMEOUT,
                ptr::from_ref(&seconds(-1)).cast(),
            );
        }
        !reply.messages.is_null()
    }

    /// Waits as long as the search takes. The error is the library's wording.
    pub(crate) fn search(
        &self,
        base: &CStr,
        scope: Scope,
        filter: &CStr,
        attribute: &CStr,
    ) -> Result<Reply<'_>, &'static CStr> {
        let attributes = [attribute.as_ptr(), ptr::null()];
        let mut reply = Reply::empty(self);
        // SAFETY: the handle is live, the strings are C strings, and NULL ends the list.
        let code = unsafe {
            (self.library.ldap_search_st)(
                self.handle,
                base.as_ptr(),
                scope as c_int,
                filter.as_ptr(),
                attributes.as_ptr(),
                0,
                &mut seconds(-1),
                &raw mut reply.messages,
            )
        };
        self.check(code).map(|()| reply)
    }

    fn check(&self, code: c_int) -> Result<(), &'static CStr> {
        match code {
            0 => Ok(()),
            // SAFETY: every code has a constant string, and the library is never unloaded.
            _ => Err(unsafe { CStr::from_ptr((self.library.ldap_err2string)(code)) }),
        }
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // SAFETY: the handle is live, and nothing borrows it any more.
        unsafe { (self.library.ldap_unbind)(self.handle) };
    }
}

/// A time limit; -1 is none.
fn seconds(count: i32) -> timeval {
    let tv_sec = count.into();
    timeval { tv_sec, tv_usec: 0 }
}

/// The messages that answered a request.
pub(crate) struct Reply<'a> {
    directory: &'a Directory,
    messages: *mut c_void,
}

impl<'a> Reply<'a> {
    fn empty(directory: &'a Directory) -> Self {
        Self {
            directory,
            messages: ptr::null_mut(),
        }
    }

    /// How many entries a search found.
    pub(crate) fn count(&self) -> usize {
        let Directory { library, handle } = *self.directory;
        // SAFETY: the handle and its messages are live.
        let count = unsafe { (library.ldap_count_entries)(handle, self.messages) };
        count.try_into().unwrap_or(0)
    }

    /// The values that the first entry has for `attribute`.
    pub(crate) fn first_values(&self, attribute: &CStr) -> Option<Values> {
        let Directory { library, handle } = *self.directory;
        // SAFETY: the handle and its messages are live, and the entry is one of them.
        let list = unsafe {
            let entry = NonNull::new((library.ldap_first_entry)(handle, self.messages))?;
            (library.ldap_get_values_len)(handle, entry.as_ptr(), attribute.as_ptr())
        };
        NonNull::new(list).map(|list| Values { library, list })
    }
}

impl Drop for Reply<'_> {
    fn drop(&mut self) {
        // SAFETY: `messages` is NULL or a reply from the library, and only this frees it.
        unsafe { (self.directory.library.ldap_msgfree)(self.messages) };
    }
}

/// A copy of an attribute's values, in the library's memory.
pub(crate) struct Values {
    library: &'static Ldap,
    list: NonNull<*const BerValue>,
}

impl Values {
    pub(crate) fn iter(&self) -> impl Iterator<Item = &[u8]> {
        // SAFETY: the list ends in NULL, and `fuse` stops any read past that. Each value lives as
        // long as `self`, and has `length` bytes.
        let values = (0..).map_while(|index| unsafe {
            let value = self.list.add(index).read().as_ref()?;
            Some(match value.length {
                0 => &[],
                length => slice::from_raw_parts(value.bytes, length as usize),
            })
        });
        values.fuse()
    }
}

impl Drop for Values {
    fn drop(&mut self) {
        // SAFETY: the list came from `ldap_get_values_len`, and only this frees it.
        unsafe { (self.library.ldap_value_free_len)(self.list.as_ptr()) }
    }
}
