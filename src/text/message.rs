//! Carries arbitrary bytes through `Display`, so that names, paths and queries in any encoding
//! reach error messages unchanged.
//!
//! `Display` only passes UTF-8. [`Text`] therefore shows each other byte as a private-use
//! character, and [`render`], which every message goes through, turns those back into bytes.

use std::ffi::{CStr, CString};
use std::fmt::{self, Display, Write};

use crate::sys::memory::{OutOfMemory, TryGrow, try_to_vec};

/// Byte `b` travels as the character `FIRST_PLACEHOLDER + b`.
const FIRST_PLACEHOLDER: u32 = 0x10_FF00;

/// Bytes quoted in an error message.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Text(Vec<u8>);

impl Text {
    pub(crate) fn as_bytes(&self) -> &[u8] {
        &self.0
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
        for chunk in self.0.utf8_chunks() {
            for character in chunk.valid().chars() {
                match placeholder_byte(character) {
                    Some(_) => {
                        write_placeholders(character.encode_utf8(&mut [0; 4]).as_bytes(), out)?
                    }
                    None => out.write_char(character)?,
                }
            }
            write_placeholders(chunk.invalid(), out)?;
        }
        Ok(())
    }
}

fn write_placeholders(bytes: &[u8], out: &mut impl Write) -> fmt::Result {
    bytes
        .iter()
        .filter_map(|&byte| char::from_u32(FIRST_PLACEHOLDER + u32::from(byte)))
        .try_for_each(|placeholder| out.write_char(placeholder))
}

fn placeholder_byte(character: char) -> Option<u8> {
    u32::from(character)
        .checked_sub(FIRST_PLACEHOLDER)?
        .try_into()
        .ok()
}

/// Appends `message` to `out`, with each [`Text`] in it restored to its own bytes.
pub(crate) fn render(message: impl Display, out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
    struct Restoring<'a>(&'a mut Vec<u8>);

    impl Write for Restoring<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            text.chars()
                .try_for_each(|character| match placeholder_byte(character) {
                    Some(byte) => self.0.try_push(byte),
                    None => (self.0).try_extend(character.encode_utf8(&mut [0; 4]).as_bytes()),
                })
                .map_err(|OutOfMemory| fmt::Error)
        }
    }

    write!(Restoring(out), "{message}").map_err(|fmt::Error| OutOfMemory)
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
    fn a_real_private_use_character_survives() {
        assert_eq!(quoted("\u{10FF41}".as_bytes()), "<\u{10FF41}>".as_bytes());
    }
}
