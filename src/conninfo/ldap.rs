//! Service definitions kept in a directory: `ldap://host:port/dn?attribute?scope?filter`.

use std::time::Duration;

use super::choices::Choice;
use super::malformed::Fault;
use super::options::known;
use super::syntax::{integer, split_once, take_until, trim_start};
use super::{Error, Options, Value, keywords, secrets};
use crate::sys::dynamic::LoadError;
use crate::sys::ldap::{Directory, Scope};
use crate::text::message::Text;

const DEFAULT_PORT: u16 = 389;

/// A server that takes longer to answer a bind is passed over for the service file's next line.
const BIND_TIMEOUT: Duration = Duration::from_secs(2);

const MAX_DEFINITION: usize = i32::MAX as usize;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("invalid LDAP URL \"{0}\": {1}")]
    Url(Text, &'static str),
    #[error(transparent)]
    Library(#[from] LoadError),
    #[error("could not create LDAP structure")]
    NoHandle,
    #[error("could not set LDAP protocol version: {0}")]
    Version(Text),
    #[error("lookup on LDAP server failed: {0}")]
    Search(Text),
    #[error("no entry found on LDAP lookup")]
    NoEntry,
    #[error("more than one entry found on LDAP lookup")]
    SeveralEntries,
    #[error("attribute has no values on LDAP lookup")]
    NoValues,
    #[error("connection info string size exceeds the maximum allowed ({MAX_DEFINITION})")]
    TooLarge,
}

pub(crate) enum Outcome {
    Answered,
    Unreachable,
}

/// Fills unset options from the one entry that `url` finds.
pub(crate) fn look_up(url: &[u8], defined: &mut Options) -> Result<Outcome, Error> {
    let url = Url::parse(url).map_err(|fault| masked_url_error(url, fault))?;
    let Some(definition) = url.fetch()? else {
        return Ok(Outcome::Unreachable);
    };
    parse_definition(definition.to_bytes(), defined).map(|()| Outcome::Answered)
}

/// Any line that begins with `ldap` counts as a URL, even `ldapbindpasswd=...`.
fn masked_url_error(url: &[u8], fault: &'static str) -> Error {
    match secrets::in_part(url, 0..url.len()).map(|secret| secrets::masked(url, secret)) {
        None => Problem::Url(url.into(), fault).into(),
        Some(Ok(shown)) => Problem::Url(shown.into(), fault).into(),
        Some(Err(error)) => error.into(),
    }
}

#[derive(Debug, PartialEq)]
struct Url<'a> {
    host: &'a [u8],
    port: u16,
    base: &'a [u8],
    attribute: &'a [u8],
    scope: Scope,
    filter: &'a [u8],
}

