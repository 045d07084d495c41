//! Splits a `printf` format into literal text and directives. A directive is a `%`, optional
//! modifiers, and a conversion.

use super::FormatError;
use crate::sys::search::find_byte;

/// Which argument: the one named by `n$`, or else the next.
pub(super) type Position = Option<u32>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CType {
    Int,
    Long,
    LongLong,
    Double,
    Pointer,
}

/// A width or a precision.
#[derive(Clone, Copy, Debug)]
pub(super) enum Amount {
    Fixed(u32),
    Argument(Position),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Flags {
    pub(super) left_aligned: bool,
    pub(super) always_signed: bool,
    pub(super) zero_padded: bool,
}

#[derive(Debug, Default)]
pub(super) struct Modifiers {
    pub(crate) position: Position,
    pub(crate) flags: Flags,
    pub(crate) width: Option<Amount>,
    pub(crate) precision: Option<Amount>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Conversion {
    Signed(CType),
    /// With its letter: `u`, `o`, `x` or `X`.
    Unsigned(CType, u8),
    /// With its letter: `e`, `E`, `f`, `g` or `G`.
    Double(u8),
    Character,
    String,
    Pointer,
    Errno,
    Percent,
}

impl Conversion {
    /// The type of its argument, if it takes one.
    pub(crate) fn argument(self) -> Option<CType> {
        match self {
            Self::Signed(c_type) | Self::Unsigned(c_type, _) => Some(c_type),
            Self::Double(_) => Some(CType::Double),
            Self::Character => Some(CType::Int),
            Self::String | Self::Pointer => Some(CType::Pointer),
            Self::Errno | Self::Percent => None,
        }
    }
}

/// What is left of a format.
#[derive(Clone, Copy)]
pub(super) struct Parser<'a>(pub &'a [u8]);

impl<'a> Parser<'a> {
    /// The text up to the next directive or the end. `None` if that is empty.
    pub(crate) fn literal(&mut self) -> Option<&'a [u8]> {
        self.0.first().filter(|&&byte| byte != b'%')?;
        let len = find_byte(b'%', self.0).unwrap_or(self.0.len());
        self.0.split_off(..len)
    }

    /// Skips the `%` that follows [`Self::literal`]. False at the end of the format.
    pub(super) fn enter_directive(&mut self) -> bool {
        self.skip(b'%')
    }

    /// Whether modifiers may come next. No modifier starts with a letter.
    pub(super) fn has_modifiers(&self) -> bool {
        !self.0.first().is_some_and(u8::is_ascii_alphabetic)
    }

    pub(super) fn modifiers(&mut self) -> Modifiers {
        let mut modifiers = Modifiers {
            position: self.position(),
            ..Modifiers::default()
        };
        while let [flag @ (b'-' | b'+' | b'0' | b'\''), rest @ ..] = self.0 {
            modifiers.flags.left_aligned |= *flag == b'-';
            modifiers.flags.always_signed |= *flag == b'+';
            modifiers.flags.zero_padded |= *flag == b'0';
            self.0 = rest;
        }
        modifiers.width = self.amount();
        if self.skip(b'.') {
            modifiers.precision = self.amount().or(Some(Amount::Fixed(0)));
        }
        modifiers
    }

    // Inlined, this `match` merges with the caller's: see `calls/printfPQExpBuffer`.
    #[inline(always)]
    pub(super) fn conversion(&mut self) -> Result<Conversion, FormatError> {
        let mut integer = CType::Int;
        loop {
            match *self.0.split_off_first().ok_or(FormatError)? {
                b'l' if integer == CType::Long => integer = CType::LongLong,
                b'l' | b'z' => integer = CType::Long,
                b'h' => {}
                b'd' | b'i' => return Ok(Conversion::Signed(integer)),
                radix @ (b'o' | b'u' | b'x' | b'X') => {
                    return Ok(Conversion::Unsigned(integer, radix));
                }
                style @ (b'e' | b'E' | b'f' | b'g' | b'G') => return Ok(Conversion::Double(style)),
                b'c' => return Ok(Conversion::Character),
                b's' => return Ok(Conversion::String),
                b'p' => return Ok(Conversion::Pointer),
                b'm' => return Ok(Conversion::Errno),
                b'%' => return Ok(Conversion::Percent),
                _ => return Err(FormatError),
            }
        }
    }

    fn amount(&mut self) -> Option<Amount> {
        if self.skip(b'*') {
            Some(Amount::Argument(self.position()))
        } else {
            self.number().map(Amount::Fixed)
        }
    }

    fn position(&mut self) -> Position {
        let mut ahead = *self;
        let position = ahead.number().filter(|_| ahead.skip(b'$'))?;
        *self = ahead;
        Some(position)
    }

    fn number(&mut self) -> Option<u32> {
        let mut number: Option<u32> = None;
        while let [digit @ b'0'..=b'9', rest @ ..] = self.0 {
            let tens = number.unwrap_or(0).saturating_mul(10);
            (number, self.0) = (Some(tens.saturating_add((digit - b'0').into())), rest);
        }
        number
    }

    fn skip(&mut self, byte: u8) -> bool {
        let rest = self.0.strip_prefix(&[byte]);
        rest.map(|rest| self.0 = rest).is_some()
    }
}
