//! The lines that follow stock's text when a connect fails, and that name a likely cause.

use std::ffi::CStr;
use std::fmt::{Arguments, Display};

use memchr::memmem;

use super::masking::Source;
use super::secrets::is_secret;
use super::startup::VARIABLES;
use super::syntax::{comma_separated, is_blank};
use super::{Key, Options};
use crate::sys::memory::{OutOfMemory, TryGrow, try_concat};
use crate::sys::search::contains;
use crate::sys::{environment, path};
use crate::text::message::{Text, render_with, try_format};

const PATHS: [Key; 9] = [
    Key::Host,
    Key::PassFile,
    Key::SslCert,
    Key::SslKey,
    Key::SslRootCert,
    Key::SslCrl,
    Key::SslCrlDir,
    Key::SslKeyLogFile,
    Key::OauthCaFile,
];

/// A value that was probably not meant as it is written.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Slip {
    #[error("{0:#} is set, but empty. Unset it, or give it a value.")]
    EmptyVariable(Text),
    #[error("{0:#} ends in a line break, as it does when read from a file with CRLF line ends.")]
    LineBreak(Text),
    #[error("The quotes in {0:#} count as part of its value.")]
    QuotedVariable(Text),
    #[error("In a service file, the quotes around the value of {0} count as part of it.")]
    QuotedInService(Key),
    #[error("In a service file, a comment needs a line of its own. It counts as part of {0}.")]
    CommentInService(Key),
    #[error("Only a shell expands the \"~\" in {0:#}. Write the whole path.")]
    Tilde(Text),
    #[error("In a URI, \"+\" is not a blank. Write options=-c%20NAME%3DVALUE.")]
    PlusForBlank,
}

impl Slip {
    /// `name` is that of the option or variable whose value is `file`.
    pub(crate) fn in_path(name: impl Into<Text>, file: &CStr) -> Option<Self> {
        (file.to_bytes().starts_with(b"~/") && !path::exists(file))
            .then(|| Self::Tilde(name.into()))
    }

    fn in_variable(name: &CStr, value: &[u8]) -> Option<Self> {
        match value {
            [] => Some(Self::EmptyVariable(name.into())),
            [.., b'\r' | b'\n'] => Some(Self::LineBreak(name.into())),
            _ => unquoted(value).map(|_| Self::QuotedVariable(name.into())),
        }
    }
}

/// Lines that each begin with a tab.
#[derive(Debug, Default)]
pub(super) struct Hints(Vec<u8>);

impl Hints {
    /// A hint that is there already is left out, as it would be for each retry of one address.
    pub(super) fn add(&mut self, hint: &dyn Display, options: &Options) -> Result<(), OutOfMemory> {
        let mut line = Vec::new();
        let mut quote = |quoted: &[u8], _, out: &mut Vec<u8>| {
            options.mask(quoted, Source::Client, out).map(drop)
        };
        render_with(&format_args!("\t{hint}\n"), &mut line, &mut quote)?;
        match contains(&self.0, &line) {
            true => Ok(()),
            false => self.0.try_extend(&line),
        }
    }

    /// Adds the hints to `message`, with one for each option that it shows to be miswritten.
    pub(super) fn append_to(
        mut self,
        message: &mut Vec<u8>,
        options: &Options,
    ) -> Result<(), OutOfMemory> {
        for &key in Key::STOCK.iter().filter(|&&key| !is_secret(key)) {
            if let Some(value) = options.get(key)
                && let Some(slip) = options.slip_in(key, value, message)?
            {
                self.add(&slip, options)?;
            }
        }
        for (parameter, variable) in VARIABLES {
            let slip = environment::read(variable, |value| Slip::in_variable(variable, value));
            if let Some(Some(slip)) = slip
                && mentions(message, parameter.to_bytes())
            {
                self.add(&slip, options)?;
            }
        }
        // Rails chooses its exception by which of these names it finds anywhere in the message.
        // ruby-pg repeats a host's name in the list for each of its addresses.
        let names = [Key::DbName, Key::User].map(|key| options.bytes(key));
        for name in comma_separated(options.bytes(Key::Host)).chain(names) {
            if !contains(message, name) {
                self.0 = without(name, &self.0)?;
            }
        }
        message.try_extend(&self.0)
    }
}

