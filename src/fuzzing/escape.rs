//! Escaping. Read as the server reads it, the output must end at its last quote and give back the
//! input. Invalid text must be refused, and what is written for it must stay invalid.

use super::input::{Input, c_string, text};
use crate::text::encoding::Encoding;
use crate::text::escape::{Backslash, bytea, string};

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"'", b"\\", b"\"", b"\\x", b"\\134", b"0x", b"\xC3\xA9", b"\xE8\xA1\xA8", b"\xF0\x9F\x90\x98",
    b"\x95\\", b"\xBF'", b"\xA4\xA2", b"\x81\x30\x81\x30", b"\x8E", b"\x8F", b"\x8D", b"\xE0",
    b"0123456789abcdefABCDEF0123456789",
];

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let encoding = Encoding::from_id((input.byte() % 64).into()).unwrap_or(Encoding::UTF8);
    let backslash = Backslash::under(input.one_in(2));
    let bytes = text(input.0, WORDS);
    check_bytea(&bytes, backslash);
    check_string(c_string(bytes).as_bytes(), encoding, backslash);
}

fn check_string(text: &[u8], encoding: Encoding, backslash: Backslash) {
    let is_valid = characters(text, encoding).is_some();
    let mut contents = Vec::new();
    let outcome = string::contents(&mut contents, text, encoding, backslash);
    let (literal, identifier) = (
        string::literal(text, encoding),
        string::identifier(text, encoding),
    );
    assert!(contents.len() <= 2 * text.len());
    assert_eq!(
        [outcome.is_ok(), literal.is_ok(), identifier.is_ok()],
        [is_valid; 3]
    );
    contents.extend(b"'\0");
    let (Ok(literal), Ok(identifier)) = (literal, identifier) else {
        return assert_eq!(characters(&contents, encoding), None);
    };

    assert_eq!(unquote(&contents, b'\'', encoding, backslash), text);
    let name = identifier.strip_prefix(b"\"").unwrap();
    assert_eq!(unquote(name, b'"', encoding, Backslash::Ordinary), text);
    let (inside, backslash) = match &literal[..] {
        [b' ', b'E', b'\'', inside @ ..] => (inside, Backslash::Escapes),
        plain => (plain.strip_prefix(b"'").unwrap(), backslash),
    };
    assert_eq!(unquote(inside, b'\'', encoding, backslash), text);
}

fn check_bytea(bytes: &[u8], backslash: Backslash) {
    for encode in [bytea::to_hex, bytea::to_octal] {
        let contents = encode(bytes, backslash).unwrap();
        assert!(contents.is_ascii());
        let quoted = [contents.strip_suffix(b"\0").unwrap(), b"'\0"].concat();
        let value = unquote(&quoted, b'\'', Encoding::SQL_ASCII, backslash);
        assert_eq!(
            bytea::decode(&value).unwrap().strip_suffix(b"\0"),
            Some(bytes)
        );
    }
    let decoded = bytea::decode(bytes).unwrap();
    assert!(decoded.ends_with(b"\0") && decoded.len() <= bytes.len() + 1);
}

/// `None` unless all are whole and valid.
fn characters(mut text: &[u8], encoding: Encoding) -> Option<Vec<&[u8]>> {
    let mut characters = Vec::new();
    while !text.is_empty() {
        characters.push(text.split_off(..encoding.valid_char_len(text)?)?);
    }
    Some(characters)
}

/// The server's lexer, from just after an opening `quote`. Only a NUL may follow the closing one.
fn unquote(text: &[u8], quote: u8, encoding: Encoding, backslash: Backslash) -> Vec<u8> {
    let characters = characters(text, encoding).unwrap();
    let (inside, end) = characters.split_last_chunk::<2>().unwrap();
    assert_eq!(end, &[[quote], [0]]);
    let (mut inside, mut value) = (inside.iter(), Vec::new());
    while let Some(&character) = inside.next() {
        if character == [quote] || (character == b"\\" && backslash == Backslash::Escapes) {
            assert_eq!(inside.next(), Some(&character));
        }
        value.extend(character);
    }
    value
}
