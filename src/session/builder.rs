//! The result that is being put together from the server's messages.

use std::num::NonZeroUsize;

use crate::protocol::reader::{BodyError, Reader};
use crate::result::{Columns, Following, ResultBox, RowError, RowLayout, Status};
use crate::sys::block::Block;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::encoding::Encoding;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RowMode {
    #[default]
    Whole,
    Single,
    Chunks(NonZeroUsize),
}

impl RowMode {
    #[inline]
    fn rows_per_result(self) -> usize {
        match self {
            Self::Whole => usize::MAX,
            Self::Single => 1,
            Self::Chunks(size) => size.get(),
        }
    }
}

/// Why the result will be an error made from the log. That needs no memory until it is taken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Failure {
    OverLimit,
    Other,
}

#[derive(Default)]
pub(super) struct ResultBuilder {
    result: Option<ResultBox>,
    /// In a row mode the rows go here, and `result` follows them with none.
    chunk: Option<ResultBox>,
    /// Set only while there is no result.
    failure: Option<Failure>,
    pub(super) row_mode: RowMode,
    /// The most that the rows of one result may take, by their net size.
    pub(super) limit: Option<usize>,
    /// The net size of the rows in the current result. It is counted only under a limit.
    net_size: usize,
    /// The last RowDescription and its columns. Most queries are repeated, and then it need not be
    /// parsed again.
    description: Vec<u8>,
    columns: Columns,
}

impl ResultBuilder {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.result.is_none() && self.failure.is_none()
    }

    /// Whether the outcome is an error already, so that the rest of the reply is of no use.
    #[inline]
    pub(super) fn has_failed(&self) -> bool {
        self.failure.is_some() || self.has_status(Status::FATAL_ERROR)
    }

    #[inline]
    pub(super) fn expects_rows(&self) -> bool {
        self.has_status(Status::TUPLES_OK)
    }

    /// How the [expected](Self::expects_rows) rows lie in memory.
    pub(super) fn row_layout(&self) -> Option<RowLayout> {
        let result = self.result.as_ref().filter(|_| self.expects_rows())?;
        Some(result.table.layout())
    }

    #[inline]
    pub(super) fn has_status(&self, status: Status) -> bool {
        (self.result.as_ref()).is_some_and(|result| result.status == status)
    }

    #[inline]
    pub(super) fn clear(&mut self) {
        if !self.is_empty() {
            self.discard();
        }
    }

    #[cold]
    fn discard(&mut self) {
        (self.result, self.chunk, self.failure) = (None, None, None);
    }

    pub(super) fn fail(&mut self, failure: Failure) {
        self.discard();
        self.failure = Some(failure);
    }

    #[inline]
    pub(super) fn start(&mut self, result: ResultBox) {
        self.clear();
        self.result = Some(result);
    }

    /// The result that the caller will get next.
    #[inline]
    pub(super) fn current(&mut self) -> Option<&mut ResultBox> {
        self.chunk.as_mut().or(self.result.as_mut())
    }

    /// Takes the [current](Self::current) result.
    #[inline]
    pub(super) fn take(&mut self) -> Result<ResultBox, Failure> {
        self.net_size = 0;
        match self.chunk.take().or_else(|| self.result.take()) {
            Some(mut result) => {
                result.edit().shrink_to_fit();
                Ok(result)
            }
            None => Err(self.failure.take().unwrap_or(Failure::Other)),
        }
    }

    /// Begins a result for the rows that a RowDescription announces.
    #[inline]
    pub(super) fn start_rows(
        &mut self,
        description: &mut Reader<'_>,
        encoding: Encoding,
    ) -> Result<(), BodyError> {
        self.read_columns(description)?;
        self.start(ResultBox::for_rows(
            Status::TUPLES_OK,
            encoding,
            &self.columns,
        )?);
        self.net_size = 0;
        Ok(())
    }

    /// Adds a RowDescription that no rows follow to the current result, or to a new one.
    pub(super) fn describe(
        &mut self,
        description: &mut Reader<'_>,
        encoding: Encoding,
    ) -> Result<(), BodyError> {
        let columns = Columns::parse(description)?;
        if self.is_empty() {
            self.start(ResultBox::new(Status::COMMAND_OK, encoding)?);
        }
        if let Some(result) = self.current() {
            result.edit().set_columns(&columns)?;
        }
        Ok(())
    }

    #[inline]
    fn read_columns(&mut self, description: &mut Reader<'_>) -> Result<(), BodyError> {
        if !self.description.is_empty() && description.rest() == self.description {
            description.take_rest();
            return Ok(());
        }
        self.parse_columns(description)
    }

    #[cold]
    fn parse_columns(&mut self, description: &mut Reader<'_>) -> Result<(), BodyError> {
        let body = description.rest();
        self.columns = Columns::parse(description)?;
        self.description.clear();
        if description.finish().is_ok() {
            // Without memory, the next one is parsed too.
            _ = self.description.try_extend(body);
        }
        Ok(())
    }

    /// The limit, if a DataRow with a body of `body_len` bytes would take the result over it.
    #[inline]
    pub(super) fn limit_exceeded_by(&self, body_len: usize) -> Option<usize> {
        (self.limit).filter(|&limit| self.net_size_with(body_len) > limit)
    }

    fn net_size_with(&self, body_len: usize) -> usize {
        let row = self
            .row_layout()
            .map_or(0, |layout| layout.net_size(body_len));
        self.net_size.saturating_add(row)
    }

    /// Adds an [expected](Self::expects_rows) DataRow, and says whether it completed a chunk.
    #[inline]
    pub(super) fn push_row(
        &mut self,
        row: &mut Reader<'_>,
        messages: &[u8],
    ) -> Result<bool, RowError> {
        let rows_per_result = self.row_mode.rows_per_result();
        let target = self.target_for(row.rest().len(), row.rest())?;
        let most_rows = rows_per_result.saturating_sub(target.table.row_count() + 1);
        (target.edit()).push_row(
            row,
            Following {
                messages,
                most_rows,
            },
        )?;
        Ok(most_rows == 0)
    }

    /// Like [`Self::push_row`], for a row that was received directly. Also says whether its body
    /// ended with its last value.
    pub(super) fn adopt_row(
        &mut self,
        block: Block,
        body_len: usize,
    ) -> Result<(bool, bool), RowError> {
        let rows_per_result = self.row_mode.rows_per_result();
        let target = self.target_for(body_len, &[])?;
        let is_exact = target.edit().adopt_row(block)?;
        Ok((target.table.row_count() >= rows_per_result, is_exact))
    }

    /// The result that a row of `body_len` bytes goes into. `to_copy` is what it must have room for.
    #[inline]
    fn target_for(
        &mut self,
        body_len: usize,
        to_copy: &[u8],
    ) -> Result<&mut ResultBox, OutOfMemory> {
        if self.limit.is_some() {
            self.net_size = self.net_size_with(body_len);
        }
        let result = self.result.as_mut().ok_or(OutOfMemory)?;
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
