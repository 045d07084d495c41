//! Makes text and binary data safe to put into SQL.

pub(crate) mod bytea;
mod hex;
pub(crate) mod string;

#[cfg(test)]
mod tests;

use crate::sys::memory::OutOfMemory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum EscapeError {
    #[error("incomplete multibyte character")]
    IncompleteCharacter,
    #[error("invalid multibyte character")]
    InvalidCharacter,
    #[error("escaped bytea size exceeds the maximum allowed ({})", usize::MAX)]
    ByteaTooLong,
    #[error("data is a null pointer")]
    NullPointer,
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// What a backslash means in a plain string literal: the server's `standard_conforming_strings`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Backslash {
    Ordinary,
    Escapes,
}

impl Backslash {
    pub(crate) fn under(standard_conforming_strings: bool) -> Self {
        if standard_conforming_strings {
            Self::Ordinary
        } else {
            Self::Escapes
        }
    }

    /// How one backslash is written in a literal.
    fn in_literal(self) -> &'static [u8] {
        match self {
            Self::Ordinary => br"\",
            Self::Escapes => br"\\",
        }
    }
}
