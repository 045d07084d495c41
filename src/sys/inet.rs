//! IP addresses as the C library reads them.

use std::ffi::{CStr, c_char, c_int};
use std::net::IpAddr;

unsafe extern "C" {
    fn inet_aton(text: *const c_char, address: *mut libc::in_addr) -> c_int;
}

/// Also takes the old spellings of IPv4 that `connect` can be pointed at, such as `127.1`.
pub fn parse(text: &CStr) -> Option<IpAddr> {
    let mut address = libc::in_addr { s_addr: 0 };
    // SAFETY: a C string, and room for an address.
    if unsafe { inet_aton(text.as_ptr(), &raw mut address) } != 0 {
        return Some(address.s_addr.to_ne_bytes().into());
    }
    text.to_str().ok()?.parse().ok().map(IpAddr::V6)
}
