//! The one loop that hands the server's messages to a handler, and what it does when one fails.

use std::fmt::Display;

use super::builder::Failure;
use super::fault::{Fatal, Fault, ResultError};
use super::{CommandPhase, Logged, Pipeline, Session};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::result::ResultBox;

/// A result for the application's notice receiver.
pub(crate) struct Notice(pub ResultBox);

/// Why parsing returned early.
pub(crate) enum Interruption {
    /// The caller delivers the notice, and then parses again.
    Notice(Notice),
    /// The connection must be closed, and its commands forgotten.
    Fatal(Logged),
}

/// What a handler wants done with its message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    /// Consume the message, and go on to the next.
    Continue,
    /// Consume the message, and stop.
    Stop,
    /// Leave the message in the inbox, and stop.
    Defer,
    /// Consume the message, and return the notice that the handler left in the session.
    Notify,
    /// The message was malformed, and has failed its result. Consume it, and go on to the next.
    Skip,
    /// The connection must be closed, for a reason that has been logged.
    Fail,
}

/// Why [`Session::dispatch`] returned.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stopped {
    NeedInput,
    ByHandler,
}

impl Session {
    /// Gives each whole message in the inbox's buffer to `handle`, until that stops or the input
    /// runs out. A handler that takes a run of messages moves its argument on to the last of them.
    ///
    /// A row that is received directly is left to the caller, and counts as the end of the input.
    pub(super) fn dispatch(
        &mut self,
        inbox: &mut Inbox,
        mut handle: impl FnMut(&mut Self, &mut Message<'_>) -> Result<Flow, Fault>,
    ) -> Result<Stopped, Interruption> {
        self.has_deferred = false;
        loop {
            // The inbox is updated only after the inner loop, which pays in the pipeline benchmarks.
            let mut messages = inbox.messages();
            let flow = loop {
                let Some(mut message) = messages.peek() else {
                    break Flow::Continue;
                };
                let outcome = handle(self, &mut message);
                match outcome.unwrap_or_else(|fault| self.on_fault(fault, message.tag)) {
                    Flow::Continue => messages.pass(message),
                    Flow::Defer => break Flow::Defer,
                    last => {
                        messages.pass(message);
                        break last;
                    }
                }
            };
            let handled = messages.passed_len();
            if let Some(trace) = &mut self.trace {
                trace.received_first(handled, inbox, flow);
            }
            inbox.advance(handled);
            if matches!(flow, Flow::Stop | Flow::Defer) {
                return Ok(Stopped::ByHandler);
            }
            if let Some(stopped) = self.after_messages(flow, inbox)? {
                return Ok(stopped);
            }
        }
    }

    /// Decides how [`Self::dispatch`] ends after a message with this `flow`. `None` if it goes on.
    #[cold]
    fn after_messages(
        &mut self,
        flow: Flow,
        inbox: &mut Inbox,
    ) -> Result<Option<Stopped>, Interruption> {
        match flow {
            Flow::Continue if inbox.is_at_gap() => {
                Ok((self.on_dropped_rows(inbox) == Flow::Defer).then_some(Stopped::ByHandler))
            }
            Flow::Continue => self.check_header(inbox).map(|()| Some(Stopped::NeedInput)),
            Flow::Skip => Ok(None),
            Flow::Fail => Err(Interruption::Fatal(self.errors.earlier_failure())),
            Flow::Notify | Flow::Stop | Flow::Defer => match self.notice.take() {
                Some(notice) => Err(Interruption::Notice(notice)),
                None => Ok(Some(Stopped::ByHandler)),
            },
        }
    }

    /// Fails the connection if the next message has an impossible length. Waiting for the rest of
    /// it would hang.
    fn check_header(&mut self, inbox: &Inbox) -> Result<(), Interruption> {
        match inbox.front() {
            Ok(_) => Ok(()),
            Err(lost_sync) => Err(self.fail_connection(lost_sync)),
        }
    }

    #[cold]
    fn on_fault(&mut self, fault: Fault, tag: u8) -> Flow {
        let outcome = match fault {
            Fault::MalformedReply => self.on_malformed_reply(tag),
            Fault::Malformed => Err(self.fail_connection(ResultError::LengthMismatch(tag.into()))),
            // The server's error explains it better than one of ours, so that stays the result.
            Fault::Fatal(fatal @ Fatal::NoTransaction) if self.builder.has_failed() => {
                self.phase = CommandPhase::Ready;
                Err(Interruption::Fatal(self.errors.push(fatal)))
            }
            Fault::Fatal(fatal) => Err(self.fail_connection(fatal)),
            Fault::Logged(logged) => Err(self.end_with(logged)),
        };
        outcome.map_or(Flow::Fail, |()| Flow::Skip)
    }

    /// Fails only the result if the rest of the reply can still be parsed, and otherwise the
    /// connection. Going on then would deadlock with the server, or give the rest of one command's
    /// reply to the next.
    pub(super) fn on_malformed_reply(&mut self, tag: u8) -> Result<(), Interruption> {
        let reason = ResultError::LengthMismatch(tag.into());
        let server_waits_after_it = matches!(
            tag,
            tag::READY_FOR_QUERY | tag::COPY_IN_RESPONSE | tag::COPY_BOTH_RESPONSE
        );
        if server_waits_after_it || self.is_calling() || self.pipeline != Pipeline::Off {
            return Err(self.fail_connection(reason));
        }
        // The remaining rows belong to the failed result. In a new one they would look like
        // success.
        let has_more = self.builder.expects_rows() && tag != tag::COMMAND_COMPLETE;
        self.phase = if has_more {
            CommandPhase::Busy
        } else {
            CommandPhase::Ready
        };
        self.fail_result(reason);
        Ok(())
    }

    /// Turns the result in progress into an error.
    #[cold]
    pub(super) fn fail_result(&mut self, reason: impl Into<ResultError>) {
        let reason = reason.into();
        self.builder.fail(match reason {
            ResultError::OverLimit(_) => Failure::OverLimit,
            _ => Failure::Other,
        });
        self.errors.push(reason);
    }

    /// Makes `reason` the last result of a connection that cannot go on.
    pub(crate) fn fail_connection(&mut self, reason: impl Display) -> Interruption {
        let logged = self.errors.push(reason);
        self.end_with(logged)
    }

    fn end_with(&mut self, logged: Logged) -> Interruption {
        self.builder.fail(Failure::Other);
        self.phase = CommandPhase::Ready;
        Interruption::Fatal(logged)
    }
}
