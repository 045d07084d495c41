//! Connection strings of the form `keyword=value keyword='a value'`.

use memchr::memchr_iter;

use super::malformed::Fault;
use super::syntax::{is_blank, split_once, take_escaped, take_until, trim_start, unescape};
use super::{Error, Options, Value, secrets};

// Not inlined, so that a URI does not pay for its frame: see test_stack.py.
#[inline(never)]
pub(crate) fn parse(text: &[u8], options: &mut Options) -> Result<(), Error> {
    read_pairs(text, is_blank, |text| {
        let (keyword, after) = take_until(text, |byte| byte == b'=' || is_blank(byte));
        let Some(after) = trim_start(after, is_blank).strip_prefix(b"=") else {
            return Err(Fault::MissingEquals.at(keyword));
        };
        let (value, after) = match trim_start(after, is_blank) {
            [b'\'', text @ ..] => quoted(text)?,
            text => bare(text)?,
        };
        options.put_named(keyword, value)?;
        Ok(after)
    })
}

/// Calls `read_pair`, which returns what follows a pair, until `text` is used up. An error does not
/// show a word that may belong to a secret in the pair before it.
pub(super) fn read_pairs<'a>(
    text: &'a [u8],
    is_separator: fn(u8) -> bool,
    mut read_pair: impl FnMut(&'a [u8]) -> Result<&'a [u8], Error>,
) -> Result<(), Error> {
    let mut rest = trim_start(text, is_separator);
    let mut from_previous = rest;
    while !rest.is_empty() {
        let mut outcome = read_pair(rest);
        if let Err(error) = &mut outcome {
            mask(error, from_previous, rest);
        }
        (from_previous, rest) = (rest, trim_start(outcome?, is_separator));
    }
    Ok(())
}

fn mask(error: &mut Error, from_previous: &[u8], rest: &[u8]) {
    let (previous, _) = from_previous.split_at(from_previous.len() - rest.len());
    let is_quoted_secret = split_once(previous, b'=')
        .is_some_and(|(_, value)| trim_start(value, is_blank).starts_with(b"'"))
        && secrets::in_pair(previous).is_some_and(|secret| secret.end == previous.len());
    let (_, after_word) = take_until(rest, |byte| byte == b'=' || is_blank(byte));
    // A quote ends a secret only if what follows looks like well-formed pairs.
    let is_closed = !previous.ends_with(b"'")
        && trim_start(after_word, is_blank).starts_with(b"=")
        && memchr_iter(b'\'', rest).count().is_multiple_of(2);
    match (is_quoted_secret, is_closed) {
        (true, false) => error.mask_in(from_previous, Some),
        (true, true) => error.mask_in(rest, |part| secrets::in_part(rest, part)),
        (false, _) => error.mask_in(from_previous, |part| secrets::in_part(from_previous, part)),
    }
}

/// Reads on from an opening quote; also returns what follows the closing one.
pub(crate) fn quoted(text: &[u8]) -> Result<(Value, &[u8]), Error> {
    match take_escaped(text, |byte| byte == b'\'') {
        (value, [_, rest @ ..]) => Ok((unescape(value, None)?, rest)),
        (_, []) => Err(Error::UnterminatedQuote),
    }
}

fn bare(text: &[u8]) -> Result<(Value, &[u8]), Error> {
    let (value, rest) = take_escaped(text, is_blank);
    Ok((unescape(value, None)?, rest))
}
