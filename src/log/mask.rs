//! Takes the values out of a query's text.

use crate::text::sql::{self, Dialect, Kind, Token};

const MASK: &[u8] = b"?";

/// The pieces of `text` that may be logged. A literal becomes `?`, even one that never ends. So
/// does a comment's text, which may be an old statement. A run of blanks becomes one space.
pub(super) fn masked(text: &[u8], dialect: Dialect) -> impl Iterator<Item = &[u8]> + Clone {
    let mut masker = Masker::default();
    sql::tokens(text.trim_ascii(), dialect).map_while(move |token| masker.show(token))
}

#[derive(Clone, Default)]
struct Masker {
    follows_string: bool,
    follows_password: bool,
    has_stopped: bool,
}

impl Masker {
    fn show<'a>(&mut self, token: Token<'a>) -> Option<&'a [u8]> {
        if self.has_stopped {
            return None;
        }
        let shown = match token.kind {
            // A quote that nobody escaped, as in 'it's secret', turns the literals inside out.
            Kind::Word | Kind::Number | Kind::QuotedIdentifier | Kind::Parameter
                if self.follows_string =>
            {
                self.has_stopped = true;
                b"..."
            }
            // People put a password in the wrong quotes.
            Kind::QuotedIdentifier if self.follows_password || token.is_unterminated => MASK,
            Kind::String | Kind::Number => MASK,
            Kind::Comment => b"/*?*/",
            Kind::Blank => b" ",
            Kind::Word | Kind::QuotedIdentifier | Kind::Parameter | Kind::Punctuation => token.text,
        };
        self.follows_string = token.kind == Kind::String;
        if !matches!(token.kind, Kind::Blank | Kind::Comment) {
            self.follows_password = token.text.eq_ignore_ascii_case(b"password");
        }
        Some(shown)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::encoding::Encoding;

    fn mask(text: &[u8]) -> String {
        let dialect = Dialect {
            encoding: Encoding::UTF8,
            standard_conforming_strings: true,
        };
        String::from_utf8(masked(text, dialect).flatten().copied().collect()).unwrap()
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
            ("PASSWORD \"secret\" VALID", "PASSWORD ? VALID"),
        ] {
            assert_eq!(mask(text.as_bytes()), shown);
        }
    }

    #[test]
    fn no_start_of_a_query_shows_a_literal() {
        let text =
            b"f('ZZ''ZZ'\n'ZZ', E'ZZ\\'ZZ', $a$ZZ$$ZZ$a$, 77.7e+7 /* ZZ /* ZZ */ ZZ */) -- ZZ";
        for len in 0..=text.len() {
            assert!(!mask(&text[..len]).contains(['Z', '7']), "{len}");
        }
    }
}
