//! Column descriptions, as they come from the server or the application.

use std::ffi::{CStr, c_int};

use crate::protocol::Oid;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::sys::memory::{OutOfMemory, TryGrow};

/// A column's description, without its name.
#[derive(Clone, Copy, Debug, Default)]
#[repr(C)]
pub(crate) struct Column {
    pub(crate) table: Oid,
    pub(crate) number_in_table: c_int,
    pub(crate) format: c_int,
    pub(crate) type_oid: Oid,
    pub(crate) type_size: c_int,
    pub(crate) type_modifier: c_int,
}

/// The columns of a result. Each result gets its own copy, because programs change names in place.
#[derive(Debug, Default)]
pub(crate) struct Columns {
    /// For each column, the offset of its name in `names`, and the rest of its description.
    ///
    /// `Table::set_columns` relies on three facts for its safety. The number of columns fits a
    /// `c_int`. The length of `names` fits a `u32`. The columns of a COPY have no names, and their
    /// offsets are zero.
    described: Vec<(usize, Column)>,
    /// The names, each with its NUL.
    names: Vec<u8>,
    has_binary: bool,
    are_all_binary: bool,
}

impl Columns {
    /// Reads a RowDescription.
    pub(crate) fn parse(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let described = (0..count).map(|_| Ok((Some(message.c_str()?), read_column(message)?)));
        Self::collect(described)
    }

    /// Reads the columns of a COPY response, which have only a format.
    pub(crate) fn parse_formats(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let described = (0..count).map(|_| {
            let column = Column {
                format: message.i16()?.into(),
                ..Column::default()
            };
            Ok((None, column))
        });
        Self::collect(described)
    }

    /// A column for each of `items`, as `describe` gives it.
    pub(crate) fn from_named<'a, T>(
        items: &'a [T],
        describe: impl Fn(&'a T) -> (&'a CStr, Column),
    ) -> Result<Self, OutOfMemory> {
        c_int::try_from(items.len()).map_err(|_| OutOfMemory)?;
        let described = items.iter().map(describe);
        Self::collect(described.map(|(name, column)| Ok((Some(name), column))))
    }

    /// Either all the columns have a name, or none has.
    fn collect<'a, E: From<OutOfMemory>>(
        described: impl Iterator<Item = Result<(Option<&'a CStr>, Column), E>>,
    ) -> Result<Self, E> {
        let mut columns = Self::default();
        for item in described {
            let (name, column) = item?;
            let is_binary = column.format != 0;
            columns.has_binary |= is_binary;
            columns.are_all_binary = is_binary && (columns.count() == 0 || columns.are_all_binary);
            columns.described.try_push((columns.names.len(), column))?;
            let name = name.map_or(&[][..], CStr::to_bytes_with_nul);
            columns.names.try_extend(name)?;
        }
        u32::try_from(columns.names.len()).map_err(|_| OutOfMemory)?;
        Ok(columns)
    }

    pub(super) fn count(&self) -> usize {
        self.described.len()
    }

    pub(super) fn described(&self) -> &[(usize, Column)] {
        &self.described
    }

    pub(super) fn names(&self) -> &[u8] {
        &self.names
    }

    pub(super) fn has_binary(&self) -> bool {
        self.has_binary
    }

    pub(super) fn are_all_binary(&self) -> bool {
        self.are_all_binary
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
