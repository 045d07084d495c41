//! The outcome of a command: its storage, and its error report.

#[allow(unsafe_code)]
mod arena;
#[allow(unsafe_code)]
mod boxed;
#[allow(unsafe_code)]
mod cell;
#[allow(unsafe_code)]
mod hooks;
#[allow(unsafe_code)]
mod table;

mod columns;
mod edit;
mod forecast;
pub(crate) mod print;
mod report;
mod tag;

use std::ffi::{CStr, CString, c_int};
use std::fmt::Display;

pub(crate) use boxed::ResultBox;
pub(crate) use cell::Cell;
pub(crate) use columns::{Column, Columns};
pub(crate) use edit::ResultMut;
pub(crate) use forecast::RowLayout;
pub(crate) use hooks::{EventProc, EventSlot, Hook, NoticeHooks};
pub(crate) use report::{ContextVisibility, Report, Style, Verbosity};
pub(crate) use table::{RowError, Run, Table, block_for_row};
pub(crate) use tag::CommandTag;

use self::arena::Arena;
use crate::protocol::Oid;
use crate::sys::memory::OutOfMemory;
use crate::text::encoding::Encoding;
use crate::text::message::{Text, render};

pub(crate) const OUT_OF_MEMORY: &CStr = c"out of memory\n";

/// `ExecStatusType`. Not an enum, because an application may make a result with any number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Status(pub c_int);

impl Status {
    pub(crate) const EMPTY_QUERY: Self = Self(0);
    pub(crate) const COMMAND_OK: Self = Self(1);
    pub(crate) const TUPLES_OK: Self = Self(2);
    pub(crate) const COPY_OUT: Self = Self(3);
    pub(crate) const COPY_IN: Self = Self(4);
    pub(crate) const NONFATAL_ERROR: Self = Self(6);
    pub(crate) const FATAL_ERROR: Self = Self(7);
    pub(crate) const COPY_BOTH: Self = Self(8);
    pub(crate) const SINGLE_TUPLE: Self = Self(9);
    pub(crate) const PIPELINE_SYNC: Self = Self(10);
    pub(crate) const PIPELINE_ABORTED: Self = Self(11);
    pub(crate) const TUPLES_CHUNK: Self = Self(12);

    pub(crate) fn is_copy(self) -> bool {
        matches!(self, Self::COPY_IN | Self::COPY_OUT | Self::COPY_BOTH)
    }

    /// Whether a result made with this status starts out with its connection's error message.
    pub(crate) fn inherits_message(self) -> bool {
        let is_data = matches!(
            self,
            Self::TUPLES_OK | Self::SINGLE_TUPLE | Self::TUPLES_CHUNK
        );
        !(is_data || self.is_copy() || matches!(self, Self::EMPTY_QUERY | Self::COMMAND_OK))
    }
}

/// What C knows as `PGresult`. It is changed only through a [`ResultMut`].
#[repr(C)]
pub(crate) struct QueryResult {
    /// First, because psycopg reads the start of a result directly.
    pub(crate) table: Table,
    pub(crate) notice_hooks: NoticeHooks,
    extras: Option<Box<Extras>>,
    pub(crate) status: Status,
    /// What `PQbinaryTuples` answers.
    pub(crate) binary: c_int,
    pub(crate) tag: CommandTag,
    pub(crate) encoding: Encoding,
    /// The real message could not be stored, so it reads as [`OUT_OF_MEMORY`].
    lacks_memory: bool,
}

/// The fields that few results need. They are boxed, so that the other results stay small.
#[derive(Default)]
struct Extras {
    message: Option<CString>,
    report: Option<Report>,
    parameter_types: Vec<Oid>,
    events: Vec<EventSlot>,
}

impl QueryResult {
    const fn new(status: Status, encoding: Encoding, table: Table) -> Self {
        Self {
            table,
            status,
            binary: 0,
            encoding,
            tag: CommandTag::EMPTY,
            notice_hooks: NoticeHooks::NONE,
            lacks_memory: false,
            extras: None,
        }
    }

    /// The error to hand out when there is no memory to make one.
    pub(crate) const fn out_of_memory() -> Self {
        let mut error = Self::new(
            Status::FATAL_ERROR,
            Encoding::SQL_ASCII,
            Table::new(Arena::EMPTY),
        );
        error.lacks_memory = true;
        error
    }

    pub(crate) fn message(&self) -> &CStr {
        let stored = self
            .extras
            .as_ref()
            .and_then(|extras| extras.message.as_deref());
        stored.unwrap_or(if self.lacks_memory {
            OUT_OF_MEMORY
        } else {
            c""
        })
    }

    pub(crate) fn parameter_types(&self) -> &[Oid] {
        self.extras
            .as_ref()
            .map_or(&[], |extras| &extras.parameter_types)
    }

    pub(crate) fn events(&self) -> &[EventSlot] {
        self.extras.as_ref().map_or(&[], |extras| &extras.events)
    }

