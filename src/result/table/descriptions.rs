//! A table's own copy of its column descriptions.

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use smallvec::SmallVec;

use super::Table;
use crate::result::arena::ALIGNMENT;
use crate::result::columns::{Column, Columns, folded};
use crate::sys::memory::OutOfMemory;

/// Has the layout of `PGresAttDesc`.
#[repr(C)]
pub(super) struct Description {
    /// NULL, or a C string in the table's arena.
    name: *const c_char,
    column: Column,
}

impl Table {
    /// The room that [`Self::set_columns`] takes: the descriptions, the empty value and the names.
    #[inline]
    pub(in crate::result) fn room_for_columns(columns: &Columns) -> usize {
        let names = columns.names().len().next_multiple_of(ALIGNMENT);
        columns.list().len() * size_of::<Description>() + ALIGNMENT + names
    }

    /// Gives the table a copy of `columns`, if there are any, and drops the rows that it had.
    #[inline]
    pub(in crate::result) fn set_columns(&mut self, columns: &Columns) -> Result<(), OutOfMemory> {
        let (list, names) = (columns.list(), columns.names());
        let Ok(count @ 1..) = c_int::try_from(list.len()) else {
            return Ok(());
        };
        let descriptions = self.arena.allocate(Self::room_for_columns(columns))?;
        let descriptions = descriptions.cast::<Description>();
        // SAFETY: the block has room for the three parts, and each name starts within `names`.
        unsafe {
            self.empty_value = descriptions.add(list.len()).cast();
            self.empty_value.write_bytes(0, ALIGNMENT);
            let own_names = self.empty_value.add(ALIGNMENT).as_ptr();
            ptr::copy_nonoverlapping(names.as_ptr(), own_names, names.len());
            let own_names = if names.is_empty() {
                ptr::null()
            } else {
                own_names.cast_const()
            };
            for (index, &(column, name_start)) in list.iter().enumerate() {
                let name = own_names.wrapping_add(name_start).cast();
                descriptions.add(index).write(Description { name, column });
            }
        }
        (self.row_count, self.column_count) = (0, count);
        self.descriptions = descriptions.as_ptr();
        self.has_binary = columns.has_binary();
        Ok(())
    }

    /// The columns, for another table. A missing name becomes an empty one.
    pub(in crate::result) fn copy_columns(&self) -> Result<Columns, OutOfMemory> {
        let described = self.descriptions().iter().enumerate();
        Columns::from_named(
            described.map(|(index, own)| (self.column_name(index).unwrap_or_default(), own.column)),
        )
    }

    fn descriptions(&self) -> &[Description] {
        if self.descriptions.is_null() {
            return &[];
        }
        // SAFETY: `set_columns` wrote `column_count` descriptions into the arena.
        unsafe { slice::from_raw_parts(self.descriptions, self.column_count()) }
    }

    pub fn column(&self, index: usize) -> Option<&Column> {
        Some(&self.descriptions().get(index)?.column)
    }

    /// `None` for the columns of a COPY, too.
    pub fn column_name(&self, index: usize) -> Option<&CStr> {
        let name = self.descriptions().get(index)?.name;
        // SAFETY: a name that is not NULL is a C string in the arena.
        (!name.is_null()).then(|| unsafe { CStr::from_ptr(name) })
    }

    /// The first column that SQL would find under `identifier`.
    pub fn find_column(&self, identifier: &CStr) -> Option<usize> {
        let mut wanted = SmallVec::<[u8; 128]>::new();
        wanted.try_reserve(identifier.count_bytes() + 1).ok()?;
        wanted.extend(folded(identifier));
        self.descriptions()
            .iter()
            .position(|Description { name, .. }| {
                // SAFETY: `folded` ends in a NUL, and so does a name that is not NULL.
                !name.is_null() && unsafe { libc::strcmp(*name, wanted.as_ptr().cast()) } == 0
            })
    }
}
