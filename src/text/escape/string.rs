//! String literals and identifiers.
//!
//! A quote or backslash is doubled only if it is a character, and not the tail of one. Since that
//! cannot be told in invalid text, invalid text never passes through.

use bytes::BufMut;
use memchr::{memchr_iter, memchr2_iter};

use super::{Backslash, EscapeError};
use crate::sys::memory::MallocBytes;
use crate::text::encoding::Encoding;

/// Writes the inside of a string literal, which is at most twice as long as `text`.
///
/// Each invalid byte becomes a sequence that the server rejects, so that a caller who ignores the
/// error, which is that of the first such byte, is still safe.
pub fn contents(
    out: &mut impl BufMut,
    mut text: &[u8],
    encoding: Encoding,
    backslash: Backslash,
) -> Result<(), EscapeError> {
    let doubled = match backslash {
        Backslash::Ordinary => [b'\'', b'\''],
        Backslash::Escapes => [b'\'', b'\\'],
    };
    let mut outcome = Ok(());
    loop {
        let (valid, rest) = text.split_at(encoding.valid_len(text));
        put_doubling(out, valid, doubled, encoding);
        let Some((_, after)) = rest.split_first() else {
            return outcome;
        };
        outcome = outcome.and(Err(fault_at(rest, encoding)));
        out.put_slice(&encoding.invalid_pair());
        text = after;
    }
}

/// A whole string literal, ending in NUL, that means the same whatever a backslash means.
pub fn literal(text: &[u8], encoding: Encoding) -> Result<MallocBytes, EscapeError> {
    validate(text, encoding)?;
    let (opening, doubled): (&[u8], _) = match occurrences(text, [b'\\'; 2], encoding).next() {
        // The space keeps the E apart from a word before it.
        Some(_) => (b" E'", [b'\'', b'\\']),
        None => (b"'", [b'\''; 2]),
    };
    enclose(opening, text, doubled, encoding)
}

/// A whole quoted identifier, ending in NUL.
pub fn identifier(text: &[u8], encoding: Encoding) -> Result<MallocBytes, EscapeError> {
    validate(text, encoding)?;
    enclose(b"\"", text, [b'"'; 2], encoding)
}

fn enclose(
    opening: &[u8],
    text: &[u8],
    doubled @ [quote, other]: [u8; 2],
    encoding: Encoding,
) -> Result<MallocBytes, EscapeError> {
    let closing = [quote, 0];
    let count = |byte| memchr_iter(byte, text).count();
    let at_most_doubled = count(quote) + if other == quote { 0 } else { count(other) };
    let size = (opening.len() + text.len() + closing.len()).checked_add(at_most_doubled);
    let mut out = MallocBytes::with_capacity(size.ok_or(EscapeError::StringTooLong)?)?;
    out.put_slice(opening);
    match at_most_doubled {
        0 => out.put_slice(text),
        _ => put_doubling(&mut out, text, doubled, encoding),
    }
    out.put_slice(&closing);
    Ok(out)
}

fn validate(text: &[u8], encoding: Encoding) -> Result<(), EscapeError> {
    match text.split_at(encoding.valid_len(text)) {
        (_, []) => Ok(()),
        // Stock calls a character incomplete only if it is the first that is not ASCII.
        (valid, rest) if valid.is_ascii() => Err(fault_at(rest, encoding)),
        _ => Err(EscapeError::InvalidCharacter),
    }
}

fn fault_at(text: &[u8], encoding: Encoding) -> EscapeError {
    if encoding.char_len(text) > text.len() {
        EscapeError::IncompleteCharacter
    } else {
        EscapeError::InvalidCharacter
    }
}

fn put_doubling(out: &mut impl BufMut, text: &[u8], doubled: [u8; 2], encoding: Encoding) {
    let mut start = 0;
    for at in occurrences(text, doubled, encoding) {
        // Each piece ends with the byte that the next begins with.
        out.put_slice(text.get(start..=at).unwrap_or_default());
        start = at;
    }
    out.put_slice(text.get(start..).unwrap_or_default());
}

/// Where valid `text` has either of two ASCII characters.
fn occurrences(
    text: &[u8],
    [one, other]: [u8; 2],
    encoding: Encoding,
) -> impl Iterator<Item = usize> {
    let mut boundary = 0;
    memchr2_iter(one, other, text).filter(move |&at| {
        if encoding.suits_server() {
            return true;
        }
        while boundary < at {
            boundary += encoding.char_len(text.get(boundary..).unwrap_or_default());
        }
        boundary == at
    })
}
