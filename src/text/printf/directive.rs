//! Splits a `printf` format into literal text and directives.

use super::FormatError;

/// Which argument: the one named by `n$`, or else the next.
pub type Position = Option<usize>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CType {
    Int,
    Long,
    LongLong,
    Double,
    Pointer,
}

/// A width or a precision.
#[derive(Clone, Copy, Debug)]
pub enum Amount {
    Fixed(usize),
    Argument(Position),
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Flags {
    pub left_aligned: bool,
    pub always_signed: bool,
    pub zero_padded: bool,
}

#[derive(Debug)]
pub struct Directive {
    pub position: Position,
    pub flags: Flags,
    pub width: Option<Amount>,
    pub precision: Option<Amount>,
    /// `None` for `%%` and `%m`, which take no argument.
    pub argument: Option<CType>,
    pub conversion: u8,
}

impl Directive {
    /// Every argument that it takes.
    pub fn arguments(&self) -> impl Iterator<Item = (Position, CType)> {
        let starred = |amount| match amount {
            Some(Amount::Argument(position)) => Some((position, CType::Int)),
            _ => None,
        };
        let value = self.argument.map(|c_type| (self.position, c_type));
        [starred(self.width), starred(self.precision), value]
            .into_iter()
            .flatten()
    }
}

/// What is left of a format.
pub struct Parser<'a>(pub &'a [u8]);

impl<'a> Parser<'a> {
    /// The text up to the next directive.
    pub fn literal(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte != b'%')
    }

    /// The directive that follows [`Self::literal`], unless the format ends there.
    #[inline(always)]
    pub fn directive(&mut self) -> Result<Option<Directive>, FormatError> {
        if !self.skip(b"%") {
            return Ok(None);
        }
        // Nearly every directive is one of these two, with nothing to modify it.
        for (conversion, argument) in [(b's', CType::Pointer), (b'd', CType::Int)] {
            if self.skip(&[conversion]) {
                return Ok(Some(Directive {
                    position: None,
                    flags: Flags::default(),
                    width: None,
                    precision: None,
                    argument: Some(argument),
                    conversion,
                }));
            }
        }
        let position = self.position();
        let flags = self.take_while(|byte| matches!(byte, b'-' | b'+' | b'0' | b'\''));
        let width = self.amount();
        let precision = self
            .skip(b".")
            .then(|| self.amount().unwrap_or(Amount::Fixed(0)));
        let integer = match self.take_while(|byte| matches!(byte, b'h' | b'l' | b'z')) {
            b"l" | b"z" => CType::Long,
            b"ll" => CType::LongLong,
            _ => CType::Int,
        };
        let conversion = *self.0.split_off_first().ok_or(FormatError)?;
        let argument = match conversion {
            b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => Some(integer),
            b'c' => Some(CType::Int),
            b'e' | b'E' | b'f' | b'g' | b'G' => Some(CType::Double),
            b's' | b'p' => Some(CType::Pointer),
            b'm' | b'%' => None,
            _ => return Err(FormatError),
        };
        let flags = Flags {
            left_aligned: flags.contains(&b'-'),
            always_signed: flags.contains(&b'+'),
            zero_padded: flags.contains(&b'0'),
        };
        Ok(Some(Directive {
            position,
            flags,
            width,
            precision,
            argument,
            conversion,
        }))
    }

    fn amount(&mut self) -> Option<Amount> {
        if self.skip(b"*") {
            Some(Amount::Argument(self.position()))
        } else {
            self.number().map(Amount::Fixed)
        }
    }

    fn position(&mut self) -> Position {
        let mut ahead = Self(self.0);
        let position = ahead.number().filter(|_| ahead.skip(b"$"))?;
        *self = ahead;
        Some(position)
    }

    fn number(&mut self) -> Option<usize> {
        self.take_while(|byte| byte.is_ascii_digit())
            .iter()
            .map(|digit| usize::from(digit - b'0'))
            .reduce(|number, digit| number.saturating_mul(10).saturating_add(digit))
    }

    fn skip(&mut self, prefix: &[u8]) -> bool {
        self.0
            .strip_prefix(prefix)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let count = self.0.iter().take_while(|&&byte| wanted(byte)).count();
        self.0.split_off(..count).unwrap_or_default()
    }
}
