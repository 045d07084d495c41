//! Finds the parts of a connection string, or of one value, that may be a secret.
//!
//! The parsers cannot say: in a malformed string, a password runs on past where they end it. So
//! this reads the text as its author may have meant it, and marks too much when in doubt.

use std::iter;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr};

use super::suggestion::meant_by;
use super::syntax::{find, is_blank, take_escaped, take_until, trim_start};
use super::{Key, uri};
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::base64::has_base64;

pub(super) const MASK: &[u8] = b"***";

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
    "sslfactory",
    "statement_timeout",
    "targetServerType",
    "timeout",
    "timezone",
];

/// A text, and which of its bytes may be secret.
pub(super) struct Secrets<'a> {
    text: &'a [u8],
    /// Empty until something is marked.
    marks: Vec<bool>,
}

impl<'a> Secrets<'a> {
    /// Searches a whole connection string, of either form.
    pub(super) fn in_string(text: &'a [u8]) -> Result<Self, OutOfMemory> {
        let mut secrets = Self::none_in(text);
        let counts = |word: &Word| word.has_equals || word.begins_with_password();
        secrets.mark_values(counts, end_of_value)?;
        secrets.mark_credentials()?;
        secrets.mark_private_keys()?;
        secrets.mark_bare_keys()?;
        uri::password_range(text).map_or(Ok(()), |range| secrets.mark(range))?;
        Ok(secrets)
    }

    /// Searches the value of an option that is not meant to hold a secret.
    pub(super) fn in_value(key: Key, text: &'a [u8]) -> Result<Self, OutOfMemory> {
        use Key::{DbName, Host, HostAddr, Port, Service, User};
        let mut secrets = Self::none_in(text);
        let end_of = match key {
            Key::Options => end_of_setting,
            _ => end_of_value,
        };
        secrets.mark_values(|word| word.has_equals, end_of)?;
        // Elsewhere, `worker:1@node` is an ordinary name.
        let takes_pasted_text = matches!(key, DbName | Host | HostAddr | Port | Service | User);
        if takes_pasted_text || find(text, b"://").is_some() {
            secrets.mark_credentials()?;
        }
        Ok(secrets)
    }

    pub(super) fn none_in(text: &'a [u8]) -> Self {
        let marks = Vec::new();
        Self { text, marks }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.marks.is_empty()
    }

    pub(super) fn touch(&self, range: Range<usize>) -> bool {
        self.marks
            .get(range)
            .is_some_and(|marks| marks.contains(&true))
    }

    pub(super) fn mark(&mut self, range: Range<usize>) -> Result<(), OutOfMemory> {
        if !range.is_empty() {
            self.marks
                .try_reserve_exact(self.text.len() - self.marks.len())?;
            self.marks.resize(self.text.len(), false);
        }
        let marks = self.marks.iter_mut().take(range.end).skip(range.start);
        marks.for_each(|mark| *mark = true);
        Ok(())
    }

    /// The text in runs, each with whether it is secret. There are none if nothing is marked.
    pub(super) fn runs(&self) -> impl Iterator<Item = (&'a [u8], bool)> {
        let runs = self.marks.chunk_by(bool::eq);
        runs.scan(self.text, |rest, marks| {
            let run = rest.split_off(..marks.len())?;
            Some((run, *marks.first()?))
        })
    }

    /// The bytes in `range`, with a mask for each run of secret ones.
    pub(super) fn masked(&self, range: Range<usize>) -> Result<Vec<u8>, OutOfMemory> {
        let (mut shown, mut was_secret) = (Vec::new(), false);
        for (index, &byte) in self
            .text
            .iter()
            .enumerate()
            .take(range.end)
            .skip(range.start)
        {
            let is_secret = self.touch(index..index + 1);
            match (is_secret, was_secret) {
                (false, _) => shown.try_push(byte)?,
                (true, false) => shown.try_extend(MASK)?,
                (true, true) => {}
            }
            was_secret = is_secret;
        }
        Ok(shown)
    }

    /// Marks what follows each keyword that names a secret.
    fn mark_values(
        &mut self,
        counts: fn(&Word) -> bool,
        end_of: fn(&[u8], usize) -> usize,
    ) -> Result<(), OutOfMemory> {
        let (text, mut end) = (self.text, 0);
        while let Some(word) = words(text, end).find(|word| counts(word) && word.names_secret()) {
            let start = match word.name.len() {
                len if !word.has_equals && len > PASSWORD.len() => word.start + PASSWORD.len(),
                _ => word.next,
            };
            end = end_of(text, start);
            self.mark(start..end)?;
        }
        Ok(())
    }

    /// Marks the password of each `user:password@`, up to the last `@` that may end it.
    fn mark_credentials(&mut self) -> Result<(), OutOfMemory> {
        let mut start = 0;
        while start < self.text.len() {
            let end = end_of_pair(self.text, start + 1);
            let pair = slice(self.text, start..end);
            let user = find(pair, b"://").map_or(0, |scheme| scheme + b"://".len());
            let colon = match pair.get(user..) {
                Some([b'[', ..]) | None => None,
                Some(rest) => memchr(b':', rest),
            };
            if let (Some(colon), Some(at)) = (colon, memrchr(b'@', pair)) {
                self.mark(start + user + colon + 1..start + at)?;
            }
            start = end + 1;
        }
        Ok(())
    }

