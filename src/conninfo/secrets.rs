//! Where a secret may be in a text that the parsers did not take for one.
//!
//! A secret begins after a name such as `password=`, or at the colon of `user:password@`. Its author
//! may have meant it to go on past any separator, so it ends only at a keyword that we know.

use std::ops::Range;
use std::{iter, mem};

use memchr::{memchr, memchr_iter, memrchr};

use super::Key;
use super::suggestion::meant_by;
use super::syntax::{find, is_blank, take_until, trim_end};
use crate::sys::memory::{OutOfMemory, try_concat};
use crate::text::base64::has_base64;

pub(super) const MASK: &[u8] = b"***";

const PASSWORD: &[u8] = b"password";

/// Nearly a line of PEM. A path seldom holds this many base64 characters in a row.
const SHORTEST_BARE_KEY: usize = 60;

/// The server's settings that are named like a secret, but hold none.
const HARMLESS_SETTINGS: &[&[u8]] = &[b"md5_password_warnings", b"password_encryption"];

/// Common parameters of other tools. Like our own keywords, each ends an unquoted password.
const FOREIGN_KEYWORDS: &[&str] = &[
    "charset",
    "connection_limit",
    "currentSchema",
    "loginTimeout",
    "pgbouncer",
    "pool_max_conns",
    "pool_timeout",
    "prepareThreshold",
    "requiressl",
    "schema",
    "search_path",
    "socketTimeout",
    "ssl",
    "sslaccept",
    "sslfactory",
    "statement_timeout",
    "targetServerType",
    "timeout",
    "timezone",
];

pub(super) type Span = Range<usize>;

pub(super) fn is_secret(key: Key) -> bool {
    key.declaration().display_flag == c"*"
        || matches!(key, Key::ScramClientKey | Key::ScramServerKey)
}

/// What may be secret in this `part` of a connection string.
pub(super) fn in_part(string: &[u8], part: Span) -> Option<Span> {
    let keywords = names(string).filter(Name::begins_pair);
    let spans =
        pieces(string, keywords.map(|name| name.lead.len() - 1)).filter_map(|(at, pair)| {
            let span = in_pair(pair)?;
            let clipped = overlap(at + span.start..at + span.end, &part)?;
            // A keyword between quotes may have cut the pair short.
            let is_open = span.end == pair.len();
            Some(clipped.start..if is_open { part.end } else { clipped.end })
        });
    spans.reduce(hull)
}

/// What may be secret in one pair, and whatever has run on from it.
pub(super) fn in_pair(pair: &[u8]) -> Option<Span> {
    let starts = [after_secret_name(pair), after_password(pair), key_in(pair)];
    let open = starts.into_iter().flatten().map(|start| start..pair.len());
    open.chain(in_credentials(pair)).reduce(hull)
}

/// What may be secret in the value of an option that is not meant to hold a secret.
pub(super) fn in_value(key: Key, value: &[u8]) -> impl Iterator<Item = Span> {
    use Key::{DbName, Host, HostAddr, Options, Port, Service, User};
    // Elsewhere, `worker:1@node` is an ordinary name.
    let takes_pasted_text = matches!(key, DbName | Host | HostAddr | Port | Service | User);
    let settings = (0..value.len())
        .filter(move |&index| key == Options && is_before_setting(value.split_at(index).1));
    pieces(value, settings).filter_map(move |(at, piece)| {
        let named = after_secret_name(piece).map(|start| start..piece.len());
        let pasted =
            in_credentials(piece).filter(|_| takes_pasted_text || find(piece, b"://").is_some());
        let span = named.into_iter().chain(pasted).reduce(hull)?;
        (!span.is_empty()).then(|| at + span.start..at + span.end)
    })
}

/// `text`, with a mask in the place of `secret`.
pub(super) fn masked(text: &[u8], secret: Span) -> Result<Vec<u8>, OutOfMemory> {
    let (before, after) = (text.split_at(secret.start).0, text.split_at(secret.end).1);
    try_concat(&[before, MASK, after])
}

pub(super) fn overlap(span: Span, other: &Span) -> Option<Span> {
    Some(span.start.max(other.start)..span.end.min(other.end)).filter(|both| !both.is_empty())
}

pub(super) fn hull(one: Span, other: Span) -> Span {
    one.start.min(other.start)..one.end.max(other.end)
}

