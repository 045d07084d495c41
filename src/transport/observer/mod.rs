//! Looks at the bytes of each read and write, for the reply timeout. A connection that does not use
//! the setting has no observer.

use std::io::IoSlice;
use std::os::fd::RawFd;
use std::process;
use std::time::Duration;

use bytes::BufMut;

use super::{StreamError, Transfer};
use crate::protocol::exchange::Exchange;
use crate::protocol::scanner::Scanner;
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::socket_probe::SocketProbe;
use crate::sys::watchdog::Watch;

#[derive(Debug)]
pub(crate) struct Observer {
    socket: SocketProbe,
    requests: Scanner,
    replies: Scanner,
    exchange: Exchange,
    /// The socket did not take all of the last write.
    is_write_blocked: bool,
    /// Counts the reads and writes that restart the timeout's clock.
    progress: u64,
    limit: Duration,
    watch: Watch,
    /// The process that `watch` works in.
    process_id: u32,
}

impl Observer {
    /// Begins between two commands. `unparsed` is what has been read since the last whole message.
    pub(crate) fn new(socket: RawFd, unparsed: &[u8], limit: Duration) -> Result<Self, Errno> {
        let socket = SocketProbe::new(socket)?;
        let mut observer = Self {
            socket,
            requests: Scanner::default(),
            replies: Scanner::default(),
            exchange: Exchange::default(),
            is_write_blocked: false,
            progress: 0,
            limit,
            watch: Watch::new(socket, limit)?,
            process_id: process::id(),
        };
        observer.on_read(unparsed);
        Ok(observer)
    }

    /// The error to report in place of any other, once the timeout has ended the connection.
    pub(super) fn timeout(&self) -> Option<StreamError> {
        (self.watch.has_expired()).then_some(StreamError::ReplyTimeout(self.limit))
    }

    #[cold]
    fn on_read(&mut self, mut bytes: &[u8]) {
        self.progress += u64::from(!bytes.is_empty());
        while let Some(tag) = self.replies.next(&mut bytes) {
            self.exchange.on_received(tag);
        }
        self.update_watch();
    }

    /// The stream has taken the first `count` bytes of `parts`.
    #[cold]
    fn on_write(&mut self, parts: &[IoSlice<'_>], mut count: usize, holds_output: bool) {
        // A server that has stopped must not be kept alive by further commands, which the kernel
        // goes on accepting for a long time.
        self.progress +=
            u64::from(count > 0 && (self.is_write_blocked || !self.exchange.is_reply_due()));
        self.is_write_blocked = holds_output;
        for part in parts {
            let mut taken = part.get(..count).unwrap_or(part);
            self.is_write_blocked |= taken.len() < part.len();
            count -= taken.len();
            while let Some(kind) = self.requests.next(&mut taken) {
                self.exchange.on_sent(kind);
            }
        }
        self.update_watch();
    }

    /// What the socket must become ready for, if it is the server's turn.
    fn awaited(&self) -> Option<Interest> {
        if self.is_write_blocked && !self.exchange.is_replicating() {
            return Some(Interest::Either);
        }
        self.exchange.is_reply_due().then_some(Interest::Read)
    }

    fn update_watch(&mut self) {
        let awaited = self.awaited();
        // A forked child that carries on with the connection needs a watch of its own. If it cannot
        // have one now, it tries again at the next read or write.
        if awaited.is_some()
            && self.process_id != process::id()
            && let Ok(watch) = Watch::new(self.socket, self.limit)
        {
            (self.watch, self.process_id) = (watch, process::id());
        }
        self.watch.update(self.progress, awaited);
    }
}

/// A stream that shows its traffic to the observer, if there is one.
pub(super) struct Observed<'a, S>(pub &'a mut S, pub Option<&'a mut Observer>);

impl<S: Transfer> Transfer for Observed<'_, S> {
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        self.0.read(into)
    }

    fn after_read(&mut self, filled: &[u8], count: usize) {
        if let Some(observer) = &mut self.1 {
            observer.on_read(filled.split_at(filled.len() - count).1);
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        let count = self.0.write(parts)?;
        if let Some(observer) = &mut self.1 {
            observer.on_write(parts, count, self.0.holds_output());
        }
        Ok(count)
    }

    fn holds_input(&self) -> bool {
        self.0.holds_input()
    }

    fn was_socket_read_full(&mut self) -> bool {
        self.0.was_socket_read_full()
    }

    fn holds_output(&self) -> bool {
        self.0.holds_output()
    }
}
