//! Connection strings of the form `postgresql://user:password@host:port,.../dbname?key=value&...`.

use std::ffi::CStr;
use std::iter;

use super::malformed::Fault;
use super::secrets::{self, Span};
use super::syntax::{is_blank, split_once, take_until, trim_end, trim_start};
use super::{Error, Key, Options, Value, unquoted};
use crate::sys::memory::TryGrow;

const JDBC: &[u8] = b"jdbc:";

/// The URI, if `text` is one. Docker's `--env-file` leaves the quotes around it.
pub(super) fn in_text(text: &[u8]) -> Option<&[u8]> {
    let uri = unquoted(trim_end(from_scheme(text), is_blank)).unwrap_or(text);
    after_scheme(uri).map(|_| uri)
}

/// What follows the scheme, if `text` is a URI. It may be pasted with blanks before it, and be
/// written for JDBC or SQLAlchemy.
pub(super) fn after_scheme(text: &[u8]) -> Option<&[u8]> {
    let text = from_scheme(text);
    let text = text.strip_prefix(JDBC).unwrap_or(text);
    let rest = text.strip_prefix(b"postgres")?;
    let rest = rest.strip_prefix(b"ql").unwrap_or(rest);
    let rest = rest.strip_prefix(b"+").map_or(rest, |driver| {
        trim_start(driver, |byte| byte.is_ascii_alphanumeric() || byte == b'_')
    });
    rest.strip_prefix(b"://")
}

fn from_scheme(text: &[u8]) -> &[u8] {
    let text = text.strip_prefix("\u{FEFF}".as_bytes()).unwrap_or(text);
    trim_start(text, is_blank)
}

/// Blanks after the URI are dropped, but an error quotes them, as stock's does.
pub(super) fn parse(uri: &[u8], options: &mut Options) -> Result<(), Error> {
    let mut outcome = parse_exactly(trim_end(uri, is_blank), options);
    if let Err(Error::Malformed(_)) = outcome {
        *options = Options::default();
        outcome = parse_exactly(uri, options);
    }
    if let Err(error) = &mut outcome {
        error.mask_in(uri, |part| secret_in(uri, part));
    }
    outcome
}

/// The password that the parser reads counts whole, even if it seems to hold a keyword.
fn secret_in(uri: &[u8], part: Span) -> Option<Span> {
    let password = after_scheme(uri).and_then(|text| {
        let (both, rest) = split_credentials(text)?;
        let end = uri.len() - rest.len() - 1;
        secrets::overlap(end - split_once(both, b':')?.1.len()..end, &part)
    });
    let spans = password.into_iter().chain(secrets::in_part(uri, part));
    spans.reduce(secrets::hull)
}

fn parse_exactly(uri: &[u8], options: &mut Options) -> Result<(), Error> {
    let query = destination(uri, options)?;
    let is_jdbc = from_scheme(uri).starts_with(JDBC);
    for item in query.split_inclusive(|&byte| byte == b'&') {
        parameter(item.strip_suffix(b"&").unwrap_or(item), is_jdbc, options)?;
    }
    Ok(())
}

/// Reads all that comes before the parameters, and returns those.
// Not inlined, so that the parameters do not pay for its frame: see test_stack.py.
#[inline(never)]
fn destination<'a>(uri: &'a [u8], options: &mut Options) -> Result<&'a [u8], Error> {
    let rest = after_scheme(uri).ok_or_else(|| Fault::MissingEquals.at(uri))?;
    let rest = credentials(rest, options)?;
    // Only a second `@` or an early `?` can make a password end sooner than its author meant.
    if rest.contains(&b'@')
        || options.bytes(Key::User).contains(&b'?')
        || options.bytes(Key::Password).contains(&b'?')
    {
        let start = uri.len() - rest.len();
        let (location, _) = take_until(rest, |byte| byte == b'?');
        options.has_ambiguous_uri = secrets::in_part(uri, start..start + location.len()).is_some();
    }
    let rest = servers(uri, rest, options)?;
    let (path, query) = split_once(rest, b'?').unwrap_or((rest, b""));
    store(
        options,
        Key::DbName,
        path.strip_prefix(b"/").unwrap_or(path),
    )?;
    Ok(query)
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
fn servers<'a>(uri: &[u8], list: &'a [u8], options: &mut Options) -> Result<&'a [u8], Error> {
    let (mut hosts, mut ports, mut text) = (Vec::new(), Vec::new(), list);
    loop {
        let (name, rest) = host(uri, text)?;
        let (port, rest) = take_until(rest, |byte| b"/?,".contains(&byte));
        hosts.try_extend(name)?;
        ports.try_extend(port.strip_prefix(b":").unwrap_or(port))?;
        let Some(next) = rest.strip_prefix(b",") else {
            let (list, _) = list.split_at(list.len() - rest.len());
            for (key, copy) in [(Key::Host, hosts), (Key::Port, ports)] {
                if !copy.is_empty() {
                    options.put(key, decode(&copy, list)?)?;
                }
            }
            return Ok(rest);
        };
        hosts.try_push(b',')?;
        ports.try_push(b',')?;
        text = next;
    }
}

