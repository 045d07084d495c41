//! A table's own copy of its column descriptions.

use std::ffi::{CStr, c_char, c_int};
use std::iter::zip;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::{FIRST_INDEX, FIRST_INDEX_SIZE, Table};
use crate::result::columns::{Column, Columns, DESCRIPTION_SIZE, folded};
use crate::sys::append::copy_bytes;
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
        let first_index = self.arena.allocate(FIRST_INDEX_SIZE + image.len())?;
        if self.index_capacity == 0 {
            (self.index, self.index_capacity) = (first_index.cast().as_ptr(), FIRST_INDEX);
        }
        // SAFETY: the allocation goes on past the index.
        let copy = unsafe { first_index.add(FIRST_INDEX_SIZE) };
        // SAFETY: the copy is as long as the image, and nothing else refers to it.
        let room = unsafe { slice::from_raw_parts_mut(copy.cast().as_ptr(), image.len()) };
        let strings_start = columns.count() * DESCRIPTION_SIZE;
        let (descriptions, strings) = image.split_at_checked(strings_start).ok_or(OutOfMemory)?;
        let names_len = u32::try_from(strings.len() - 1).map_err(|_| OutOfMemory)?;
        copy_bytes(strings, room.get_mut(strings_start..).ok_or(OutOfMemory)?);
        let names = if columns.has_names() {
            copy.as_ptr().cast()
        } else {
            ptr::null::<c_char>()
        };
        for (index, bytes) in descriptions.chunks_exact(DESCRIPTION_SIZE).enumerate() {
            // SAFETY: the bytes are a description's, and the copy has an aligned place for it. A
            // name's offset is that of a C string in the image, or zero if there are no names.
            unsafe {
                let own = copy.cast::<Description>().add(index).as_ptr();
                ptr::copy_nonoverlapping(bytes.as_ptr(), own.cast(), DESCRIPTION_SIZE);
                (*own).name = names.wrapping_add((*own).name.addr());
            }
        }
        // SAFETY: the strings begin with an empty one.
        self.empty_value = unsafe { copy.add(strings_start) };
        self.names_len = names_len;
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
        // SAFETY: `set_columns` put `names_len` bytes after the empty value's one.
        let names = unsafe {
            slice::from_raw_parts(self.empty_value.add(1).as_ptr(), self.names_len as usize)
        };
        let wanted = wanted.to_bytes_with_nul();
        self.descriptions().iter().position(|own| {
            let start = own.name.addr() - names.as_ptr().addr();
            let name = names.get(start..start + wanted.len());
            name.is_some_and(|name| is_same_name(name, wanted))
        })
    }
}

/// Compares two names of one length. For names, a call to `memcmp` or `strcmp` costs more than this
/// does, as the PQfnumber benchmark shows.
fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    let (left_words, left_tail) = left.as_chunks::<8>();
    let (right_words, right_tail) = right.as_chunks::<8>();
    zip(left_words, right_words).all(|(a, b)| a == b)
        && zip(left_tail, right_tail).all(|(a, b)| a == b)
}
