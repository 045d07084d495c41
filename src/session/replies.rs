//! Turns the replies to queries into results. Parsing is lazy: it stops at the first complete
//! result, because what follows must not take effect before the caller has seen that one.

use super::fault::{Fault, Spoiled};
use super::pump::{Flow, Stop};
use super::{CommandKind, Interruption, Phase, Pipeline, Session};
use crate::protocol::backend::tag;
use crate::protocol::reader::{BodyError, Reader};
use crate::result::{Columns, ResultBox, RowError, Status, Table, Upcoming};
use crate::sys::memory::{OutOfMemory, try_share};
use crate::transport::{Inbox, Landed, surplus};

impl Session {
    /// Parses as far as the caller's progress allows. `lent_query` is the text of a command that
    /// was queued as [`QueryText::Lent`](super::QueryText::Lent).
    #[inline]
    pub fn parse(
        &mut self,
        inbox: &mut Inbox,
        lent_query: Option<&[u8]>,
    ) -> Result<(), Interruption> {
        if inbox.has_landed() {
            self.adopt_landed_row(inbox)?;
        }
        let stop = self.pump(inbox, |session, tag, message| match session.phase {
            Phase::Busy => session.on_reply(tag, message, lent_query),
            _ if session.holds_back(tag) => Ok(Flow::Hold),
            _ => session.on_unawaited(tag, message, lent_query),
        })?;
        match stop {
            Stop::Asked => self.has_held_back = true,
            Stop::NeedInput => self.prepare_for_large_row(inbox),
        }
        Ok(())
    }

    /// Whether parsing now would only stop at the same message as last time.
    #[inline]
    pub fn is_still_holding_back(&self) -> bool {
        self.has_held_back && !matches!(self.phase, Phase::Idle | Phase::Busy)
    }

    /// Whether a message with this `tag` has to wait until the caller has moved on.
    #[inline]
    pub(super) fn holds_back(&self, tag: u8) -> bool {
        let is_never_held = matches!(tag, tag::NOTICE_RESPONSE | tag::NOTIFICATION_RESPONSE);
        !(matches!(self.phase, Phase::Idle | Phase::Busy) || is_never_held)
    }

