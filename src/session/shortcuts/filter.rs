//! Reads the start of each reply ahead of the ordinary parser, which never sees what is taken here.

use super::Shortcuts;
use super::begin::{Stage, is_asynchronous};
use crate::protocol::backend::{Message, tag};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::Reader;
use crate::result::Report;
use crate::session::dispatch::Flow;
use crate::session::fault::Fault;
use crate::session::{CommandPhase, Interruption, Pipeline, Session};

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
        let stopped = self.dispatch(inbox, |session, message| {
            let flow;
            (flow, filtered) = shortcuts.on_message(session, *message)?;
            Ok(flow)
        });
        self.shortcuts = Some(shortcuts);
        stopped.map(|_| filtered)
    }
}

/// The SQLSTATE of an error that the session survives. `None` without memory, too.
fn recoverable_code(message: Message<'_>) -> Option<[u8; 5]> {
    let report = Report::parse(&mut Reader::new(message.body)).ok()?;
    let code = report.sqlstate()?.to_bytes().try_into().ok();
    code.filter(|_| report.is_recoverable())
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
        let Some(begin) = &mut self.begin else {
            return PASS;
        };
        match (begin.stage, message.tag) {
            // The ordinary parser would go on from ReadyForQuery into the real reply.
            (Stage::Answering, tag::READY_FOR_QUERY) if session.is_busy() => {
                session.on_ready_for_query(&mut Reader::new(message.body))?;
                begin.stage = Stage::Unconfirmed;
                TAKE
            }
            (Stage::Answering, tag::READY_FOR_QUERY) => Ok((Flow::Defer, Filtered::Held)),
            (Stage::Answering, _) => PASS,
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
