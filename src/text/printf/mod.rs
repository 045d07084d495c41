//! PostgreSQL's dialect of `printf`, which its tools expect of a `PQExpBuffer`.
//!
//! Unlike the C library's, it spells out `Infinity` and `NaN`, pads with zeros even under a
//! precision, treats a NULL string as the text `(null)`, ignores `h`, and refuses `#`, ` ` and `%n`.

mod arguments;
mod directive;
mod field;

use std::ffi::c_int;

use super::message::try_format;
use crate::sys::errno::Errno;
use crate::sys::memory::OutOfMemory;
pub(crate) use arguments::Arguments;
use arguments::Selector;
pub(crate) use directive::CType;
use directive::{Amount, Conversion, Modifiers, Parser};
use field::Field;

/// The format is invalid, or its output does not fit in memory.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct FormatError;

impl From<OutOfMemory> for FormatError {
    fn from(_: OutOfMemory) -> Self {
        Self
    }
}

/// Where formatted text goes. It keeps track of its own failures.
pub(crate) trait Output {
    fn append(&mut self, bytes: &[u8]);
    fn append_repeated(&mut self, byte: u8, count: usize);
}

/// Appends `format` to `out` with its directives filled in. `%m` stands for `errno`.
pub(crate) fn printf(
    out: &mut impl Output,
    format: &[u8],
    arguments: impl Arguments,
    errno: Errno,
) -> Result<(), FormatError> {
    let mut selector = Selector::new(format, arguments);
    let mut parser = Parser(format);
    loop {
        if let Some(literal) = parser.literal() {
            out.append(literal);
        }
        if !parser.enter_directive() {
            return Ok(());
        }
        let (mut position, mut field) = (None, Field::default());
        if parser.has_modifiers() {
            let modifiers = parser.modifiers();
            (position, field) = (modifiers.position, resolve(&modifiers, &mut selector)?);
        }
        match parser.conversion()? {
            Conversion::Signed(c_type) => field.signed(out, selector.integer(position, c_type)?),
            Conversion::Unsigned(c_type, radix) => {
                let bits = selector.integer(position, c_type)?;
                field.unsigned(out, as_unsigned(bits, c_type), radix);
            }
            Conversion::Double(style) => field.double(out, selector.double(position)?, style)?,
            Conversion::Character => {
                field.text(out, &[selector.integer(position, CType::Int)? as u8]);
            }
            Conversion::String => {
                let limit = field.precision.map_or(usize::MAX, |limit| limit as usize);
                field.text(out, selector.string(position, limit)?);
            }
            Conversion::Pointer => match selector.pointer(position)? {
                Some(address) => out.append(&try_format(format_args!("{address:p}"))?),
                None => out.append(b"(nil)"),
            },
            Conversion::Errno => out.append(&try_format(errno)?),
            Conversion::Percent => out.append(b"%"),
        }
    }
}

/// Fetches the width and the precision, where the format has `*` for them.
fn resolve(
    modifiers: &Modifiers,
    selector: &mut Selector<'_, impl Arguments>,
) -> Result<Field, FormatError> {
    let mut value_of = |amount| match amount {
        Amount::Fixed(amount) => c_int::try_from(amount).map(i64::from).or(Err(FormatError)),
        Amount::Argument(position) => selector.integer(position, CType::Int),
    };
    let mut field = Field {
        flags: modifiers.flags,
        ..Field::default()
    };
    if let Some(width) = modifiers.width {
        let width = value_of(width)?;
        field.width = width.unsigned_abs() as usize;
        field.flags.left_aligned |= width < 0;
    }
    if let Some(precision) = modifiers.precision {
        field.precision = value_of(precision)?.try_into().ok();
    }
    Ok(field)
}

fn as_unsigned(bits: i64, c_type: CType) -> u64 {
    match c_type {
        CType::Int => (bits as u32).into(),
        _ => bits.cast_unsigned(),
    }
}
