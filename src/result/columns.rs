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

impl Column {
    fn to_ne_bytes(self) -> [[u8; 4]; 6] {
        [
            self.table.to_ne_bytes(),
            self.number_in_table.to_ne_bytes(),
            self.format.to_ne_bytes(),
            self.type_oid.to_ne_bytes(),
            self.type_size.to_ne_bytes(),
            self.type_modifier.to_ne_bytes(),
        ]
    }
}

/// The size of a `PGresAttDesc`: a pointer to the name, and a [`Column`].
pub(super) const DESCRIPTION_SIZE: usize = size_of::<usize>() + size_of::<Column>();

/// The columns of a result. Each result gets its own copy, because programs change names in place.
#[derive(Debug, Default)]
pub(crate) struct Columns {
    /// The descriptions, an empty string and the names, laid out so that a result takes them in one
    /// copy. That pays in the single-row and pipeline benchmarks.
    ///
    /// In place of a pointer, each description holds the offset of its name in these bytes. The
    /// columns of a COPY have no names, so their offsets are all zero. `Table::set_columns` relies
    /// on both for its safety.
    image: Vec<u8>,
    count: usize,
    has_names: bool,
    has_binary: bool,
    are_all_binary: bool,
}

/// Either all the columns of a result have names, or none has.
enum Names {
    Kept,
    Absent,
}

impl Columns {
    /// Reads a RowDescription.
    pub(crate) fn parse(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let described = (0..count).map(|_| Ok((message.c_str()?, read_column(message)?)));
        Self::collect(described, Names::Kept)
    }

    /// Reads the columns of a COPY response, which have only a format.
    pub(crate) fn parse_formats(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let count = message.u16()?;
        let described = (0..count).map(|_| {
            let column = Column {
                format: message.i16()?.into(),
                ..Column::default()
            };
            Ok((c"", column))
        });
        Self::collect(described, Names::Absent)
    }

    /// A column for each of `items`, as `describe` gives it.
    pub(crate) fn from_named<'a, T>(
        items: &'a [T],
        describe: impl Fn(&'a T) -> (&'a CStr, Column),
    ) -> Result<Self, OutOfMemory> {
        Self::collect(items.iter().map(describe).map(Ok), Names::Kept)
    }

    /// The names' offsets depend on `described.len()`. So this is private, and is only given ranges
    /// and slices, whose lengths are true.
    fn collect<'a, E: From<OutOfMemory>>(
        described: impl ExactSizeIterator<Item = Result<(&'a CStr, Column), E>>,
        names: Names,
    ) -> Result<Self, E> {
        let (mut columns, mut strings) = (Self::default(), Vec::new());
        columns.has_names = matches!(names, Names::Kept);
        let strings_start = described.len() * DESCRIPTION_SIZE;
        strings.try_push(0)?;
        for item in described {
            let (name, column) = item?;
            let name = columns.has_names.then_some(name);
            let name_start = name.map_or(0, |_| strings_start + strings.len());
            strings.try_extend(name.map_or(&[], CStr::to_bytes_with_nul))?;
            columns.image.try_extend(&name_start.to_ne_bytes())?;
            columns
                .image
                .try_extend(column.to_ne_bytes().as_flattened())?;
            let is_binary = column.format != 0;
            columns.has_binary |= is_binary;
            columns.are_all_binary = is_binary && (columns.count == 0 || columns.are_all_binary);
            columns.count += 1;
        }
        columns.image.try_extend(&strings)?;
        Ok(columns)
    }

    #[inline]
    pub(super) fn count(&self) -> usize {
        self.count
    }

    #[inline]
    pub(super) fn image(&self) -> &[u8] {
        &self.image
    }

    #[inline]
    pub(super) fn has_names(&self) -> bool {
        self.has_names
    }

    #[inline]
    pub(super) fn has_binary(&self) -> bool {
        self.has_binary
    }

    #[inline]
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
