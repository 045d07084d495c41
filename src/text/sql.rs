//! Splits SQL into tokens where the server's lexer would.
//!
//! Any bytes are accepted. No token is empty, and the tokens together are the whole text.

use super::encoding::Encoding;

/// The session's settings that decide where a token ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Dialect {
    pub(crate) encoding: Encoding,
    pub(crate) standard_conforming_strings: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A keyword, or an identifier without quotes.
    Word,
    /// `"name"` or `U&"name"`.
    QuotedIdentifier,
    /// A literal with its prefix (`E`, `N`, `U&`, `B` or `X`) and its continuations on later lines,
    /// or a dollar-quoted one.
    String,
    Number,
    /// `$1`.
    Parameter,
    /// A `--` comment stops before its newline.
    Comment,
    Blank,
    /// One byte, so `::` is two tokens.
    Punctuation,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Token<'a> {
    pub(crate) kind: Kind,
    pub(crate) text: &'a [u8],
    /// The text ended inside this token's quotes or comment.
    pub(crate) is_unterminated: bool,
}

pub(crate) fn tokens(text: &[u8], dialect: Dialect) -> Tokens<'_> {
    Tokens {
        rest: text,
        dialect,
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Tokens<'a> {
    rest: &'a [u8],
    dialect: Dialect,
}

/// How a quote can appear between quotes.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Escapes {
    None,
    Doubling,
    DoublingOrBackslash,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let (kind, after) = self.first_token()?;
        let len = self.rest.len() - after.map_or(0, <[u8]>::len);
        Some(Token {
            kind,
            text: self.rest.split_off(..len)?,
            is_unterminated: after.is_none(),
        })
    }
}