    fn mark_private_keys(&mut self) -> Result<(), OutOfMemory> {
        let mut end = 0;
        while let Some(found) = find(tail(self.text, end), b"-----BEGIN") {
            let start = end + found;
            end = end_of_pair(self.text, start + 1);
            let pem = slice(self.text, start..end);
            if find(pem, b"PRIVATE").is_some() {
                self.mark(start..end)?;
            }
        }
        Ok(())
    }

    /// Marks a key that lacks its BEGIN line, or that is encoded in base64 once more.
    fn mark_bare_keys(&mut self) -> Result<(), OutOfMemory> {
        let (text, mut end) = (self.text, 0);
        while let Some(word) = words(text, end).find(Word::takes_pem) {
            end = end_of_value(text, word.next);
            let value = slice(text, word.next..end);
            let before_pem = find(value, b"-----BEGIN").and_then(|begin| value.get(..begin));
            if has_base64(before_pem.unwrap_or(value), SHORTEST_BARE_KEY) {
                self.mark(word.next..end)?;
            }
        }
        Ok(())
    }
}

pub(super) fn is_secret(key: Key) -> bool {
    key.declaration().display_flag == c"*"
        || matches!(key, Key::ScramClientKey | Key::ScramServerKey)
}

const PASSWORD: &[u8] = b"password";

/// A word that stands where a keyword could.
struct Word<'a> {
    name: &'a [u8],
    start: usize,
    has_equals: bool,
    /// Where the text goes on, after any `=` and blanks.
    next: usize,
}

impl Word<'_> {
    fn takes_pem(&self) -> bool {
        use Key::{SslCert, SslKey, SslRootCert};
        self.has_equals && matches!(meant_by(self.name), Some(SslCert | SslKey | SslRootCert))
    }

    fn names_secret(&self) -> bool {
        if HARMLESS_SETTINGS.contains(&self.name.strip_prefix(b"--").unwrap_or(self.name)) {
            return false;
        }
        let has = |part: &[u8]| {
            self.name
                .windows(part.len())
                .any(|w| w.eq_ignore_ascii_case(part))
        };
        [b"passw".as_slice(), b"pwd", b"secret"]
            .into_iter()
            .any(has)
            || meant_by(self.name).is_some_and(is_secret)
    }

    /// As in `password:x`, `password x` and `passwordx`.
    fn begins_with_password(&self) -> bool {
        self.name
            .get(..PASSWORD.len())
            .is_some_and(|start| start.eq_ignore_ascii_case(PASSWORD))
    }

    fn begins_pair(&self) -> bool {
        let is_named = |name: &&str| self.name.eq_ignore_ascii_case(name.as_bytes());
        self.has_equals && (FOREIGN_KEYWORDS.iter().any(is_named) || meant_by(self.name).is_some())
    }
}

/// The words that start at `from` or later, each after something that may separate pairs.
fn words(text: &[u8], from: usize) -> impl Iterator<Item = Word<'_>> {
    let separates = |byte: &u8| is_blank(*byte) || b"?&;,.'\"".contains(byte);
    let before = iter::once(&b' ').chain(text).enumerate().skip(from);
    let starts = before.filter(move |(_, byte)| separates(byte));
    starts.filter_map(|(start, _)| {
        let ends_name = |byte: u8| !byte.is_ascii_alphanumeric() && !b"_-".contains(&byte);
        let (name @ [_, ..], rest) = take_until(tail(text, start), ends_name) else {
            return None;
        };
        let rest = trim_start(rest, is_blank);
        let value = rest.strip_prefix(b"=");
        Some(Word {
            name,
            start,
            has_equals: value.is_some(),
            next: text.len() - trim_start(value.unwrap_or(rest), is_blank).len(),
        })
    })
}

/// The position of the separator before the next known keyword, or else the text's end.
fn end_of_pair(text: &[u8], from: usize) -> usize {
    let next = words(text, from + 1).find(Word::begins_pair);
    next.map_or(text.len(), |word| word.start - 1)
}

/// A quoted value ends at its quote only if what follows looks like well-formed pairs.
fn end_of_value(text: &[u8], start: usize) -> usize {
    let [b'\'', quoted @ ..] = tail(text, start) else {
        return end_of_pair(text, start);
    };
    let rest = tail(take_escaped(quoted, |byte| byte == b'\'').1, 1);
    let end = text.len() - rest.len();
    let (next, pair) = (words(text, end).next(), trim_start(rest, is_blank));
    let is_followed_by_pair = pair.len() < rest.len()
        && next.is_some_and(|word| word.has_equals && word.start == text.len() - pair.len());
    if is_followed_by_pair && memchr_iter(b'\'', rest).count().is_multiple_of(2) {
        end
    } else {
        end_of_pair(text, end)
    }
}

/// In `options`, a value also ends where the next setting begins.
fn end_of_setting(text: &[u8], start: usize) -> usize {
    let begins_setting = |&index: &usize| match tail(text, index) {
        [blank, rest @ ..] if is_blank(*blank) => match take_until(rest, is_blank).0 {
            b"-c" => true,
            [b'-', b'c' | b'-', setting @ ..] => setting.contains(&b'='),
            _ => false,
        },
        _ => false,
    };
    let end = end_of_value(text, start);
    (start + 1..end).find(begins_setting).unwrap_or(end)
}

/// The scans step one past a separator, so a start past the end gives nothing.
fn tail(text: &[u8], from: usize) -> &[u8] {
    text.split_at(from.min(text.len())).1
}

fn slice(text: &[u8], range: Range<usize>) -> &[u8] {
    tail(text.split_at(range.end.min(text.len())).0, range.start)
}
