//! How each kind of field looks in a trace.

use std::fmt::Display;

use crate::protocol::reader::{Malformed, Reader};
use crate::sys::locale::is_printable;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::message::render;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Field {
    Byte,
    Int16,
    Int32,
    /// An object or process id, which can be masked.
    Id,
    /// A string that ends in NUL.
    Name,
    /// A length, then that many bytes.
    Value,
    /// A `Value` whose bytes can be masked.
    Token,
    /// The rest of the body, which can be masked.
    Payload,
    /// The coded fields of an error or notice.
    Report,
    /// A 16-bit count, then that many of these.
    Counted(&'static [Field]),
    /// A 32-bit count, then that many `Name`s.
    CountedNames,
    /// These, again and again, until the next byte is NUL.
    UntilNul(&'static [Field]),
}

/// Appends as many of `fields` as `body` holds.
pub(crate) fn show(
    out: &mut Vec<u8>,
    fields: &[Field],
    body: &mut Reader,
    masks: bool,
) -> Result<(), OutOfMemory> {
    match (Printer { out, body, masks }).fields(fields) {
        Ok(()) | Err(Stop::EndOfBody) => Ok(()),
        Err(Stop::OutOfMemory) => Err(OutOfMemory),
    }
}

enum Stop {
    EndOfBody,
    OutOfMemory,
}

impl From<Malformed> for Stop {
    fn from(_: Malformed) -> Self {
        Self::EndOfBody
    }
}

impl From<OutOfMemory> for Stop {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

struct Printer<'a, 'body> {
    out: &'a mut Vec<u8>,
    body: &'a mut Reader<'body>,
    masks: bool,
}

impl Printer<'_, '_> {
    fn fields(&mut self, fields: &[Field]) -> Result<(), Stop> {
        fields.iter().try_for_each(|&field| self.field(field))
    }

    fn field(&mut self, field: Field) -> Result<(), Stop> {
        match field {
            Field::Byte => self.byte().map(drop),
            Field::Int16 => self.int16().map(drop),
            Field::Id if self.masks => {
                self.body.i32()?;
                self.word("NNNN")
            }
            Field::Int32 | Field::Id => self.int32().map(drop),
            Field::Name => self.name(false),
            Field::Value => self.value(false),
            Field::Token => self.value(self.masks),
            Field::Payload => self.bytes(self.body.remaining().len(), self.masks),
            Field::Report => self.report(),
            Field::Counted(item) => (0..self.int16()?).try_for_each(|_| self.fields(item)),
            Field::CountedNames => (0..self.int32()?).try_for_each(|_| self.name(false)),
            Field::UntilNul(item) => {
                while !self.body.remaining().starts_with(&[0]) {
                    self.fields(item)?;
                }
                Ok(())
            }
        }
    }

    fn report(&mut self) -> Result<(), Stop> {
        loop {
            match self.byte()? {
                0 => return Ok(()),
                // The file, line and routine of the server's source.
                b'F' | b'L' | b'R' => self.name(self.masks)?,
                _ => self.name(false)?,
            }
        }
    }

    fn byte(&mut self) -> Result<u8, Stop> {
        let byte = self.body.u8()?;
        self.out.try_push(b' ')?;
        self.push_escaped(byte)?;
        Ok(byte)
    }

    fn int16(&mut self) -> Result<u16, Stop> {
        let number = self.body.u16()?;
        self.word(number).map(|()| number)
    }

    fn int32(&mut self) -> Result<i32, Stop> {
        let number = self.body.i32()?;
        self.word(number).map(|()| number)
    }

    fn name(&mut self, masked: bool) -> Result<(), Stop> {
        let name = self.body.c_str()?.to_bytes();
        self.out.try_extend(b" \"")?;
        self.out.try_extend(if masked { b"SSSS" } else { name })?;
        Ok(self.out.try_push(b'"')?)
    }

    fn value(&mut self, masked: bool) -> Result<(), Stop> {
        usize::try_from(self.int32()?).map_or(Ok(()), |length| self.bytes(length, masked))
    }

    fn bytes(&mut self, count: usize, masked: bool) -> Result<(), Stop> {
        let bytes = self.body.bytes(count)?;
        self.out.try_extend(b" '")?;
        let shown = if masked { b"BBBB" } else { bytes };
        let runs = shown.split_inclusive(|&byte| !is_printable(byte));
        for (&last, printable) in runs.filter_map(<[u8]>::split_last) {
            self.out.try_extend(printable)?;
            self.push_escaped(last)?;
        }
        Ok(self.out.try_push(b'\'')?)
    }

    fn push_escaped(&mut self, byte: u8) -> Result<(), OutOfMemory> {
        if is_printable(byte) {
            self.out.try_push(byte)
        } else {
            render(format_args!("\\x{byte:02x}"), self.out)
        }
    }

    fn word(&mut self, word: impl Display) -> Result<(), Stop> {
        Ok(render(format_args!(" {word}"), self.out)?)
    }
}
