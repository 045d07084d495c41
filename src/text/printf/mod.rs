//! PostgreSQL's dialect of `printf`, which its tools expect of a `PQExpBuffer`.
//!
//! Unlike the C library's, it spells out `Infinity` and `NaN`, pads with zeros even under a
//! precision, treats a NULL string as the text `(null)`, ignores `h`, and refuses `#`, ` ` and `%n`.

mod directive;

use std::ffi::{c_int, c_uint, c_ulong};

use std::iter::repeat_n;

use super::message::render;
use crate::sys::errno::Errno;
use crate::sys::locale::format_double;
use crate::sys::memory::{OutOfMemory, TryGrow};
pub use directive::CType;
use directive::{Amount, Directive, Flags, Parser, Position};

/// The highest `n` of a `%n$`.
const MAX_POSITION: usize = 31;

/// The format is invalid, or its output does not fit in memory.
#[derive(Debug, PartialEq, Eq)]
pub struct FormatError;

impl From<OutOfMemory> for FormatError {
    fn from(_: OutOfMemory) -> Self {
        Self
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Integer(i64),
    Double(f64),
    Pointer(*const u8),
}

/// The arguments of a variadic call.
pub trait Arguments {
    fn next(&mut self, c_type: CType) -> Value;
    /// At most `limit` bytes of the string at a pointer that `next` gave; `None` for NULL.
    fn string(&self, start: *const u8, limit: usize) -> Option<&[u8]>;
}

/// Appends `format` to `out` with its directives filled in. `%m` stands for `errno`.
pub fn printf(
    out: &mut Vec<u8>,
    format: &[u8],
    arguments: impl Arguments,
    errno: Errno,
) -> Result<(), FormatError> {
    let mut supply = Supply::new(format, arguments)?;
    let mut parser = Parser(format);
    loop {
        out.try_extend(parser.literal())?;
        match parser.directive()? {
            None => return Ok(()),
            Some(Directive {
                conversion: b'%', ..
            }) => out.try_push(b'%')?,
            Some(Directive {
                conversion: b'm', ..
            }) => render(errno, out)?,
            Some(directive) => convert(out, &directive, &mut supply)?,
        }
    }
}

/// Hands out arguments in order or by number, as the format asks.
struct Supply<A> {
    arguments: A,
    numbered: Vec<Value>,
}

impl<A: Arguments> Supply<A> {
    fn new(format: &[u8], mut arguments: A) -> Result<Self, FormatError> {
        let mut numbered = Vec::new();
        if memchr::memchr(b'$', format).is_some() {
            // C's arguments can only be read in order, and only by knowing the type of each.
            for c_type in numbered_types(format)? {
                numbered.push(arguments.next(c_type.ok_or(FormatError)?));
            }
        }
        Ok(Self {
            arguments,
            numbered,
        })
    }

    #[inline]
    fn get(&mut self, position: Position, c_type: CType) -> Result<Value, FormatError> {
        match position {
            None if self.numbered.is_empty() => Some(self.arguments.next(c_type)),
            None => None,
            Some(position) => self.numbered.get(position - 1).copied(),
        }
        .ok_or(FormatError)
    }

