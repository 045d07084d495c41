//! Column descriptions. Results share them, so a row or a repeated query copies none.

use std::ffi::{CStr, c_char, c_int};
use std::ptr;

use crate::protocol::Oid;
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::sys::memory::{OutOfMemory, TryGrow, try_to_vec};

/// Has the layout of `PGresAttDesc`.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub struct Column {
    /// NULL, or a string in the `text` of the [`Columns`] that holds this.
    name: *const c_char,
    pub table: Oid,
    pub number_in_table: c_int,
    pub format: c_int,
    pub type_oid: Oid,
    pub type_size: c_int,
    pub type_modifier: c_int,
}

#[derive(Debug)]
pub struct Columns {
    list: Vec<Column>,
    /// Holds the names.
    text: Vec<u8>,
    binary_count: usize,
}

// SAFETY: the pointers lead only into `text`, and nothing changes after construction.
unsafe impl Send for Columns {}
// SAFETY: as for `Send`.
unsafe impl Sync for Columns {}

impl Columns {
    fn new(list: Vec<Column>, text: Vec<u8>) -> Self {
        let binary_count = list.iter().filter(|column| column.format != 0).count();
        Self {
            list,
            text,
            binary_count,
        }
    }

    /// Reads a RowDescription.
    pub fn parse(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let text = try_to_vec(message.rest())?;
        let mut fields = Reader::new(&text);
        let list = read_list(&mut fields, |fields| {
            Ok(Column {
                name: fields.c_str()?.as_ptr(),
                table: fields.u32()?,
                number_in_table: fields.i16()?.into(),
                type_oid: fields.u32()?,
                type_size: fields.i16()?.into(),
                type_modifier: fields.i32()?,
                format: fields.i16()?.into(),
            })
        })?;
        message.bytes(text.len() - fields.rest().len())?;
        Ok(Self::new(list, text))
    }

    /// Whether [`Self::parse`] made these from the same bytes.
    #[inline]
    pub fn came_from(&self, body: &[u8]) -> bool {
        self.text == body
    }

    /// Reads the columns of a COPY response, which have only a format.
    pub fn parse_formats(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let list = read_list(message, |fields| {
            Ok(Column {
                name: ptr::null(),
                table: 0,
                number_in_table: 0,
                format: fields.i16()?.into(),
                type_oid: 0,
                type_size: 0,
                type_modifier: 0,
            })
        })?;
        Ok(Self::new(list, Vec::new()))
    }

    /// Copies an application's descriptions.
    ///
    /// # Safety
    /// Each name is NULL or a C string.
    pub unsafe fn copy_of(described: &[Column]) -> Result<Self, OutOfMemory> {
        let mut text = Vec::new();
        for column in described {
            // SAFETY: the caller's promise.
            let name = unsafe { name_of(column) };
            text.try_extend(name.unwrap_or_default().to_bytes_with_nul())?;
        }
        let mut list = try_to_vec(described)?;
        for (column, name) in list.iter_mut().zip(text.split_inclusive(|&byte| byte == 0)) {
            column.name = name.as_ptr().cast();
        }
        Ok(Self::new(list, text))
    }

    #[inline]
    pub fn list(&self) -> &[Column] {
        &self.list
    }

    pub fn name(&self, index: usize) -> Option<&CStr> {
        // SAFETY: our own columns point into `text`.
        unsafe { name_of(self.list.get(index)?) }
    }

    /// The first column that SQL would find under `identifier`: case is folded outside quotes.
    pub fn position(&self, identifier: &[u8]) -> Option<usize> {
        (0..self.list.len()).find(|&index| {
            let name = self.name(index).map(|name| name.to_bytes().iter().copied());
            name.is_some_and(|name| name.eq(folded(identifier)))
        })
    }

    #[inline]
    pub fn has_binary(&self) -> bool {
        self.binary_count > 0
    }

    #[inline]
    pub fn are_all_binary(&self) -> bool {
        self.has_binary() && self.binary_count == self.list.len()
    }

    pub fn memory_size(&self) -> usize {
        size_of_val(self.list()) + self.text.len()
    }
}

/// # Safety
/// The column's name is NULL or a C string.
unsafe fn name_of(column: &Column) -> Option<&CStr> {
    // SAFETY: the caller's promise.
    (!column.name.is_null()).then(|| unsafe { CStr::from_ptr(column.name) })
}

fn read_list<'a>(
    fields: &mut Reader<'a>,
    read_column: impl Fn(&mut Reader<'a>) -> Result<Column, Malformed>,
) -> Result<Vec<Column>, BodyError> {
    let count = fields.u16()?;
    let mut list = Vec::new();
    list.try_reserve_exact(count.into())
        .map_err(OutOfMemory::from)?;
    for _ in 0..count {
        list.push(read_column(fields)?);
    }
    Ok(list)
}

fn folded(identifier: &[u8]) -> impl Iterator<Item = u8> {
    let mut bytes = identifier.iter().copied().peekable();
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
