//! One connection's side of the reply timeout.

use std::time::Duration;

use super::watchdog::Watch;
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::process::Process;
use crate::sys::socket_probe::SocketProbe;
use crate::transport::StreamError;

#[derive(Debug)]
pub(super) struct Timeout {
    socket: SocketProbe,
    limit: Duration,
    /// Counts the reads and writes that restart the clock.
    progress: u64,
    watch: Watch,
    /// The process that `watch` works in.
    process: Process,
}

impl Timeout {
    pub(super) fn new(socket: SocketProbe, limit: Duration) -> Result<Self, Errno> {
        Ok(Self {
            socket,
            limit,
            progress: 0,
            watch: Watch::new(socket, limit)?,
            process: Process::current(),
        })
    }

    pub(super) fn error(&self) -> Option<StreamError> {
        let error = StreamError::ReplyTimeout(self.limit);
        self.watch.has_expired().then_some(error)
    }

    pub(super) fn update(&mut self, has_progressed: bool, awaited: Option<Interest>) {
        // A forked child that carries on with the connection needs a watch of its own. If it cannot
        // have one now, it tries again at the next read or write.
        if awaited.is_some()
            && self.process != Process::current()
            && let Ok(own) = Self::new(self.socket, self.limit)
        {
            *self = own;
        }
        self.progress += u64::from(has_progressed);
        self.watch.update(self.progress, awaited);
    }
}
