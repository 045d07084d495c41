//! Parsing what has been read, and reading more when a caller is prepared to wait.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use super::{Link, Resumable, State};
use crate::protocol::backend::READY_FOR_QUERY_LEN;
use crate::protocol::frontend::FunctionCall;
use crate::protocol::inbox::Inbox;
use crate::session::{Interruption, Logged, Misuse, PendingCall, Reply, Session, ValueRejected};
use crate::transport::{Settled, WritePolicy};

#[derive(Debug, thiserror::Error)]
#[error("internal error in libpq while reading the server's reply")]
struct Panicked;

impl Link {
    /// Runs one of the session's parsers, and writes out the trace lines that it makes.
    ///
    /// The parsers are pure, so a panic can be caught here without also catching a C++ exception
    /// or a cancellation.
    pub(super) fn step<T>(
        &mut self,
        parser: impl FnOnce(&mut Session, &mut Inbox) -> Result<T, Interruption>,
    ) -> Resumable<Result<T, Logged>> {
        let (session, inbox) = (&mut self.session, &mut self.channel.inbox);
        let parsed = panic::catch_unwind(AssertUnwindSafe(|| parser(session, inbox)));
        let parsed = parsed.unwrap_or_else(|_| Err(self.session.fail_connection(Panicked)));
        self.write_trace();
        self.observe();
        match parsed {
            Ok(value) => Ok(Ok(value)),
            Err(Interruption::Notice(notice)) => Err(notice),
            Err(Interruption::Fatal(logged)) => {
                self.disconnect();
                Ok(Err(logged))
            }
        }
    }

    /// Parses what is buffered. A fatal fault becomes the next result.
    #[inline]
    pub(crate) fn parse(&mut self) -> Resumable<()> {
        // A command that is not waited for is answered with no input.
        let has_nothing = || self.channel.inbox.is_empty() && !self.session.has_hidden_reply();
        if self.session.is_still_deferring() || has_nothing() {
            return Ok(());
        }
        self.parse_buffered()
    }

    // Most calls of `parse` end at its first test, and need none of this one's stack frame.
    #[inline(never)]
    fn parse_buffered(&mut self) -> Resumable<()> {
        if self.has_failed_to_start {
            self.discard_input_if_idle();
        }
        if self.session.has_hidden_reply() && self.parse_hidden()? != Ok(true) {
            self.settle();
            return Ok(());
        }
        _ = self.step(Session::parse)?;
        self.shrink_if_idle();
        Ok(())
    }

    fn discard_input_if_idle(&mut self) {
        if self.session.is_idle() {
            self.channel.inbox = Inbox::default();
        }
    }

    /// `PQisBusy`.
    pub(crate) fn is_busy(&mut self) -> Resumable<bool> {
        self.parse()?;
        Ok(self.session.is_busy() && !self.is_broken() && self.may_caller_wait())
    }

    // Not inlined, so that a result that is ready does not pay for its frame.
    #[inline(never)]
    fn may_caller_wait(&mut self) -> bool {
        let prepared = self.channel.before_callers_wait();
        prepared
            .map_err(|error| self.on_stream_error(error))
            .is_ok()
    }

    /// `PQgetResult`.
    #[inline]
    pub(crate) fn next_reply(&mut self) -> Resumable<Reply> {
        self.parse()?;
        if (self.session.is_busy() || self.session.is_copying())
            && let Err(logged) = self.await_reply()?
        {
            return Ok(self.abandon(logged));
        }
        let reply = self.session.take_reply();
        self.observe_handout();
        // With more input than a ReadyForQuery, the next parse does this.
        if self.channel.inbox.unparsed().len() <= READY_FOR_QUERY_LEN {
            if self.session.is_idle() {
                self.channel.shrink_when_idle();
            }
            // A caller may never ask for the NULL after its last result.
            self.settle();
        }
        Ok(reply)
    }

