//! An open connection's way into the log.

use std::ffi::CStr;
use std::time::Duration;

use super::source::Source;
use super::stats::Sample;
use super::{Line, Query, ledger};
use crate::sys::memory::{Arc, OutOfMemory, try_share};
use crate::sys::process::Process;

pub(crate) struct Reporter {
    source: Arc<Source>,
    backend_pid: i32,
    stats_period: Option<Duration>,
    /// The process whose ledger counts this connection as open.
    joined: Option<Process>,
}

impl Reporter {
    pub(crate) fn new(
        destination: &CStr,
        identify: &dyn Fn(&mut Line),
        backend_pid: i32,
        stats_period: Option<Duration>,
    ) -> Result<Self, OutOfMemory> {
        let mut reporter = Self {
            source: try_share(Source::new(destination, identify)?)?,
            backend_pid,
            stats_period,
            joined: None,
        };
        reporter.join();
        Ok(reporter)
    }

    /// A forked child must call this before it reports on a connection that it has inherited.
    pub(crate) fn join(&mut self) {
        if self.keeps_stats() {
            ledger::join();
            self.joined = Some(Process::current());
        }
    }

    pub(crate) fn keeps_stats(&self) -> bool {
        self.stats_period.is_some()
    }

    pub(crate) fn write(&self, event: &str, add_fields: impl FnOnce(&mut Line)) {
        self.source.write(event, self.backend_pid, add_fields);
    }

    /// In a flood, the error is only counted.
    pub(crate) fn write_error(
        &self,
        query: Option<&Query<'_>>,
        sqlstate: Option<[u8; 5]>,
        add_fields: impl FnOnce(&mut Line),
    ) {
        if ledger::admit_error(&self.source, query, sqlstate) {
            self.write("error", add_fields);
        }
    }

    pub(crate) fn add_sample(&self, query: Option<&Query<'_>>, sample: &Sample) {
        if let Some(period) = self.stats_period {
            ledger::add_sample(&self.source, period, query, sample);
        }
    }

    /// Writes the counts that are due, in a process that has no thread for it.
    pub(crate) fn write_overdue(&self) {
        ledger::write_overdue();
    }
}

impl Drop for Reporter {
    fn drop(&mut self) {
        self.write_overdue();
        if let Some(period) = self.stats_period
            && self.joined == Some(Process::current())
        {
            ledger::leave(period);
        }
    }
}
