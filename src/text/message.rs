//! Errors are data until they are shown. Whatever an error quotes is a [`Text`], so that the last
//! step can mask it or leave it out, and so that bytes in any encoding survive `Display`.
//!
//! `Display` passes only UTF-8. A [`Text`] therefore shows each of its bytes as a private-use
//! character, and [`render`], which every message goes through, turns those back into bytes.

use std::ffi::{CStr, CString};
use std::fmt::{self, Display, Write};
use std::mem;

use crate::sys::memory::{OutOfMemory, TryGrow, try_to_vec};

/// What a [`Text`] holds. Its byte `b` travels as the character `kind + b`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quotation {
    /// Written `{}`: an option's value or a peer's words, which are never logged.
    Sensitive = 0x10_FF00,
    /// Written `{:#}`: a library's account of a failure, which may be logged.
    Diagnosis = 0x10_FE00,
}

/// Bytes quoted in an error message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(Vec<u8>);

impl Text {
    /// Quotes the whole of another message. Without memory, the quotation is left empty.
    pub(crate) fn of(message: impl Display) -> Self {
        Self(try_format(message).unwrap_or_default())
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

/// Shows the whole of another message as a sensitive [`Text`] would, with no memory of its own.
pub(crate) struct Quoted<T>(pub T);

impl<T: Display> Display for Quoted<T> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut quote = Bytes(|byte, _| {
            Quotation::Sensitive
                .write(byte, out)
                .map_err(|_| OutOfMemory)
        });
        write!(quote, "{}", self.0)
    }
}

impl Quotation {
    fn write(self, byte: u8, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_char(char::from_u32(self as u32 + u32::from(byte)).ok_or(fmt::Error)?)
    }
}

impl From<&[u8]> for Text {
    /// Without memory for a copy, the message goes out with the quotation left empty.
    fn from(bytes: &[u8]) -> Self {
        Self(try_to_vec(bytes).unwrap_or_default())
    }
}

impl From<u8> for Text {
    fn from(byte: u8) -> Self {
        [byte].as_slice().into()
    }
}

impl From<Vec<u8>> for Text {
    fn from(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }
}

impl From<&str> for Text {
    fn from(text: &str) -> Self {
        text.as_bytes().into()
    }
}

impl From<&CStr> for Text {
    fn from(text: &CStr) -> Self {
        text.to_bytes().into()
    }
}

impl From<&CString> for Text {
    fn from(text: &CString) -> Self {
        text.to_bytes().into()
    }
}

impl Display for Text {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match out.alternate() {
            true => Quotation::Diagnosis,
            false => Quotation::Sensitive,
        };
        self.0.iter().try_for_each(|&byte| kind.write(byte, out))
    }
}

/// Passes on each byte of a message, with the kind of quotation that it is in.
struct Bytes<F>(F);

impl<F: FnMut(u8, Option<Quotation>) -> Result<(), OutOfMemory>> Write for Bytes<F> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        let pass_on = |character: char| {
            let kind = [Quotation::Sensitive, Quotation::Diagnosis]
                .into_iter()
                .find(|&kind| u32::from(character) & !0xFF == kind as u32);
            if kind.is_some() {
                return self.0(character as u8, kind);
            }
            let mut buffer = [0; 4];
            let mut bytes = character.encode_utf8(&mut buffer).bytes();
            bytes.try_for_each(|byte| self.0(byte, None))
        };
        text.chars().try_for_each(pass_on).map_err(|_| fmt::Error)
    }
}

/// Appends `message` to `out`, with each [`Text`] in it restored to its own bytes.
pub(crate) fn render(message: impl Display, out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
    write!(Bytes(|byte, _| out.try_push(byte)), "{message}").map_err(|_| OutOfMemory)
}

type Quote<'a> = &'a mut dyn FnMut(&[u8], Quotation, &mut Vec<u8>) -> Result<(), OutOfMemory>;

/// Like [`render`], but has `quote` append each [`Text`].
pub(crate) fn render_with(
    message: &dyn Display,
    out: &mut Vec<u8>,
    quote: Quote<'_>,
) -> Result<(), OutOfMemory> {
    let (mut quoted, mut open) = (Vec::new(), None);
    let mut bytes = Bytes(|byte, kind| {
        if let Some(ended) = mem::replace(&mut open, kind).filter(|&open| Some(open) != kind) {
            quote(&mem::take(&mut quoted), ended, out)?;
        }
        match kind {
            Some(_) => quoted.try_push(byte),
            None => out.try_push(byte),
        }
    });
    write!(bytes, "{message}").map_err(|_| OutOfMemory)?;
    open.map_or(Ok(()), |kind| quote(&quoted, kind, out))
}

/// `format!` that reports failure.
pub(crate) fn try_format(message: impl Display) -> Result<Vec<u8>, OutOfMemory> {
    let mut text = Vec::new();
    render(message, &mut text).map(|()| text)
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    fn quoted(bytes: &[u8]) -> Vec<u8> {
        let mut out = Vec::new();
        render(format_args!("<{}>", Text::from(bytes)), &mut out).unwrap();
        out
    }

    proptest! {
        #[test]
        fn any_bytes_survive(bytes: Vec<u8>) {
            prop_assert_eq!(quoted(&bytes), [b"<", &bytes[..], b">"].concat());
        }
    }

    #[test]
    fn only_quotations_are_replaced() {
        let (value, mut out) = (Text::from("a\"\nb"), Vec::new());
        let message = format_args!("\"é\" {value}{value:#} and {value}");
        let mut quote = |quoted: &[u8], kind, out: &mut Vec<u8>| match kind {
            Quotation::Sensitive => out.try_push(b'?'),
            Quotation::Diagnosis => out.try_extend(quoted),
        };
        render_with(&message, &mut out, &mut quote).unwrap();
        assert_eq!(out, "\"é\" ?a\"\nb and ?".as_bytes());
    }

    #[test]
    fn a_real_private_use_character_survives() {
        assert_eq!(quoted("\u{10FF41}".as_bytes()), "<\u{10FF41}>".as_bytes());
    }
}
