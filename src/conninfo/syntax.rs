//! The small rules that the parsers share, with C's idea of blanks, numbers and strings.

use std::iter;
use std::str::FromStr;

use super::Value;
use crate::sys::memory::OutOfMemory;

/// C's `isspace`, which unlike Rust's includes the vertical tab.
pub(crate) fn is_blank(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == 0x0B
}

pub(super) fn trim_start(text: &[u8], unwanted: impl Fn(u8) -> bool) -> &[u8] {
    take_until(text, |byte| !unwanted(byte)).1
}

pub(super) fn trim_end(mut text: &[u8], unwanted: impl Fn(u8) -> bool) -> &[u8] {
    while let [rest @ .., last] = text
        && unwanted(*last)
    {
        text = rest;
    }
    text
}

pub(crate) fn trim(text: &[u8]) -> &[u8] {
    trim_end(trim_start(text, is_blank), is_blank)
}

/// Splits before the first byte that `ends` accepts, or else at the end.
pub(super) fn take_until(text: &[u8], mut ends: impl FnMut(u8) -> bool) -> (&[u8], &[u8]) {
    let end = text.iter().position(|&byte| ends(byte));
    text.split_at(end.unwrap_or(text.len()))
}

/// Like [`take_until`], but never splits at a byte that follows a backslash.
pub(super) fn take_escaped(text: &[u8], ends: impl Fn(u8) -> bool) -> (&[u8], &[u8]) {
    let mut escaped = false;
    take_until(text, |byte| {
        let found = !escaped && ends(byte);
        escaped = !escaped && byte == b'\\';
        found
    })
}

/// Replaces each backslash by the byte after it, or by `dangling` if there is none.
pub(super) fn unescape(text: &[u8], dangling: Option<u8>) -> Result<Value, OutOfMemory> {
    let mut bytes = text.iter().copied();
    let unescaped = iter::from_fn(|| match bytes.next()? {
        b'\\' => bytes.next().or(dangling),
        byte => Some(byte),
    });
    Value::collect(text.len(), unescaped)
}

pub(super) fn split_once(text: &[u8], separator: u8) -> Option<(&[u8], &[u8])> {
    let (before, rest) = take_until(text, |byte| byte == separator);
    Some((before, rest.get(1..)?))
}

/// Where `part` first is. `memmem` would add too much to the stack: see test_stack.py.
pub(super) fn find(text: &[u8], part: &[u8]) -> Option<usize> {
    text.windows(part.len()).position(|window| window == part)
}

pub(super) fn comma_separated(list: &[u8]) -> impl Iterator<Item = &[u8]> {
    list.split(|&byte| byte == b',')
}

/// A decimal number with an optional sign, and blanks around it.
pub(crate) fn integer<N: FromStr>(text: &[u8]) -> Option<N> {
    str::from_utf8(trim(text)).ok()?.parse().ok()
}
