//! The result that is being put together from the server's messages.

use std::mem;
use std::num::NonZeroUsize;

use crate::protocol::backend::Message;
use crate::protocol::reader::{BodyError, Reader};
use crate::result::{Columns, ResultBox, RowError, RowLayout, Run, Status};
use crate::sys::memory::{MallocBytes, OutOfMemory, TryGrow};
use crate::text::encoding::Encoding;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum RowMode {
    #[default]
    Whole,
    Single,
    Chunks(NonZeroUsize),
}

impl RowMode {
    fn rows_per_result(self) -> usize {
        match self {
            Self::Whole => usize::MAX,
            Self::Single => 1,
            Self::Chunks(size) => size.get(),
        }
    }
}

/// Why a result failed. Its error is built from the error log only when the caller takes it, so
/// recording a failure needs no memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    OverLimit,
    Other,
}

/// A row would take its result over this limit.
pub(super) struct OverLimit(pub usize);

#[derive(Default)]
enum Outcome {
    #[default]
    None,
    Result(ResultBox),
    Failed(Failure),
}

impl Outcome {
    fn result(&mut self) -> Option<&mut ResultBox> {
        match self {
            Self::Result(result) => Some(result),
            _ => None,
        }
    }
}

#[derive(Default)]
pub(super) struct ResultBuilder {
    outcome: Outcome,
    /// In single-row and chunked mode the rows go here. The outcome comes last, with no rows.
    chunk: Option<ResultBox>,
    pub(super) row_mode: RowMode,
    /// The limit on the total [net size](RowLayout::net_size) of one result's rows.
    pub(super) limit: Option<usize>,
    /// The net size of the rows in the current result. It is counted only under a limit.
    net_size: usize,
    /// The last RowDescription and its columns. A repeated query's description is not parsed again,
    /// which pays in the pipeline benchmarks.
    description: Vec<u8>,
    columns: Columns,
}

impl ResultBuilder {
    pub(super) fn is_empty(&self) -> bool {
        matches!(self.outcome, Outcome::None)
    }

    /// Whether the outcome is an error already, so that the rest of the reply is of no use.
    pub(super) fn has_failed(&self) -> bool {
        matches!(self.outcome, Outcome::Failed(_)) || self.has_status(Status::FATAL_ERROR)
    }

    pub(super) fn expects_rows(&self) -> bool {
        self.has_status(Status::TUPLES_OK)
    }

    /// How the [expected](Self::expects_rows) rows lie in memory.
    pub(super) fn row_layout(&self) -> Option<RowLayout> {
        match &self.outcome {
            Outcome::Result(result) if self.expects_rows() => Some(result.table.layout()),
            _ => None,
        }
    }

    pub(super) fn has_status(&self, status: Status) -> bool {
        matches!(&self.outcome, Outcome::Result(result) if result.status == status)
    }

    pub(super) fn clear(&mut self) {
        if !self.is_empty() {
            self.discard();
        }
    }

    #[cold]
    fn discard(&mut self) {
        (self.outcome, self.chunk) = (Outcome::None, None);
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.discard();
        self.outcome = Outcome::Failed(failure);
    }

    pub(super) fn start(&mut self, result: ResultBox) {
        self.clear();
        self.outcome = Outcome::Result(result);
    }

    /// The result that the caller will get next.
    pub(super) fn current(&mut self) -> Option<&mut ResultBox> {
        self.chunk.as_mut().or(self.outcome.result())
    }

    /// Takes the [current](Self::current) result.
    pub(super) fn take(&mut self) -> Result<ResultBox, Failure> {
        self.net_size = 0;
        let mut result = match self.chunk.take() {
            Some(chunk) => chunk,
            None => match mem::take(&mut self.outcome) {
                Outcome::Result(result) => result,
                Outcome::Failed(failure) => return Err(failure),
                Outcome::None => return Err(Failure::Other),
            },
        };
        result.edit().shrink_to_fit();
        Ok(result)
    }

