//! What a text of SQL means to the statement cache.

use crate::text::sql::{Dialect, Kind, Token, tokens};

/// Ordered by how much the cache has to do about it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Class {
    /// A query or DML that means the same whenever it is parsed.
    Cacheable,
    #[default]
    Neutral,
    /// May end a transaction or go back to a savepoint, and so undo a change.
    Undo,
    /// May drop prepared statements, or change what a text means. Anything unknown is this.
    Change,
}

const QUERIES: &str = "select insert update delete merge values table with";
const UNDOING: &str = "commit end rollback abort";
const NEUTRAL: &str = "begin start savepoint release show copy declare fetch move close listen \
                       unlisten notify lock truncate execute vacuum analyze checkpoint";
/// Programs set these in every transaction, and the parser ignores them.
const NEUTRAL_SETTINGS: &str = "transaction constraints application_name statement_timeout \
                                lock_timeout idle_in_transaction_session_timeout \
                                transaction_timeout synchronous_commit work_mem";
/// The server cuts a longer name short, with a notice, when it parses.
const LONGEST_IDENTIFIER: usize = 63;

/// The tokens of `text` without its blanks and comments. An unterminated comment stays.
pub(super) fn significant(
    text: &[u8],
    dialect: Dialect,
) -> impl Iterator<Item = Token<'_>> + Clone {
    tokens(text, dialect)
        .filter(|token| token.is_unterminated || !matches!(token.kind, Kind::Blank | Kind::Comment))
}

/// Whether `text` is one of the `words`, which have blanks between them.
pub(super) fn is_among(text: &[u8], words: &str) -> bool {
    (words.split(' ')).any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// The highest class among the statements of `text`.
pub(super) fn classify(text: &[u8], dialect: Dialect) -> Class {
    let mut tokens = significant(text, dialect);
    let mut highest = None;
    while let Some(first) = tokens.find(|token| !matches!(token.text, b";" | b"(")) {
        let mut class = match first.text {
            word if is_among(word, QUERIES) => Class::Cacheable,
            word if is_among(word, UNDOING) => Class::Undo,
            word if is_among(word, NEUTRAL) => Class::Neutral,
            word if is_among(word, "set reset") && sets_neutral(tokens.clone()) => Class::Neutral,
            _ => return Class::Change,
        };
        let mut previous = first;
        while let Some(token) = tokens.next().filter(|token| token.text != b";") {
            let is = |word: &[u8]| token.text.eq_ignore_ascii_case(word);
            match token.kind {
                // SELECT INTO creates a table.
                Kind::Word if is(b"into") && !is_among(previous.text, "insert merge") => {
                    return Class::Change;
                }
                Kind::Word if is(b"set_config") && !configures_neutral(tokens.clone()) => {
                    return Class::Change;
                }
                _ if class == Class::Cacheable && !is_timeless(token) => class = Class::Neutral,
                _ => {}
            }
            previous = token;
        }
        highest = highest.max(Some(class));
    }
    highest.unwrap_or_default()
}

/// Judges what follows SET or RESET. A name with a dot is an application's own.
fn sets_neutral<'a>(tokens: impl Iterator<Item = Token<'a>>) -> bool {
    let mut rest = tokens.skip_while(|token| is_among(token.text, "local session"));
    rest.next().is_some_and(|name| {
        is_among(name.text, NEUTRAL_SETTINGS) || rest.next().is_some_and(|next| next.text == b".")
    })
}

/// Judges what follows `set_config`.
fn configures_neutral<'a>(mut tokens: impl Iterator<Item = Token<'a>>) -> bool {
    match tokens.nth(1).map(|name| name.text) {
        Some([b'\'', name @ .., b'\'']) => is_among(name, NEUTRAL_SETTINGS) || name.contains(&b'.'),
        _ => false,
    }
}

