//! The loop that feeds whole messages to a handler, and the messages that may come at any time.

use std::fmt::Display;

use super::fault::{Fault, Spoiled};
use super::{Logged, Phase, Pipeline, Session};
use crate::protocol::backend::tag;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::result::{Report, ResultBox, Status};
use crate::sys::memory::OutOfMemory;
use crate::transport::Inbox;

/// A result for the application's notice receiver.
pub struct Notice(pub ResultBox);

/// Why parsing returned early.
pub enum Interruption {
    /// Deliver it, and parse again.
    Notice(Notice),
    /// The connection must be closed.
    Fatal(Logged),
}

/// What a handler wants done with its message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Flow {
    /// Drop it and go on.
    Next,
    /// Drop it and stop.
    Last,
    /// Leave it for later, and stop.
    Hold,
    /// Drop it, and interrupt with the session's notice.
    Notify,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stop {
    NeedInput,
    /// The handler said so.
    Asked,
}

impl Session {
    #[inline]
    pub(super) fn pump(
        &mut self,
        inbox: &mut Inbox,
        mut handle: impl FnMut(&mut Self, u8, &mut Reader<'_>) -> Result<Flow, Fault>,
    ) -> Result<Stop, Interruption> {
        self.has_held_back = false;
        loop {
            let (tag, body) = match inbox.front_if_short() {
                Some(message) => message,
                None => match inbox.front() {
                    Ok(Some(frame)) if frame.is_whole() => (frame.tag, frame.body),
                    Ok(_) => return Ok(Stop::NeedInput),
                    Err(lost_sync) => return Err(self.give_up(lost_sync)),
                },
            };
            let was_busy = self.is_busy();
            let mut message = Reader::new(body);
            let flow = match handle(self, tag, &mut message) {
                Ok(Flow::Hold) => return Ok(Stop::Asked),
                Ok(flow) if message.finish().is_ok() => flow,
                outcome => {
                    self.on_fault(outcome.err().unwrap_or(Fault::Malformed), tag, was_busy)?;
                    inbox.pop(body.len());
                    continue;
                }
            };
            if let Some(trace) = &mut self.trace {
                trace.received(tag, body, flow == Flow::Notify);
            }
            inbox.pop(body.len());
            if flow != Flow::Next {
                let notice = self.notice.take().map(Interruption::Notice);
                return notice.map_or(Ok(Stop::Asked), Err);
            }
        }
    }

    /// Either the message can be dropped and parsing go on, or the connection must be closed.
    #[cold]
    pub(super) fn on_fault(
        &mut self,
        fault: Fault,
        tag: u8,
        was_busy: bool,
    ) -> Result<(), Interruption> {
        self.notice = None;
        match fault {
            Fault::Malformed => self.on_malformed(tag, was_busy),
            Fault::Fatal(fatal) => Err(self.give_up(fatal)),
            Fault::Logged => Err(self.end_with(Logged)),
        }
    }

    pub(super) fn notify(&mut self, notice: Result<ResultBox, OutOfMemory>) -> Flow {
        // A notice that there is no memory for is dropped.
        self.notice = notice.ok().map(Notice);
        if self.notice.is_some() {
            Flow::Notify
        } else {
            Flow::Next
        }
    }

    /// Spoils the result if the reply can still be followed to its end. Otherwise we would wait for
    /// a server that waits for us, or give the rest of one command's reply to the next.
    #[cold]
    pub(super) fn on_malformed(&mut self, tag: u8, was_busy: bool) -> Result<(), Interruption> {
        let reason = Spoiled::LengthMismatch(tag.into());
        let passes_the_turn = matches!(
            tag,
            tag::READY_FOR_QUERY | tag::COPY_IN_RESPONSE | tag::COPY_BOTH_RESPONSE
        );
        if !was_busy || passes_the_turn || self.is_calling() || self.pipeline != Pipeline::Off {
            return Err(self.give_up(reason));
        }
        // What follows rows that are lost must not make a result of its own, and pass for success.
        let has_more = self.assembly.expects_rows() && tag != tag::COMMAND_COMPLETE;
        self.phase = if has_more { Phase::Busy } else { Phase::Ready };
        self.spoil(reason);
        Ok(())
    }

    /// Turns the result in progress into an error.
    #[cold]
    pub(super) fn spoil(&mut self, reason: impl Into<Spoiled>) {
        self.errors.push(reason.into());
        self.assembly.fail();
    }

    /// Makes `reason` the last result of a connection that cannot go on.
    #[cold]
    pub fn give_up(&mut self, reason: impl Display) -> Interruption {
        let logged = self.errors.push(reason);
        self.end_with(logged)
    }

    #[cold]
    fn end_with(&mut self, logged: Logged) -> Interruption {
        self.assembly.fail();
        self.phase = Phase::Ready;
        self.forget_commands();
        Interruption::Fatal(logged)
    }

    /// Handles a notice, a notification or a changed parameter. `None` for any other message.
    #[cold]
    pub(super) fn on_aside(
        &mut self,
        tag: u8,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Option<Result<Flow, Fault>> {
        Some(match tag {
            tag::NOTICE_RESPONSE => self.on_notice(message, lent_query),
            tag::NOTIFICATION_RESPONSE => {
                self.server.read_notification(message).map(|()| Flow::Next)
            }
            tag::PARAMETER_STATUS => self.server.read_parameter(message).map(|()| Flow::Next),
            _ => return None,
        })
    }

    pub(super) fn on_notice(
        &mut self,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Result<Flow, Fault> {
        let notice = self.read_report(Status::NONFATAL_ERROR, message, lent_query)?;
        Ok(self.notify(notice))
    }

    /// Makes an ErrorResponse the current result, and logs it.
    #[cold]
    pub fn on_error(
        &mut self,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Result<(), Malformed> {
        if self.pipeline == Pipeline::On {
            self.pipeline = Pipeline::Aborted;
        }
        // The rows go first, in case it is their memory that the report needs.
        self.assembly.clear();
        match self.read_report(Status::FATAL_ERROR, message, lent_query)? {
            Ok(error) => {
                self.errors.push_bytes(error.message().to_bytes());
                self.assembly.start(error);
            }
            Err(no_memory) => self.spoil(no_memory),
        }
        Ok(())
    }

    fn read_report(
        &mut self,
        status: Status,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Result<Result<ResultBox, OutOfMemory>, Malformed> {
        let mut report = match Report::parse(message) {
            Ok(report) => report,
            Err(BodyError::Malformed) => return Err(Malformed),
            Err(BodyError::OutOfMemory) => return Ok(Err(OutOfMemory)),
        };
        if let Some(code) = report.sqlstate() {
            self.server.last_sqlstate = code.to_bytes().first_chunk().copied();
        }
        if report.points_into_query() {
            report.set_query(self.queue.front_text(lent_query));
        }
        Ok(ResultBox::from_report(
            status,
            self.server.encoding,
            report,
            self.style,
        ))
    }
}
