//! `OXIPQ_FAILOVER`: asks whether a session still meets its `target_session_attrs`.
//!
//! The reported parameters cannot tell, since the program's own SET changes them too.

use std::ffi::CStr;

use crate::conninfo::TargetSession;
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::{BindAndExecute, Bodyless, Close, Parse, Request, Sink, Target};
use crate::session::queue::{Hidden, Origin};
use crate::session::{CommandKind, Sent, Session, Transaction};
use crate::text::sql::{self, Kind};

/// The unnamed statement is the program's.
const STATEMENT: &CStr = c"oxipq_target";
/// No SET changes `reset_val`.
const QUERY: &CStr = c"SELECT pg_catalog.pg_is_in_recovery(), reset_val::pg_catalog.bool \
    FROM pg_catalog.pg_settings WHERE name OPERATOR(pg_catalog.=) 'default_transaction_read_only'";

/// Why the server may have changed its kind.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    ParameterChanged,
    /// Poolers, and servers before version 14, report no change.
    WriteRefused,
}

pub(crate) struct TargetQuery;

impl Request for TargetQuery {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        const CLOSE: Close<'_> = Close(Target::Statement, STATEMENT);
        const PARSE: Parse<'_> = Parse {
            statement: STATEMENT,
            query: QUERY,
            types: &[],
        };
        const RUN: BindAndExecute<'_> = BindAndExecute {
            statement: STATEMENT,
            formats: &[],
            values: &[],
            result_format: 0,
        };
        // An earlier query that failed has left its statement behind.
        const { &(((CLOSE, PARSE), RUN), (CLOSE, Bodyless::Sync)) }.encode(sink);
    }
}

impl Session {
    /// Whether to ask the server before `command` is sent. Forgets a doubt that needs no asking.
    pub(crate) fn must_ask_target(&mut self, target: TargetSession, command: &Sent<'_>) -> bool {
        let wants_writes = matches!(target, TargetSession::ReadWrite | TargetSession::Primary);
        let is_refusal_odd = wants_writes && self.server.doubt == Some(Doubt::WriteRefused);
        if !is_refusal_odd && self.server.may_meet(target) {
            self.server.doubt = None;
            return false;
        }
        self.is_between_commands()
            && self.server.transaction == Transaction::None
            && !self.is_clean_up(command)
    }

    /// Drivers send these before they return from a command that has succeeded.
    fn is_clean_up(&self, command: &Sent<'_>) -> bool {
        let mut tokens = sql::tokens(command.text.unwrap_or_default(), self.server.dialect());
        let first = tokens.find(|token| !matches!(token.kind, Kind::Blank | Kind::Comment));
        matches!(
            command.kind,
            CommandKind::Close | CommandKind::Describe | CommandKind::Sync
        ) || first.is_some_and(|word| word.text.eq_ignore_ascii_case(b"DEALLOCATE"))
    }

    /// Records that the [`TargetQuery`] was sent. The queue must have room.
    pub(crate) fn queue_target_query(&mut self) {
        self.queue_hidden(Hidden::Target, CommandKind::Sync);
    }

    /// Looks ahead for the answer to the last [`TargetQuery`]. `None` if it has not arrived. A server
    /// that cannot say keeps its session.
    pub(crate) fn meets_target(&self, target: TargetSession, unparsed: &[u8]) -> Option<bool> {
        let entries = self.queue.hidden_entries();
        let queries = entries.filter(|(_, entry)| entry.origin == Origin::Hidden(Hidden::Target));
        let Some((number, _)) = queries.last() else {
            return Some(true);
        };
        let mut earlier = self.queue.hidden_syncs(number);
        for message in Message::all(unparsed) {
            match (message.tag, earlier, message.body) {
                (tag::READY_FOR_QUERY, 0, _) => return Some(true),
                (tag::READY_FOR_QUERY, ..) => earlier -= 1,
                // The parser may take this row before the rest has arrived.
                (tag::DATA_ROW, 0, &[0, 2, 0, 0, 0, 1, standby, 0, 0, 0, 1, read_only])
                    if !target.accepts(standby == b't', read_only == b't') =>
                {
                    return Some(false);
                }
                _ => {}
            }
        }
        None
    }
}
