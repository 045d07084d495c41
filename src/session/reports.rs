//! Errors, and the asynchronous messages: those that the server may send at any time.

use super::cancelled::explain_cancel;
use super::dispatch::{Flow, Notice};
use super::events::sqlstate_of;
use super::fault::Fault;
use super::shortcuts::Doubt;
use super::{Pipeline, Session};
use crate::protocol::backend::tag;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::result::{Report, ResultBox, Status};
use crate::sys::memory::{OutOfMemory, try_box, try_to_vec};
use crate::text::message::Text;

const READ_ONLY_SQL_TRANSACTION: [u8; 5] = *b"25006";

/// The main text of the error that a server sent before it hung up.
#[derive(Debug, thiserror::Error)]
#[error("\tThe server's last message was: {0}")]
pub(crate) struct LastWords(Text);

impl LastWords {
    pub(crate) fn of(report: &Report) -> Option<Box<Self>> {
        let text = report.message().filter(|_| report.ends_session())?;
        try_box(Self(text.into())).ok()
    }

    pub(crate) fn text(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Session {
    /// Handles a notice, a notification or a changed parameter. `None` for any other message.
    pub(super) fn on_async_message(&mut self, tag: u8, body: &[u8]) -> Option<Result<Flow, Fault>> {
        let server = &mut self.server;
        let stored = match tag {
            tag::NOTICE_RESPONSE => return Some(self.on_notice(body)),
            tag::NOTIFICATION_RESPONSE => {
                Reader::read_all(body, |fields| server.notifications.push(fields))
            }
            tag::PARAMETER_STATUS => Reader::read_all(body, |fields| server.read_parameter(fields)),
            _ => return None,
        };
        Some(stored.map(|()| Flow::Continue))
    }

    pub(super) fn on_notice(&mut self, body: &[u8]) -> Result<Flow, Fault> {
        self.check_replicated(body)?;
        let read = |fields: &mut Reader<'_>| self.read_report(Status::NONFATAL_ERROR, fields);
        let notice = Reader::read_all(body, read)?;
        self.account_for_notice();
        Ok(self.notify(notice))
    }

    /// Keeps `notice` for the dispatcher to return. A notice that could not be allocated is
    /// dropped.
    pub(super) fn notify(&mut self, notice: Result<ResultBox, OutOfMemory>) -> Flow {
        self.notice = notice.ok().map(Notice);
        if self.notice.is_some() {
            Flow::Notify
        } else {
            Flow::Continue
        }
    }

    /// Makes an ErrorResponse the current result, and logs it.
    pub(crate) fn on_error(&mut self, message: &mut Reader<'_>) -> Result<(), Malformed> {
        if self.pipeline == Pipeline::On {
            self.pipeline = Pipeline::Aborted;
        }
        // The rows are freed first, in case the report needs their memory.
        self.builder.clear();
        let error = self.read_report(Status::FATAL_ERROR, message)?;
        self.start_error(error);
        Ok(())
    }

    pub(super) fn start_error(&mut self, error: Result<ResultBox, OutOfMemory>) {
        match error {
            Ok(error) => {
                self.server.last_error = error.report().and_then(sqlstate_of);
                if self.server.last_error == Some(READ_ONLY_SQL_TRANSACTION) {
                    self.server.doubt = Some(Doubt::WriteRefused);
                }
                self.errors.push_bytes(error.message().to_bytes());
                self.builder.start(error);
            }
            Err(no_memory) => self.fail_result(no_memory),
        }
    }

    fn read_report(
        &mut self,
        status: Status,
        message: &mut Reader<'_>,
    ) -> Result<Result<ResultBox, OutOfMemory>, Malformed> {
        let mut report = match Report::parse(message) {
            Ok(report) => report,
            Err(BodyError::Malformed) => return Err(Malformed),
            Err(BodyError::OutOfMemory) => return Ok(Err(OutOfMemory)),
        };
        self.server.last_sqlstate = sqlstate_of(&report).or(self.server.last_sqlstate);
        explain_cancel(&mut report, self.limit_passed());
        if report.points_into_query() {
            let text = self
                .queue
                .commands()
                .next()
                .and_then(|(_, command)| command.text);
            report.set_query(text.and_then(|text| try_to_vec(text).ok()));
        }
        if status == Status::FATAL_ERROR {
            self.trace_back(&mut report);
        }
        Ok(ResultBox::from_report(
            status,
            self.server.encoding,
            report,
            self.style,
        ))
    }
}
