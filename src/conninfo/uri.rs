//! Connection strings of the form `postgresql://user:password@host:port,.../dbname?key=value&...`.

use std::iter;
use std::ops::Range;

use super::secrets::Secrets;
use super::suggestion::UnknownKeyword;
use super::syntax::{is_blank, split_once, take_until, trim_end, trim_start};
use super::{Error, Key, Options, Value};
use crate::sys::memory::TryGrow;
use crate::text::message::Text;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Malformed {
    #[error(
        "end of string reached when looking for matching \"]\" in IPv6 host address in URI: \"{0}\""
    )]
    UnclosedBracket(Text),
    #[error("IPv6 host address may not be empty in URI: \"{0}\"")]
    EmptyBrackets(Text),
    #[error(
        "unexpected character \"{found}\" at position {position} in URI \
         (expected \":\" or \"/\"): \"{uri}\""
    )]
    AfterBracket {
        found: Text,
        position: usize,
        uri: Text,
    },
    #[error("unexpected character after \"]\" in URI")]
    MaskedAfterBracket,
    #[error("extra key/value separator \"=\" in URI query parameter: \"{0}\"")]
    ExtraEquals(Text),
    #[error("missing key/value separator \"=\" in URI query parameter: \"{0}\"")]
    MissingEquals(Text),
    #[error("invalid URI query parameter: {0}")]
    UnknownParameter(UnknownKeyword),
    #[error("invalid percent-encoded token: \"{0}\"")]
    BadEscape(Text),
    #[error("forbidden value %00 in percent-encoded value: \"{0}\"")]
    EscapedNul(Text),
    #[error("unexpected spaces found in \"{0}\", use percent-encoded spaces (%20) instead")]
    InnerSpace(Text),
}

/// What follows the scheme, if `text` is a URI. It may be pasted with blanks before it, and be
/// written for JDBC or SQLAlchemy.
pub(super) fn after_scheme(text: &[u8]) -> Option<&[u8]> {
    let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
    let text = trim_start(text, is_blank);
    let text = text.strip_prefix(b"jdbc:").unwrap_or(text);
    let rest = (text.strip_prefix(b"postgresql")).or_else(|| text.strip_prefix(b"postgres"))?;
    let rest = rest.strip_prefix(b"+").map_or(rest, |driver| {
        trim_start(driver, |byte| byte.is_ascii_alphanumeric() || byte == b'_')
    });
    rest.strip_prefix(b"://")
}

/// Where the parser takes the password from, if `text` is a URI that has one before its host.
pub(super) fn password_range(text: &[u8]) -> Option<Range<usize>> {
    let (both, rest) = split_credentials(after_scheme(text)?)?;
    let (_, password) = split_once(both, b':')?;
    let end = text.len() - rest.len() - 1;
    Some(end - password.len()..end)
}

// Not inlined, so that a keyword string does not pay for its frame: see test_stack.py.
#[inline(never)]
pub(super) fn parse(text: &[u8]) -> Result<Options, Error> {
    let uri = trim_end(text, is_blank);
    let mut options = Options::default();
    let rest = credentials(after_scheme(uri).unwrap_or_default(), &mut options)?;
    // Only a second `@` or an early `?` can make a password end sooner than its author meant.
    if rest.contains(&b'@')
        || options.bytes(Key::User).contains(&b'?')
        || options.bytes(Key::Password).contains(&b'?')
    {
        let start = uri.len() - rest.len();
        let (location, _) = take_until(rest, |byte| byte == b'?');
        options.has_ambiguous_uri = Secrets::in_string(uri)?.touch(start..start + location.len());
    }
    let rest = servers(uri, rest, &mut options)?;
    let (path, query) = split_once(rest, b'?').unwrap_or((rest, b""));
    let dbname = path.strip_prefix(b"/").unwrap_or_default();
    store(&mut options, Key::DbName, dbname)?;
    for item in query.split_inclusive(|&byte| byte == b'&') {
        parameter(item.strip_suffix(b"&").unwrap_or(item), &mut options)?;
    }
    Ok(options)
}

/// Reads `user:password@` if it is there, and returns the rest.
fn credentials<'a>(text: &'a [u8], options: &mut Options) -> Result<&'a [u8], Error> {
    let Some((both, rest)) = split_credentials(text) else {
        return Ok(text);
    };
    let (user, password) = split_once(both, b':').unwrap_or((both, b""));
    store(options, Key::User, user)?;
    store(options, Key::Password, password)?;
    Ok(rest)
}

