//! String literals and identifiers.
//!
//! A quote or backslash is doubled only if it is a whole character, not a later byte of a multibyte
//! one. The two cannot be told apart in invalid text, so invalid text never passes through.

use bytes::BufMut;
use memchr::{memchr_iter, memchr2, memchr2_iter};

use super::{Backslash, EscapeError};
use crate::sys::memory::MallocBytes;
use crate::sys::search::find_byte;
use crate::text::encoding::Encoding;

/// A quote within this many bytes suggests that more follow, as in JSON. Searching for each would be
/// slow, so the next `DENSE_WINDOW` bytes are copied one by one.
const DENSE_GAP: usize = 12;
const DENSE_WINDOW: usize = 96;

/// Up to this length, a plain loop is quicker than calls to `memchr` and `memcpy`.
const TINY: usize = 32;

/// Up to this length, allocating for the worst case is cheaper than counting the quotes.
const SHORT: usize = 64;

/// Writes the inside of a string literal, which is at most twice as long as `text`.
///
/// Each invalid byte becomes a sequence that the server rejects, so a caller who ignores the error
/// is still safe. The error describes the first invalid byte.
pub(crate) fn contents(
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

/// A whole string literal, ending in NUL, that is valid under either
/// `standard_conforming_strings`.
#[inline]
pub(crate) fn literal(text: &[u8], encoding: Encoding) -> Result<MallocBytes, EscapeError> {
    validate(text, encoding)?;
    let has_backslash = find_byte(b'\\', text).is_some()
        && occurrences(text, [b'\\'; 2], encoding).next().is_some();
    let (prefix, doubled): (&[u8], _) = if has_backslash {
        // The space keeps the E apart from a word before it.
        (b" E", [b'\'', b'\\'])
    } else {
        (b"", [b'\''; 2])
    };
    enclose(prefix, text, doubled, encoding)
}

/// A whole quoted identifier, ending in NUL.
#[inline]
pub(crate) fn identifier(text: &[u8], encoding: Encoding) -> Result<MallocBytes, EscapeError> {
    validate(text, encoding)?;
    enclose(b"", text, [b'"'; 2], encoding)
}

#[inline]
fn enclose(
    prefix: &[u8],
    text: &[u8],
    doubled @ [quote, other]: [u8; 2],
    encoding: Encoding,
) -> Result<MallocBytes, EscapeError> {
    let (opening, closing) = ([quote], [quote, 0]);
    let count = |byte| memchr_iter(byte, text).count();
    let at_most_doubled = match text.len() {
        short @ ..=SHORT => short,
        _ if other == quote => count(quote),
        _ => count(quote) + count(other),
    };
    let undoubled = prefix.len() + opening.len() + text.len() + closing.len();
    let mut out = MallocBytes::with_capacity(undoubled + at_most_doubled)?;
    prefix.iter().for_each(|&byte| out.put_u8(byte));
    out.put_slice(&opening);
    match at_most_doubled {
        0 => out.put_slice(text),
        _ => put_doubling(&mut out, text, doubled, encoding),
    }
    out.put_slice(&closing);
    Ok(out)
}

#[inline]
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

#[inline]
fn put_doubling(out: &mut impl BufMut, text: &[u8], doubled: [u8; 2], encoding: Encoding) {
    if encoding.suits_server() {
        return put_doubling_bytes(out, text, doubled);
    }
    let (mut rest, mut start) = (text, 0);
    for at in occurrences(text, doubled, encoding) {
        // Each piece ends with the quote that the next one begins with.
        out.put_slice(rest.split_at(at - start + 1).0);
        (rest, start) = (text.split_at(at).1, at);
    }
    out.put_slice(rest);
}

/// For encodings in which an ASCII byte is always a whole character.
#[inline]
fn put_doubling_bytes(out: &mut impl BufMut, mut text: &[u8], doubled @ [one, other]: [u8; 2]) {
    if text.len() <= TINY {
        return put_words(out, text, doubled);
    }
    let find = |text| {
        if one == other {
            find_byte(one, text)
        } else {
            memchr2(one, other, text)
        }
    };
    while let Some(at) = find(text) {
        let (through, rest) = text.split_at(at + 1);
        text = if at < DENSE_GAP.min(text.len() / 8) {
            let (window, rest) = text.split_at(DENSE_WINDOW.min(text.len()));
            put_dense(out, window, doubled);
            rest
        } else {
            out.put_slice(through);
            out.put_slice(through.split_at(at).1);
            rest
        };
    }
    out.put_slice(text);
}

/// Copies eight bytes at once where they hold no quote. On long text with irregular quotes, its
/// branches make this up to five times slower than [`put_dense`].
#[inline]
fn put_words(out: &mut impl BufMut, text: &[u8], [one, other]: [u8; 2]) {
    let is_quote = |byte| (byte == one) | (byte == other);
    let (words, tail) = text.as_chunks::<8>();
    for word in words {
        // Unlike `any`, this compiles to one comparison for the word.
        let has_quote = word.iter().fold(false, |has, &byte| has | is_quote(byte));
        if has_quote {
            put_each(out, word, is_quote);
        } else {
            out.put_slice(word);
        }
    }
    put_each(out, tail, is_quote);
}

fn put_each(out: &mut impl BufMut, text: &[u8], is_quote: impl Fn(u8) -> bool) {
    for &byte in text {
        if is_quote(byte) {
            out.put_slice(&[byte, byte]);
        } else {
            out.put_slice(&[byte]);
        }
    }
}

/// Writes every byte twice, and keeps the second copy only for a quote. That needs no branch.
fn put_dense(out: &mut impl BufMut, window: &[u8], [one, other]: [u8; 2]) {
    let mut scratch = [0; 2 * DENSE_WINDOW];
    let mut filled = 0;
    for &byte in window {
        if let Some(pair) = scratch.get_mut(filled..filled + 2) {
            pair.fill(byte);
        }
        filled += 1 + usize::from((byte == one) | (byte == other));
    }
    out.put_slice(scratch.split_at(filled).0);
}

/// The offsets at which valid `text` has either of two ASCII characters.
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
            boundary += encoding.char_len(text.split_at(boundary).1);
        }
        boundary == at
    })
}