    #[inline]
    fn amount(&mut self, amount: Option<Amount>) -> Result<Option<i64>, FormatError> {
        match amount {
            None => Ok(None),
            Some(Amount::Fixed(amount)) => c_int::try_from(amount)
                .map(|amount| Some(amount.into()))
                .or(Err(FormatError)),
            Some(Amount::Argument(position)) => match self.get(position, CType::Int)? {
                Value::Integer(amount) => Ok(Some(amount)),
                _ => Err(FormatError),
            },
        }
    }
}

/// The type of each argument up to the last that `format` names by number.
fn numbered_types(format: &[u8]) -> Result<Vec<Option<CType>>, FormatError> {
    let mut types = Vec::new();
    let mut parser = Parser(format);
    loop {
        parser.literal();
        let Some(directive) = parser.directive()? else {
            return Ok(types);
        };
        for (position, c_type) in directive.arguments() {
            let Some(position) = position else { continue };
            types.resize(types.len().max(position.min(MAX_POSITION)), None);
            let slot = position
                .checked_sub(1)
                .and_then(|index| types.get_mut(index));
            if *slot.ok_or(FormatError)?.get_or_insert(c_type) != c_type {
                return Err(FormatError);
            }
        }
    }
}

fn convert(
    out: &mut Vec<u8>,
    directive: &Directive,
    supply: &mut Supply<impl Arguments>,
) -> Result<(), FormatError> {
    let width = supply.amount(directive.width)?.unwrap_or(0);
    let precision = supply.amount(directive.precision)?;
    let mut field = Field {
        out,
        flags: directive.flags,
        width: width.unsigned_abs() as usize,
        precision: precision.and_then(|precision| precision.try_into().ok()),
    };
    field.flags.left_aligned |= width < 0;

    let c_type = directive.argument.ok_or(FormatError)?;
    match (
        supply.get(directive.position, c_type)?,
        directive.conversion,
    ) {
        (Value::Integer(code), b'c') => field.text(&[code as u8]),
        (Value::Integer(number), b'd' | b'i') => {
            field.integer(field.sign(number < 0), number.unsigned_abs(), b'u')
        }
        (Value::Integer(bits), radix) => field.integer(b"", as_unsigned(bits, c_type), radix),
        (Value::Double(number), style) => field.double(number, style),
        (Value::Pointer(start), b's') => {
            let limit = field.precision.unwrap_or(usize::MAX);
            let text = supply.arguments.string(start, limit).unwrap_or(b"(null)");
            field.text(text.get(..limit).unwrap_or(text))
        }
        (Value::Pointer(address), _) if address.is_null() => out.try_extend(b"(nil)"),
        (Value::Pointer(address), _) => render(format_args!("{address:p}"), out),
    }?;
    Ok(())
}

fn as_unsigned(bits: i64, c_type: CType) -> u64 {
    let size = match c_type {
        CType::Int => c_uint::BITS,
        CType::Long => c_ulong::BITS,
        _ => u64::BITS,
    };
    bits.cast_unsigned() & (u64::MAX >> (u64::BITS - size))
}

/// The place of one value in the output.
struct Field<'a> {
    out: &'a mut Vec<u8>,
    flags: Flags,
    width: usize,
    precision: Option<usize>,
}

impl Field<'_> {
    fn text(&mut self, text: &[u8]) -> Result<(), OutOfMemory> {
        self.flags.zero_padded = false;
        self.fill(b"", 0, text)
    }

    fn integer(&mut self, sign: &[u8], magnitude: u64, radix: u8) -> Result<(), OutOfMemory> {
        let (mut decimal, mut other) = (itoa::Buffer::new(), Vec::new());
        let digits = match radix {
            _ if magnitude == 0 && self.precision == Some(0) => b"",
            b'u' => decimal.format(magnitude).as_bytes(),
            _ => {
                match radix {
                    b'o' => render(format_args!("{magnitude:o}"), &mut other),
                    b'x' => render(format_args!("{magnitude:x}"), &mut other),
                    _ => render(format_args!("{magnitude:X}"), &mut other),
                }?;
                &other
            }
        };
        let zeros = self.precision.unwrap_or(0).saturating_sub(digits.len());
        self.fill(sign, zeros, digits)
    }

    fn double(&mut self, number: f64, style: u8) -> Result<(), OutOfMemory> {
        let sign = self.sign(number.is_sign_negative());
        if number.is_nan() {
            self.fill(b"", 0, b"NaN")
        } else if number.is_infinite() {
            self.fill(sign, 0, b"Infinity")
        } else {
            self.fill(
                sign,
                0,
                &format_double(number.abs(), style, self.precision)?,
            )
        }
    }

    fn sign(&self, negative: bool) -> &'static [u8] {
        match (negative, self.flags.always_signed) {
            (true, _) => b"-",
            (false, true) => b"+",
            (false, false) => b"",
        }
    }

    #[inline]
    fn fill(&mut self, sign: &[u8], zeros: usize, body: &[u8]) -> Result<(), OutOfMemory> {
        let length = sign.len() + zeros + body.len();
        let padding = self.width.saturating_sub(length);
        let (before, zeros, after) = match self.flags {
            Flags {
                left_aligned: true, ..
            } => (0, zeros, padding),
            Flags {
                zero_padded: true, ..
            } => (0, zeros + padding, 0),
            _ => (padding, zeros, 0),
        };
        self.out.try_reserve(length + padding)?;
        if length + padding == body.len() {
            self.out.extend(body);
            return Ok(());
        }
        self.out.extend(repeat_n(b' ', before));
        self.out.extend(sign);
        self.out.extend(repeat_n(b'0', zeros));
        self.out.extend(body);
        self.out.extend(repeat_n(b' ', after));
        Ok(())
    }
}
