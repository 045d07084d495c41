//! A connection string that does not parse.

use std::fmt::{self, Display};
use std::ops::Range;

use super::masking::{Cause, Hint};
use super::secrets::{self, MASK, Span};
use super::suggestion::meant_by;
use super::syntax::find;
use super::{Error, Key, foreign, uri};
use crate::sys::memory::{OutOfMemory, try_box, try_to_vec};
use crate::text::message::Text;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    MissingEquals,
    UnknownOption,
    UnclosedBracket,
    EmptyBrackets,
    AfterBracket {
        found: u8,
        position: usize,
    },
    /// The character and its position would give part of a secret away.
    MaskedAfterBracket,
    ExtraSeparator,
    MissingSeparator,
    UnknownParameter,
    BadEscape,
    EscapedNul,
    InnerSpace,
}

impl Fault {
    /// The error for this fault in `part`, which is a slice of the string that is being parsed.
    pub(super) fn at(self, part: &[u8]) -> Error {
        self.quoting(part, part)
    }

    /// Like [`Self::at`], for a message that quotes a `copy` that was made from `part`.
    // Not inlined, so that a string that parses does not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(super) fn quoting(self, copy: &[u8], part: &[u8]) -> Error {
        let malformed = try_box(Malformed {
            fault: self,
            quoted: copy.into(),
            addresses: addresses_of(part),
            hint: None,
        });
        malformed.map_or_else(Error::from, Error::Malformed)
    }
}

#[derive(Debug, thiserror::Error)]
pub(crate) struct Malformed {
    fault: Fault,
    quoted: Text,
    /// Where the quoted bytes were in memory, which gives their place in the string.
    addresses: Range<usize>,
    /// Set once part of the quotation is masked.
    hint: Option<Hint>,
}

impl Malformed {
    /// The option that an unknown keyword was probably meant to be.
    pub(super) fn meant(&self) -> Option<Key> {
        meant_by(self.unknown_keyword()?)
    }

    fn unknown_keyword(&self) -> Option<&[u8]> {
        let is_unknown = matches!(self.fault, Fault::UnknownOption | Fault::UnknownParameter);
        is_unknown.then(|| self.quoted.as_bytes())
    }

    /// Masks what `find_secret` finds, given the quotation's place in `string`, the text that was parsed.
    #[inline(never)]
    pub(super) fn mask(
        &mut self,
        string: &[u8],
        find_secret: impl FnOnce(Span) -> Option<Span>,
    ) -> Result<(), OutOfMemory> {
        let start = self
            .addresses
            .start
            .wrapping_sub(addresses_of(string).start);
        let place = start..start.wrapping_add(self.addresses.len());
        let shown = match (string.get(place.clone()), find_secret(place)) {
            (Some(_), None) => return Ok(()),
            (Some(part), Some(secret)) => {
                secrets::masked(part, secret.start - start..secret.end - start)?
            }
            // A quotation that is not from `string` could be of anything.
            (None, _) => try_to_vec(MASK)?,
        };
        self.quoted = shown.into();
        self.hint = Some(Hint(likely_cause(string)));
        if let Fault::AfterBracket { .. } = self.fault {
            self.fault = Fault::MaskedAfterBracket;
        }
        Ok(())
    }
}

fn addresses_of(bytes: &[u8]) -> Range<usize> {
    let Range { start, end } = bytes.as_ptr_range();
    start.addr()..end.addr()
}

fn likely_cause(string: &[u8]) -> Cause {
    let begins_with_pair = string.iter().find(|byte| b"=:".contains(byte)) == Some(&b'=');
    if uri::after_scheme(string).is_some() {
        Cause::Unencoded
    } else if find(string, b"://").is_some() && !begins_with_pair {
        Cause::NotAUri
    } else {
        Cause::Unquoted
    }
}

impl Display for Malformed {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (before, after) = match self.fault {
            Fault::MissingEquals => ("missing \"=\" after", " in connection info string"),
            Fault::UnknownOption => ("invalid connection option", ""),
            Fault::UnclosedBracket => (
                "end of string reached when looking for matching \"]\" in IPv6 host address in URI:",
                "",
            ),
            Fault::EmptyBrackets => ("IPv6 host address may not be empty in URI:", ""),
            Fault::AfterBracket { found, position } => {
                let found = Text::from(found);
                write!(
                    out,
                    "unexpected character \"{found}\" at position {position} "
                )?;
                ("in URI (expected \":\" or \"/\"):", "")
            }
            Fault::MaskedAfterBracket => ("unexpected character after \"]\" in URI:", ""),
            Fault::ExtraSeparator => (
                "extra key/value separator \"=\" in URI query parameter:",
                "",
            ),
            Fault::MissingSeparator => (
                "missing key/value separator \"=\" in URI query parameter:",
                "",
            ),
            Fault::UnknownParameter => ("invalid URI query parameter:", ""),
            Fault::BadEscape => ("invalid percent-encoded token:", ""),
            Fault::EscapedNul => ("forbidden value %00 in percent-encoded value:", ""),
            Fault::InnerSpace => (
                "unexpected spaces found in",
                ", use percent-encoded spaces (%20) instead",
            ),
        };
        write!(out, "{before} \"{}\"{after}", self.quoted)?;
        // Python's drivers get this error from `PQconninfoParse`, so it has the hint too.
        if self.unknown_keyword().is_some_and(foreign::names_schema) {
            out.write_str("\n\tTo choose a schema, write options=-csearch_path%3DNAME in a URI, ")?;
            out.write_str("and options=-csearch_path=NAME elsewhere.")?;
        }
        self.hint.map_or(Ok(()), |hint| write!(out, "\n{hint}"))
    }
}
