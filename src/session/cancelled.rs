//! What the server says after a cancel of the query timeout's.

use std::ops::Range;
use std::time::Duration;

use super::events::sqlstate_of;
use super::fault::Fault;
use super::{Pipeline, Session};
use crate::protocol::reader::Reader;
use crate::result::Report;
use crate::sys::memory::try_box;

const QUERY_CANCELED: [u8; 5] = *b"57014";

#[derive(Debug, thiserror::Error)]
#[error(
    "the connection was closed, because a commit was not confirmed by its standby\n\
     \tThe command ran for {0:?}, the limit set by OXIPQ_QUERY_TIMEOUT or oxipq_query_timeout.\n\
     \tThe transaction is committed on this server, but a failover may lose it."
)]
struct Unreplicated(Duration);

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

    /// The limit, if a cancel of ours may have hit the command whose reply is being read.
    pub(super) fn limit_passed(&self) -> Option<Duration> {
        let Cancelled { entries, limit } = self.cancelled.as_deref()?;
        let entry = match self.pipeline {
            // The command may have left the queue with its result, and fail at its commit.
            Pipeline::Off if !self.has_hidden_reply() => self.queue.end().saturating_sub(1),
            _ => self.queue.start(),
        };
        entries.contains(&entry).then_some(*limit)
    }

    /// A commit that is cancelled while it waits for a standby succeeds, with only a warning. The
    /// caller must not take that for a write which survives a failover, nor for one that failed.
    pub(super) fn check_replicated(&mut self, notice: &[u8]) -> Result<(), Fault> {
        let is_unreplicated =
            |report: Report| report.source_function() == Some(c"SyncRepWaitForLSN");
        match self.limit_passed() {
            Some(limit) if Report::parse(&mut Reader::new(notice)).is_ok_and(is_unreplicated) => {
                Err(Fault::Logged(self.errors.push(Unreplicated(limit))))
            }
            _ => Ok(()),
        }
    }
}

/// `limit` is [`Session::limit_passed`] as of when `report` came.
pub(super) fn explain_cancel(report: &mut Report, limit: Option<Duration>) {
    if let Some(limit) = limit
        && sqlstate_of(report) == Some(QUERY_CANCELED)
    {
        // Drivers look for words such as "connection" and "timed out" to choose an exception.
        _ = report.add_hint(format_args!(
            "The command ran for {limit:?}, the limit set by OXIPQ_QUERY_TIMEOUT or oxipq_query_timeout."
        ));
    }
}
