//! The reply to a fast-path function call, whose value goes straight to the caller.

use super::dispatch::{Flow, Stopped};
use super::fault::{Fatal, ResultError};
use super::{CommandKind, Interruption, Misuse, Pipeline, Reply, Session};
use crate::protocol::backend::tag;
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::Reader;
use crate::result::Status;

/// Why the caller rejects a function's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ValueRejected {
    TooLong,
    NotAnInteger,
}

pub(crate) struct PendingCall<F> {
    accept: F,
    has_value: bool,
}

impl<F: FnMut(Option<&[u8]>) -> Result<(), ValueRejected>> PendingCall<F> {
    /// `accept` is handed the function's value.
    pub(crate) fn new(accept: F) -> Self {
        Self {
            accept,
            has_value: false,
        }
    }
}

impl Session {
    /// Checks that a call may be sent now, and makes room to [queue](Self::queue_command) it.
    pub(crate) fn admit_call(&mut self, is_connected: bool) -> Result<(), Misuse> {
        if self.pipeline != Pipeline::Off {
            return Err(Misuse::NotInPipeline("PQfn"));
        }
        let is_free = is_connected && self.is_idle() && self.builder.is_empty();
        is_free.then_some(()).ok_or(Misuse::WrongState)?;
        // A command whose write failed may still be listed.
        if self.has_commands() {
            self.forget_commands();
        }
        Ok(self.queue.reserve(1)?)
    }

    /// Whether the first command in the queue is a function call.
    pub(crate) fn is_calling(&self) -> bool {
        self.queue.current() == Some(CommandKind::Call)
    }

    /// Parses what is buffered, and says whether the call is over.
    pub(crate) fn parse_call(
        &mut self,
        inbox: &mut Inbox,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), ValueRejected>>,
    ) -> Result<bool, Interruption> {
        let stopped = self.dispatch(inbox, |session, message| match message.tag {
            tag::FUNCTION_CALL_RESPONSE => {
                let value = Reader::read_all(message.body, Reader::value)?;
                match (call.accept)(value) {
                    Ok(()) => call.has_value = true,
                    Err(ValueRejected::TooLong) => return Err(Fatal::TooMuchData.into()),
                    Err(ValueRejected::NotAnInteger) => {
                        session
                            .fail_result(ResultError::NotAnInteger(value.map_or(0, <[u8]>::len)));
                    }
                }
                Ok(Flow::Continue)
            }
            tag::ERROR_RESPONSE => {
                Reader::read_all(message.body, |fields| session.on_error(fields))?;
                Ok(Flow::Continue)
            }
            tag::READY_FOR_QUERY => {
                Reader::read_all(message.body, |fields| {
                    session.server.read_transaction(fields)
                })?;
                Ok(Flow::Stop)
            }
            _ => session
                .on_async_message(message.tag, message.body)
                .unwrap_or_else(|| {
                    session.fail_result(ResultError::UnexpectedInCall(
                        message.tag.cast_signed().into(),
                    ));
                    Ok(Flow::Stop)
                }),
        })?;
        Ok(stopped == Stopped::ByHandler)
    }

    /// The outcome of a call that is over.
    pub(crate) fn finish_call<F>(&mut self, call: &PendingCall<F>) -> Reply {
        self.retire_command();
        self.become_idle();
        match (self.builder.is_empty(), call.has_value) {
            (true, true) => self.start_empty(Status::COMMAND_OK),
            (true, false) => self.fail_result(ResultError::NoFunctionResult),
            (false, _) => {}
        }
        let result = self.take_built();
        self.report_end();
        Reply::WithoutEvents(result)
    }
}
