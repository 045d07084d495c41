//! A table's own copy of its column descriptions.

use std::ffi::{CStr, c_char, c_int};
use std::{ptr, slice};

use smallvec::SmallVec;

use super::Table;
use crate::result::columns::{Column, Columns, DESCRIPTION_SIZE, folded};
use crate::sys::memory::OutOfMemory;

/// Has the layout of `PGresAttDesc`.
#[repr(C)]
pub(super) struct Description {
    /// NULL, or a C string in the table's arena.
    name: *const c_char,
    column: Column,
}

const _: () = assert!(size_of::<Description>() == DESCRIPTION_SIZE);

impl Description {
    fn name(&self) -> Option<&CStr> {
        // SAFETY: a name that is not NULL is a C string in the arena that holds this description.
        (!self.name.is_null()).then(|| unsafe { CStr::from_ptr(self.name) })
    }
}

impl Table {
    /// Gives the table a copy of `columns`, if there are any, and drops the rows that it had.
    #[inline]
    pub(in super::super) fn set_columns(&mut self, columns: &Columns) -> Result<(), OutOfMemory> {
        let Ok(count @ 1..) = c_int::try_from(columns.count()) else {
            return Ok(());
        };
        let image = columns.image();
        let copy = self.arena.allocate(image.len())?;
        // SAFETY: the copy is aligned and as long as the image. That holds `count` descriptions and
        // then a NUL, and each name is a C string at its offset.
        let descriptions = unsafe {
            ptr::copy_nonoverlapping(image.as_ptr(), copy.as_ptr(), image.len());
            self.empty_value = copy.add(columns.count() * DESCRIPTION_SIZE);
            slice::from_raw_parts_mut(copy.cast::<Description>().as_ptr(), columns.count())
        };
        // Either all columns have a name, or none has.
        if descriptions.first().is_some_and(|own| !own.name.is_null()) {
            for Description { name, .. } in descriptions {
                *name = copy.as_ptr().wrapping_add(name.addr()).cast();
            }
        }
        (self.row_count, self.column_count) = (0, count);
        self.descriptions = copy.cast().as_ptr();
        self.has_binary = columns.has_binary();
        Ok(())
    }

    /// The columns, for another table. A missing name becomes an empty one.
    pub(in super::super) fn copy_columns(&self) -> Result<Columns, OutOfMemory> {
        Columns::from_named(self.descriptions(), |own| {
            (own.name().unwrap_or_default(), own.column)
        })
    }

    fn descriptions(&self) -> &[Description] {
        if self.descriptions.is_null() {
            return &[];
        }
        // SAFETY: `set_columns` wrote `column_count` descriptions into the arena.
        unsafe { slice::from_raw_parts(self.descriptions, self.column_count()) }
    }

    pub(crate) fn column(&self, index: usize) -> Option<&Column> {
        Some(&self.descriptions().get(index)?.column)
    }

    /// `None` if `index` is out of range, and for the columns of a COPY, which have no names.
    pub(crate) fn column_name(&self, index: usize) -> Option<&CStr> {
        self.descriptions().get(index)?.name()
    }

    /// The first column that SQL would find under `identifier`.
    pub(crate) fn find_column(&self, identifier: &CStr) -> Option<usize> {
        let needs_folding = |&byte: &u8| byte == b'"' || byte.is_ascii_uppercase();
        if !identifier.to_bytes().iter().any(needs_folding) {
            return self.find_name(identifier);
        }
        let mut name = SmallVec::<[u8; 128]>::new();
        name.try_reserve(identifier.count_bytes() + 1).ok()?;
        name.extend(folded(identifier));
        self.find_name(CStr::from_bytes_until_nul(&name).ok()?)
    }

    fn find_name(&self, wanted: &CStr) -> Option<usize> {
        // Either all columns have a name, or none has.
        self.descriptions()
            .first()
            .filter(|own| !own.name.is_null())?;
        self.descriptions().iter().position(|own| {
            // SAFETY: both are C strings.
            unsafe { libc::strcmp(own.name, wanted.as_ptr()) == 0 }
        })
    }
}