/// Each `after_` method returns the text that follows something, or `None` if that never ends.
impl<'a> Tokens<'a> {
    fn first_token(&self) -> Option<(Kind, Option<&'a [u8]>)> {
        let text = self.rest;
        let string = |inside, escapes| (Kind::String, self.after_string(inside, escapes));
        Some(match text {
            [] => return None,
            [b'\'', inside @ ..] | [b'n' | b'N', b'\'', inside @ ..] => {
                match self.dialect.standard_conforming_strings {
                    true => string(inside, Escapes::Doubling),
                    false => string(inside, Escapes::DoublingOrBackslash),
                }
            }
            [b'e' | b'E', b'\'', inside @ ..] => string(inside, Escapes::DoublingOrBackslash),
            [b'u' | b'U', b'&', b'\'', inside @ ..] => string(inside, Escapes::Doubling),
            [b'b' | b'B' | b'x' | b'X', b'\'', inside @ ..] => string(inside, Escapes::None),
            [b'"', inside @ ..] | [b'u' | b'U', b'&', b'"', inside @ ..] => (
                Kind::QuotedIdentifier,
                self.after_quote(inside, b'"', Escapes::Doubling),
            ),
            [b'-', b'-', ..] => (Kind::Comment, Some(skip_line(text))),
            [b'/', b'*', inside @ ..] => (Kind::Comment, after_comment(inside)),
            [b'$', digits @ ..] if digits.first().is_some_and(u8::is_ascii_digit) => {
                (Kind::Parameter, Some(skip(digits, u8::is_ascii_digit)))
            }
            [b'$', tag @ ..] => match self.skip_chars(tag, continues_tag) {
                [b'$', inside @ ..] => {
                    let delimiter = text.get(..text.len() - inside.len())?;
                    (Kind::String, after_delimiter(inside, delimiter))
                }
                _ => (Kind::Punctuation, Some(tag)),
            },
            [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => (Kind::Number, Some(skip_number(text))),
            [first, ..] if continues_tag(first) => {
                let continues_word = |byte: &u8| continues_tag(byte) || *byte == b'$';
                (Kind::Word, Some(self.skip_chars(text, continues_word)))
            }
            [first, ..] if is_blank(first) => (Kind::Blank, Some(skip(text, is_blank))),
            [_, after @ ..] => (Kind::Punctuation, Some(after)),
        })
    }

    fn after_string(&self, mut inside: &'a [u8], escapes: Escapes) -> Option<&'a [u8]> {
        loop {
            let after = self.after_quote(inside, b'\'', escapes)?;
            match continuation(after) {
                Some(more) => inside = more,
                None => return Some(after),
            }
        }
    }

    fn after_quote(&self, mut text: &'a [u8], quote: u8, escapes: Escapes) -> Option<&'a [u8]> {
        loop {
            text = match text.split_first()? {
                (&first, after) if first == quote => match after.strip_prefix(&[quote]) {
                    Some(more) if escapes != Escapes::None => more,
                    _ => return Some(after),
                },
                (b'\\', after) if escapes == Escapes::DoublingOrBackslash => self.skip_char(after),
                _ => self.skip_char(text),
            };
        }
    }

    /// Skips the characters whose first bytes are `wanted`.
    fn skip_chars(&self, mut text: &'a [u8], wanted: impl Fn(&u8) -> bool) -> &'a [u8] {
        while text.first().is_some_and(&wanted) {
            text = self.skip_char(text);
        }
        text
    }

    /// In a client-only encoding, a character's later bytes can look like a backslash or other
    /// punctuation. None is below `0`, so a character that is cut short never swallows a quote, and
    /// a search for a quote, a dollar, a newline or a comment's end can go byte by byte.
    fn skip_char(&self, text: &'a [u8]) -> &'a [u8] {
        let encoding = self.dialect.encoding;
        let len = match encoding.suits_server() {
            true => 1,
            false => encoding.char_len(text),
        };
        let later = text.iter().take(len).skip(1);
        let len = 1 + later.take_while(|&&byte| byte >= b'0').count();
        // A backslash may be the last byte, and then `text` is empty.
        text.split_at(len.min(text.len())).1
    }
}

fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t'..=b'\r')
}

fn continues_tag(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

fn skip(text: &[u8], wanted: impl Fn(&u8) -> bool) -> &[u8] {
    let count = text.iter().take_while(|byte| wanted(byte)).count();
    text.split_at(count).1
}

fn skip_line(text: &[u8]) -> &[u8] {
    skip(text, |byte| !matches!(byte, b'\n' | b'\r'))
}

fn skip_number(text: &[u8]) -> &[u8] {
    let skip_digits = |text| skip(text, |byte| matches!(byte, b'0'..=b'9' | b'_'));
    if let [b'0', b'x' | b'X' | b'o' | b'O' | b'b' | b'B', digits @ ..] = text {
        let after = skip(digits, |byte| byte.is_ascii_hexdigit() || *byte == b'_');
        if after.len() < digits.len() {
            return after;
        }
    }
    let after = match skip_digits(text) {
        [b'.', fraction @ ..] if !fraction.starts_with(b".") => skip_digits(fraction),
        after => after,
    };
    match after {
        [b'e' | b'E', b'+' | b'-', digits @ ..] | [b'e' | b'E', digits @ ..]
            if digits.first().is_some_and(u8::is_ascii_digit) =>
        {
            skip_digits(digits)
        }
        _ => after,
    }
}

/// The inside of the next part of a literal. Only blanks and `--` comments, with at least one
/// newline, can lie between two parts.
fn continuation(mut text: &[u8]) -> Option<&[u8]> {
    let mut has_newline = false;
    loop {
        text = match text {
            [b'\'', inside @ ..] if has_newline => return Some(inside),
            [b'-', b'-', ..] => skip_line(text),
            [blank, after @ ..] if is_blank(blank) => {
                has_newline |= matches!(blank, b'\n' | b'\r');
                after
            }
            _ => return None,
        };
    }
}

fn after_comment(mut text: &[u8]) -> Option<&[u8]> {
    let mut depth = 1usize;
    while depth > 0 {
        (text, depth) = match text {
            [b'/', b'*', after @ ..] => (after, depth + 1),
            [b'*', b'/', after @ ..] => (after, depth - 1),
            _ => (text.get(1..)?, depth),
        };
    }
    Some(text)
}

fn after_delimiter<'a>(text: &'a [u8], delimiter: &[u8]) -> Option<&'a [u8]> {
    memchr::memchr_iter(b'$', text).find_map(|start| text.get(start..)?.strip_prefix(delimiter))
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    fn dialect(encoding: &str, standard_conforming_strings: bool) -> Dialect {
        Dialect {
            encoding: Encoding::from_name(encoding.as_bytes()).unwrap(),
            standard_conforming_strings,
        }
    }

    /// `marked` has a bar between tokens. `kinds` has each token's initial, `$` for a parameter,
    /// and `!` after one that is unterminated.
    #[track_caller]
    fn check(dialect: Dialect, marked: &[u8], kinds: &str) {
        let expected: Vec<_> = marked.split(|&byte| byte == b'|').collect();
        let text = expected.concat();
        let found: Vec<_> = tokens(&text, dialect).map(|token| token.text).collect();
        assert_eq!(found, expected);
        let mut initials = String::new();
        for token in tokens(&text, dialect) {
            initials += &match token.kind {
                Kind::Parameter => "$".to_owned(),
                kind => format!("{kind:?}"),
            }[..1];
            initials += if token.is_unterminated { "!" } else { "" };
        }
        assert_eq!(initials, kinds);
    }

    #[test]
    fn tokens_end_where_the_server_ends_them() {
        for (marked, kinds) in [
            ("SELECT| \t\n|a$1$|,|é_2|:|:|int|;", "WBWPWPPWP"),
            (r#""a""'b"|.|U&"c""#, "QPQ"),
            (r"'a''b\'|,|n'\'|,|U&'\'|,|E'\'''\\'|e", "SPSPSPSW"),
            ("B'1'|'0'|,|x'f'|,|date|'\\'", "SSPSPWS"),
            ("E'a' -- it's\n -- so\n'\\''| |'b'", "SBS"),
            ("'a'| |/* */|\n|'b'|\n|c", "SBCBSBW"),
            ("$$'$a$$|,|$a1$ $$ $b$a1$|,|$12|$|a", "SPSP$PW"),
            ("1|+|1.5e-3|,|.5|,|1.|,|1_000|,|0xfF|,|0b1", "NPNPNPNPNPNPN"),
            ("1|.|.2|,|1|e|,|0|x", "NPNPNWPNW"),
            ("+|-- '\"|\r|/* /*/ ' */ */|*|/", "PCBCPP"),
            ("a|'b''", "WS!"),
            ("E'a\\", "S!"),
            ("\"a", "Q!"),
            ("$a$ $A$", "S!"),
            ("/* /* */", "C!"),
        ] {
            check(dialect("UTF8", true), marked.as_bytes(), kinds);
        }
    }

    #[test]
    fn a_backslash_escapes_in_plain_strings_that_do_not_conform() {
        let marked = br#"'\''|,|N'\''|,|X'\'|,|"\"|,|$$\$$"#;
        check(dialect("UTF8", false), marked, "SPSPSPQPS");
    }

    #[test]
    fn a_trailing_byte_is_not_punctuation() {
        for encoding in ["SJIS", "BIG5", "GBK", "GB18030"] {
            let marked = b"E'\x95\\'|,|E'\\\x95\\'|,|\x95\\e|'\\'|,|'\x95'|,|$\x95\\$'$\x95\\$";
            check(dialect(encoding, true), marked, "SPSPWSPSPS");
        }
        check(dialect("LATIN1", true), b"E'\x95\\','|a", "SW");
    }

    proptest! {
        #[test]
        fn the_tokens_are_the_whole_text(
            text in vec(select(&b"'\"\\$-/*\n eEUb&x01._\0\x81\xff"[..]), 0..40),
            encoding in select((0..).map_while(Encoding::from_id).collect::<Vec<_>>()),
            standard_conforming_strings: bool,
        ) {
            let dialect = Dialect { encoding, standard_conforming_strings };
            let found: Vec<_> = tokens(&text, dialect).take(41).map(|token| token.text).collect();
            prop_assert!(found.iter().all(|text| !text.is_empty()));
            prop_assert_eq!(found.concat(), &text[..]);
        }
    }
}
