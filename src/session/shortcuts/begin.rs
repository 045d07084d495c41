//! The messages of a BEGIN that is not waited for.
//!
//! BEGIN is also bound to a named portal, which lasts only if the transaction does. The next command
//! is led by a Describe of that portal. If that fails, the server skips the command, so no statement
//! runs outside the transaction.

use std::ffi::CStr;

use super::syntax::{eat, is_among, is_plain, words};
use crate::protocol::frontend::{
    BindAndExecute, BindPortal, Bodyless, Close, Describe, Parse, Query, Request, Sink, Target,
};
use crate::session::CommandKind;
use crate::text::sql::Dialect;

const PORTAL: &CStr = c"oxipq_begin";

// PgBouncer 1.18 would keep its server for ever, since it still expects the ReadyForQuery of the
// skipped query. The end of a COPY makes it count anew.
const END_TRANSACTION: &CStr = c"ROLLBACK; COPY (SELECT WHERE false) TO STDOUT";
/// Leaves the server in a failed transaction, where it refuses statements until the caller ends it.
const FAIL_TRANSACTION: &CStr = c"COPY (SELECT WHERE false) TO STDOUT; \
    BEGIN; SELECT 'oxipq: a pipelined BEGIN has failed'::pg_catalog.int4";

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
    parse: Parse<'a>,
    is_simple: bool,
    is_start_transaction: bool,
}

impl<'a> Begin<'a> {
    /// Accepts only a text that is wholly one BEGIN, and that the server has no reason to refuse.
    pub(super) fn recognise(
        kind: CommandKind,
        text: &'a CStr,
        dialect: Dialect,
        is_primary: bool,
    ) -> Option<Self> {
        let words = &mut words(text.to_bytes(), dialect);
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
        let is_whole = !needs_mode && words.all(|word| word == b";") && is_plain(text.to_bytes());
        is_whole.then_some(Self {
            parse: Parse {
                statement: c"",
                query: text,
                types: &[],
            },
            is_simple: kind == CommandKind::Simple,
            is_start_transaction,
        })
    }

    /// What the server would answer.
    pub(super) fn tag(&self) -> &'static CStr {
        if self.is_start_transaction {
            c"START TRANSACTION"
        } else {
            c"BEGIN"
        }
    }
}

impl Request for Begin<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        self.parse.encode(sink);
        BindPortal(PORTAL).encode(sink);
        BindAndExecute {
            statement: c"",
            formats: &[],
            values: &[],
            result_format: 0,
        }
        .encode(sink);
        if self.is_simple {
            // A simple query leaves neither an unnamed statement nor an unnamed portal behind.
            (Close(Target::Portal, c""), Close(Target::Statement, c"")).encode(sink);
        }
        Bodyless::Sync.encode(sink);
    }
}

/// Leads the command after a BEGIN.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    /// The server has yet to confirm the BEGIN.
    pub(super) checks: bool,
}

impl Request for Guard {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        if self.checks {
            Describe(Target::Portal, PORTAL).encode(sink);
        }
        Close(Target::Portal, PORTAL).encode(sink);
        // If BEGIN's reply were the last that PgBouncer saw, it would take a slow first statement
        // for an idle transaction.
        if self.checks {
            Bodyless::Flush.encode(sink);
        }
    }
}

/// Puts the server where the caller thinks it is, after it has skipped a command behind the guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Recovery {
    /// The command brought no Sync, so the server is still skipping.
    needs_sync: bool,
    /// The command was a lone COMMIT or ROLLBACK.
    ends_transaction: bool,
}

impl Recovery {
    pub(super) fn after(kind: CommandKind, text: Option<&CStr>, dialect: Dialect) -> Self {
        let ends_transaction = text.is_some_and(|text| {
            let mut words = words(text.to_bytes(), dialect);
            words
                .next()
                .is_some_and(|word| is_among(word, "commit end rollback abort"))
                && words.all(|word| is_among(word, "work transaction ;"))
        });
        Self {
            needs_sync: matches!(kind, CommandKind::Simple | CommandKind::Call),
            ends_transaction,
        }
    }

    /// The body of the ReadyForQuery that ends it.
    pub(super) fn status(self) -> &'static [u8] {
        if self.ends_transaction { b"I" } else { b"E" }
    }
}

impl Request for Recovery {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        if self.needs_sync {
            Bodyless::Sync.encode(sink);
        }
        match self.ends_transaction {
            true => Query(END_TRANSACTION).encode(sink),
            false => Query(FAIL_TRANSACTION).encode(sink),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::shortcuts::syntax::tests::DIALECT;

    fn is_taken(text: &CStr, is_primary: bool) -> bool {
        Begin::recognise(CommandKind::Simple, text, DIALECT, is_primary).is_some()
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
