//! `target_session_attrs`: checks, after the login, that the server is of the wanted kind.

use std::ffi::CStr;

use super::attempt::Context;
use super::stage::{AttemptStage, Pause, Stage, Status, Step, Wait};
use super::{gss, tls};
use crate::conninfo::TargetSession;
use crate::log::Line;
use crate::protocol::frontend::{Bodyless, Query};
use crate::result::{self, QueryResult};
use crate::session::{Logged, Reply, Server};
use crate::sys::memory::TryGrow;
use crate::transport::WritePolicy;

#[derive(Clone, Copy)]
enum Question {
    IsReadOnly,
    IsStandby,
}

impl Question {
    /// What to ask, and the answer that `target` wants.
    fn for_target(target: TargetSession) -> Option<(Self, bool)> {
        match target {
            TargetSession::Any => None,
            TargetSession::ReadWrite => Some((Self::IsReadOnly, false)),
            TargetSession::ReadOnly => Some((Self::IsReadOnly, true)),
            TargetSession::Primary => Some((Self::IsStandby, false)),
            TargetSession::Standby | TargetSession::PreferStandby => Some((Self::IsStandby, true)),
        }
    }

    /// The answer, if it needs no query: servers report it as a parameter since version 14, and
    /// had no standbys before version 9.
    fn known_answer(self, server: &Server) -> Option<bool> {
        let is_on = |name| server.parameter(name).map(|value| value == c"on");
        match self {
            Self::IsReadOnly => {
                Some(is_on(c"default_transaction_read_only")? | is_on(c"in_hot_standby")?)
            }
            Self::IsStandby if server.version < 9_00_00 => Some(false),
            Self::IsStandby => is_on(c"in_hot_standby"),
        }
    }

    fn query(self) -> &'static CStr {
        match self {
            Self::IsReadOnly => c"SHOW transaction_read_only",
            Self::IsStandby => c"SELECT pg_catalog.pg_is_in_recovery()",
        }
    }

    fn read_answer(self, result: &QueryResult) -> Option<bool> {
        let yes: &[u8] = match self {
            Self::IsReadOnly => b"on",
            Self::IsStandby => b"t",
        };
        let is_one_value = result.status == result::Status::TUPLES_OK
            && (result.table.row_count(), result.table.column_count()) == (1, 1);
        let cell = result.table.cell(0, 0).filter(|_| is_one_value)?;
        Some(cell.bytes().is_some_and(|value| value.starts_with(yes)))
    }

    fn error_message(self, answer: Option<bool>) -> &'static str {
        match (self, answer) {
            (Self::IsReadOnly, Some(true)) => "session is read-only",
            (Self::IsReadOnly, Some(false)) => "session is not read-only",
            (Self::IsReadOnly, None) => "\"SHOW transaction_read_only\" failed",
            (Self::IsStandby, Some(true)) => "server is in hot standby mode",
            (Self::IsStandby, Some(false)) => "server is not in hot standby mode",
            (Self::IsStandby, None) => "\"SELECT pg_is_in_recovery()\" failed",
        }
    }
}

/// A query about the server's kind, and its answer once that has come.
pub(super) struct TargetCheck {
    question: Question,
    wanted: bool,
    answer: Option<bool>,
}

impl TargetCheck {
    pub(crate) fn status(&self) -> Status {
        match (self.question, self.answer) {
            (_, Some(_)) => Status::Consume,
            (Question::IsReadOnly, None) => Status::CheckWritable,
            (Question::IsStandby, None) => Status::CheckStandby,
        }
    }

    fn conclude(&self, cx: &mut Context<'_>) -> Result<Step, Logged> {
        if self.answer == Some(self.wanted) {
            return accept(cx);
        }
        cx.link.fail(self.question.error_message(self.answer));
        // Without a Terminate message, the server would log an unexpected end of file.
        _ = cx.link.send(&Bodyless::Terminate, WritePolicy::Now);
        Ok(Step::Enter(Stage::NextHost))
    }
}

pub(super) fn check(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let Some((question, wanted)) = Question::for_target(cx.target) else {
        return accept(cx);
    };
    // PgBouncer reports what it has cached, which a failover outdates.
    let is_current = !cx.config.settings.failover || cx.link.server().looks_direct();
    let check = TargetCheck {
        question,
        wanted,
        answer: question
            .known_answer(cx.link.server())
            .filter(|_| is_current),
    };
    if check.answer.is_some() {
        return check.conclude(cx);
    }
    let query = Query(question.query());
    cx.link.submit(|| Ok(query))?;
    Ok(Step::after(
        Wait::Input,
        AttemptStage::CheckingTarget(check),
    ))
}

pub(super) fn await_answer(cx: &mut Context<'_>, check: &mut TargetCheck) -> Result<Step, Logged> {
    loop {
        if let Err(notice) = cx.link.parse() {
            return Ok(Step::Pause(Pause::Notice(notice)));
        }
        match (cx.link.take_parsed_reply(), check.answer) {
            (None, _) => return Ok(Step::Stay(Wait::Input)),
            (Some(Reply::Result(Ok(result))), None) => {
                check.answer = check.question.read_answer(&result);
            }
            (Some(Reply::End), _) if !cx.link.is_broken() => return check.conclude(cx),
            _ => {}
        }
        if cx.link.is_broken() {
            return Err(cx.link.earlier_failure());
        }
        if check.answer.is_none() {
            return check.conclude(cx);
        }
    }
}

/// Ends the connect in success, and forgets the errors of earlier attempts.
pub(super) fn accept(cx: &mut Context<'_>) -> Result<Step, Logged> {
    gss::remember_failure(cx);
    tls::note_server_version(cx);
    cx.link.clear_errors();
    cx.link.open(&cx.config.settings)?;
    let identify = |line: &mut Line| cx.config.identify(line, Some(cx.host));
    cx.link.start_log(&cx.config.settings, &identify)?;
    cx.link.share_texts(|identity| {
        identity.try_extend(cx.attempt.address.as_bytes())?;
        cx.config.write_startup_parameters(false, identity)
    });
    Ok(Step::Done)
}