/// Whether parsing `token` gives the same whatever the time and the session's settings.
fn is_timeless(token: Token<'_>) -> bool {
    match token.kind {
        Kind::String => is_timeless_string(token.text),
        Kind::Word | Kind::QuotedIdentifier => token.text.len() <= LONGEST_IDENTIFIER,
        _ => true,
    }
}

/// Only the server knows a literal's type, so any that could be a date or a time counts as one.
fn is_timeless_string(literal: &[u8]) -> bool {
    // An escape or a continuation on another line could spell anything.
    let is_plain = matches!(literal, [b'\'' | b'$', ..])
        && !literal.iter().any(|byte| b"\\\n\r".contains(byte));
    let mut words = literal.split(|byte| !byte.is_ascii_alphabetic());
    let mut numbers = (literal.split(|byte| !byte.is_ascii_digit())).filter(|run| !run.is_empty());
    // An array's or a row's quotes may split a word, as in `("no"w)`.
    let has_split_word = (literal.windows(3)).any(|three| {
        matches!(three, [before, b'"', after] if before.is_ascii_alphabetic() && after.is_ascii_alphabetic())
    });
    is_plain
        && !has_split_word
        && !words.any(|word| is_among(word, "now today tomorrow yesterday"))
        && numbers.next().is_none_or(|first| first.len() < 4)
        && numbers.next().is_none()
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::text::encoding::Encoding;

    pub(in super::super) const DIALECT: Dialect = Dialect {
        encoding: Encoding::UTF8,
        standard_conforming_strings: true,
    };

    #[track_caller]
    fn assert_class(class: Class, texts: &[&str]) {
        for text in texts {
            assert_eq!(classify(text.as_bytes(), DIALECT), class, "{text}");
        }
    }

    #[test]
    fn queries_and_dml_are_cacheable() {
        let texts = [
            "SELECT 1;",
            "/* drop; */ (select 'known', '', 'a; drop') -- 'now'",
            "WITH x AS (INSERT INTO t VALUES (now(), interval '30 days') RETURNING *) TABLE x",
            "MERGE INTO t USING u ON true WHEN MATCHED THEN UPDATE SET \"now\" = 'snow'",
            "SELECT set_config('app.user', $1, true), pg_catalog.set_config('work_mem', $2, true)",
        ];
        assert_class(Class::Cacheable, &texts);
    }

    #[test]
    fn a_literal_that_could_be_a_date_is_not_cacheable() {
        let texts = [
            "SELECT ' NOW '::timestamptz",
            "SELECT '[today,infinity)'::daterange",
            "SELECT $x$tomorrow$x$::date",
            "SELECT 'no'\n'w'::date",
            "SELECT '(\"no\"w)'::dated",
            r"SELECT E'\x6eow'::date",
            "SELECT U&'!006eow' UESCAPE '!'",
            "SELECT '1/2/03'::date",
            "SELECT '20200102'::timestamptz",
            "SELECT '4:05'::timetz",
        ];
        assert_class(Class::Neutral, &texts);
    }

    #[test]
    fn other_statements_are_told_apart() {
        let long_name = format!("SELECT 1 AS {}", "n".repeat(64));
        let neutral = [
            "",
            "BEGIN; SELECT 1",
            "SET LOCAL app.user = 1",
            "set statement_timeout to 5",
            &long_name,
        ];
        assert_class(Class::Neutral, &neutral);
        assert_class(Class::Undo, &["SELECT 1; COMMIT", "rollback to a"]);
        let changes = [
            "SELECT 1; ALTER TABLE t ADD c int",
            "DISCARD ALL",
            "DEALLOCATE ALL",
            "SET search_path = a",
            "SET SESSION AUTHORIZATION a",
            "RESET ALL",
            "SELECT 1 INTO t",
            "SELECT set_config('search_path', 'a.b', true)",
            "SELECT set_config($1, $2, true)",
            "PREPARE TRANSACTION 'a'",
            "DO $$ $$",
        ];
        assert_class(Class::Change, &changes);
    }
}