    #[cold]
    fn on_unawaited(
        &mut self,
        tag: u8,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Result<Flow, Fault> {
        if tag == tag::ERROR_RESPONSE {
            // No command can own it. Most likely the server is saying why it is about to hang up.
            return self.on_notice(message, lent_query);
        }
        self.on_aside(tag, message, lent_query).unwrap_or_else(|| {
            message.take_rest();
            // Stock prints the byte as a signed int.
            let code = i32::from(tag.cast_signed());
            let text = format_args!("message type 0x{code:02x} arrived from server while idle");
            Ok(self.notify(ResultBox::notice(text)))
        })
    }

    #[inline]
    fn on_reply(
        &mut self,
        tag: u8,
        message: &mut Reader<'_>,
        lent_query: Option<&[u8]>,
    ) -> Result<Flow, Fault> {
        match tag {
            tag::DATA_ROW => self.on_row(message),
            tag::ROW_DESCRIPTION => return Ok(self.on_row_description(message)),
            tag::COMMAND_COMPLETE => self.complete_command(message.last_c_str()?),
            tag::READY_FOR_QUERY => self.on_ready_for_query(message)?,
            tag::BIND_COMPLETE => {}
            tag::PARSE_COMPLETE => self.complete_if(CommandKind::Prepare),
            tag::CLOSE_COMPLETE => self.complete_if(CommandKind::Close),
            tag::NO_DATA => self.complete_if(CommandKind::Describe),
            tag::EMPTY_QUERY_RESPONSE => self.complete(Status::EMPTY_QUERY),
            tag::ERROR_RESPONSE => {
                self.on_error(message, lent_query)?;
                self.phase = Phase::Ready;
            }
            tag::PARAMETER_DESCRIPTION => self.on_parameter_description(message),
            tag::BACKEND_KEY_DATA => self.server.read_cancel_key(message, &mut self.errors)?,
            tag::COPY_IN_RESPONSE => self.on_copy(Phase::CopyIn, Status::COPY_IN, message)?,
            tag::COPY_OUT_RESPONSE => self.on_copy(Phase::CopyOut, Status::COPY_OUT, message)?,
            tag::COPY_BOTH_RESPONSE => self.on_copy(Phase::CopyBoth, Status::COPY_BOTH, message)?,
            // What is left of a COPY that the caller has finished with.
            tag::COPY_DATA => _ = message.take_rest(),
            tag::COPY_DONE => {}
            // A callback has left the call that waited for it.
            tag::FUNCTION_CALL_RESPONSE if self.is_calling() => _ = message.take_rest(),
            _ => {
                return self.on_aside(tag, message, lent_query).unwrap_or_else(|| {
                    self.discard(message, Spoiled::Unexpected(tag.into()));
                    self.phase = Phase::Ready;
                    Ok(Flow::Next)
                });
            }
        }
        Ok(Flow::Next)
    }

    #[cold]
    fn discard(&mut self, message: &mut Reader<'_>, reason: Spoiled) {
        message.take_rest();
        self.spoil(reason);
    }

    /// Ends the current result, or an empty one with `status` if none was begun.
    #[inline(always)]
    pub(super) fn complete(&mut self, status: Status) {
        if self.assembly.is_empty() {
            self.start_empty(status);
        }
        self.phase = Phase::Ready;
    }

    #[inline(always)]
    pub(super) fn start_empty(&mut self, status: Status) {
        match self.empty_result(status) {
            Ok(result) => self.assembly.start(result),
            Err(no_memory) => self.spoil(no_memory),
        }
    }

    /// The same acknowledgement also comes in the midst of other commands, where it ends nothing.
    fn complete_if(&mut self, kind: CommandKind) {
        if self.queue.front() == Some(kind) {
            self.complete(Status::COMMAND_OK);
        }
    }

    #[inline(always)]
    pub(super) fn complete_command(&mut self, command_tag: &[u8]) {
        self.complete(Status::COMMAND_OK);
        if let Some(result) = self.assembly.current() {
            result.tag.set(command_tag);
        }
    }

    /// An error cannot stand in for a Sync's result: the caller would go on waiting for that.
    #[inline(always)]
    pub(super) fn on_ready_for_query(&mut self, message: &mut Reader<'_>) -> Result<(), Fault> {
        self.server.read_transaction(message)?;
        if self.pipeline == Pipeline::Off {
            if self.queue.front() != Some(CommandKind::Sync) {
                self.queue.pop();
            }
            self.become_idle();
        } else {
            self.pipeline = Pipeline::On;
            let sync = self.empty_result(Status::PIPELINE_SYNC)?;
            self.assembly.start(sync);
            self.phase = Phase::Ready;
        }
        Ok(())
    }

    fn on_row_description(&mut self, message: &mut Reader<'_>) -> Flow {
        let has_no_rows = matches!(self.queue.front(), None | Some(CommandKind::Describe));
        let is_describe = self.queue.front() == Some(CommandKind::Describe);
        if self.assembly.has_failed() {
            message.take_rest();
        } else if !self.assembly.is_empty() && !is_describe {
            // It begins another result, so the one in hand is complete.
            self.phase = Phase::Ready;
            return Flow::Hold;
        } else {
            match self.start_described(has_no_rows, message) {
                Ok(()) if has_no_rows => self.phase = Phase::Ready,
                Ok(()) => {}
                Err(BodyError::Malformed) => self.discard(message, Spoiled::Truncated('T')),
                Err(BodyError::OutOfMemory) => self.discard(message, RowError::OutOfMemory.into()),
            }
        }
        // Even if it has failed: what follows in a pipeline is the next command's.
        if is_describe {
            self.phase = Phase::Ready;
        }
        Flow::Next
    }

    fn start_described(
        &mut self,
        has_no_rows: bool,
        message: &mut Reader<'_>,
    ) -> Result<(), BodyError> {
        let encoding = self.server.encoding;
        if !has_no_rows {
            self.assembly
                .start(ResultBox::for_rows(Status::TUPLES_OK, encoding)?);
        } else if self.assembly.is_empty() {
            self.assembly
                .start(ResultBox::new(Status::COMMAND_OK, encoding)?);
        }
        self.assembly.describe(message)
    }

    #[cold]
    fn on_parameter_description(&mut self, message: &mut Reader<'_>) {
        let mut read = || {
            let mut result = self.empty_result(Status::COMMAND_OK)?;
            for _ in 0..message.u16()? {
                result.push_parameter_type(message.u32()?)?;
            }
            Ok(result)
        };
        match read() {
            Ok(result) => self.assembly.start(result),
            Err(BodyError::Malformed) => self.discard(message, Spoiled::Truncated('t')),
            Err(BodyError::OutOfMemory) => self.discard(message, OutOfMemory.into()),
        }
    }

    #[cold]
    fn on_copy(
        &mut self,
        phase: Phase,
        status: Status,
        message: &mut Reader<'_>,
    ) -> Result<(), BodyError> {
        let format = message.u8()?;
        let mut result = self.empty_result(status)?;
        result.set_columns(&try_share(Columns::parse_formats(message)?)?);
        result.binary = format.cast_signed().into();
        self.assembly.start(result);
        self.begin_copy(phase, format != 0);
        Ok(())
    }

    #[inline]
    fn on_row(&mut self, message: &mut Reader<'_>) {
        if self.assembly.expects_rows() {
            let added = self.assembly.add_row(message.rest(), |table, _| {
                table.push_row(message, Upcoming::UNKNOWN)
            });
            if added.is_err()
                && surplus::is_gap(message.take_rest())
                && let Some(limit) = self.assembly.limit
            {
                return self.spoil(Spoiled::OverLimit(limit));
            }
            self.after_row(added);
        } else if self.assembly.has_failed() {
            message.take_rest();
        } else {
            self.discard(message, Spoiled::RowWithoutDescription);
        }
    }

    #[inline(always)]
    pub(super) fn after_row(&mut self, added: Result<bool, RowError>) {
        match (added, self.assembly.exceeded_limit(0)) {
            (Ok(false), None) => {}
            (Ok(true), None) => self.phase = Phase::ChunkReady,
            (Ok(_), Some(limit)) => self.spoil(Spoiled::OverLimit(limit)),
            (Err(error), _) => self.spoil(error),
        }
    }

    /// Has a large row that is on its way received straight into its result, or into nothing if
    /// the result has failed or there is no room for the row.
    #[inline]
    fn prepare_for_large_row(&mut self, inbox: &mut Inbox) {
        let Ok(Some(frame)) = inbox.front() else {
            return;
        };
        if !(inbox.is_worth_landing(&frame) && frame.tag == tag::DATA_ROW && self.is_busy()) {
            return;
        }
        if self.assembly.expects_rows() {
            let offset = Table::landing_offset(frame.body);
            if let Some(limit) = self
                .assembly
                .exceeded_limit(frame.body.len() + frame.missing)
            {
                self.spoil(Spoiled::OverLimit(limit));
            } else if inbox.land(offset).is_err() {
                self.spoil(RowError::OutOfMemory);
            }
        }
        if self.assembly.has_failed() {
            inbox.skip();
        }
    }

    /// A traced row takes the ordinary path instead, which leaves its bytes intact to be shown.
    #[cold]
    fn adopt_landed_row(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        let is_wanted = self.is_busy() && self.assembly.expects_rows() && self.trace.is_none();
        let Some(Landed { block, offset }) = is_wanted
            .then(|| inbox.take_landed(tag::DATA_ROW))
            .flatten()
        else {
            return Ok(());
        };
        let mut is_exact = true;
        let added = self.assembly.add_row(&[], |table, _| {
            is_exact = table.adopt_row(block, offset)?;
            Ok(())
        });
        self.after_row(added);
        if !is_exact {
            self.on_malformed(tag::DATA_ROW, true)?;
        }
        Ok(())
    }
}