    /// Begins a result for the rows that a RowDescription announces. If no rows follow, gives its
    /// columns to the current result, or to a new one. Returns false if `body` has extra bytes.
    pub(super) fn add_description(
        &mut self,
        body: &[u8],
        has_rows: bool,
        encoding: Encoding,
    ) -> Result<bool, BodyError> {
        let is_repeated = body == self.description && !body.is_empty();
        let is_exact = is_repeated || self.parse_description(body)?;
        if !has_rows {
            self.describe(encoding)?;
            return Ok(is_exact);
        }
        self.start(ResultBox::for_rows(
            Status::TUPLES_OK,
            encoding,
            &self.columns,
        )?);
        self.net_size = 0;
        Ok(is_exact)
    }

    /// Returns false if `body` has extra bytes.
    #[cold]
    fn parse_description(&mut self, body: &[u8]) -> Result<bool, BodyError> {
        let mut fields = Reader::new(body);
        self.columns = Columns::parse(&mut fields)?;
        self.description.clear();
        let is_exact = fields.finish().is_ok();
        if is_exact {
            // If the copy fails, the next description is simply parsed again.
            _ = self.description.try_extend(body);
        }
        Ok(is_exact)
    }

    fn describe(&mut self, encoding: Encoding) -> Result<(), OutOfMemory> {
        if self.is_empty() {
            self.start(ResultBox::new(Status::COMMAND_OK, encoding)?);
        }
        let result = self.outcome.result();
        result.map_or(Ok(()), |result| result.edit().set_columns(&self.columns))
    }

    /// Counts a DataRow with a body of `body_len` bytes, and fails if that exceeds the limit. Under
    /// a limit each row has to be counted before it is stored, so the run is of one row.
    pub(super) fn admit_row(&mut self, body_len: usize) -> Result<Run, OverLimit> {
        match self.limit {
            None => Ok(Run::ManyRows),
            Some(limit) => self.count_row(body_len, limit).map(|()| Run::OneRow),
        }
    }

    #[cold]
    fn count_row(&mut self, body_len: usize, limit: usize) -> Result<(), OverLimit> {
        let size = self
            .row_layout()
            .map_or(0, |layout| layout.net_size(body_len));
        self.net_size = self.net_size.saturating_add(size);
        (self.net_size <= limit)
            .then_some(())
            .ok_or(OverLimit(limit))
    }

    /// Adds an [admitted](Self::admit_row) DataRow and perhaps those after it, and says whether
    /// they completed a chunk. Leaves `row` at the last one that it read.
    pub(super) fn push_rows(&mut self, row: &mut Message<'_>, run: Run) -> Result<bool, RowError> {
        let capacity = self.row_mode.rows_per_result();
        let target = self.target_for(row.body)?;
        target.edit().push_rows(row, capacity, run)?;
        Ok(target.table.row_count() >= capacity)
    }

    /// Like [`Self::push_rows`], for one row that was received directly.
    pub(super) fn adopt_row(&mut self, block: MallocBytes) -> Result<bool, RowError> {
        let capacity = self.row_mode.rows_per_result();
        let target = self.target_for(&[])?;
        target.edit().adopt_row(block)?;
        Ok(target.table.row_count() >= capacity)
    }

    /// The result that a row goes into. A new single-row result gets room for `to_copy`.
    #[inline]
    fn target_for(&mut self, to_copy: &[u8]) -> Result<&mut ResultBox, OutOfMemory> {
        let result = self.outcome.result().ok_or(OutOfMemory)?;
        let (encoding, columns) = (result.encoding, &self.columns);
        Ok(match (self.row_mode, &mut self.chunk) {
            (RowMode::Whole, _) => result,
            (_, Some(chunk)) => chunk,
            (RowMode::Single, chunk) => {
                chunk.insert(ResultBox::for_one_row(encoding, columns, to_copy)?)
            }
            (RowMode::Chunks(_), chunk) => chunk.insert(ResultBox::for_rows(
                Status::TUPLES_CHUNK,
                encoding,
                columns,
            )?),
        })
    }
}
