//! Takes the values out of a query's text.

use crate::text::encoding::Encoding;
use crate::text::sql::{self, Dialect, Kind, Token};

const MASK: &[u8] = b"?";
const USUAL: Dialect = Dialect {
    encoding: Encoding::UTF8,
    standard_conforming_strings: true,
};

#[derive(Clone, Copy)]
pub(super) struct Piece<'a> {
    pub(super) kind: Kind,
    pub(super) shown: &'a [u8],
    /// It must not be logged.
    pub(super) original: &'a [u8],
}

pub(super) fn masked(text: &[u8], is_truncated: bool) -> impl Iterator<Item = &[u8]> + Clone {
    pieces(text, is_truncated).map(|piece| piece.shown)
}

/// The pieces of `text` that may be logged. A literal becomes `?`, even one that never ends. So
/// does a comment's text, which may be an old statement. A run of blanks becomes one space.
///
/// The server reports a change of dialect late, or never. So the text ends where two dialects could
/// disagree on what is a literal.
pub(super) fn pieces(text: &[u8], is_truncated: bool) -> impl Iterator<Item = Piece<'_>> + Clone {
    let text = text.trim_ascii();
    let tokens = sql::tokens(text, USUAL);
    let mut masker = Masker {
        has_stray_quote: !is_truncated && tokens.clone().any(|token| token.is_unterminated),
        sure_len: match may_be_ambiguous(text) {
            true => agreed_len(text),
            false => text.len(),
        },
        ..Masker::default()
    };
    tokens.map_while(move |token| masker.show(token))
}

/// Dialects differ only over a backslash, and over where a name that is not ASCII ends.
fn may_be_ambiguous(text: &[u8]) -> bool {
    let is_foreign_word = |token: Token<'_>| token.kind == Kind::Word && !token.text.is_ascii();
    memchr::memchr(b'\\', text).is_some()
        || (!text.is_ascii() && sql::tokens(text, USUAL).any(is_foreign_word))
}

/// How much of `text` has its quotes and comments in the same places in every dialect.
fn agreed_len(text: &[u8]) -> usize {
    let quoted = |dialect| {
        let ranges = sql::tokens(text, dialect).scan(0, |start, token| {
            *start += token.text.len();
            Some((token.kind, *start - token.text.len(), *start))
        });
        let is_quoted =
            |kind| matches!(kind, Kind::String | Kind::QuotedIdentifier | Kind::Comment);
        let ranges = ranges.filter(move |&(kind, ..)| is_quoted(kind));
        ranges
            .map(|(_, start, end)| (start, end))
            .chain([(text.len(), text.len())])
    };
    // The other client-only encodings find a character's end as one of these does.
    let encodings = match text.is_ascii() {
        true => ["UTF8"].iter(),
        false => ["UTF8", "SJIS", "GBK", "JOHAB"].iter(),
    };
    let encodings = encodings.filter_map(|name| Encoding::from_name(name.as_bytes()));
    let dialects = encodings.flat_map(|encoding| {
        [true, false].map(|standard_conforming_strings| Dialect {
            encoding,
            standard_conforming_strings,
        })
    });
    let others = dialects.filter(|&dialect| dialect != USUAL);
    let differences = others.filter_map(|dialect| {
        let mut pairs = quoted(USUAL).zip(quoted(dialect));
        pairs.find(|(usual, other)| usual != other)
    });
    let starts = differences.map(|((usual, _), (other, _))| usual.min(other));
    starts.min().unwrap_or(text.len())
}

/// A quote that nobody escaped, as in `'it's secret'`, turns the literals after it inside out. So
/// the masker stops where it suspects one.
#[derive(Clone, Default)]
struct Masker {
    /// The quotes do not pair up, so even the first literal may have ended too early.
    has_stray_quote: bool,
    /// How many more bytes are sure to be read as we read them.
    sure_len: usize,
    follows_string: bool,
    follows_password: bool,
    follows_create_or_alter: bool,
    /// The statement is about a role, so `PASSWORD` is no column's name.
    is_about_role: bool,
    has_stopped: bool,
}

