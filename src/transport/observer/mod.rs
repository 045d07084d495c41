//! Looks at the bytes of each read and write, for the reply timeout and the log. A connection that
//! uses neither has no observer.

mod command;
mod journal;
mod statements;
mod stopwatch;
mod timeout;

use std::fmt::Display;
use std::io::IoSlice;
use std::os::fd::RawFd;
use std::time::Duration;

use bytes::BufMut;

pub(crate) use journal::LogSettings;

use self::command::{wanted_of_reply, wanted_of_request};
use self::journal::Journal;
use self::stopwatch::Lap;
use self::timeout::Timeout;
use super::{StreamError, Transfer};
use crate::protocol::exchange::Exchange;
use crate::protocol::scanner::Scanner;
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::socket_probe::SocketProbe;

#[derive(Debug)]
pub(crate) struct Observer {
    requests: Scanner,
    replies: Scanner,
    exchange: Exchange,
    /// The socket did not take all of the last write.
    is_write_blocked: bool,
    timeout: Option<Timeout>,
    journal: Option<Journal>,
}

impl Observer {
    /// Begins between two commands. `unparsed` is what has been read since the last whole message.
    pub(crate) fn new(
        socket: RawFd,
        unparsed: &[u8],
        limit: Option<Duration>,
        log: Option<LogSettings>,
    ) -> Result<Self, Errno> {
        let socket = SocketProbe::new(socket)?;
        let mut observer = Self {
            requests: Scanner::default(),
            replies: Scanner::default(),
            exchange: Exchange::default(),
            is_write_blocked: false,
            timeout: limit.map(|limit| Timeout::new(socket, limit)).transpose()?,
            journal: log.map(|settings| Journal::new(socket, settings)),
        };
        observer.on_read(unparsed);
        Ok(observer)
    }

    /// The error to report in place of any other, once the timeout has ended the connection.
    pub(super) fn timeout(&self) -> Option<StreamError> {
        self.timeout.as_ref()?.error()
    }

    /// The application gets a result, or the end of its results. `unparsed` bytes are left in the
    /// inbox, and `is_idle` says that it expects nothing more.
    #[cold]
    pub(crate) fn on_result(&mut self, unparsed: usize, is_idle: bool) {
        match &mut self.journal {
            Some(journal) if is_idle => journal.end_all_commands(),
            Some(journal) => journal.on_result(unparsed),
            None => {}
        }
    }

    #[cold]
    pub(crate) fn on_loss(&mut self, cause: &dyn Display) {
        if let Some(journal) = &mut self.journal {
            journal.on_loss(cause);
        }
    }

    /// The library is about to wait, so the application's own time ends here.
    #[cold]
    pub(super) fn before_wait(&mut self) {
        if let Some(journal) = &mut self.journal {
            journal.stopwatch.lap(Lap::Other);
            journal.stopwatch.has_backlog = false;
        }
    }

    /// Says whether the last read has probably left bytes in the socket.
    #[cold]
    pub(super) fn set_backlog(&mut self, has_backlog: bool) {
        if let Some(journal) = &mut self.journal {
            journal.stopwatch.has_backlog = has_backlog;
        }
    }

    #[cold]
    fn on_read(&mut self, mut bytes: &[u8]) {
        let has_progressed = !bytes.is_empty();
        match self.journal.as_mut().filter(|_| has_progressed) {
            None => {
                while let Some(reply) = self.replies.next(&mut bytes, |_| 0) {
                    self.exchange.on_received(reply.tag);
                }
            }
            Some(journal) => {
                journal.on_read(bytes.len());
                while let Some(reply) = self.replies.next(&mut bytes, wanted_of_reply) {
                    journal.on_reply(reply, &mut self.exchange);
                }
                if self.replies.is_within_message() {
                    journal.on_partial_reply();
                }
            }
        }
        self.update(has_progressed);
    }

    /// The stream has taken the first `count` bytes of `parts`.
    #[cold]
    fn on_write(&mut self, parts: &[IoSlice<'_>], mut count: usize, holds_output: bool) {
        // A server that has stopped must not be kept alive by further commands, which the kernel
        // goes on accepting for a long time.
        let has_progressed = count > 0 && (self.is_write_blocked || !self.exchange.is_reply_due());
        if let Some(journal) = &mut self.journal {
            journal.on_write(count);
        }
        self.is_write_blocked = holds_output;
        for part in parts {
            let taken = part.get(..count).unwrap_or(part);
            self.is_write_blocked |= taken.len() < part.len();
            count -= taken.len();
            self.scan_requests(taken);
        }
        self.update(has_progressed);
    }

    fn scan_requests(&mut self, mut bytes: &[u8]) {
        let Some(journal) = &mut self.journal else {
            while let Some(request) = self.requests.next(&mut bytes, |_| 0) {
                self.exchange.on_sent(request.tag);
            }
            return;
        };
        while let Some(request) = self.requests.next(&mut bytes, wanted_of_request) {
            journal.on_request(request, &mut self.exchange);
        }
        if self.requests.is_within_message() {
            journal.on_partial_request();
        }
    }

    /// What the socket must become ready for, if it is the server's turn.
    fn awaited(&self) -> Option<Interest> {
        if self.is_write_blocked && !self.exchange.is_replicating() {
            return Some(Interest::Either);
        }
        self.exchange.is_reply_due().then_some(Interest::Read)
    }

    fn update(&mut self, has_progressed: bool) {
        let awaited = self.awaited();
        if let Some(timeout) = &mut self.timeout {
            timeout.update(has_progressed, awaited);
        }
        if let Some(journal) = &mut self.journal {
            journal.stopwatch.is_servers_turn = awaited.is_some();
        }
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

#[cfg(test)]
mod tests;
