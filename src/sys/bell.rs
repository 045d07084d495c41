//! A socket that becomes readable on demand.

use std::os::fd::{AsRawFd, RawFd};

use super::address::SocketAddress;
use super::errno::Errno;
use super::socket::Socket;
use super::{cancellation, random};

/// A datagram socket that is connected to itself, so it takes one descriptor and hears no other
/// process. It is always writable.
pub(crate) struct Bell(Socket);

impl Bell {
    pub(crate) fn new() -> Result<Self, Errno> {
        // gVisor cannot choose an abstract name by itself.
        let mut name = *b"@oxipq-................";
        let suffix = name.iter_mut().rev().zip(random::bytes::<16>()?);
        suffix.for_each(|(letter, draw)| *letter = b'a' + draw % 26);
        let address = SocketAddress::unix(&name).ok_or(Errno(libc::EINVAL))?;
        let socket = Socket::with_kind(libc::AF_UNIX, libc::SOCK_DGRAM)?;
        let (raw, len) = address.as_raw();
        // SAFETY: the pointer and length are those of the address.
        Errno::check(unsafe { libc::bind(socket.as_raw_fd(), raw, len) })?;
        cancellation::postponed(|| socket.connect(&address))?;
        Ok(Self(socket))
    }
}

/// Makes the `bell` readable, and says whether it could.
pub(super) fn ring(bell: RawFd) -> bool {
    // SAFETY: the pointer and length are those of the literal.
    let send = || unsafe { super::socket::send(bell, c"".as_ptr().cast(), 1, libc::MSG_DONTWAIT) };
    cancellation::postponed(send) == 1
}

/// Takes back every ring of the `bell`.
pub(super) fn hush(bell: RawFd) {
    let mut byte = 0u8;
    // SAFETY: the pointer and length are those of `byte`.
    let mut receive =
        || unsafe { super::socket::recv(bell, (&raw mut byte).cast(), 1, libc::MSG_DONTWAIT) };
    cancellation::postponed(|| while receive() == 1 {});
}

impl AsRawFd for Bell {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}
