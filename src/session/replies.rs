//! Turns the replies to queries into results. Parsing is lazy: it stops at the first complete
//! result, because what follows must not take effect before the caller has seen that one.

use super::dispatch::{Flow, Stopped};
use super::fault::{Fault, ResultError};
use super::{CommandKind, CommandPhase, Interruption, LastWords, Pipeline, Session};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::result::{Columns, ResultBox, Status};
use crate::sys::memory::OutOfMemory;

impl Session {
    /// Parses until the input runs out, or a message must wait for the caller to take a result.
    pub(crate) fn parse(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        loop {
            let stopped = self.dispatch(inbox, |session, message| {
                if session.is_busy() {
                    session.on_reply(message).map_err(Fault::in_reply)
                } else if session.defers(message.tag) {
                    Ok(Flow::Defer)
                } else {
                    session.on_unsolicited(message.tag, message.body)
                }
            })?;
            if stopped == Stopped::ByHandler {
                self.has_deferred = true;
                return Ok(());
            }
            if !self.take_large_row(inbox)? {
                self.prepare_for_large_row(inbox);
                return Ok(());
            }
        }
    }

    /// Whether parsing now is sure to stop at the same message as last time.
    pub(crate) fn is_still_deferring(&self) -> bool {
        use CommandPhase::{BetweenCommands, ChunkReady, Ready};
        // A COPY's rows are taken without parsing, so there the deferred message may be gone.
        self.has_deferred && matches!(self.phase, BetweenCommands | Ready | ChunkReady)
    }

    /// Whether a message with this `tag` has to wait until the caller has taken the result, or
    /// finished the COPY.
    pub(super) fn defers(&self, tag: u8) -> bool {
        let is_never_deferred = matches!(tag, tag::NOTICE_RESPONSE | tag::NOTIFICATION_RESPONSE);
        !(is_never_deferred || matches!(self.phase, CommandPhase::Idle | CommandPhase::Busy))
    }

    /// Handles a message that arrives while no reply is being read.
    #[cold]
    fn on_unsolicited(&mut self, tag: u8, body: &[u8]) -> Result<Flow, Fault> {
        if tag == tag::ERROR_RESPONSE {
            // The error belongs to no command. Most likely the server is saying why it is about to
            // hang up.
            let flow = self.on_notice(body);
            self.server.last_error = self.server.last_sqlstate;
            let report = self.notice.as_ref().and_then(|notice| notice.0.report());
            self.server.last_words = report.and_then(LastWords::of);
            return flow;
        }
        self.on_async_message(tag, body).unwrap_or_else(|| {
            // Stock prints the byte as a signed int.
            let code = i32::from(tag.cast_signed());
            let text = format_args!("message type 0x{code:02x} arrived from server while idle");
            Ok(self.notify(ResultBox::notice(text)))
        })
    }

    /// Handles a message of the reply to the first command in the queue.
    fn on_reply(&mut self, message: &mut Message<'_>) -> Result<Flow, Fault> {
        let body = message.body;
        match message.tag {
            tag::DATA_ROW => self.on_rows(message)?,
            tag::ROW_DESCRIPTION if self.is_before_next_result() => {
                self.phase = CommandPhase::Ready;
                return Ok(Flow::Defer);
            }
            tag::ROW_DESCRIPTION => self.on_row_description(body)?,
            tag::COMMAND_COMPLETE => self.on_command_complete(message)?,
            tag::READY_FOR_QUERY => Reader::read_all(body, |body| self.on_ready_for_query(body))?,
            tag::BIND_COMPLETE if body.is_empty() => {}
            tag::PARSE_COMPLETE if body.is_empty() => self.complete_if(CommandKind::Prepare),
            tag::NO_DATA if body.is_empty() => self.complete_if(CommandKind::Describe),
            _ => return self.on_rare_reply(message.tag, body),
        }
        Ok(Flow::Continue)
    }

