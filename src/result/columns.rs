//! Column descriptions, as they come from the server or the application.

use std::ffi::{CStr, c_int};

use crate::protocol::Oid;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::sys::memory::{OutOfMemory, TryGrow};

/// All that describes a column but its name.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub struct Column {
    pub table: Oid,
    pub number_in_table: c_int,
    pub format: c_int,
    pub type_oid: Oid,
    pub type_size: c_int,
    pub type_modifier: c_int,
}

/// The columns of a result, in a form that is quick to copy into it. Each result gets a copy,
/// because programs change the names in place.
#[derive(Debug, Default)]
pub struct Columns {
    /// Each column, and where its name starts in `names`.
    list: Vec<(Column, usize)>,
    /// C strings, back to back. Empty for the columns of a COPY, which have no names.
    names: Vec<u8>,
    binary_count: usize,
}

impl Columns {
    /// Reads a RowDescription.
    pub fn parse(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let mut columns = Self::with_capacity(count.into())?;
        for _ in 0..count {
            let name = message.c_str()?;
            columns.push(Some(name), read_column(message)?)?;
        }
        Ok(columns)
    }

    /// Reads the columns of a COPY response, which have only a format.
    pub fn parse_formats(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let mut columns = Self::with_capacity(count.into())?;
        for _ in 0..count {
            let column = Column {
                format: message.i16()?.into(),
                ..Column::default()
            };
            columns.push(None, column)?;
        }
        Ok(columns)
    }

    pub fn from_named<'a>(
        described: impl ExactSizeIterator<Item = (&'a CStr, Column)>,
    ) -> Result<Self, OutOfMemory> {
        let mut columns = Self::with_capacity(described.len())?;
        for (name, column) in described {
            columns.push(Some(name), column)?;
        }
        Ok(columns)
    }

    fn with_capacity(count: usize) -> Result<Self, OutOfMemory> {
        let mut columns = Self::default();
        columns.list.try_reserve_exact(count)?;
        Ok(columns)
    }

    /// Either all columns have a name, or none has.
    fn push(&mut self, name: Option<&CStr>, column: Column) -> Result<(), OutOfMemory> {
        self.list.try_push((column, self.names.len()))?;
        self.binary_count += usize::from(column.format != 0);
        (self.names).try_extend(name.map_or(&[], CStr::to_bytes_with_nul))
    }

    #[inline]
    pub(super) fn list(&self) -> &[(Column, usize)] {
        &self.list
    }

    #[inline]
    pub(super) fn names(&self) -> &[u8] {
        &self.names
    }

    #[inline]
    pub(super) fn has_binary(&self) -> bool {
        self.binary_count > 0
    }

    #[inline]
    pub(super) fn are_all_binary(&self) -> bool {
        self.has_binary() && self.binary_count == self.list.len()
    }
}

fn read_column(fields: &mut Reader<'_>) -> Result<Column, Malformed> {
    Ok(Column {
        table: fields.u32()?,
        number_in_table: fields.i16()?.into(),
        type_oid: fields.u32()?,
        type_size: fields.i16()?.into(),
        type_modifier: fields.i32()?,
        format: fields.i16()?.into(),
    })
}

/// The column name that SQL means by `identifier`, with a NUL: case is folded outside quotes.
pub(super) fn folded(identifier: &CStr) -> impl Iterator<Item = u8> {
    let mut bytes = identifier.to_bytes_with_nul().iter().copied().peekable();
    let mut is_quoted = false;
    std::iter::from_fn(move || {
        loop {
            match bytes.next()? {
                b'"' if is_quoted && bytes.next_if_eq(&b'"').is_some() => return Some(b'"'),
                b'"' => is_quoted = !is_quoted,
                byte if is_quoted => return Some(byte),
                byte => return Some(byte.to_ascii_lowercase()),
            }
        }
    })
}