    pub(crate) fn report(&self) -> Option<&Report> {
        self.extras.as_ref()?.report.as_ref()
    }

    /// The message as it reads in `style`.
    pub(crate) fn render(&self, style: Style) -> Result<Vec<u8>, OutOfMemory> {
        let mut text = Vec::new();
        match self.report().filter(|report| !report.is_empty()) {
            Some(report) => report.render(
                style,
                self.status == Status::FATAL_ERROR,
                self.encoding,
                &mut text,
            ),
            None if self.message().is_empty() => render("no error message available\n", &mut text),
            None => render(Text::from(self.message()), &mut text),
        }?;
        Ok(text)
    }

    /// Whether the result owns any memory outside its own block.
    pub(crate) fn has_other_allocations(&self) -> bool {
        self.extras.is_some() || self.table.has_other_allocations()
    }

    pub(crate) fn memory_size(&self) -> usize {
        size_of::<Self>()
            + self.table.memory_size()
            + size_of_val(self.parameter_types())
            + size_of_val(self.events())
            + self.message().count_bytes()
            + self.report().map_or(0, Report::memory_size)
    }

    /// A `TUPLES_OK` result with the same tag, and the columns or the whole table if asked.
    pub(crate) fn copy(&self, columns: bool, rows: bool) -> Result<ResultBox, RowError> {
        let mut copy = ResultBox::new(Status::TUPLES_OK, self.encoding)?;
        *copy.edit().tag() = self.tag;
        if columns || rows {
            copy.edit().set_columns(&self.table.copy_columns()?)?;
        }
        if rows {
            copy.edit().copy_rows(self)?;
        }
        Ok(copy)
    }
}

impl ResultBox {
    /// An error or notice, with its message worded in `style`.
    pub(crate) fn from_report(
        status: Status,
        encoding: Encoding,
        report: Report,
        style: Style,
    ) -> Result<Self, OutOfMemory> {
        let mut result = Self::new(status, encoding)?;
        result.edit().set_report(report)?;
        let message = result.render(style);
        let message = message.as_deref().map_err(|error| *error);
        result.edit().store_message(message);
        Ok(result)
    }

    /// A notice from the library itself.
    pub(crate) fn notice(text: impl Display) -> Result<Self, OutOfMemory> {
        const LONGEST: usize = 1023;
        let mut line = Vec::new();
        render(text, &mut line)?;
        line.truncate(LONGEST);
        let mut result = Self::new(Status::NONFATAL_ERROR, Encoding::SQL_ASCII)?;
        result.edit().set_report(Report::notice(&line)?)?;
        render('\n', &mut line)?;
        result.edit().set_message(&line);
        Ok(result)
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering;
    use std::ops::DerefMut;

    use static_assertions::assert_not_impl_any;

    use super::*;
    use crate::protocol::backend::Message;

    // A copy of a cell would outlive its table.
    assert_not_impl_any!(Cell: Clone);
    // Either would let safe code swap two results, or their tables.
    assert_not_impl_any!(ResultBox: DerefMut, AsMut<QueryResult>);
    assert_not_impl_any!(ResultMut<'static>: DerefMut, AsMut<QueryResult>);

    #[test]
    fn a_row_takes_no_value_from_the_bytes_that_follow_it() {
        let columns = Columns::from_named(&[c"a", c"b"], |name| (name, Column::default())).unwrap();
        let fields = b"\0\x02\0\0\0\x02hi\0\0\0\x03you";
        for body_len in 0..fields.len() + 4 {
            let length = (body_len as u32 + 4).to_be_bytes();
            let bytes = [b"D", &length[..], fields, &[0; 32]].concat();
            let mut result =
                ResultBox::for_rows(Status::TUPLES_OK, Encoding::SQL_ASCII, &columns).unwrap();
            let row = &mut Message::first(&bytes).unwrap();
            let stored = result.edit().push_rows(row, usize::MAX, Run::ManyRows);
            let last = result.table.cell(0, 1).and_then(Cell::bytes);
            let expected = match body_len.cmp(&fields.len()) {
                Ordering::Less => (Err(RowError::Malformed), None),
                Ordering::Equal => (Ok(()), Some(&b"you"[..])),
                Ordering::Greater => (Err(RowError::ExtraBytes), None),
            };
            assert_eq!((stored, last), expected, "{body_len}");
        }
    }

    #[test]
    fn a_value_whose_length_a_cell_cannot_hold_is_refused() {
        let columns = Columns::from_named(&[c"a"], |name| (name, Column::default())).unwrap();
        let mut result =
            ResultBox::for_rows(Status::TUPLES_OK, Encoding::SQL_ASCII, &columns).unwrap();
        // The value is never touched, so it takes no memory.
        let value = vec![0; c_int::MAX as usize + 1];
        assert_eq!(
            result.edit().set_value(0, 0, Some(&value)),
            Err(RowError::OutOfMemory)
        );
        assert_eq!(result.table.row_count(), 0);
    }
}