    /// The rare cases of [`Self::on_reply`].
    #[cold]
    fn on_rare_reply(&mut self, tag: u8, body: &[u8]) -> Result<Flow, Fault> {
        if let Some(handled) = self.on_async_message(tag, body) {
            return handled;
        }
        let body = &mut Reader::new(body);
        match tag {
            // These come here only with a body, which is a fault.
            tag::BIND_COMPLETE | tag::PARSE_COMPLETE | tag::NO_DATA => {}
            tag::CLOSE_COMPLETE => self.complete_if(CommandKind::Close),
            tag::EMPTY_QUERY_RESPONSE => self.complete(Status::EMPTY_QUERY),
            tag::ERROR_RESPONSE => {
                self.on_error(body)?;
                self.phase = CommandPhase::Ready;
            }
            tag::PARAMETER_DESCRIPTION => self.on_parameter_description(body),
            tag::BACKEND_KEY_DATA => self.server.read_cancel_key(body, &mut self.errors)?,
            tag::COPY_IN_RESPONSE => self.on_copy(CommandPhase::CopyIn, Status::COPY_IN, body)?,
            tag::COPY_OUT_RESPONSE => {
                self.on_copy(CommandPhase::CopyOut, Status::COPY_OUT, body)?
            }
            tag::COPY_BOTH_RESPONSE => {
                self.on_copy(CommandPhase::CopyBoth, Status::COPY_BOTH, body)?
            }
            // What is left of a COPY that the caller has finished with.
            tag::COPY_DATA => _ = body.take_remaining(),
            tag::COPY_DONE => {}
            // The `PQfn` that waited for this was abandoned inside a callback.
            tag::FUNCTION_CALL_RESPONSE if self.is_calling() => _ = body.take_remaining(),
            _ => {
                self.discard(body, ResultError::Unexpected(tag.into()));
                self.phase = CommandPhase::Ready;
            }
        }
        body.finish()?;
        Ok(Flow::Continue)
    }

    /// Drops the rest of a message, and fails the result.
    fn discard(&mut self, message: &mut Reader<'_>, reason: ResultError) {
        message.take_remaining();
        self.fail_result(reason);
    }

    /// Ends the current result, or an empty one with `status` if none was begun.
    pub(super) fn complete(&mut self, status: Status) {
        if self.builder.is_empty() {
            self.start_empty(status);
        }
        self.phase = CommandPhase::Ready;
    }

    pub(super) fn start_empty(&mut self, status: Status) {
        match self.empty_result(status) {
            Ok(result) => self.builder.start(result),
            Err(no_memory) => self.fail_result(no_memory),
        }
    }

    /// Completes the first command if it is of this `kind`. ParseComplete, NoData and CloseComplete
    /// can also come in the reply to another kind, which they do not end.
    fn complete_if(&mut self, kind: CommandKind) {
        if self.queue.front() == Some(kind) {
            self.complete(Status::COMMAND_OK);
        }
    }

    fn on_command_complete(&mut self, message: &Message<'_>) -> Result<(), Malformed> {
        self.complete(Status::COMMAND_OK);
        match self.builder.current() {
            Some(result) => result.edit().tag().read(message),
            None => Reader::read_all(message.body, Reader::c_str).map(drop),
        }
    }

    /// If a Sync's result cannot be allocated, the connection fails. After a mere error result the
    /// caller would go on waiting for the Sync's.
    pub(super) fn on_ready_for_query(&mut self, message: &mut Reader<'_>) -> Result<(), Fault> {
        self.server.read_transaction(message)?;
        if self.pipeline == Pipeline::Off {
            self.end_lone_command();
        } else {
            self.pipeline = Pipeline::On;
            let sync = self.empty_result(Status::PIPELINE_SYNC)?;
            self.builder.start(sync);
            self.phase = CommandPhase::Ready;
        }
        Ok(())
    }

    #[cold]
    pub(super) fn end_lone_command(&mut self) {
        if self.queue.front() != Some(CommandKind::Sync) {
            self.retire_command();
        }
        self.report_end();
        self.become_idle();
    }

    fn on_parameter_description(&mut self, message: &mut Reader<'_>) {
        let mut read = || {
            let mut result = self.empty_result(Status::COMMAND_OK)?;
            for _ in 0..message.u16()? {
                result.edit().push_parameter_type(message.u32()?)?;
            }
            Ok(result)
        };
        match read() {
            Ok(result) => self.builder.start(result),
            Err(BodyError::Malformed) => self.discard(message, ResultError::Truncated('t')),
            Err(BodyError::OutOfMemory) => self.discard(message, OutOfMemory.into()),
        }
    }

    fn on_copy(
        &mut self,
        phase: CommandPhase,
        status: Status,
        message: &mut Reader<'_>,
    ) -> Result<(), BodyError> {
        let format = message.u8()?;
        let mut result = self.empty_result(status)?;
        result
            .edit()
            .set_columns(&Columns::parse_formats(message)?)?;
        result.edit().set_copy_format(format);
        self.builder.start(result);
        self.begin_copy(phase, format != 0);
        Ok(())
    }
}