    /// Waits until the session has a result.
    #[inline(never)]
    fn await_reply(&mut self) -> Resumable<Result<(), Logged>> {
        if self.session.is_copying() && !self.is_open() {
            return Ok(Err(self.earlier_failure()));
        }
        while self.session.is_busy() {
            if let Err(logged) = self.make_progress()? {
                return Ok(Err(logged));
            }
        }
        Ok(Ok(()))
    }

    /// Flushes or waits for input, and then parses. A failure is reported only if what did arrive
    /// completes no result.
    fn make_progress(&mut self) -> Resumable<Result<(), Logged>> {
        let had_write_failed = self.channel.write_failure().is_some();
        let moved = self.flush_or_await_input();
        self.parse()?;
        if !self.session.is_busy() {
            return Ok(Ok(()));
        }
        Ok(moved.and_then(|()| match self.channel.write_failure() {
            // The command was never sent, and a read since then has brought no error from the
            // server.
            Some(failure) if had_write_failed => {
                if !mem::replace(&mut self.has_reported_write_failure, true) {
                    self.session.errors.push(failure);
                }
                Err(self.session.errors.earlier_failure())
            }
            _ => Ok(()),
        }))
    }

    #[cold]
    fn abandon(&mut self, logged: Logged) -> Reply {
        // The rest of a reply that is still coming would be mistaken for the next command's.
        let is_out_of_step = self.is_open() && self.channel.write_failure().is_none();
        if is_out_of_step || matches!(self.state, State::Lost(_)) {
            self.disconnect();
        }
        let mut reply = self.session.abandon(logged);
        self.add_last_words(&mut reply);
        reply
    }

    pub(super) fn shrink_if_idle(&mut self) {
        if self.session.is_idle() {
            self.channel.shrink_when_idle();
            self.settle();
        }
    }

    /// Lets a forked process take a turn, if the server owes nothing that matters.
    #[cold]
    pub(super) fn settle(&mut self) {
        if self.session.is_settled(&self.channel.inbox) {
            self.channel.settle(Settled::Idle { owed: 0 });
        } else if let Some(owed @ 1..) = self.session.droppable_replies()
            && self.channel.inbox.is_empty()
        {
            self.channel.settle(Settled::Idle { owed });
        } else if self.session.awaits_rows() && self.channel.inbox.is_empty() {
            self.channel.settle(Settled::CopyIn);
        }
    }

    pub(crate) fn send_call(
        &mut self,
        call: Result<FunctionCall<'_>, Misuse>,
    ) -> Result<(), Logged> {
        self.clear_old_errors();
        let is_connected = self.socket().is_some();
        let admitted = self.session.admit_call(is_connected).and(call);
        let call = admitted.map_err(|misuse| self.fail(misuse))?;
        self.send_and_queue(&call, &call, WritePolicy::Now)
    }

    /// Waits for the outcome of [`Self::send_call`].
    pub(crate) fn await_call(
        &mut self,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), ValueRejected>>,
    ) -> Resumable<Reply> {
        if !self.session.is_calling() {
            self.fail(Misuse::CallAbandoned);
            return Ok(Reply::End);
        }
        loop {
            let waited = match self.parse_call(call)? {
                Ok(true) => break,
                Ok(false) => self.flush_or_await_input(),
                Err(logged) => Err(logged),
            };
            if let Err(logged) = waited {
                self.observe_failure();
                let reply = self.abandon(logged);
                self.session.forget_commands();
                return Ok(reply);
            }
        }
        Ok(self.finish_call(call))
    }

    /// Parses what is buffered, and says whether the call is over.
    pub(crate) fn parse_call(
        &mut self,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), ValueRejected>>,
    ) -> Resumable<Result<bool, Logged>> {
        if self.session.has_hidden_reply()
            && let held @ (Ok(false) | Err(_)) = self.parse_hidden()?
        {
            return Ok(held);
        }
        self.step(|session, inbox| session.parse_call(inbox, call))
    }

    pub(crate) fn finish_call<F>(&mut self, call: &PendingCall<F>) -> Reply {
        let reply = self.session.finish_call(call);
        self.observe_handout();
        self.shrink_if_idle();
        reply
    }
}