impl Masker {
    fn show<'a>(&mut self, token: Token<'a>) -> Option<Piece<'a>> {
        if self.has_stopped {
            return None;
        }
        let is_word = matches!(
            token.kind,
            Kind::Word | Kind::Number | Kind::QuotedIdentifier | Kind::Parameter
        );
        if self.follows_string && (is_word || self.has_stray_quote) {
            return Some(self.stop(b"..."));
        }
        let Some(sure_len) = self.sure_len.checked_sub(token.text.len()) else {
            return Some(self.stop(b"?..."));
        };
        self.sure_len = sure_len;
        let is_space = matches!(token.kind, Kind::Blank | Kind::Comment);
        let is_quoted = matches!(token.kind, Kind::String | Kind::QuotedIdentifier);
        // Nothing tells where a password without its quotes ends.
        if self.is_about_role && self.follows_password && !is_space && !is_quoted {
            return Some(self.stop(b"?..."));
        }
        let shown = match token.kind {
            // People put a password in the wrong quotes.
            Kind::QuotedIdentifier if self.follows_password || token.is_unterminated => MASK,
            Kind::String | Kind::Number => MASK,
            Kind::Comment => b"/*?*/",
            Kind::Blank => b" ",
            Kind::Word | Kind::QuotedIdentifier | Kind::Parameter | Kind::Punctuation => token.text,
        };
        self.follows_string = token.kind == Kind::String;
        if !is_space {
            self.note_keyword(token.text);
        }
        Some(Piece {
            kind: token.kind,
            shown,
            original: token.text,
        })
    }

    fn note_keyword(&mut self, text: &[u8]) {
        let is = |word: &str| text.eq_ignore_ascii_case(word.as_bytes());
        self.is_about_role &= !is(";");
        self.is_about_role |= self.follows_create_or_alter && (is("user") || is("role"));
        self.follows_create_or_alter = is("create") || is("alter");
        // `IDENTIFIED BY` is how MySQL and Oracle say it.
        self.follows_password = is("password") || self.is_about_role && is("identified");
    }

    fn stop(&mut self, shown: &'static [u8]) -> Piece<'static> {
        self.has_stopped = true;
        Piece {
            kind: Kind::Punctuation,
            shown,
            original: &[],
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig::with_cases(3000))]
        #[test]
        fn a_text_that_is_not_checked_reads_alike_in_every_dialect(
            text in vec(select(&b"''\"$$-/*\n e0[\x81\x8f\xd8"[..]), 0..12),
        ) {
            prop_assert!(may_be_ambiguous(&text) || agreed_len(&text) == text.len());
        }
    }

    fn mask(text: &[u8], is_truncated: bool) -> String {
        let pieces = masked(text, is_truncated);
        String::from_utf8(pieces.flatten().copied().collect()).unwrap()
    }

    #[test]
    fn values_go_and_the_shape_stays() {
        for (text, shown) in [
            (
                "\n SELECT \"a 1\", t2.b\n\tFROM t2 WHERE c = $1 AND d > -1.5e3 ",
                "SELECT \"a 1\", t2.b FROM t2 WHERE c = $1 AND d > -?",
            ),
            (
                r"f('a''b', E'\'', U&'c', x'1', $t$'$t$)",
                "f(?, ?, ?, ?, ?)",
            ),
            ("a /* b /* c */ d */ e -- f\ng", "a /*?*/ e /*?*/ g"),
            ("PASSWORD 'it's secret'", "PASSWORD ?..."),
            ("PASSWORD 'the dogs' secret'", "PASSWORD ?..."),
            ("f('it's', 'that's secret')", "f(?..."),
            ("PASSWORD \"secret\" VALID", "PASSWORD ? VALID"),
        ] {
            assert_eq!(mask(text.as_bytes(), false), shown);
        }
    }

    #[test]
    fn no_start_of_a_query_shows_a_literal() {
        let text =
            b"f('ZZ''ZZ'\n'ZZ', E'ZZ\\'ZZ', $a$ZZ$$ZZ$a$, 77.7e+7 /* ZZ /* ZZ */ ZZ */) -- ZZ";
        for len in 0..=text.len() {
            assert!(!mask(&text[..len], true).contains(['Z', '7']), "{len}");
        }
    }
}
