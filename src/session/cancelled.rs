//! Names the query timeout in the error that its cancel causes.

use std::ops::Range;
use std::time::Duration;

use super::events::sqlstate_of;
use super::{Pipeline, Session};
use crate::result::Report;
use crate::sys::memory::try_box;

const QUERY_CANCELED: [u8; 5] = *b"57014";

pub(super) struct Cancelled {
    /// The numbers of the entries that the cancel may have hit.
    entries: Range<u64>,
    limit: Duration,
}

impl Session {
    /// Without memory, the error lacks its line.
    #[cold]
    pub(crate) fn expect_cancel(&mut self, mut entries: Range<u64>, limit: Duration) {
        // In a pipeline, the error of an earlier cancel may not have been parsed yet.
        if let Some(earlier) = &self.cancelled
            && earlier.entries.end > self.queue.start()
        {
            entries.start = earlier.entries.start;
        }
        self.cancelled = try_box(Cancelled { entries, limit }).ok();
    }

    pub(super) fn explain_cancel(&self, report: &mut Report) {
        let entry = match self.pipeline {
            // The command may have left the queue with its result, and fail at its commit.
            Pipeline::Off => self.queue.end().saturating_sub(1),
            Pipeline::On | Pipeline::Aborted => self.queue.start(),
        };
        if let Some(Cancelled { entries, limit }) = self.cancelled.as_deref()
            && entries.contains(&entry)
            && sqlstate_of(report) == Some(QUERY_CANCELED)
        {
            // Drivers look for words such as "connection" and "timed out" to choose an exception.
            _ = report.add_hint(format_args!(
                "The command ran for {limit:?}, the limit set by OXIPQ_QUERY_TIMEOUT or oxipq_query_timeout."
            ));
        }
    }
}
