//! The reply to a fast-path function call, whose value goes straight to the caller.

use super::fault::{Fatal, Spoiled};
use super::pump::{Flow, Stop};
use super::{CommandKind, Interruption, Misuse, Pipeline, Reply, Session};
use crate::protocol::backend::tag;
use crate::result::Status;
use crate::transport::Inbox;

/// Why the caller will not take a function's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    TooLong,
    NotAnInteger,
}

pub struct PendingCall<F> {
    accept: F,
    has_value: bool,
}

impl<F: FnMut(Option<&[u8]>) -> Result<(), Refusal>> PendingCall<F> {
    /// `accept` is handed the function's value.
    pub fn new(accept: F) -> Self {
        Self {
            accept,
            has_value: false,
        }
    }
}

impl Session {
    /// Checks that a call may be sent now, and makes room to [queue](Self::queue_command) it.
    pub fn admit_call(&mut self, is_connected: bool) -> Result<(), Misuse> {
        if self.pipeline != Pipeline::Off {
            return Err(Misuse::NotInPipeline("PQfn"));
        }
        let is_free = is_connected && self.is_idle() && self.assembly.is_empty();
        is_free.then_some(()).ok_or(Misuse::WrongState)?;
        // A command whose write failed may still be listed.
        if self.has_commands() {
            self.forget_commands();
        }
        Ok(self.queue.reserve()?)
    }

    /// Whether the reply that is awaited is a call's.
    pub fn is_calling(&self) -> bool {
        self.queue.front() == Some(CommandKind::Call)
    }

    /// Parses on, and says whether the call is over.
    pub fn parse_call(
        &mut self,
        inbox: &mut Inbox,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), Refusal>>,
    ) -> Result<bool, Interruption> {
        let stop = self.pump(inbox, |session, tag, message| match tag {
            tag::FUNCTION_CALL_RESPONSE => {
                let value = message.value()?;
                match (call.accept)(value) {
                    Ok(()) => call.has_value = true,
                    Err(Refusal::TooLong) => return Err(Fatal::TooMuchData.into()),
                    Err(Refusal::NotAnInteger) => {
                        session.spoil(Spoiled::NotAnInteger(value.map_or(0, <[u8]>::len)));
                    }
                }
                Ok(Flow::Next)
            }
            tag::ERROR_RESPONSE => {
                session.on_error(message, None)?;
                Ok(Flow::Next)
            }
            tag::READY_FOR_QUERY => {
                session.server.read_transaction(message)?;
                Ok(Flow::Last)
            }
            _ => session.on_aside(tag, message, None).unwrap_or_else(|| {
                message.take_rest();
                session.spoil(Spoiled::UnexpectedInCall(tag.cast_signed().into()));
                Ok(Flow::Last)
            }),
        })?;
        Ok(stop == Stop::Asked)
    }

    /// The outcome of a call that is over.
    pub fn finish_call<F>(&mut self, call: &PendingCall<F>) -> Reply {
        self.queue.pop();
        self.become_idle();
        match (self.assembly.is_empty(), call.has_value) {
            (true, true) => self.start_empty(Status::COMMAND_OK),
            (true, false) => self.spoil(Spoiled::NoFunctionResult),
            (false, _) => {}
        }
        self.take_assembled()
            .map_or(Reply::OutOfMemory, Reply::Unannounced)
    }
}