/// Splits a host from the start of `text`, which is a tail of `uri`.
fn host<'a>(uri: &[u8], text: &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Error> {
    let ends_host = |byte| b":/?,".contains(&byte);
    let Some(bracketed) = text.strip_prefix(b"[") else {
        return Ok(take_until(text, ends_host));
    };
    match split_once(bracketed, b']') {
        None => Err(Fault::UnclosedBracket.at(uri)),
        Some(([], _)) => Err(Fault::EmptyBrackets.at(uri)),
        Some((_, &[found, ref rest @ ..])) if !ends_host(found) => {
            let position = uri.len() - rest.len();
            Err(Fault::AfterBracket { found, position }.at(uri))
        }
        Some(address_and_rest) => Ok(address_and_rest),
    }
}

fn parameter(text: &[u8], is_jdbc: bool, options: &mut Options) -> Result<(), Error> {
    let (name, value) = split_once(text, b'=').ok_or_else(|| Fault::MissingSeparator.at(text))?;
    // Only `options` holds pairs of its own. Elsewhere, a second `=` means that an `&` is missing.
    if value.contains(&b'=') && name != b"options" {
        return Err(Fault::ExtraSeparator.at(name));
    }
    let (keyword, value) = (decode(name, name)?, decode(value, value)?);
    if (&*keyword, &*value) == (c"ssl", c"true") {
        // JDBC verifies the server unless `sslmode` is given. Stock only requires TLS.
        let mode: &[u8] = match options.get(Key::SslMode).map(CStr::to_bytes) {
            None if is_jdbc => b"verify-full",
            Some(b"verify-ca" | b"verify-full") if is_jdbc => return Ok(()),
            _ => b"require",
        };
        return Ok(options.set(Key::SslMode, mode)?);
    }
    match options.put_named(keyword.to_bytes(), value) {
        Err(Error::Malformed(_)) => Err(Fault::UnknownParameter.quoting(keyword.to_bytes(), name)),
        outcome => outcome,
    }
}

/// An empty part of a URI leaves its option unset.
fn store(options: &mut Options, key: Key, encoded: &[u8]) -> Result<(), Error> {
    if !encoded.is_empty() {
        options.put(key, decode(encoded, encoded)?)?;
    }
    Ok(())
}

/// Undoes the percent-encoding of `text`, which is from this `part` of the URI. Spaces may surround
/// the text, but not interrupt it.
fn decode(text: &[u8], part: &[u8]) -> Result<Value, Error> {
    let is_space = |byte| byte == b' ';
    let (word, after) = take_until(trim_start(text, is_space), is_space);
    let mut bytes = word.iter().copied();
    let mut fault = None;
    let decoded = iter::from_fn(|| match bytes.next()? {
        b'%' => unescape(&mut bytes).map_err(|kind| fault = Some(kind)).ok(),
        byte => Some(byte),
    });
    let value = Value::collect(word.len(), decoded)?;
    if !trim_start(after, is_space).is_empty() {
        fault.get_or_insert(Fault::InnerSpace);
    }
    fault.map_or(Ok(value), |fault| Err(fault.quoting(text, part)))
}

/// Reads the two digits after a `%`.
fn unescape(bytes: &mut impl Iterator<Item = u8>) -> Result<u8, Fault> {
    let mut digit = || char::from(bytes.next()?).to_digit(16);
    match (digit(), digit()) {
        (Some(0), Some(0)) => Err(Fault::EscapedNul),
        (Some(high), Some(low)) => Ok((high * 16 + low) as u8),
        _ => Err(Fault::BadEscape),
    }
}
