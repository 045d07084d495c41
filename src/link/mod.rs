//! Connects the protocol state machine (`session`) to the socket and its buffers (`transport`).
//! The layers above reach either of them only through a [`Link`], which logs every failure.

mod backend;
mod commands;
mod copy;
mod demotion;
#[cfg(any(test, fuzzing))]
mod fuzzing;
mod io;
mod last_words;
mod observer;
mod pool;
mod replies;
mod settings;
mod shortcuts;
mod startup;
mod status;
mod timeouts;
mod trace;

use std::fmt::Display;
use std::sync::atomic::AtomicBool;

pub(crate) use backend::Login;
pub(crate) use commands::Command;
pub(crate) use copy::Queued;
pub(crate) use pool::{Epoch, Lease, PoolKey, Readiness, Reason, Terms};

use self::io::SendError;
use crate::conninfo::TargetSession;
use crate::protocol::Oid;
use crate::protocol::frontend::Bodyless;
use crate::session::{Logged, Notice, Notification, Session};
use crate::sys::stdio::CFile;
use crate::transport::{Channel, StreamError, WritePolicy};

/// The outcome of a step that may stop early with a notice. The caller then passes the notice to
/// the application, with no borrow of the link held, and takes the same step again.
pub(crate) type Resumable<T> = Result<T, Notice>;

#[derive(Debug, Default)]
enum State {
    /// Starting up, or not yet begun.
    #[default]
    Opening,
    Open,
    /// The server is gone, but the application has yet to fetch the replies that arrived earlier.
    Lost(StreamError),
    Closed,
}

#[derive(Default)]
pub(crate) struct Link {
    session: Session,
    channel: Channel,
    login: Option<Login>,
    /// Only if the backend may be kept.
    tenancy: Option<Box<pool::Tenancy>>,
    /// Whether the pool has the backend, once that is decided.
    keeping: Option<Result<(), Reason>>,
    /// `PQsocket` has been called, with the pool on.
    is_socket_known: AtomicBool,
    state: State,
    observer: Option<Box<observer::Observer>>,
    pipelines_begin: bool,
    statement_cache: usize,
    /// The kind of server that the session must keep to.
    target: TargetSession,
    has_reported_write_failure: bool,
    /// A later flush has to write the end of a COPY.
    is_copy_end_unsent: bool,
    /// The peer was never authenticated, so any further input from it is discarded.
    has_failed_to_start: bool,
    trace_file: Option<CFile>,
}

impl Link {
    /// Drops the stream and whatever is buffered, in either direction.
    pub(crate) fn disconnect(&mut self) {
        self.observe_failure();
        self.channel.disconnect();
        self.session.forget_commands();
        self.state = State::Closed;
    }

    /// Sends Terminate if the connection is open, and then resets the link and its error log.
    pub(crate) fn close(&mut self) {
        // A caller may send a command and hang up.
        self.channel.held_until = None;
        if self.is_open() && self.session.has_shortcuts() {
            self.await_unwaited();
        }
        if self.is_open()
            && let Some(farewell) = self.channel.begin_farewell()
        {
            // The server will notice the end of the stream anyway.
            _ = self.send(&Bodyless::Terminate, WritePolicy::Now);
            self.channel.end_farewell(farewell);
        }
        self.reset();
        self.channel.is_nonblocking = false;
        self.clear_errors();
        self.state = State::Closed;
    }

    /// Adds `error` to the error log, as a line.
    #[cold]
    pub(crate) fn fail(&mut self, error: impl Display) -> Logged {
        self.session.errors.push(error)
    }

    /// Makes `text`, exactly as it is, the whole error log.
    pub(crate) fn replace_errors(&mut self, text: &[u8]) {
        self.clear_errors();
        self.session.errors.push_bytes(text);
    }

    pub(crate) fn clear_errors(&mut self) {
        self.session.errors.clear();
    }

    /// Clears the error log for a new request, unless earlier commands may still add to it.
    pub(crate) fn clear_old_errors(&mut self) {
        if !self.session.has_commands() || matches!(self.state, State::Lost(_)) {
            self.clear_errors();
        }
    }

    /// Leaves the COPY state without sending anything. Rows that are still to come are skipped.
    pub(crate) fn leave_copy(&mut self) {
        self.session.leave_copy();
    }

    /// Removes the oldest notification, if there is one and `convert` succeeds with it.
    pub(crate) fn take_notification<T>(
        &mut self,
        convert: impl FnOnce(Notification<'_>) -> Option<T>,
    ) -> Option<T> {
        self.session.server.notifications.pop_with(convert)
    }

    /// Keeps the ids of the server's large-object functions until the link is reset.
    pub(crate) fn cache_large_object_functions(&mut self, ids: [Option<Oid>; 13]) {
        self.session.server.large_object_functions = Some(ids);
    }
}
