//! A BEGIN that is not waited for.
//!
//! It is sent in the extended protocol with no Sync. If it fails, the server skips whatever follows
//! up to the next Sync, so no statement runs outside the transaction.

use std::ffi::CStr;
use std::iter;

use super::request::Shape;
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::{BindAndExecute, Bodyless, Close, Parse, Query, Request, Target};
use crate::text::sql::{Dialect, Kind, tokens};

/// Leaves the server in a failed transaction, where it refuses statements until the caller ends it.
pub(crate) const FAIL_TRANSACTION: Query<'_> =
    Query(c"BEGIN; SELECT 'oxipq: a pipelined BEGIN has failed'::pg_catalog.int4");

/// The modes of a transaction, and whether a standby accepts each.
const MODES: [(&str, bool); 8] = [
    ("isolation level serializable", false),
    ("isolation level repeatable read", true),
    ("isolation level read committed", true),
    ("isolation level read uncommitted", true),
    ("read write", false),
    ("read only", true),
    ("deferrable", true),
    ("not deferrable", true),
];

pub(crate) struct Begin<'a> {
    text: &'a CStr,
    is_simple: bool,
    is_start_transaction: bool,
}

/// Advances `words` past `phrase`, if they begin with it.
fn eat<'a>(words: &mut (impl Iterator<Item = &'a [u8]> + Clone), phrase: &str) -> bool {
    let mut rest = words.clone();
    let is_there = (phrase.split(' ')).all(|word| rest.next().is_some_and(|w| is_among(w, word)));
    if is_there {
        *words = rest;
    }
    is_there
}

fn words(text: &CStr, dialect: Dialect) -> impl Iterator<Item = &[u8]> + Clone {
    tokens(text.to_bytes(), dialect)
        .filter(|token| token.is_unterminated || !matches!(token.kind, Kind::Blank | Kind::Comment))
        .map(|token| token.text)
}

