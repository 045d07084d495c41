//! Recognises the statements that make, use or drop a savepoint or a prepared statement.

use std::iter;

use crate::session::queue::LONGEST_NAME;
use crate::text::sql::{Dialect, Kind, tokens};

/// The key words that are no names without quotes.
const RESERVED: &str = "all analyse analyze and any array as asc asymmetric authorization binary \
    both case cast check collate collation column concurrently constraint create cross \
    current_catalog current_date current_role current_schema current_time current_timestamp \
    current_user default deferrable desc distinct do else end except false fetch for foreign freeze \
    from full grant group having ilike in initially inner intersect into is isnull join lateral \
    leading left like limit localtime localtimestamp natural not notnull null offset on only or \
    order outer overlaps placing primary references returning right select session_user similar \
    some symmetric system_user table tablesample then to trailing true union unique user using \
    variadic verbose when where window with";

/// The tokens of `text`, without its blanks and comments.
pub(super) fn words(text: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> + Clone {
    tokens(text, dialect)
        .filter(|token| token.is_unterminated || !matches!(token.kind, Kind::Blank | Kind::Comment))
        .map(|token| token.text)
}

/// Advances `words` past `phrase`, if they begin with it.
pub(super) fn eat<'a>(words: &mut (impl Iterator<Item = &'a [u8]> + Clone), phrase: &str) -> bool {
    let mut rest = words.clone();
    let is_there = phrase
        .split(' ')
        .all(|word| rest.next().is_some_and(|w| is_among(w, word)));
    if is_there {
        *words = rest;
    }
    is_there
}

/// Whether `text` is one of the `words`, which have blanks between them.
pub(super) fn is_among(text: &[u8], words: &str) -> bool {
    words
        .split(' ')
        .any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}

/// Whether every server accepts each byte of `text`. A comment in a bad encoding is an error, and so
/// is a vertical tab before PostgreSQL 17.
pub(super) fn is_plain(text: &[u8]) -> bool {
    text.is_ascii() && !text.contains(&0x0b)
}

/// A name as the server compares it. Only ASCII is the same in every encoding.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Name([u8; LONGEST_NAME]);

impl Name {
    pub(super) const UNNAMED: Self = Self([0; LONGEST_NAME]);

    /// The name of a statement in a message.
    pub(super) fn new(bytes: &[u8]) -> Option<Self> {
        let mut name = Self::UNNAMED;
        iter::zip(&mut name.0, bytes).for_each(|(to, from)| *to = *from);
        name.0.is_ascii().then_some(name)
    }

    /// An identifier that the server takes with no error and no notice.
    fn of_word(word: &[u8]) -> Option<Self> {
        match word {
            [b'"', inside @ .., b'"'] => {
                let fits = (1..=LONGEST_NAME).contains(&inside.len()) && !inside.contains(&b'"');
                Self::new(inside).filter(|_| fits)
            }
            [b'_' | b'a'..=b'z' | b'A'..=b'Z', ..] => {
                let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"_$".contains(byte);
                let fits = word.len() <= LONGEST_NAME && word.iter().all(is_part);
                let mut name = Self::new(word).filter(|_| fits && !is_among(word, RESERVED))?;
                name.0.make_ascii_lowercase();
                Some(name)
            }
            _ => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verb {
    Savepoint,
    Release,
    RollbackTo,
    Deallocate,
    Prepare,
    Execute,
}

/// A longer phrase comes before its beginning.
const PHRASES: [(&str, Verb); 9] = [
    ("savepoint", Verb::Savepoint),
    ("release savepoint", Verb::Release),
    ("release", Verb::Release),
    ("rollback to savepoint", Verb::RollbackTo),
    ("rollback to", Verb::RollbackTo),
    ("deallocate prepare", Verb::Deallocate),
    ("deallocate", Verb::Deallocate),
    ("prepare", Verb::Prepare),
    ("execute", Verb::Execute),
];

/// No more than this many statements of a text are recognised.
pub(super) const MOST_STATEMENTS: usize = 8;

/// The first statements of `text`. `None` is the last item, and stands for whatever is left: only
/// the server can tell where any other statement ends.
pub(super) fn statements(
    text: &[u8],
    dialect: Dialect,
) -> impl Iterator<Item = Option<(Verb, Name)>> {
    let mut words = words(text, dialect);
    let mut left = MOST_STATEMENTS;
    let mut is_over = false;
    iter::from_fn(move || {
        while !is_over && eat(&mut words, ";") {}
        words.clone().next().filter(|_| !is_over)?;
        let statement = (left > 0).then(|| statement(&mut words)).flatten();
        left = match statement {
            Some((Verb::Prepare | Verb::Execute, _)) | None => 0,
            Some(_) => left - 1,
        };
        is_over = statement.is_none();
        Some(statement)
    })
}

fn statement<'a>(words: &mut (impl Iterator<Item = &'a [u8]> + Clone)) -> Option<(Verb, Name)> {
    // Most texts are something else, and are read only this far.
    let first = words.clone().next()?;
    is_among(
        first,
        "savepoint release rollback deallocate prepare execute",
    )
    .then_some(())?;
    let (_, verb) = PHRASES.iter().find(|(phrase, _)| eat(words, phrase))?;
    let name = Name::of_word(words.next()?)?;
    let is_whole = matches!(verb, Verb::Prepare | Verb::Execute)
        || words.next().is_none_or(|word| word == b";");
    is_whole.then_some((*verb, name))
}

/// How a text begins that the server runs even in a failed transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Exit {
    Rollback,
    RollbackTo,
    Commit,
    /// Further statements would run although the COMMIT has rolled back.
    CommitAndMore,
}

