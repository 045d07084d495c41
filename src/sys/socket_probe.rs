//! Asks the kernel about a socket that something else owns, without reading or writing it.

use std::ffi::c_int;
use std::mem;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::time::Duration;

use super::epoll_sets;
use super::errno::Errno;
use super::poll::{Interest, poll_once};

/// A descriptor, and which socket it stood for. Its owner may close it, and the number may then be
/// given to another file.
#[derive(Clone, Copy, Debug)]
pub(crate) struct SocketProbe {
    fd: RawFd,
    identity: Identity,
}

type Identity = (libc::dev_t, libc::ino_t);

/// How far the written bytes have got.
#[derive(Clone, Copy, Default)]
pub(crate) struct Delivery {
    /// What the peer has yet to acknowledge or, on a Unix-domain socket, to read.
    pub(crate) pending: u64,
    /// Since the connection began. Only TCP counts it.
    acknowledged: u64,
}

impl Delivery {
    /// How much has been delivered since `before`. On a Unix-domain socket, new writes hide some.
    pub(crate) fn bytes_since(self, before: Self) -> u64 {
        let acknowledged = self.acknowledged.saturating_sub(before.acknowledged);
        acknowledged.max(before.pending.saturating_sub(self.pending))
    }
}

impl SocketProbe {
    pub(crate) fn new(fd: RawFd) -> Result<Self, Errno> {
        identity(fd).map(|identity| Self { fd, identity })
    }

    /// Whether the descriptor still stands for the same socket.
    pub(crate) fn is_current(self) -> bool {
        identity(self.fd) == Ok(self.identity)
    }

    /// Undoes what a program may have done with the descriptor. It is again non-blocking,
    /// close-on-exec and in no epoll set, and raises no SIGIO.
    pub(crate) fn reclaim(self) -> Result<(), Errno> {
        // SAFETY: no pointers are involved.
        unsafe {
            libc::fcntl(self.fd, libc::F_SETFL, libc::O_NONBLOCK);
            libc::fcntl(self.fd, libc::F_SETFD, libc::FD_CLOEXEC);
        }
        epoll_sets::leave_all(self.fd)
    }

    /// Closes the descriptor for an owner that is never again used or dropped.
    pub(crate) fn close(self) {
        if self.is_current() {
            // SAFETY: no pointers are involved.
            super::cancellation::postponed(|| unsafe { libc::close(self.fd) });
        }
    }

    pub(crate) fn is_ready(self, interest: Interest) -> bool {
        poll_once(self.fd, interest, Some(Duration::ZERO)) == Ok(true)
    }

    pub(crate) fn delivery(self) -> Delivery {
        let acknowledged = self.tcp_info().map_or(0, |info| info.tcpi_bytes_acked);
        let mut pending: c_int = 0;
        // SAFETY: this request writes one int.
        unsafe { libc::ioctl(self.fd, libc::TIOCOUTQ, &raw mut pending) };
        Delivery {
            pending: pending.try_into().unwrap_or(0),
            acknowledged,
        }
    }

    /// How long ago data last arrived, to within a tick of the kernel's clock. Only TCP knows.
    pub(crate) fn time_since_arrival(self) -> Option<Duration> {
        let milliseconds = self.tcp_info()?.tcpi_last_data_recv;
        Some(Duration::from_millis(milliseconds.into()))
    }

    fn tcp_info(self) -> Option<libc::tcp_info> {
        // SAFETY: the struct holds only integers.
        let mut info: libc::tcp_info = unsafe { mem::zeroed() };
        let (place, mut len) = (
            (&raw mut info).cast(),
            size_of_val(&info) as libc::socklen_t,
        );
        // SAFETY: the kernel writes at most `len` bytes at `place`.
        let returned = unsafe {
            libc::getsockopt(self.fd, libc::IPPROTO_TCP, libc::TCP_INFO, place, &mut len)
        };
        // gVisor and qemu-user leave these fields empty. Linux counts even the SYN.
        (returned == 0 && info.tcpi_bytes_acked > 0).then_some(info)
    }

    /// Ends the traffic in both directions, which wakes whoever waits for the socket. It does
    /// nothing if the descriptor has been reused.
    pub(crate) fn shut_down(self) {
        self.shut_down_as(libc::SHUT_RDWR);
    }

    /// Wakes whoever waits to read. The peer sees no end of file.
    pub(crate) fn shut_down_input(self) {
        self.shut_down_as(libc::SHUT_RD);
    }

    fn shut_down_as(self, how: c_int) {
        // The owner could reuse its descriptor between the check and the shutdown, but not our copy.
        // SAFETY: the call opens a descriptor, which nothing else owns.
        let copy = Errno::check(unsafe { libc::fcntl(self.fd, libc::F_DUPFD_CLOEXEC, 3) })
            .map(|copy| unsafe { OwnedFd::from_raw_fd(copy) });
        // A process that has run out of descriptors still needs its timeouts.
        let fd = copy.as_ref().map_or(self.fd, AsRawFd::as_raw_fd);
        if identity(fd) == Ok(self.identity) {
            // SAFETY: no pointers are involved.
            unsafe { libc::shutdown(fd, how) };
        }
    }
}

fn identity(fd: RawFd) -> Result<Identity, Errno> {
    // SAFETY: the struct holds only integers.
    let mut status: libc::stat = unsafe { mem::zeroed() };
    // SAFETY: `status` is writable.
    Errno::check(unsafe { libc::fstat(fd, &raw mut status) })?;
    Ok((status.st_dev, status.st_ino))
}
