//! Reads the start of each reply ahead of the ordinary parser, which never sees what is taken here.

use super::Shortcuts;
use super::begin::{Stage, is_asynchronous};
use super::history::{Progress, Use};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::Reader;
use crate::result::Report;
use crate::session::dispatch::Flow;
use crate::session::fault::{Fatal, Fault};
use crate::session::{CommandKind, CommandPhase, Interruption, Pipeline, Session};

const UNDEFINED_STATEMENT: &[u8] = b"26000";
/// Also the code of "cached plan must not change result type".
const NOT_SUPPORTED: &[u8] = b"0A000";
/// The classes of error that a stale statement can cause. A cancel or a timeout is not among them.
const STALE_CLASSES: [&[u8]; 8] = [b"08", b"0A", b"22", b"23", b"26", b"3F", b"42", b"XX"];

#[derive(Debug, thiserror::Error)]
#[error("the connection was closed, because the transaction could not be started")]
struct NoTransaction;

/// What has to follow the filter.
#[derive(Debug, Default, PartialEq, Eq)]
pub(crate) enum Filtered {
    /// The ordinary parser may run.
    #[default]
    Clear,
    /// The next message must wait for the caller's next command.
    Held,
    /// Send these messages, and filter again.
    Retry(Vec<u8>),
    /// BEGIN has failed. Send a Sync, or [`super::FAIL_TRANSACTION`], or both, and filter again.
    Recover { syncs: bool, fails: bool },
    /// Close the connection. The error is the current result.
    Disconnect,
}

/// What a handler wants done with its message, and then by the link.
type Verdict = Result<(Flow, Filtered), Fault>;

const TAKE: Verdict = Ok((Flow::Continue, Filtered::Clear));
const PASS: Verdict = Ok((Flow::Defer, Filtered::Clear));

impl Session {
    pub(crate) fn filter(&mut self, inbox: &mut Inbox) -> Result<Filtered, Interruption> {
        let mut filtered = Filtered::Clear;
        let Some(mut shortcuts) = self.shortcuts.take() else {
            return Ok(filtered);
        };
        shortcuts.cache.retire(self.queue.len());
        let stopped = self.dispatch(inbox, |session, message| {
            let flow;
            (flow, filtered) = shortcuts.on_message(session, *message)?;
            Ok(flow)
        });
        self.shortcuts = Some(shortcuts);
        stopped.map(|_| filtered)
    }

    /// Tells the cache that the server has failed the current command.
    pub(in super::super) fn note_failure(&mut self) {
        if let Some(shortcuts) = &mut self.shortcuts
            && let Some(sent) = shortcuts.cache.history.front()
        {
            sent.has_failed = true;
        }
    }
}

/// The SQLSTATE of an error that the session survives. `None` without memory, too.
fn recoverable_code(message: Message<'_>) -> Option<[u8; 5]> {
    let report = Report::parse(&mut Reader::new(message.body)).ok()?;
    let code = report.sqlstate()?.to_bytes().try_into().ok();
    code.filter(|_| report.is_recoverable())
}

/// Handles a message between an error and its ReadyForQuery, when the retry is already on its way.
/// A result made here would leave the retry's reply to the next command.
fn before_retry(session: &mut Session, message: Message<'_>) -> Verdict {
    if message.tag != tag::ERROR_RESPONSE {
        return Err(Fatal::NotReadyAfterError.into());
    }
    let report = Report::parse(&mut Reader::new(message.body));
    if report.is_ok_and(|report| !report.is_recoverable()) {
        return PASS;
    }
    // The server failed while it delivered notifications, and will still run the retry.
    Ok((session.on_notice(message.body)?, Filtered::Clear))
}

fn on_asynchronous(session: &mut Session, message: Message<'_>) -> Verdict {
    let handled = session.on_async_message(message.tag, message.body);
    Ok((handled.unwrap_or(Ok(Flow::Defer))?, Filtered::Clear))
}

fn disconnect(session: &mut Session) -> Verdict {
    if session.builder.has_failed() {
        session.errors.push(NoTransaction);
    } else {
        _ = session.fail_connection(NoTransaction);
    }
    session.phase = CommandPhase::Ready;
    Ok((Flow::Stop, Filtered::Disconnect))
}