/// Cuts `text` at each of `cuts`, and gives each piece with its position.
fn pieces(text: &[u8], cuts: impl Iterator<Item = usize>) -> impl Iterator<Item = (usize, &[u8])> {
    cuts.chain(iter::once(text.len())).scan(0, |start, end| {
        let start = mem::replace(start, end);
        Some((start, text.get(start..end)?))
    })
}

fn after_secret_name(text: &[u8]) -> Option<usize> {
    names(text).find(Name::is_secret).map(|name| name.value)
}

/// As in `password:x` and `passwordx`.
fn after_password(text: &[u8]) -> Option<usize> {
    let mut words = text.windows(PASSWORD.len()).enumerate();
    words.find_map(|(start, word)| {
        let (lead, rest) = text.split_at(start);
        let is_found = word.eq_ignore_ascii_case(PASSWORD)
            && lead.last().is_none_or(is_separator)
            && names(rest).next().is_none_or(|name| !name.lead.is_empty());
        is_found.then_some(start + PASSWORD.len())
    })
}

/// The password of `user:password@`, up to the last `@` that may end it.
fn in_credentials(text: &[u8]) -> Option<Span> {
    let user = find(text, b"://").map_or(0, |scheme| scheme + b"://".len());
    let rest = text.get(user..).filter(|rest| !rest.starts_with(b"["))?;
    Some(user + memchr(b':', rest)? + 1..memrchr(b'@', text)?).filter(|span| !span.is_empty())
}

/// Where a private key starts. It may lack its BEGIN line, or be encoded in base64 once more.
fn key_in(text: &[u8]) -> Option<usize> {
    use Key::{SslCert, SslKey, SslRootCert};
    let begin = find(text, b"-----BEGIN");
    let takes_pem =
        |name: &Name| matches!(meant_by(name.name), Some(SslCert | SslKey | SslRootCert));
    let is_bare = |&start: &usize| {
        let value = text.get(start..begin.unwrap_or(text.len()));
        value.is_some_and(|value| has_base64(value, SHORTEST_BARE_KEY))
    };
    let bare = names(text).find(takes_pem).map(|name| name.value);
    bare.filter(is_bare)
        .or_else(|| begin.filter(|_| find(text, b"PRIVATE").is_some()))
}

/// Whether a blank and the next of the server's settings in `options` begin `text`.
fn is_before_setting(text: &[u8]) -> bool {
    match text {
        [blank, rest @ ..] if is_blank(*blank) => match take_until(rest, is_blank).0 {
            b"-c" => true,
            [b'-', b'c' | b'-', setting @ ..] => setting.contains(&b'='),
            _ => false,
        },
        _ => false,
    }
}

fn is_separator(byte: &u8) -> bool {
    is_blank(*byte) || b"?&;,.'\"".contains(byte)
}

/// The word before an `=`.
struct Name<'a> {
    /// All of the text before the word.
    lead: &'a [u8],
    name: &'a [u8],
    /// The position after the `=`.
    value: usize,
}

fn names(text: &[u8]) -> impl Iterator<Item = Name<'_>> {
    memchr_iter(b'=', text).map(|equals| {
        let before = trim_end(text.split_at(equals).0, is_blank);
        let lead = trim_end(before, |b| b.is_ascii_alphanumeric() || b"_-".contains(&b));
        let (name, value) = (before.split_at(lead.len()).1, equals + 1);
        Name { lead, name, value }
    })
}

impl Name<'_> {
    fn is_secret(&self) -> bool {
        let has = |part: &str| {
            let mut windows = self.name.windows(part.len());
            windows.any(|window| window.eq_ignore_ascii_case(part.as_bytes()))
        };
        let is_suspect = ["passw", "pwd", "secret"].into_iter().any(has)
            || meant_by(self.name).is_some_and(is_secret);
        let setting = self.name.strip_prefix(b"--").unwrap_or(self.name);
        is_suspect && !HARMLESS_SETTINGS.contains(&setting)
    }

    /// A keyword that follows `=` and blanks is a value.
    fn begins_pair(&self) -> bool {
        let is_named = |name: &&str| self.name.eq_ignore_ascii_case(name.as_bytes());
        self.lead.last().is_some_and(is_separator)
            && !trim_end(self.lead, is_blank).ends_with(b"=")
            && (FOREIGN_KEYWORDS.iter().any(is_named) || meant_by(self.name).is_some())
    }
}