impl Exit {
    pub(super) fn of(text: &[u8], dialect: Dialect) -> Option<Self> {
        let mut words = words(text, dialect).skip_while(|word| *word == b";");
        let first = words.next()?;
        if is_among(first, "rollback abort") {
            let has_target = words.take(2).any(|word| is_among(word, "to"));
            return Some(if has_target {
                Self::RollbackTo
            } else {
                Self::Rollback
            });
        }
        let commits = is_among(first, "commit end")
            || is_among(first, "prepare") && eat(&mut words, "transaction");
        commits.then(|| {
            let mut rest = words.skip_while(|word| *word != b";");
            match rest.all(|word| word == b";") {
                true => Self::Commit,
                false => Self::CommitAndMore,
            }
        })
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::text::encoding::Encoding;

    pub(in super::super) const DIALECT: Dialect = Dialect {
        encoding: Encoding::UTF8,
        standard_conforming_strings: true,
    };

    fn read(text: &str) -> Vec<Option<(Verb, Name)>> {
        statements(text.as_bytes(), DIALECT).collect()
    }

    fn known(verb: Verb, name: &str) -> Option<(Verb, Name)> {
        Some((verb, Name::new(name.as_bytes()).unwrap()))
    }

    #[test]
    fn a_joined_text_is_read_up_to_its_first_other_statement() {
        assert_eq!(
            read(";SAVEPOINT A;DEALLOCATE \"P;\" /* x */;; release savepoint a;"),
            [
                known(Verb::Savepoint, "a"),
                known(Verb::Deallocate, "P;"),
                known(Verb::Release, "a")
            ]
        );
        let other = "RELEASE a; SELECT 1; RELEASE b";
        assert_eq!(read(other), [known(Verb::Release, "a"), None]);
        let rule = "PREPARE p AS SELECT 1; RELEASE b";
        assert_eq!(read(rule), [known(Verb::Prepare, "p"), None]);
        assert_eq!(read(&"SAVEPOINT a;".repeat(20)).last(), Some(&None));
    }

    #[test]
    fn a_name_that_the_server_might_refuse_or_shorten_is_not_recognised() {
        let long = "a".repeat(64);
        let names = [
            "", "all", "User", "1", "a b", "a.b", "\"\"", "\"a", "e'a'", "é", &long,
        ];
        for name in names {
            assert_eq!(read(&format!("DEALLOCATE {name}")), [None], "{name}");
        }
    }

    #[test]
    fn each_way_out_of_a_failed_transaction_is_known() {
        for (text, exit) in [
            ("; abort; SELECT 1", Some(Exit::Rollback)),
            ("ROLLBACK WORK TO a", Some(Exit::RollbackTo)),
            ("END AND CHAIN;;", Some(Exit::Commit)),
            ("PREPARE TRANSACTION 'a;b'", Some(Exit::Commit)),
            ("COMMIT; BEGIN", Some(Exit::CommitAndMore)),
            ("PREPARE p AS SELECT 1", None),
            ("SELECT 1; COMMIT", None),
        ] {
            assert_eq!(Exit::of(text.as_bytes(), DIALECT), exit, "{text}");
        }
    }
}
