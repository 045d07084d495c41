//! Setting a socket up and connecting it. All of this is async-signal-safe.

use std::ffi::c_int;
use std::mem;
use std::os::fd::AsRawFd;

use super::address::SocketAddress;
use super::errno::Errno;
use super::socket::Socket;

// A cancellation point, so `pthread_cancel` may unwind out of it.
unsafe extern "C-unwind" {
    fn connect(fd: c_int, address: *const libc::sockaddr, len: libc::socklen_t) -> c_int;
}

/// A socket option that takes an integer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SocketOption {
    pub(crate) name: &'static str,
    level: c_int,
    code: c_int,
}

impl SocketOption {
    pub(crate) const KEEPALIVE: Self = Self {
        name: "SO_KEEPALIVE",
        level: libc::SOL_SOCKET,
        code: libc::SO_KEEPALIVE,
    };
    pub(crate) const KEEPALIVE_IDLE: Self = Self::tcp("TCP_KEEPIDLE", libc::TCP_KEEPIDLE);
    pub(crate) const KEEPALIVE_INTERVAL: Self = Self::tcp("TCP_KEEPINTVL", libc::TCP_KEEPINTVL);
    pub(crate) const KEEPALIVE_COUNT: Self = Self::tcp("TCP_KEEPCNT", libc::TCP_KEEPCNT);
    pub(crate) const USER_TIMEOUT: Self = Self::tcp("TCP_USER_TIMEOUT", libc::TCP_USER_TIMEOUT);
    pub(crate) const NO_DELAY: Self = Self::tcp("TCP_NODELAY", libc::TCP_NODELAY);

    const fn tcp(name: &'static str, code: c_int) -> Self {
        let level = libc::IPPROTO_TCP;
        Self { name, level, code }
    }
}

impl Socket {
    pub(crate) fn set_option(&self, option: SocketOption, value: c_int) -> Result<(), Errno> {
        let SocketOption { level, code, .. } = option;
        let (value, len) = ((&raw const value).cast(), size_of::<c_int>() as _);
        // SAFETY: the pointer and length are those of the integer.
        Errno::check(unsafe { libc::setsockopt(self.as_raw_fd(), level, code, value, len) })?;
        Ok(())
    }

    pub(crate) fn integer_option(&self, option: SocketOption) -> Result<c_int, Errno> {
        // SAFETY: every `SocketOption` is an integer.
        unsafe { self.option(option.level, option.code) }
    }

    /// Says whether the connection is made. If not, it goes on in the background.
    pub(crate) fn connect(&self, address: &SocketAddress) -> Result<bool, Errno> {
        let (address, len) = address.as_raw();
        // SAFETY: the pointer and length are those of the address.
        match Errno::check(unsafe { connect(self.as_raw_fd(), address, len) }) {
            Ok(_) | Err(Errno(libc::EISCONN)) => Ok(true),
            Err(Errno(libc::EINPROGRESS | libc::EINTR)) => Ok(false),
            Err(errno) => Err(errno),
        }
    }

    /// Takes the error with which a background connect failed, if there is one.
    pub(crate) fn take_error(&self) -> Result<Option<Errno>, Errno> {
        // SAFETY: this option is an integer.
        let code: c_int = unsafe { self.option(libc::SOL_SOCKET, libc::SO_ERROR) }?;
        Ok((code != 0).then_some(Errno(code)))
    }

    /// The user who runs the other end of a Unix-domain socket.
    pub(crate) fn peer_user(&self) -> Result<libc::uid_t, Errno> {
        // rustix's `UCred` cannot hold pid 0, which a peer in another pid namespace has.
        // SAFETY: this option is a `ucred`, which is three integers.
        unsafe { self.option(libc::SOL_SOCKET, libc::SO_PEERCRED) }
            .map(|peer: libc::ucred| peer.uid)
    }

    /// # Safety
    /// Any bytes are a valid `T`.
    unsafe fn option<T>(&self, level: c_int, code: c_int) -> Result<T, Errno> {
        let mut len = size_of::<T>() as _;
        // SAFETY: any bytes are a valid `T`, and the pointer and length are those of the value.
        unsafe {
            let mut value: T = mem::zeroed();
            let (fd, into) = (self.as_raw_fd(), (&raw mut value).cast());
            Errno::check(libc::getsockopt(fd, level, code, into, &mut len))?;
            Ok(value)
        }
    }
}