fn split_credentials(text: &[u8]) -> Option<(&[u8], &[u8])> {
    let (both, rest) = take_until(text, |byte| b"@/".contains(&byte));
    Some((both, rest.strip_prefix(b"@")?))
}

/// Sorts `host:port,host:port` into a list of hosts and one of ports, and returns the rest.
fn servers<'a>(uri: &[u8], mut text: &'a [u8], options: &mut Options) -> Result<&'a [u8], Error> {
    let (mut hosts, mut ports) = (Vec::new(), Vec::new());
    loop {
        let (name, rest) = host(uri, text)?;
        let (port, rest) = take_until(rest, |byte| b"/?,".contains(&byte));
        hosts.try_extend(name)?;
        ports.try_extend(port.strip_prefix(b":").unwrap_or_default())?;
        let Some(next) = rest.strip_prefix(b",") else {
            store(options, Key::Host, &hosts)?;
            store(options, Key::Port, &ports)?;
            return Ok(rest);
        };
        hosts.try_push(b',')?;
        ports.try_push(b',')?;
        text = next;
    }
}

/// Splits a host from the start of `text`, which is a tail of `uri`.
fn host<'a>(uri: &[u8], text: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Malformed> {
    let ends_host = |byte| b":/?,".contains(&byte);
    let Some(bracketed) = text.strip_prefix(b"[") else {
        return Ok(take_until(text, ends_host));
    };
    match split_once(bracketed, b']') {
        None => Err(Malformed::UnclosedBracket(uri.into())),
        Some(([], _)) => Err(Malformed::EmptyBrackets(uri.into())),
        Some((_, &[found, ref rest @ ..])) if !ends_host(found) => Err(Malformed::AfterBracket {
            found: [found].as_slice().into(),
            position: uri.len() - rest.len(),
            uri: uri.into(),
        }),
        Some(address_and_rest) => Ok(address_and_rest),
    }
}

fn parameter(text: &[u8], options: &mut Options) -> Result<(), Error> {
    let (keyword, value) =
        split_once(text, b'=').ok_or_else(|| Malformed::MissingEquals(text.into()))?;
    if value.contains(&b'=') {
        return Err(Malformed::ExtraEquals(keyword.into()).into());
    }
    let (keyword, value) = (decode(keyword)?, decode(value)?);
    // JDBC's spelling.
    if (&*keyword, &*value) == (c"ssl", c"true") {
        return Ok(options.set(Key::SslMode, b"require")?);
    }
    match options.put_named(keyword.to_bytes(), value) {
        Err(Error::UnknownOption(name)) => Err(Malformed::UnknownParameter(name).into()),
        outcome => outcome,
    }
}

/// An empty part of a URI leaves its option unset.
fn store(options: &mut Options, key: Key, encoded: &[u8]) -> Result<(), Error> {
    if !encoded.is_empty() {
        options.put(key, decode(encoded)?)?;
    }
    Ok(())
}

/// Undoes percent-encoding. Spaces may surround the text, but not interrupt it.
fn decode(text: &[u8]) -> Result<Value, Error> {
    let is_space = |byte| byte == b' ';
    let (word, after) = take_until(trim_start(text, is_space), is_space);
    let mut bytes = word.iter().copied();
    let mut fault: Option<fn(Text) -> Malformed> = None;
    let decoded = iter::from_fn(|| match bytes.next()? {
        b'%' => unescape(&mut bytes).map_err(|kind| fault = Some(kind)).ok(),
        byte => Some(byte),
    });
    let value = Value::collect(word.len(), decoded)?;
    if !trim_start(after, is_space).is_empty() {
        fault.get_or_insert(Malformed::InnerSpace);
    }
    fault.map_or(Ok(value), |fault| Err(fault(text.into()).into()))
}

/// Reads the two digits after a `%`.
fn unescape(bytes: &mut impl Iterator<Item = u8>) -> Result<u8, fn(Text) -> Malformed> {
    let mut digit = || char::from(bytes.next()?).to_digit(16);
    match (digit(), digit()) {
        (Some(0), Some(0)) => Err(Malformed::EscapedNul),
        (Some(high), Some(low)) => Ok((high * 16 + low) as u8),
        _ => Err(Malformed::BadEscape),
    }
}
