//! What the log knows of one command: a run of requests on the wire, and their replies.

use std::ops::Range;

use super::statements::{LONGEST_NAME, LONGEST_TEXT, Statement, Statements, short_name};
use super::stopwatch::Stamp;
use crate::log::Line;
use crate::protocol::backend::tag;
use crate::protocol::exchange::request;
use crate::protocol::frontend::Target;
use crate::protocol::scanner::Scanned;
use crate::result::CommandTag;
use crate::sys::memory::Arc;
use crate::text::sql::Dialect;

pub(super) type Sqlstate = [u8; 5];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Simple,
    Prepare,
    Execute,
    Describe,
    Close,
    Function,
    Sync,
}

impl Kind {
    /// The kind of a command that begins with this request.
    pub(super) fn of(tag: u8) -> Option<Self> {
        Some(match tag {
            request::QUERY => Self::Simple,
            request::PARSE => Self::Prepare,
            request::BIND => Self::Execute,
            request::DESCRIBE => Self::Describe,
            request::CLOSE => Self::Close,
            request::FUNCTION_CALL => Self::Function,
            request::SYNC => Self::Sync,
            _ => return None,
        })
    }

    fn name(self) -> &'static [u8] {
        match self {
            Self::Simple => b"simple",
            Self::Prepare => b"prepare",
            Self::Execute => b"execute",
            Self::Describe => b"describe",
            Self::Close => b"close",
            Self::Function => b"function",
            Self::Sync => b"sync",
        }
    }
}

/// How much of a request's body holds its statement's name and text.
pub(super) fn wanted_of_request(tag: u8) -> usize {
    match tag {
        request::QUERY | request::PARSE => LONGEST_TEXT,
        request::BIND | request::DESCRIBE | request::CLOSE => 1 + LONGEST_NAME,
        _ => 0,
    }
}

/// Enough for a command tag, a parameter that we follow, or the SQLSTATE of an error.
pub(super) fn wanted_of_reply(tag: u8) -> usize {
    match tag {
        tag::COMMAND_COMPLETE | tag::ERROR_RESPONSE | tag::PARAMETER_STATUS => 128,
        _ => 0,
    }
}

fn statement_in(request: Scanned<'_>) -> Option<Arc<Statement>> {
    const STATEMENT: u8 = Target::Statement as u8;
    match (request.tag, request.head) {
        (request::QUERY, text) => Statement::new(b"", Some(text)),
        (request::PARSE, name) => Statement::new(name, name.splitn(2, |&byte| byte == 0).nth(1)),
        (request::BIND, [0, name @ ..])
        | (request::DESCRIBE | request::CLOSE, [STATEMENT, name @ ..]) => {
            Statement::new(name, None)
        }
        _ => None,
    }
}

pub(super) fn sqlstate_in(error: &[u8]) -> Option<Sqlstate> {
    let mut fields = error.split(|&byte| byte == 0);
    fields.find_map(|field| field.strip_prefix(b"C")?.try_into().ok())
}

#[derive(Debug)]
pub(super) struct Command {
    kind: Kind,
    statement: Option<Arc<Statement>>,
    /// How the server read the text. It is known once the reply begins.
    dialect: Option<Dialect>,
    /// The type of its last request so far.
    last_request: u8,
    /// The numbers of its requests: see [`crate::protocol::exchange::Exchange::answered`].
    pub(super) requests: Range<u64>,
    /// How many earlier commands were unanswered when it was sent.
    ahead: usize,
    pub(super) sent: Stamp,
    pub(super) first_byte: Option<Stamp>,
    /// When its reply was complete, and how many bytes the connection had received with that.
    pub(super) end: Option<(Stamp, u64)>,
    pub(super) bytes_sent: u64,
    bytes_received: u64,
    /// Those of its statements that have completed.
    rows: u64,
    /// Those that the current statement has returned.
    rows_so_far: u64,
    has_run: bool,
    sqlstate: Option<Sqlstate>,
}

impl Command {
    /// `number` is that of the first request, which is then [added](Self::add).
    pub(super) fn new(
        kind: Kind,
        request: Scanned<'_>,
        number: u64,
        ahead: usize,
        sent: Stamp,
    ) -> Self {
        Self {
            kind,
            statement: statement_in(request),
            dialect: None,
            last_request: request.tag,
            requests: number..number,
            ahead,
            sent,
            first_byte: None,
            end: None,
            bytes_sent: 0,
            bytes_received: 0,
            rows: 0,
            rows_so_far: 0,
            has_run: kind == Kind::Sync,
            sqlstate: None,
        }
    }

