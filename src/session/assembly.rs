//! The result that is being put together from the server's messages.

use std::mem;
use std::num::NonZeroUsize;

use crate::protocol::reader::{BodyError, Reader};
use crate::result::{Columns, QueryResult, ResultBox, RowError, Status, Table};
use crate::sys::memory::{Arc, try_share};
use crate::text::encoding::Encoding;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowMode {
    #[default]
    Whole,
    Single,
    Chunks(NonZeroUsize),
}

#[derive(Default)]
enum State {
    #[default]
    Empty,
    Building {
        result: ResultBox,
        /// In a row mode the rows go here, and `result` follows them with none.
        chunk: Option<ResultBox>,
    },
    /// The result will be an error made from the log. That needs no memory until then.
    Failed,
}

#[derive(Default)]
pub(super) struct Assembly {
    state: State,
    pub row_mode: RowMode,
    pub limit: Option<usize>,
    /// Most queries are repeated, and then their description need not be read again.
    last_columns: Option<Arc<Columns>>,
}

impl Assembly {
    #[inline]
    pub fn is_empty(&self) -> bool {
        matches!(self.state, State::Empty)
    }

    /// Whether the outcome is an error already, so that the rest of the reply is of no use.
    #[inline]
    pub fn has_failed(&self) -> bool {
        match &self.state {
            State::Empty => false,
            State::Building { result, .. } => result.status == Status::FATAL_ERROR,
            State::Failed => true,
        }
    }

    #[inline]
    pub fn expects_rows(&self) -> bool {
        matches!(&self.state, State::Building { result, .. } if result.status == Status::TUPLES_OK)
    }

    #[inline(always)]
    pub fn clear(&mut self) {
        if !self.is_empty() {
            self.discard();
        }
    }

    #[cold]
    #[inline(never)]
    fn discard(&mut self) {
        self.state = State::Empty;
    }

    pub fn fail(&mut self) {
        self.state = State::Failed;
    }

    #[inline(always)]
    pub fn start(&mut self, result: ResultBox) {
        self.clear();
        let state = State::Building {
            result,
            chunk: None,
        };
        // What it replaces is empty, and so needs no call to drop it.
        mem::forget(mem::replace(&mut self.state, state));
    }

    /// The result that the caller will get next.
    #[inline]
    pub fn current(&mut self) -> Option<&mut QueryResult> {
        match &mut self.state {
            State::Building { result, chunk } => Some(chunk.as_mut().unwrap_or(result)),
            State::Empty | State::Failed => None,
        }
    }

    #[inline(always)]
    pub fn take_chunk(&mut self) -> Option<ResultBox> {
        match &mut self.state {
            State::Building { chunk, .. } => chunk.take(),
            State::Empty | State::Failed => None,
        }
    }

    #[inline(always)]
    pub fn take(&mut self) -> Option<ResultBox> {
        if let Some(chunk) = self.take_chunk() {
            return Some(chunk);
        }
        match mem::take(&mut self.state) {
            State::Building { result, .. } => Some(result),
            State::Empty | State::Failed => None,
        }
    }

    /// The result, unless it is an error or a chunk comes before it.
    #[inline(always)]
    pub fn take_if_sound(&mut self) -> Option<ResultBox> {
        match &self.state {
            State::Building {
                result,
                chunk: None,
            } if result.status != Status::FATAL_ERROR => self.take(),
            _ => None,
        }
    }

    /// Gives the current result the columns of a RowDescription.
    pub fn describe(&mut self, message: &mut Reader<'_>) -> Result<(), BodyError> {
        let columns = try_share(Columns::parse(message)?)?;
        if let Some(result) = self.current() {
            result.set_columns(&columns);
        }
        Ok(())
    }

    /// Begins a result for the rows that `description` announces, unless anything is amiss.
    #[inline(always)]
    pub fn start_rows(&mut self, description: &[u8], encoding: Encoding) -> Option<()> {
        if !self.is_empty() {
            return None;
        }
        let columns = match &self.last_columns {
            Some(last) if last.came_from(description) => last,
            _ => self.last_columns.insert(read_columns(description)?),
        };
        let mut result = ResultBox::for_rows(Status::TUPLES_OK, encoding).ok()?;
        result.set_columns(columns);
        self.start(result);
        Some(())
    }

    /// Has `store` add an [expected](Self::expects_rows) row, the one in `body`, to the right table.
    /// It is told the most rows that the table will have. Says whether the row completed a chunk.
    #[inline(always)]
    pub fn add_row(
        &mut self,
        body: &[u8],
        store: impl FnOnce(&mut Table, usize) -> Result<(), RowError>,
    ) -> Result<bool, RowError> {
        let State::Building { result, chunk } = &mut self.state else {
            return Ok(false);
        };
        let (target, chunk_size) = match (self.row_mode, chunk) {
            (RowMode::Whole, _) => (result, usize::MAX),
            (RowMode::Single, chunk) => {
                let room = Table::room_for(result.table.column_count(), body);
                let row = ResultBox::with_room(Status::SINGLE_TUPLE, result.encoding, room);
                (chunk.insert(described_like(result, row?)), 1)
            }
            (RowMode::Chunks(size), Some(chunk)) => (chunk, size.get()),
            (RowMode::Chunks(size), chunk) => {
                let rows = ResultBox::for_rows(Status::TUPLES_CHUNK, result.encoding);
                (chunk.insert(described_like(result, rows?)), size.get())
            }
        };
        store(&mut target.table, chunk_size)?;
        Ok(target.table.row_count() >= chunk_size)
    }

    /// The limit, if the current result would be over it with `additional` bytes.
    #[inline]
    pub fn exceeded_limit(&mut self, additional: usize) -> Option<usize> {
        let limit = self.limit?;
        let size = self.current().map_or(0, |result| result.memory_size());
        (size.saturating_add(additional) > limit).then_some(limit)
    }
}

#[inline(never)]
fn read_columns(description: &[u8]) -> Option<Arc<Columns>> {
    let mut message = Reader::new(description);
    let columns = Columns::parse(&mut message).ok()?;
    message.finish().ok()?;
    try_share(columns).ok()
}

#[inline]
fn described_like(model: &QueryResult, mut result: ResultBox) -> ResultBox {
    if let Some(columns) = model.table.shared_columns() {
        result.set_columns(columns);
    }
    result
}
