//! The only way to change a result.

use std::ops::Deref;
use std::ptr::NonNull;

use super::{
    Columns, CommandTag, EventSlot, Extras, NoticeHooks, QueryResult, Report, RowError, Run,
};
use crate::protocol::Oid;
use crate::protocol::backend::Message;
use crate::sys::memory::{MallocBytes, OutOfMemory, TryGrow, try_box, try_c_string};

/// Stands in for `&mut QueryResult`. A result points into its own allocation, so neither it nor
/// its table may ever be swapped or moved, which a plain reference would allow.
pub(crate) struct ResultMut<'a>(&'a mut QueryResult);

/// This is safe, because only a `ResultBox` points into itself, and it never lends out a `&mut`.
impl<'a> From<&'a mut QueryResult> for ResultMut<'a> {
    fn from(result: &'a mut QueryResult) -> Self {
        Self(result)
    }
}

impl Deref for ResultMut<'_> {
    type Target = QueryResult;

    fn deref(&self) -> &QueryResult {
        self.0
    }
}

impl<'a> ResultMut<'a> {
    /// Gives the result a copy of `columns`, unless there are none.
    pub(crate) fn set_columns(&mut self, columns: &Columns) -> Result<(), OutOfMemory> {
        if columns.count() > 0 {
            self.begin_table(columns)?;
        }
        Ok(())
    }

    /// Makes the result an empty table with these `columns`, which may be none.
    #[inline]
    pub(super) fn begin_table(&mut self, columns: &Columns) -> Result<(), OutOfMemory> {
        self.0.table.set_columns(columns)?;
        self.0.binary = columns.are_all_binary().into();
        Ok(())
    }

    /// Stores a COPY's overall format, for `PQbinaryTuples` to return.
    pub(crate) fn set_copy_format(&mut self, format: u8) {
        self.0.binary = format.cast_signed().into();
    }

    /// See [`Table::push_rows`](super::Table::push_rows).
    pub(crate) fn push_rows(
        &mut self,
        row: &mut Message<'_>,
        capacity: usize,
        run: Run,
    ) -> Result<(), RowError> {
        self.0.table.push_rows(row, capacity, run)
    }

    /// Stores the DataRow in a block from [`block_for_row`](super::block_for_row).
    pub(crate) fn adopt_row(&mut self, block: MallocBytes) -> Result<(), RowError> {
        self.0.table.adopt_row(block)
    }

    /// Gives back the memory that was set aside for more rows.
    pub(crate) fn shrink_to_fit(&mut self) {
        self.0.table.shrink_to_fit();
    }

    /// Changes a value, in a new row of NULLs if `row` is the row count.
    pub(crate) fn set_value(
        &mut self,
        row: usize,
        column: usize,
        value: Option<&[u8]>,
    ) -> Result<(), RowError> {
        self.0.table.set(row, column, value)
    }

    pub(super) fn copy_rows(&mut self, source: &QueryResult) -> Result<(), RowError> {
        self.0.table.copy_rows(&source.table)
    }

    /// Aligned memory that lives as long as the result.
    pub(crate) fn allocate(&mut self, size: usize) -> Result<NonNull<u8>, OutOfMemory> {
        self.0.table.allocate(size)
    }

    pub(crate) fn tag(self) -> &'a mut CommandTag {
        &mut self.0.tag
    }

    pub(crate) fn set_notice_hooks(&mut self, hooks: NoticeHooks) {
        self.0.notice_hooks = hooks;
    }

    pub(crate) fn set_message(&mut self, message: &[u8]) {
        if !message.is_empty() {
            self.store_message(Ok(message));
        }
    }

    /// If there is no memory for the message, the result's message is "out of memory".
    pub(super) fn store_message(&mut self, message: Result<&[u8], OutOfMemory>) {
        let stored = message.and_then(try_c_string).and_then(|copy| {
            self.extras()?.message = Some(copy);
            Ok(())
        });
        self.0.lacks_memory = stored.is_err();
    }

    pub(crate) fn set_report(&mut self, report: Report) -> Result<(), OutOfMemory> {
        self.extras()?.report = Some(report);
        Ok(())
    }

    pub(crate) fn push_parameter_type(&mut self, oid: Oid) -> Result<(), OutOfMemory> {
        self.extras()?.parameter_types.try_push(oid)
    }

    pub(crate) fn events_mut(self) -> &'a mut [EventSlot] {
        let extras = self.0.extras.as_mut();
        extras.map_or(&mut [], |extras| &mut extras.events)
    }

    /// Copies the event procedures of a connection or another result. They have not yet been told
    /// about this result.
    pub(crate) fn inherit_events(&mut self, events: &[EventSlot]) -> Result<(), OutOfMemory> {
        let mut slots = events.iter().map(EventSlot::for_new_result);
        slots.try_for_each(|slot| self.extras()?.events.try_push(slot))
    }

    fn extras(&mut self) -> Result<&mut Extras, OutOfMemory> {
        let extras = match self.0.extras.take() {
            Some(extras) => extras,
            None => try_box(Extras::default())?,
        };
        Ok(self.0.extras.insert(extras))
    }
}
