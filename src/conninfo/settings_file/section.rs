//! A section's heading, such as `[host=*.example]`, and what it matches.

use std::fmt::{self, Display};

use super::syntax::{Mistake, trim, unquote};
use crate::conninfo::hosts::is_socket_path;
use crate::conninfo::syntax::comma_separated;
use crate::conninfo::{Config, Host, Key, Value, directories};
use crate::text::message::Text;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Field {
    Program,
    ApplicationName,
    Host,
    User,
    DbName,
}

impl Field {
    /// Refuses the patterns that people write, and that would silently match nothing.
    fn check(self, pattern: &[u8]) -> Result<(), Mistake> {
        let count = |marks: &[u8]| pattern.iter().filter(|byte| marks.contains(byte)).count();
        match self {
            // A second condition would be taken for part of the pattern.
            _ if pattern.is_empty() || count(b"=") > 0 => Err(Mistake::Heading),
            Self::Program if count(b"/") > 0 => Err(Mistake::ProgramPath),
            Self::Host if is_socket_path(pattern) => Ok(()),
            Self::Program | Self::Host if count(b" \t|;") > 0 => Err(Mistake::Separator),
            // One colon begins a port, unless a star stands for the rest of an IPv6 address.
            Self::Host if count(b"/") > 0 || count(b":") == 1 && !pattern.ends_with(b"*") => {
                Err(Mistake::HostPattern)
            }
            _ => Ok(()),
        }
    }
}

/// In the order of the variants.
const FIELDS: [(&str, Field); 5] = [
    ("program", Field::Program),
    ("application_name", Field::ApplicationName),
    ("host", Field::Host),
    ("user", Field::User),
    ("dbname", Field::DbName),
];

pub(in super::super) struct Section {
    field: Field,
    /// Separated by commas.
    patterns: Value,
}

/// What sections are matched against. A part that is not known matches nothing.
#[derive(Clone, Copy)]
pub(in super::super) struct Subject<'a> {
    pub(in super::super) program: Option<&'a [u8]>,
    pub(in super::super) config: Option<&'a Config>,
    pub(in super::super) hosts: &'a [Host],
}

impl Section {
    pub(super) fn new(name: &[u8], patterns: Value) -> Result<Self, Mistake> {
        let is_named = |(known, _): &&(&str, _)| name.eq_ignore_ascii_case(known.as_bytes());
        let &(_, field) = FIELDS.iter().find(is_named).ok_or(Mistake::Heading)?;
        let section = Self { field, patterns };
        section.patterns().try_for_each(|it| field.check(it))?;
        Ok(section)
    }

    /// Whether a connection decides if it matches, and not the program alone.
    pub(in super::super) fn is_about_connections(&self) -> bool {
        self.field != Field::Program
    }

    pub(in super::super) fn matches(&self, subject: Subject<'_>) -> bool {
        let option = |key| subject.config.map(|config| config.options.bytes(key));
        let text = match self.field {
            Field::Program => subject.program,
            Field::ApplicationName => subject
                .config
                .map(|config| config.application_name().unwrap_or(c"").to_bytes()),
            Field::User => option(Key::User),
            Field::DbName => option(Key::DbName),
            Field::Host => return subject.hosts.iter().any(|host| self.matches_host(host)),
        };
        text.is_some_and(|text| self.patterns().any(|each| is_match(each, text, u8::eq)))
    }

    /// As in the password file, `localhost` also stands for the default socket.
    fn matches_host(&self, host: &Host) -> bool {
        let name = host.name().to_bytes();
        self.patterns().any(|pattern| match pattern {
            b"*" => true,
            b"localhost" if name == directories::sockets() => true,
            // Otherwise `*.example` would give a password to a socket in `/tmp/a.example`.
            _ if is_socket_path(name) => is_socket_path(pattern) && is_match(pattern, name, u8::eq),
            // Likewise, `10.0.0.*` would give it to `10.0.0.other.example`.
            _ if is_ipv4(pattern) && !is_ipv4(name) => false,
            _ => is_match(pattern, name, u8::eq_ignore_ascii_case),
        })
    }

    fn patterns(&self) -> impl Iterator<Item = &[u8]> {
        comma_separated(self.patterns.to_bytes()).map(|pattern| unquote(trim(pattern)))
    }
}

impl Display for Section {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, _) = FIELDS.get(self.field as usize).ok_or(fmt::Error)?;
        write!(out, "[{name}={}]", Text::from(&*self.patterns))
    }
}

/// Whether `text` is such an address, or a pattern for some.
fn is_ipv4(text: &[u8]) -> bool {
    let is_part = |byte: &u8| byte.is_ascii_digit() || b".*".contains(byte);
    text.first().is_some_and(u8::is_ascii_digit) && text.iter().all(is_part)
}

/// A star stands for any text.
fn is_match(pattern: &[u8], text: &[u8], same: fn(&u8, &u8) -> bool) -> bool {
    let after = |part: &[u8], text: &[u8], at: usize| {
        let piece = text.get(at..at + part.len())?;
        let is_same = part.iter().zip(piece).all(|(a, b)| same(a, b));
        is_same.then_some(at + part.len())
    };
    let mut parts = pattern.split(|&byte| byte == b'*');
    let start = parts.next().and_then(|first| after(first, text, 0));
    let Some(last) = parts.next_back() else {
        return start == Some(text.len());
    };
    let end = parts.fold(start, |from, part| {
        (from?..=text.len()).find_map(|at| after(part, text, at))
    });
    end.is_some_and(|end| {
        end + last.len() <= text.len() && after(last, text, text.len() - last.len()).is_some()
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn by_definition(pattern: &[u8], text: &[u8]) -> bool {
        match pattern {
            [] => text.is_empty(),
            [b'*', rest @ ..] => (0..=text.len()).any(|at| by_definition(rest, &text[at..])),
            [byte, rest @ ..] => text.first() == Some(byte) && by_definition(rest, &text[1..]),
        }
    }

    proptest! {
        #[test]
        fn a_star_stands_for_any_text(pattern in "[ab*]{0,6}", text in "[ab]{0,6}") {
            let (pattern, text) = (pattern.as_bytes(), text.as_bytes());
            prop_assert_eq!(is_match(pattern, text, u8::eq), by_definition(pattern, text));
        }
    }
}