impl Shortcuts {
    fn on_message(&mut self, session: &mut Session, message: Message<'_>) -> Verdict {
        if self.begin.is_some() {
            return self.on_begin_reply(session, message);
        }
        let is_starting = |progress| progress != Progress::Bound && session.is_busy();
        let front = self.cache.history.front();
        let Some(sent) = front.filter(|sent| is_starting(sent.progress) && !sent.has_failed) else {
            return PASS;
        };
        if is_asynchronous(message.tag) {
            sent.is_noisy |= message.tag == tag::NOTICE_RESPONSE;
            return on_asynchronous(session, message);
        }
        let kind = session.queue.front();
        if message.tag == tag::READY_FOR_QUERY {
            let number = sent.number;
            if std::mem::take(&mut self.is_retrying) {
                return TAKE;
            } else if kind == Some(CommandKind::Sync) && message.body == b"I" {
                self.cache.settle(number);
            } else if kind != Some(CommandKind::Sync) && session.pipeline != Pipeline::Off {
                // The end of a COPY adds a Sync, after which replies no longer match commands.
                self.cache.give_up();
            }
            return PASS;
        }
        if self.is_retrying {
            return before_retry(session, message);
        }
        sent.progress = Progress::Answered;
        match (kind, message.tag) {
            (Some(CommandKind::Extended), tag::CLOSE_COMPLETE | tag::PARSE_COMPLETE) => {
                Reader::new(message.body).finish()?;
                return TAKE;
            }
            (_, tag::BIND_COMPLETE) => sent.progress = Progress::Bound,
            (_, tag::ERROR_RESPONSE) => {
                if let Some((_, usage @ (Use::Prepare | Use::Reuse))) = sent.statement {
                    return self.on_bind_error(usage, message);
                }
            }
            // No server sends this before BindComplete, so nothing in the reply can be trusted.
            (Some(CommandKind::Extended), _) => sent.has_failed = true,
            _ => {}
        }
        PASS
    }

    /// Handles an error that came before a cached statement could run.
    fn on_bind_error(&mut self, usage: Use, message: Message<'_>) -> Verdict {
        let Some(code) = recoverable_code(message) else {
            return PASS;
        };
        match (code.as_slice(), usage) {
            // Either shows a pooler: one that drops statements, or one that keeps stale ones.
            (UNDEFINED_STATEMENT, _) | (NOT_SUPPORTED, Use::Prepare) => self.cache.give_up(),
            // Another session has changed the schema, so more statements may be stale.
            (NOT_SUPPORTED, _) => self.cache.clear(),
            _ => {}
        }
        if STALE_CLASSES.iter().any(|class| code.starts_with(class))
            && let Some(request) = self.cache.take_retry()
        {
            self.is_retrying = true;
            return Ok((Flow::Stop, Filtered::Retry(request)));
        }
        PASS
    }

    fn on_begin_reply(&mut self, session: &mut Session, message: Message<'_>) -> Verdict {
        let Some(begin) = &mut self.begin else {
            return PASS;
        };
        match (begin.stage, message.tag) {
            // The ordinary parser would go on from ReadyForQuery into the real reply.
            (Stage::Answering, tag::READY_FOR_QUERY) if session.is_busy() => {
                session.on_ready_for_query(&mut Reader::new(message.body))?;
                begin.stage = Stage::Unconfirmed;
                self.cache.retire(session.queue.len());
                TAKE
            }
            (Stage::Answering, tag::READY_FOR_QUERY) => Ok((Flow::Defer, Filtered::Held)),
            (Stage::Answering, _) => {
                if let Some(sent) = self.cache.history.front() {
                    sent.progress = Progress::Answered;
                }
                PASS
            }
            (_, tag) if is_asynchronous(tag) => on_asynchronous(session, message),
            (Stage::Unconfirmed, tag) if begin.expected.first() == Some(&tag) => {
                begin.expected.split_off_first();
                self.begin.take_if(|begin| begin.expected.is_empty());
                TAKE
            }
            (Stage::Unconfirmed, _) if !session.is_busy() => Ok((Flow::Defer, Filtered::Held)),
            (Stage::Unconfirmed, tag::ERROR_RESPONSE) => {
                let can_recover =
                    session.pipeline == Pipeline::Off && recoverable_code(message).is_some();
                Reader::read_all(message.body, |fields| session.on_error(fields))?;
                if !can_recover {
                    return disconnect(session);
                }
                let (syncs, fails) = (!begin.is_synced, !begin.is_ended);
                begin.stage = Stage::Recovering(1 + u8::from(fails));
                Ok((Flow::Stop, Filtered::Recover { syncs, fails }))
            }
            (Stage::Unconfirmed, _) => disconnect(session),
            (Stage::Recovering(1), tag::READY_FOR_QUERY) => {
                if !(begin.is_ended || message.body == b"E") {
                    return disconnect(session);
                }
                self.begin = None;
                if !session.is_calling() {
                    session.phase = CommandPhase::Ready;
                }
                PASS
            }
            (Stage::Recovering(left), tag::READY_FOR_QUERY) => {
                begin.stage = Stage::Recovering(left - 1);
                TAKE
            }
            (Stage::Recovering(_), _) => TAKE,
        }
    }
}