/// Writes each `name` in `text` as a shell pattern, such as `[p]ostgres`, so that a path still works.
fn without(name: &[u8], mut text: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    // The first character may have several bytes.
    let is_inside_character = |byte: &&u8| **byte & 0xC0 == 0x80;
    let first_len = 1 + name.iter().skip(1).take_while(is_inside_character).count();
    let mut out = Vec::new();
    while let Some(start) = memmem::find(text, name) {
        let (before, rest) = text.split_at(start);
        let (first, rest) = rest.split_at(first_len);
        out.try_extend(before)?;
        match first == name {
            true => out.try_push(b'?')?,
            false => out.try_extend(&try_concat(&[b"[", first, b"]"])?)?,
        }
        text = rest;
    }
    out.try_extend(text).map(|()| out)
}

impl Options {
    /// Drivers read some variables themselves and pass them on, so a value counts as a variable's
    /// whenever the two are equal.
    fn slip_in(&self, key: Key, value: &CStr, message: &[u8]) -> Result<Option<Slip>, OutOfMemory> {
        let (declaration, text) = (key.declaration(), value.to_bytes());
        let holds_value = |name: &&CStr| environment::read(name, |set| set == text) == Some(true);
        let variable = declaration.variable.filter(holds_value);
        if PATHS.contains(&key)
            && let Some(slip) = Slip::in_path(variable.unwrap_or(declaration.keyword), value)
        {
            return Ok(Some(slip));
        }
        if key == Key::Options && contains(text, b"-c+") && message.contains(&b'+') {
            return Ok(Some(Slip::PlusForBlank));
        }
        // The database is named after the user by default.
        let is_copy = key == Key::DbName && text == self.bytes(Key::User);
        let is_from_service = self.get(Key::Service).is_some() && key != Key::Service && !is_copy;
        let slip = match variable {
            Some(name) => Slip::in_variable(name, text),
            None if !is_from_service => None,
            None if has_comment(text) => Some(Slip::CommentInService(key)),
            None => unquoted(text).map(|_| Slip::QuotedInService(key)),
        };
        let is_cause = match slip {
            None => false,
            Some(Slip::EmptyVariable(_)) => rejects_empty(message, key)?,
            // These files are passed over in silence if they are missing.
            _ if matches!(key, Key::SslCert | Key::PassFile) && !contains(text, b"-----") => {
                !path::exists(value)
            }
            _ => contains(message, &try_concat(&[b"\"", text, b"\""])?),
        };
        Ok(slip.filter(|_| is_cause))
    }
}

/// Whether `text` has what other formats take for a comment after a value.
pub(crate) fn has_comment(text: &[u8]) -> bool {
    let mut pairs = text.windows(2);
    pairs.any(|pair| matches!(pair, [before, b'#'] if is_blank(*before)))
}

/// What is between the quotes, if `text` is wrapped in a pair.
pub(crate) fn unquoted(text: &[u8]) -> Option<&[u8]> {
    match text {
        [b'"', inner @ .., b'"'] | [b'\'', inner @ .., b'\''] => Some(inner),
        _ => None,
    }
}

/// The server has its own spelling of a parameter, such as `TimeZone`.
fn mentions(message: &[u8], parameter: &[u8]) -> bool {
    let mut words = message.split(|byte| !byte.is_ascii_alphabetic());
    words.any(|word| word.eq_ignore_ascii_case(parameter))
}

/// An empty value is valid for many options, so the message must name this one.
fn rejects_empty(message: &[u8], key: Key) -> Result<bool, OutOfMemory> {
    let has = |part: Arguments<'_>| try_format(part).map(|part| contains(message, &part));
    Ok(has(format_args!("{key} value: \"\""))?
        || has(format_args!("{key} \"\" not found"))?
        || has(format_args!("\"\" for connection option \"{key}\""))?)
}
