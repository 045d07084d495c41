//! IP addresses as the C library reads them.

use std::ffi::{CStr, c_char, c_int};
use std::net::IpAddr;

unsafe extern "C" {
    fn inet_aton(text: *const c_char, address: *mut libc::in_addr) -> c_int;
}

/// Parses an address. Like the resolver, it accepts old spellings of IPv4 such as `127.1`.
pub(crate) fn parse(text: &CStr) -> Option<IpAddr> {
    let mut address = libc::in_addr { s_addr: 0 };
    // SAFETY: `text` is a C string, and `address` is writable.
    if unsafe { inet_aton(text.as_ptr(), &raw mut address) } != 0 {
        return Some(address.s_addr.to_ne_bytes().into());
    }
    text.to_str().ok()?.parse().ok().map(IpAddr::V6)
}
