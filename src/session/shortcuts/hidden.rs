//! Reads the replies to the hidden entries at the front of the queue.

use super::{Recovery, Stage};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::Reader;
use crate::result::Report;
use crate::session::dispatch::Flow;
use crate::session::fault::{Fatal, Fault};
use crate::session::queue::{Hidden, Origin};
use crate::session::{CommandKind, CommandPhase, Interruption, Pipeline, Session};

/// What has to follow [`Session::parse_hidden`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The ordinary parser may run.
    Clear,
    /// More input has to come, or the caller has to go on.
    Held,
    /// Send this, and parse again.
    Recover(Recovery),
}

impl Session {
    pub(crate) fn parse_hidden(&mut self, inbox: &mut Inbox) -> Result<Progress, Interruption> {
        if !self.answer() {
            return Ok(Progress::Held);
        }
        let mut recovery = None;
        self.dispatch(inbox, |session, message| {
            session.on_hidden(*message, &mut recovery)
        })?;
        Ok(match recovery {
            Some(recovery) => Progress::Recover(recovery),
            None if self.has_hidden_reply() => Progress::Held,
            None => Progress::Clear,
        })
    }

    fn on_hidden(
        &mut self,
        message: Message<'_>,
        recovery: &mut Option<Recovery>,
    ) -> Result<Flow, Fault> {
        let Some(entry) = self.queue.first().filter(|_| self.has_hidden_reply()) else {
            return Ok(Flow::Defer);
        };
        if self.is_resetting() {
            return self.on_reset_reply(message);
        }
        // The caller has asked for none of these queries.
        let is_unasked = matches!(
            entry.origin,
            Origin::Skipped | Origin::Hidden(Hidden::Target | Hidden::Probe | Hidden::Vetting)
        );
        if is_unasked && message.tag == tag::NOTICE_RESPONSE {
            return Ok(Flow::Continue);
        }
        if let Some(handled) = self.on_async_message(message.tag, message.body) {
            return handled;
        }
        if Report::is_fatal(message) {
            return Ok(self.give_way());
        }
        match (entry.origin, message.tag) {
            (Origin::Hidden(Hidden::Probe), tag) => {
                self.server.peer.on_reply(tag);
                if tag == tag::READY_FOR_QUERY {
                    self.share_verdict();
                    self.queue.pop_hidden();
                }
            }
            (Origin::Hidden(Hidden::Unwaited(what)), _) => self.on_unwaited_reply(what, message)?,
            (Origin::Hidden(Hidden::Vetting), _) => self.on_vetting_reply(message),
            (Origin::Hidden(Hidden::Marker), tag) => return self.on_marker_reply(entry.kind, tag),
            (Origin::Hidden(Hidden::Begin), _) => return self.on_begin_reply(message),
            (Origin::Hidden(Hidden::Guard), _) if entry.kind == CommandKind::Close => {
                return self.on_guard_reply(message, recovery);
            }
            (Origin::Hidden(Hidden::Guard | Hidden::Target), tag::READY_FOR_QUERY) => {
                self.queue.pop_hidden();
            }
            (_, tag::READY_FOR_QUERY) => return self.on_recovered(message),
            _ => {}
        }
        Ok(Flow::Continue)
    }

    /// Leaves the server's last words to the ordinary parser, as if nothing had been hidden.
    pub(super) fn give_way(&mut self) -> Flow {
        while self.queue.pop_hidden() {}
        if let Some(entry) = self.queue.first_mut() {
            entry.origin = Origin::Caller;
        }
        Flow::Defer
    }

    fn on_begin_reply(&mut self, message: Message<'_>) -> Result<Flow, Fault> {
        match message.tag {
            tag::PARSE_COMPLETE
            | tag::BIND_COMPLETE
            | tag::NO_DATA
            | tag::COMMAND_COMPLETE
            | tag::CLOSE_COMPLETE => {}
            // The error is for the next command.
            tag::ERROR_RESPONSE if !self.is_busy() => return Ok(Flow::Defer),
            tag::ERROR_RESPONSE => self.fail_follower(message)?,
            tag::READY_FOR_QUERY if message.body == b"T" || self.builder.has_failed() => {
                self.queue.pop_hidden();
                if self.begin == Stage::Unconfirmed {
                    self.begin = Stage::Confirmed;
                }
            }
            _ => return Err(Fatal::NoTransaction.into()),
        }
        Ok(Flow::Continue)
    }

    fn on_guard_reply(
        &mut self,
        message: Message<'_>,
        recovery: &mut Option<Recovery>,
    ) -> Result<Flow, Fault> {
        let has_begin_failed = self.builder.has_failed();
        match (message.tag, self.begin) {
            (tag::NO_DATA, _) if !has_begin_failed => {}
            (tag::CLOSE_COMPLETE, _) if !has_begin_failed => {
                self.queue.pop_hidden();
                self.begin = Stage::None;
            }
            (tag::ERROR_RESPONSE, Stage::Guarded(planned)) => {
                if !has_begin_failed {
                    self.fail_follower(message)?;
                }
                // The server now skips everything up to a Sync.
                if let Some(guard) = self.queue.first_mut() {
                    guard.kind = CommandKind::Sync;
                }
                if let Some(command) = self.queue.last_mut() {
                    command.origin = Origin::Skipped;
                }
                *recovery = Some(planned);
                return Ok(Flow::Stop);
            }
            _ => return Err(Fatal::NoTransaction.into()),
        }
        Ok(Flow::Continue)
    }

    /// Makes an error the result of the command behind the guard. In a pipeline, other commands may
    /// lie between that one and any that could fail the transaction.
    fn fail_follower(&mut self, error: Message<'_>) -> Result<(), Fault> {
        Reader::read_all(error.body, |fields| self.on_error(fields))?;
        match self.pipeline {
            Pipeline::Off => Ok(()),
            Pipeline::On | Pipeline::Aborted => Err(Fatal::NoTransaction.into()),
        }
    }

    /// The ordinary parser takes this ReadyForQuery as the end of the skipped command.
    fn on_recovered(&mut self, ready: Message<'_>) -> Result<Flow, Fault> {
        if !matches!(self.begin, Stage::Guarded(planned) if ready.body == planned.status()) {
            return Err(Fatal::NoTransaction.into());
        }
        self.begin = Stage::None;
        if !self.is_calling() {
            self.phase = CommandPhase::Ready;
        }
        Ok(self.give_way())
    }
}
