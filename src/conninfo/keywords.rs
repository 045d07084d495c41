//! Connection strings of the form `keyword=value keyword='a value'`.

use super::malformed::Fault;
use super::syntax::{is_blank, take_escaped, take_until, trim_start, unescape};
use super::{Error, Options, Value};

// Not inlined, so that a URI does not pay for its frame: see test_stack.py.
#[inline(never)]
pub(crate) fn parse(text: &[u8]) -> Result<Options, Error> {
    let mut options = Options::default();
    let mut rest = trim_start(text, is_blank);
    while !rest.is_empty() {
        let (keyword, after) = take_until(rest, |byte| byte == b'=' || is_blank(byte));
        let Some(after) = trim_start(after, is_blank).strip_prefix(b"=") else {
            return Err(Fault::MissingEquals.at(keyword));
        };
        let (value, after) = match trim_start(after, is_blank) {
            [b'\'', text @ ..] => quoted(text)?,
            text => bare(text)?,
        };
        options.put_named(keyword, value)?;
        rest = trim_start(after, is_blank);
    }
    Ok(options)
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
