//! `OXIPQ_ASYNC_CONNECT`: stands in for the socket while connecting, so that a caller who waits
//! with no time limit is also woken by a finished name lookup or by `connect_timeout`.

use std::os::fd::{AsRawFd, RawFd};
use std::time::Instant;

use crate::sys::errno::Errno;
use crate::sys::events::{Alarm, Flag};
use crate::sys::poll::Interest;

pub struct Waker {
    /// A caller's first wait is for writing, which an alarm would never satisfy.
    writable: Flag,
    alarm: Alarm,
    has_been_armed: bool,
}

impl Waker {
    pub fn new() -> Result<Self, Errno> {
        Ok(Self {
            writable: Flag::new()?,
            alarm: Alarm::new()?,
            has_been_armed: false,
        })
    }

    /// From now on our descriptor is to be waited on for reading.
    pub fn arm(
        &mut self,
        fd: RawFd,
        interest: Interest,
        deadline: Option<Instant>,
    ) -> Result<(), Errno> {
        self.has_been_armed = true;
        self.alarm.arm(fd, interest, deadline)
    }

    pub fn disarm(&mut self) -> Result<(), Errno> {
        self.alarm.disarm()
    }
}

impl AsRawFd for Waker {
    fn as_raw_fd(&self) -> RawFd {
        if self.has_been_armed {
            self.alarm.as_raw_fd()
        } else {
            self.writable.as_raw_fd()
        }
    }
}