impl<'a> Url<'a> {
    /// Nothing in it is percent-decoded.
    fn parse(url: &'a [u8]) -> Result<Self, &'static str> {
        const ONE_ATTRIBUTE: &str = "must have exactly one attribute";
        const A_SCOPE: &str = "must have search scope (base/one/sub)";

        let (_, rest) = url
            .split_at_checked("ldap://".len())
            .filter(|(scheme, _)| scheme.eq_ignore_ascii_case(b"ldap://"))
            .ok_or("scheme must be ldap://")?;
        let (server, query) = split_once(rest, b'/').unwrap_or((rest, b""));
        let mut parts = query.split(|&byte| byte == b'?');
        let mut part = |fault| parts.next().filter(|part| !part.is_empty()).ok_or(fault);
        let base = part("missing distinguished name")?;
        let attribute = part(ONE_ATTRIBUTE)?;
        let scope = part(A_SCOPE)?;
        let filter = part("no filter")?;
        let (host, port) = match split_once(server, b':') {
            Some((host, port)) => (host, parse_port(port).ok_or("invalid port number")?),
            None if server.is_empty() => (b"localhost".as_slice(), DEFAULT_PORT),
            None => (server, DEFAULT_PORT),
        };
        if attribute.contains(&b',') {
            return Err(ONE_ATTRIBUTE);
        }
        Ok(Self {
            host,
            port,
            base,
            attribute,
            scope: Scope::spelled_in_any_case(scope).ok_or(A_SCOPE)?,
            filter,
        })
    }

    /// The attribute's values, each ending a line, or `None` if the server cannot be reached.
    fn fetch(&self) -> Result<Option<Value>, Error> {
        let directory = Directory::new(&Value::new(self.host)?, self.port)
            .map_err(Problem::Library)?
            .ok_or(Problem::NoHandle)?;
        directory
            .use_version_3()
            .map_err(|reason| Problem::Version(reason.into()))?;
        if !directory.bind_anonymously(BIND_TIMEOUT) {
            return Ok(None);
        }
        let (base, filter) = (Value::new(self.base)?, Value::new(self.filter)?);
        let attribute = Value::new(self.attribute)?;
        let entries = directory
            .search(&base, self.scope, &filter, &attribute)
            .map_err(|reason| Problem::Search(reason.into()))?;
        let values = match entries.count() {
            0 => Err(Problem::NoEntry),
            1 => entries.first_values(&attribute).ok_or(Problem::NoValues),
            _ => Err(Problem::SeveralEntries),
        }?;
        let size = joined_size(values.iter().map(<[u8]>::len))?;
        let lines = values.iter().flat_map(|value| value.iter().chain(b"\n"));
        Ok(Some(Value::collect(size, lines.copied())?))
    }
}

impl Choice for Scope {
    const WORDS: &[(&str, Self)] = &[
        ("base", Self::Base),
        ("one", Self::OneLevel),
        ("sub", Self::Subtree),
    ];
}

fn parse_port(text: &[u8]) -> Option<u16> {
    let ends_in_digit = text.last()?.is_ascii_digit();
    integer(text).filter(|_| ends_in_digit)
}

/// The size of the values with a newline after each. The server chooses their lengths.
fn joined_size(mut lengths: impl Iterator<Item = usize>) -> Result<usize, Problem> {
    let total = lengths.try_fold(0, |total: usize, length| {
        total.checked_add(length)?.checked_add(1)
    });
    match total {
        Some(0) => Err(Problem::NoValues),
        Some(total) if total < MAX_DEFINITION => Ok(total),
        _ => Err(Problem::TooLarge),
    }
}

/// Like a keyword string, except that a pair stays on its line, backslashes count only between
/// quotes, and the first value for a keyword wins.
fn parse_definition(text: &[u8], defined: &mut Options) -> Result<(), Error> {
    let is_gap = |byte| b" \t".contains(&byte);
    let is_separator = |byte| b" \t\r\n".contains(&byte);
    keywords::read_pairs(text, is_separator, |rest| {
        // The first byte belongs to the keyword, even if it is "=".
        let (_, after) = take_until(rest.split_at(1).1, |byte| {
            byte == b'=' || is_separator(byte)
        });
        let (keyword, _) = rest.split_at(rest.len() - after.len());
        let after = match (after, trim_start(after, is_gap)) {
            (_, [b'=', after @ ..]) => after,
            // libpq quotes all that remains when the line ends right after the keyword.
            ([b'\r' | b'\n', ..], _) => return Err(Fault::MissingEquals.at(rest)),
            _ => return Err(Fault::MissingEquals.at(keyword)),
        };
        let (value, after) = match trim_start(after, is_gap) {
            [b'\'', text @ ..] => keywords::quoted(text)?,
            text => {
                let (value, after) = take_until(text, is_separator);
                (Value::new(value)?, after)
            }
        };
        defined.fill(known(keyword)?, value.to_bytes())?;
        Ok(after)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cve_2025_12818_sizes_cannot_overflow() {
        let size = |lengths: &[usize]| joined_size(lengths.iter().copied());
        assert_eq!(size(&[3, 0, 5]).unwrap(), 11);
        assert_eq!(size(&[MAX_DEFINITION - 2]).unwrap(), MAX_DEFINITION - 1);
        for lengths in [
            [MAX_DEFINITION - 2, 0].as_slice(),
            &[1 << 30, 1 << 30, 1 << 30, 1 << 30],
            &[usize::MAX],
            &[usize::MAX - 1, 7],
        ] {
            assert!(matches!(size(lengths), Err(Problem::TooLarge)));
        }
    }

    #[test]
    fn a_url_may_leave_out_the_server() {
        let expected = Url {
            host: b"localhost",
            port: 389,
            base: b"dc=example",
            attribute: b"description",
            scope: Scope::OneLevel,
            filter: b"(cn=db)",
        };
        let url = b"ldap:///dc=example?description?ONE?(cn=db)?extension";
        assert_eq!(Url::parse(url), Ok(expected));
    }
}
