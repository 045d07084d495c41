//! Socket addresses, and finding them by name.

use std::ffi::{CStr, c_char, c_int};
use std::io::Write;
use std::mem::{self, offset_of};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::{fmt, iter, ptr, slice};

use libc::{addrinfo, sockaddr_in, sockaddr_in6, sockaddr_storage, sockaddr_un};

use super::dynamic::lossy;
use super::memory::{OutOfMemory, TryGrow};

// A cancellation point, so `pthread_cancel` may unwind out of it.
unsafe extern "C-unwind" {
    fn getaddrinfo(
        node: *const c_char,
        service: *const c_char,
        hints: *const addrinfo,
        found: *mut *mut addrinfo,
    ) -> c_int;
}

const PATH_OFFSET: usize = offset_of!(sockaddr_un, sun_path);
/// The longest path of a Unix-domain socket, which leaves room for its NUL.
pub(crate) const LONGEST_SOCKET_PATH: usize = size_of::<sockaddr_un>() - PATH_OFFSET - 1;

/// An address in the kernel's form, so that using it takes no allocation.
#[derive(Clone, Copy)]
#[repr(C)]
pub(crate) struct SocketAddress {
    storage: sockaddr_storage,
    len: libc::socklen_t,
}

impl SocketAddress {
    /// A Unix-domain socket, unless `path` is too long. A leading `@` means an abstract one.
    pub(crate) fn unix(path: &[u8]) -> Option<Self> {
        if path.len() > LONGEST_SOCKET_PATH {
            return None;
        }
        let mut address = Self::empty(size_of::<sockaddr_un>());
        // SAFETY: `sockaddr_storage` is made to hold any kind of address.
        let unix = unsafe { &mut *(&raw mut address.storage).cast::<sockaddr_un>() };
        unix.sun_family = libc::AF_UNIX as _;
        for (to, &from) in unix.sun_path.iter_mut().zip(path) {
            *to = from as c_char;
        }
        if path.starts_with(b"@") {
            unix.sun_path[0] = 0;
            address.len = (PATH_OFFSET + path.len()) as _;
        }
        Some(address)
    }

    fn empty(len: usize) -> Self {
        Self {
            // SAFETY: all zeroes is an address of no family.
            storage: unsafe { mem::zeroed() },
            len: len.min(size_of::<sockaddr_storage>()) as _,
        }
    }

    pub(crate) fn family(&self) -> c_int {
        self.storage.ss_family.into()
    }

    pub(crate) fn is_unix(&self) -> bool {
        self.family() == libc::AF_UNIX
    }

    pub(crate) fn ip(&self) -> Option<IpAddr> {
        let storage = &raw const self.storage;
        // SAFETY: the family says which kind of address the storage holds.
        unsafe {
            match self.family() {
                libc::AF_INET => {
                    let octets = (*storage.cast::<sockaddr_in>()).sin_addr.s_addr;
                    Some(Ipv4Addr::from(octets.to_ne_bytes()).into())
                }
                libc::AF_INET6 => {
                    let octets = (*storage.cast::<sockaddr_in6>()).sin6_addr.s6_addr;
                    Some(Ipv6Addr::from(octets).into())
                }
                _ => None,
            }
        }
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        // SAFETY: the storage has no padding, began as zeroes, and is at least `len` bytes long.
        unsafe { slice::from_raw_parts((&raw const self.storage).cast(), self.len as usize) }
    }

    pub(super) fn as_raw(&self) -> (*const libc::sockaddr, libc::socklen_t) {
        ((&raw const self.storage).cast(), self.len)
    }
}

/// Why a name has no addresses, worded as `gai_strerror` words it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LookupError(c_int);

impl From<OutOfMemory> for LookupError {
    fn from(OutOfMemory: OutOfMemory) -> Self {
        Self(libc::EAI_MEMORY)
    }
}

impl fmt::Display for LookupError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        // SAFETY: libc returns a static string for any code.
        let text = unsafe { CStr::from_ptr(libc::gai_strerror(self.0)) };
        write!(out, "{}", lossy(text.to_bytes()))
    }
}

pub(crate) type Addresses = Result<Vec<SocketAddress>, LookupError>;

/// The TCP addresses of a host name. This blocks for as long as the resolver takes.
pub(crate) fn resolve(name: &CStr, port: u16) -> Addresses {
    look_up(name, port, 0)
}

/// The TCP address that `text` spells out. This never blocks.
pub(crate) fn parse(text: &CStr, port: u16) -> Addresses {
    look_up(text, port, libc::AI_NUMERICHOST)
}

fn look_up(node: &CStr, port: u16, flags: c_int) -> Addresses {
    let mut service = [0; c"65535".count_bytes() + 1];
    _ = write!(service.as_mut_slice(), "{port}");
    // SAFETY: all zeroes is the hint that allows everything.
    let mut hints: addrinfo = unsafe { mem::zeroed() };
    hints.ai_flags = flags;
    hints.ai_socktype = libc::SOCK_STREAM;
    let mut list = ptr::null_mut();
    // SAFETY: both strings end in NUL, and `list` is writable.
    let code = unsafe { getaddrinfo(node.as_ptr(), service.as_ptr().cast(), &hints, &mut list) };
    if code != 0 {
        return Err(LookupError(code));
    }
    let mut addresses = Vec::new();
    // SAFETY: libc built the list, each entry's address has `ai_addrlen` bytes, and nothing
    // refers to it once it is freed.
    let copied = unsafe {
        let mut entries = iter::successors(list.as_ref(), |entry| entry.ai_next.as_ref());
        let copied = entries.try_for_each(|entry| {
            let mut address = SocketAddress::empty(entry.ai_addrlen as usize);
            let storage = (&raw mut address.storage).cast::<u8>();
            storage.copy_from_nonoverlapping(entry.ai_addr.cast(), address.len as usize);
            addresses.try_push(address)
        });
        libc::freeaddrinfo(list);
        copied
    };
    copied?;
    Ok(addresses)
}
