//! A table's own copy of its column descriptions.

use std::ffi::{CStr, c_char, c_int};
use std::iter::zip;
use std::{ptr, slice};

use smallvec::SmallVec;

use super::{FIRST_INDEX, FIRST_INDEX_SIZE, Table};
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

impl Description {
    fn name(&self) -> Option<&CStr> {
        // SAFETY: a name that is not NULL is a C string in the arena that holds this description.
        (!self.name.is_null()).then(|| unsafe { CStr::from_ptr(self.name) })
    }
}

impl Table {
    /// The room that a table with these `columns` needs before its rows. In order, it holds the
    /// first index, the descriptions, the empty value and the names.
    pub(in super::super) fn room_before_rows(columns: &Columns) -> usize {
        let descriptions = columns.count() * size_of::<Description>();
        let size = FIRST_INDEX_SIZE + descriptions + 1 + columns.names().len();
        size.next_multiple_of(ALIGNMENT)
    }

    /// Gives the table a copy of `columns`, and drops the rows that it had.
    #[inline]
    pub(in super::super) fn set_columns(&mut self, columns: &Columns) -> Result<(), OutOfMemory> {
        let (described, names) = (columns.described(), columns.names());
        let first_index = self.arena.allocate(Self::room_before_rows(columns))?;
        if self.index_capacity == 0 {
            (self.index, self.index_capacity) = (first_index.cast().as_ptr(), FIRST_INDEX);
        }
        // SAFETY: the allocation is aligned, and has room for each part. A name's offset is that of
        // a C string in `names`, or zero if there are none.
        unsafe {
            let descriptions = first_index.add(FIRST_INDEX_SIZE).cast::<Description>();
            let empty_value = descriptions.add(described.len()).cast::<u8>();
            (self.descriptions, self.empty_value) = (descriptions.as_ptr(), empty_value);
            (self.row_count, self.column_count) = (0, described.len() as c_int);
            (self.names_len, self.has_binary) = (names.len() as u32, columns.has_binary());
            empty_value.write(0);
            let own_names = empty_value.add(1).as_ptr();
            ptr::copy_nonoverlapping(names.as_ptr(), own_names, names.len());
            let first_name: *const c_char = if names.is_empty() {
                ptr::null()
            } else {
                own_names.cast()
            };
            for (index, (offset, column)) in described.iter().enumerate() {
                let own = descriptions.add(index).as_ptr();
                (*own).name = first_name.wrapping_add(*offset);
                (*own).column = *column;
            }
        }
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

/// Compares two names of one length. A call to `memcmp` would cost more: see `calls/PQfnumber`.
fn is_same_name(left: &[u8], right: &[u8]) -> bool {
    let (left_words, left_tail) = left.as_chunks::<8>();
    let (right_words, right_tail) = right.as_chunks::<8>();
    zip(left_words, right_words).all(|(a, b)| a == b)
        && zip(left_tail, right_tail).all(|(a, b)| a == b)
}
