//! The modes and limits that the application chooses.

use std::mem;
use std::time::Duration;

use super::Link;
use crate::result::{ContextVisibility, Verbosity};
use crate::session::{Logged, RowMode};
use crate::transport::{BusyPoll, Flushed, Outbox};

impl Link {
    /// Replaces the outbox, so it must come before anything is sent.
    pub(crate) fn set_send_buffer(&mut self, size: usize, allows_direct_send: bool) {
        self.channel.outbox = Outbox::new(size);
        if !allows_direct_send {
            self.channel.outbox.stop_sending_directly();
        }
    }

    /// Fails any result whose rows take more than `bytes`: see
    /// [`crate::result::RowLayout::net_size`].
    pub(crate) fn limit_results(&mut self, bytes: Option<usize>) {
        self.session.limit_results(bytes);
        self.channel.result_limit = bytes;
    }

    pub(crate) fn pipeline_begin(&mut self, is_on: bool) {
        self.pipelines_begin = is_on;
    }

    /// Remembers up to this many `texts` that have parsed.
    pub(crate) fn cache_statements(&mut self, texts: usize) {
        self.statement_cache = texts;
    }

    /// Polls for up to `busy_poll` before it sleeps.
    pub(crate) fn wait_for_queries(&mut self, busy_poll: Option<Duration>) {
        self.channel.busy_poll = busy_poll.map(BusyPoll::new);
    }

    /// Returns false, and keeps the old mode, if what is buffered cannot be sent first.
    pub(crate) fn set_nonblocking(&mut self, is_nonblocking: bool) -> bool {
        if self.channel.is_nonblocking != is_nonblocking {
            self.clear_old_errors();
            let is_released = !self.channel.is_held() || self.flush_all().is_ok();
            if !is_released || self.flush() != Ok(Flushed::All) {
                return false;
            }
            self.channel.is_nonblocking = is_nonblocking;
        }
        true
    }

    pub(crate) fn enter_pipeline(&mut self) -> Result<(), Logged> {
        self.session.enter_pipeline()
    }

    /// Applies to the current query. Returns false if there is none, or if its reply has begun.
    pub(crate) fn set_row_mode(&mut self, mode: RowMode) -> bool {
        self.session.set_row_mode(mode)
    }

    /// Returns the old setting.
    pub(crate) fn set_verbosity(&mut self, verbosity: Verbosity) -> Verbosity {
        mem::replace(&mut self.session.style.verbosity, verbosity)
    }

    /// Returns the old setting.
    pub(crate) fn set_context_visibility(
        &mut self,
        context: ContextVisibility,
    ) -> ContextVisibility {
        mem::replace(&mut self.session.style.context, context)
    }
}