/// Whether `text` is one of the `words`, which have blanks between them.
fn is_among(text: &[u8], words: &str) -> bool {
    (words.split(' ')).any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

impl<'a> Begin<'a> {
    /// Accepts only a text that is wholly one BEGIN, and that the server has no reason to refuse.
    pub(super) fn recognise(shape: Shape<'a>, dialect: Dialect, is_primary: bool) -> Option<Self> {
        let (text, is_simple) = match shape {
            Shape::Simple(Query(text)) => (text, true),
            Shape::Parameters(parse, bind) if bind.values.is_empty() => (parse.query, false),
            _ => return None,
        };
        let words = &mut words(text, dialect);
        let is_start_transaction = eat(words, "start transaction");
        if !is_start_transaction {
            eat(words, "begin").then_some(())?;
            _ = eat(words, "work") || eat(words, "transaction");
        }
        let mut needs_mode = false;
        while let Some((_, suits_standby)) = MODES.iter().find(|(mode, _)| eat(words, mode)) {
            (*suits_standby || is_primary).then_some(())?;
            needs_mode = eat(words, ",");
        }
        // A comment in a bad encoding is an error.
        let is_whole = !needs_mode && words.all(|word| word == b";") && text.to_bytes().is_ascii();
        is_whole.then_some(Self {
            text,
            is_simple,
            is_start_transaction,
        })
    }

    /// The Flush makes the server answer at once, which wakes a caller that waits for the socket.
    pub(crate) fn messages(&self) -> impl Request {
        let parse = Parse {
            statement: c"",
            query: self.text,
            types: &[],
        };
        let execute = BindAndExecute {
            statement: c"",
            formats: &[],
            values: &[],
            result_format: 0,
        };
        // A simple query leaves neither an unnamed statement nor an unnamed portal behind.
        let closes = (Close(Target::Portal, c""), Close(Target::Statement, c""));
        let closes = self.is_simple.then_some(closes);
        ((parse, execute), (closes, Bodyless::Flush))
    }

    /// The CommandComplete and ReadyForQuery that the caller's own command would have got.
    pub(crate) fn stand_in_reply(&self) -> &'static [u8] {
        if self.is_start_transaction {
            b"C\0\0\0\x16START TRANSACTION\0Z\0\0\0\x05T"
        } else {
            b"C\0\0\0\x0aBEGIN\0Z\0\0\0\x05T"
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// The caller has yet to take the stand-in reply.
    Answering,
    Unconfirmed,
    /// BEGIN has failed. The caller's command ends with the last of this many ReadyForQuery.
    Recovering(u8),
}

pub(super) struct PendingBegin {
    pub(super) stage: Stage,
    /// The types of the real reply's messages that are still to come.
    pub(super) expected: &'static [u8],
    /// The next command only ends the transaction.
    pub(super) is_ended: bool,
    /// A Sync has been sent since. If BEGIN fails, the server skips commands only up to there.
    pub(super) is_synced: bool,
}

impl PendingBegin {
    pub(super) fn new(begin: &Begin<'_>) -> Self {
        const REPLY: &[u8] = &[
            tag::PARSE_COMPLETE,
            tag::BIND_COMPLETE,
            tag::NO_DATA,
            tag::COMMAND_COMPLETE,
            tag::CLOSE_COMPLETE,
            tag::CLOSE_COMPLETE,
        ];
        let unsent_closes = if begin.is_simple { 0 } else { 2 };
        Self {
            stage: Stage::Answering,
            expected: REPLY.split_at(REPLY.len() - unsent_closes).0,
            is_ended: false,
            is_synced: false,
        }
    }

    /// Notes a command that was sent behind the BEGIN.
    pub(super) fn follow_with(&mut self, shape: Shape<'_>, adds_sync: bool, dialect: Dialect) {
        self.is_synced |= adds_sync || matches!(shape, Shape::Sync);
        self.is_ended = match shape {
            Shape::Simple(Query(text)) | Shape::Parameters(Parse { query: text, .. }, _) => {
                let mut words = words(text, dialect);
                (words.next()).is_some_and(|word| is_among(word, "commit end rollback abort"))
                    && words.all(|word| is_among(word, "work transaction ;"))
            }
            _ => false,
        };
    }

    /// Looks ahead for the outcome, without parsing. `None` if it has not all arrived.
    pub(super) fn has_succeeded(&self, unparsed: &[u8]) -> Option<bool> {
        let messages = iter::successors(Message::first(unparsed), |last| {
            Message::first(last.following)
        });
        let mut tags = (messages.map(|message| message.tag)).filter(|&tag| !is_asynchronous(tag));
        for &expected in self.expected {
            if tags.next()? != expected {
                return Some(false);
            }
        }
        Some(true)
    }
}

pub(super) fn is_asynchronous(tag: u8) -> bool {
    matches!(
        tag,
        tag::NOTICE_RESPONSE | tag::NOTIFICATION_RESPONSE | tag::PARAMETER_STATUS
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::encoding::Encoding;

    const DIALECT: Dialect = Dialect {
        encoding: Encoding::UTF8,
        standard_conforming_strings: true,
    };

    fn is_taken(text: &CStr, is_primary: bool) -> bool {
        Begin::recognise(Shape::Simple(Query(text)), DIALECT, is_primary).is_some()
    }

    #[test]
    fn only_a_whole_valid_begin_is_taken() {
        for text in [
            c"BEGIN",
            c" begin work ; -- done",
            c"/* app:shop */ START TRANSACTION READ ONLY, NOT DEFERRABLE;;",
            c"BEGIN TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY",
        ] {
            assert!(is_taken(text, false), "{text:?}");
        }
        for text in [
            c"",
            c"START",
            c"BEGIN; SELECT 1",
            c"BEGIN; BEGIN",
            c"BEGIN READ",
            c"BEGIN READ ONLY,",
            c"BEGIN, READ ONLY",
            c"BEGIN WORK TRANSACTION",
            c"\"BEGIN\"",
            c"BEGIN /* open",
            c"BEGIN -- \xff",
        ] {
            assert!(!is_taken(text, true), "{text:?}");
        }
    }

    #[test]
    fn what_a_standby_refuses_is_taken_only_on_a_primary() {
        for text in [c"BEGIN READ WRITE", c"BEGIN ISOLATION LEVEL SERIALIZABLE"] {
            assert!(is_taken(text, true) && !is_taken(text, false), "{text:?}");
        }
    }
}
