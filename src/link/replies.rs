//! Parsing what has been read, and reading more when a caller is prepared to wait.

use std::mem;
use std::panic::{self, AssertUnwindSafe};

use super::{Link, Resumable, State};
use crate::protocol::frontend::FunctionCall;
use crate::result::ResultBox;
use crate::session::{
    CommandKind, Interruption, Logged, Misuse, PendingCall, QueryText, Refusal, Reply, Session,
};
use crate::transport::{Inbox, Urgency};

#[derive(Debug, thiserror::Error)]
#[error("internal error in libpq while reading the server's reply")]
struct Panicked;

impl Link {
    /// Runs one of the session's parsers, and passes on what it traces.
    #[inline]
    pub(super) fn step<T>(
        &mut self,
        parser: impl FnOnce(&mut Session, &mut Inbox) -> Result<T, Interruption>,
    ) -> Resumable<Result<T, Logged>> {
        self.write_trace();
        let outcome = self.guarded(parser);
        self.write_trace();
        outcome
    }

    /// The parsers are pure, so a panic can be caught here without also catching a C++ exception
    /// or a cancellation.
    #[inline(always)]
    fn guarded<T>(
        &mut self,
        parser: impl FnOnce(&mut Session, &mut Inbox) -> Result<T, Interruption>,
    ) -> Resumable<Result<T, Logged>> {
        let (session, inbox) = (&mut self.session, &mut self.channel.inbox);
        let parsed = panic::catch_unwind(AssertUnwindSafe(|| parser(session, inbox)));
        let parsed = parsed.unwrap_or_else(|_| Err(self.session.give_up(Panicked)));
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
    #[inline(always)]
    pub fn parse(&mut self, lent_query: Option<&[u8]>) -> Resumable<()> {
        if self.has_nothing_to_parse() {
            return Ok(());
        }
        self.parse_buffered(lent_query)
    }

    #[inline(always)]
    fn has_nothing_to_parse(&self) -> bool {
        (self.session.is_still_holding_back() || self.channel.inbox.is_empty())
            && self.trace_file.is_none()
    }

    #[inline(never)]
    fn parse_buffered(&mut self, lent_query: Option<&[u8]>) -> Resumable<()> {
        let usual = self.guarded(
            #[inline(always)]
            |session, inbox| Ok(session.take_usual_messages(inbox)),
        )?;
        match usual {
            Ok(false) => self.parse_any(lent_query),
            Ok(true) | Err(Logged) => Ok(()),
        }
    }

    #[inline(never)]
    fn parse_any(&mut self, lent_query: Option<&[u8]>) -> Resumable<()> {
        if self.has_failed_to_start && self.session.is_idle() {
            self.channel.inbox = Inbox::default();
        }
        _ = self.step(|session, inbox| session.parse(inbox, lent_query))?;
        self.rest_if_idle();
        Ok(())
    }

    /// `PQisBusy`.
    #[inline(always)]
    pub fn is_busy(&mut self) -> Resumable<bool> {
        self.parse(None)?;
        Ok(self.session.is_busy() && !self.is_broken())
    }

    /// A short cut for [`Self::next_reply`], if it has a [usual one](Session::take_usual_reply) ready.
    #[inline(always)]
    pub fn next_usual_reply(&mut self) -> Option<Option<ResultBox>> {
        if !self.has_nothing_to_parse() {
            return None;
        }
        let reply = self.session.take_usual_reply()?;
        self.rest_if_idle();
        Some(reply)
    }

    /// `PQgetResult`.
    #[inline(always)]
    pub fn next_reply(&mut self, lent_query: Option<&[u8]>) -> Resumable<Reply> {
        self.parse(lent_query)?;
        if self.session.is_copying() && !self.is_open() {
            return Ok(self.abandon(Logged));
        }
        loop {
            if let Some(reply) = self.session.take_reply() {
                self.rest_if_idle();
                return Ok(reply);
            }
            if let Err(logged) = self.make_progress(lent_query)? {
                return Ok(self.abandon(logged));
            }
        }
    }

    /// What arrived is parsed before any failure counts.
    #[inline(never)]
    fn make_progress(&mut self, lent_query: Option<&[u8]>) -> Resumable<Result<(), Logged>> {
        let had_write_failed = self.channel.write_failure.is_some();
        let moved = self.flush_or_await_input();
        self.parse(lent_query)?;
        if !self.session.is_busy() {
            return Ok(Ok(()));
        }
        Ok(moved.and_then(|()| match &self.channel.write_failure {
            // The server had its chance to explain, and what we wait for was never sent.
            Some(failure) if had_write_failed => {
                if !mem::replace(&mut self.has_reported_write_failure, true) {
                    self.session.errors.push(failure);
                }
                Err(Logged)
            }
            _ => Ok(()),
        }))
    }

    #[cold]
    fn abandon(&mut self, logged: Logged) -> Reply {
        // The rest of a reply that is still coming would pass for the next command's.
        let is_out_of_step = self.is_open() && self.channel.write_failure.is_none();
        if is_out_of_step || matches!(self.state, State::Lost(_)) {
            self.disconnect();
        }
        self.session.abandon(logged)
    }

    #[inline]
    fn rest_if_idle(&mut self) {
        if self.session.is_idle() {
            self.channel.rest();
        }
    }

    pub fn send_call(&mut self, call: Result<FunctionCall<'_>, Misuse>) -> Result<(), Logged> {
        self.clear_old_errors();
        let is_connected = self.socket().is_some();
        let admitted = self.session.admit_call(is_connected).and(call);
        let call = admitted.map_err(|misuse| self.fail(misuse))?;
        self.send(&call, Urgency::Now)?;
        self.session
            .queue_command(CommandKind::Call, QueryText::None);
        Ok(())
    }

    /// Waits for the outcome of [`Self::send_call`].
    pub fn await_call(
        &mut self,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), Refusal>>,
    ) -> Resumable<Reply> {
        if !self.session.is_calling() {
            self.fail(Misuse::CallTakenAway);
            return Ok(Reply::End);
        }
        loop {
            let waited = match self.step(|session, inbox| session.parse_call(inbox, call))? {
                Ok(true) => break,
                Ok(false) => self.flush_or_await_input(),
                Err(logged) => Err(logged),
            };
            if let Err(logged) = waited {
                self.session.forget_commands();
                return Ok(self.abandon(logged));
            }
        }
        let reply = self.session.finish_call(call);
        self.rest_if_idle();
        Ok(reply)
    }
}