    /// Whether `request` is a further part of this command. A Sync is, because the commit runs then.
    pub(super) fn goes_on_with(&self, request: Scanned<'_>) -> bool {
        use request::*;
        match (self.last_request, request.tag, request.head) {
            (PARSE, BIND, [0, name @ ..]) => {
                (self.statement.as_ref()).is_some_and(|own| own.name == short_name(name))
            }
            (BIND, DESCRIBE, _) | (BIND | DESCRIBE, EXECUTE, _) => true,
            (QUERY | FUNCTION_CALL | SYNC, ..) => false,
            (_, tag, _) => tag == SYNC && self.end.is_none(),
        }
    }

    /// `expected` is how many requests the server now has to answer, since the connection began.
    pub(super) fn add(&mut self, request: Scanned<'_>, expected: u64) {
        if request.tag == request::BIND {
            self.kind = Kind::Execute;
        }
        self.last_request = request.tag;
        self.requests.end = expected;
        self.bytes_sent += request.len as u64;
    }

    pub(super) fn on_reply(
        &mut self,
        reply: Scanned<'_>,
        statements: &mut Statements,
        dialect: Dialect,
    ) {
        if self.dialect.is_none() {
            self.find_text(statements, dialect);
        }
        self.bytes_received += reply.len as u64;
        self.has_run |= reply.tag != tag::READY_FOR_QUERY;
        match (reply.tag, &self.statement) {
            (tag::DATA_ROW | tag::COPY_DATA, _) => self.rows_so_far += 1,
            (tag::COMMAND_COMPLETE, _) => self.on_complete(reply.head, statements),
            (tag::ERROR_RESPONSE, _) => self.sqlstate = sqlstate_in(reply.head),
            (tag::PARSE_COMPLETE, Some(own)) => statements.insert(own.clone(), dialect),
            (tag::CLOSE_COMPLETE, Some(own)) => statements.remove(&own.name),
            // The server ignores the Sync that it has, and the COPY ends with another.
            (tag::COPY_IN_RESPONSE, _) if self.last_request == request::SYNC => {
                self.last_request = request::EXECUTE;
            }
            _ => {}
        }
    }

    fn on_complete(&mut self, text: &[u8], statements: &mut Statements) {
        let mut tag = CommandTag::EMPTY;
        tag.set(text);
        let count = (tag.row_count().ok()).and_then(|count| count.to_str().ok()?.parse().ok());
        self.rows = self.rows.saturating_add(count.unwrap_or(self.rows_so_far));
        self.rows_so_far = 0;
        if tag.as_c_str() == c"PREPARE" {
            // SQL may have given a name that we know to another text.
            *statements = Statements::default();
        }
    }

    /// Settles the text and its dialect, as of the time when the server gets to the command.
    pub(super) fn find_text(&mut self, statements: &Statements, dialect: Dialect) {
        let named = self.statement.as_ref().filter(|own| own.text.is_none());
        if let Some((prepared, dialect)) = named.and_then(|own| statements.find(&own.name)) {
            (self.statement, self.dialect) = (Some(prepared), Some(dialect));
        }
        self.dialect.get_or_insert(dialect);
    }

    /// The fields of a `slow` event, for a command that is over `now`.
    pub(super) fn write_fields(&self, line: &mut Line, now: Stamp) {
        let last_byte = self.end.map_or(now, |(stamp, _)| stamp);
        let first_byte = self.first_byte.unwrap_or(last_byte);
        let waited = |from: Stamp, to: Stamp| to.waited.saturating_sub(from.waited);
        let total = now.time - self.sent.time;
        let outcome: &[u8] = match (self.sqlstate, self.end, self.has_run) {
            (Some(_), ..) => b"error",
            (None, None, _) => b"unanswered",
            (None, Some(_), true) => b"ok",
            (None, Some(_), false) => b"skipped",
        };
        line.text("kind", self.kind.name()).text("outcome", outcome);
        if let Some(sqlstate) = &self.sqlstate {
            line.text("sqlstate", sqlstate);
        }
        line.duration("total_ms", total)
            .duration("wait_ms", waited(self.sent, first_byte))
            .duration("transfer_ms", waited(first_byte, last_byte))
            .duration(
                "application_ms",
                total.saturating_sub(waited(self.sent, last_byte)),
            )
            .number("rows", self.rows.saturating_add(self.rows_so_far))
            .number("bytes_sent", self.bytes_sent)
            .number("bytes_received", self.bytes_received)
            .number("ahead", self.ahead);
        self.write_statement(line);
    }

    pub(super) fn write_statement(&self, line: &mut Line) {
        let (Some(statement), Some(dialect)) = (&self.statement, self.dialect) else {
            return;
        };
        if !statement.name.is_empty() {
            line.text("statement", &statement.name);
        }
        if let Some(text) = &statement.text {
            line.query(text, dialect, statement.is_truncated);
        }
    }
}
