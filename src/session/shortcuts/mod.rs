//! The two opt-in shortcuts that change what is sent: the statement cache, and BEGIN without a
//! round trip.
//!
//! A command is planned, sent as planned, and then recorded. A filter runs ahead of the ordinary
//! parser, and takes the messages that the caller's own commands would not have caused.

mod begin;
mod cache;
mod classify;
mod filter;
mod history;
mod request;

pub(crate) use begin::{Begin, FAIL_TRANSACTION};
pub(crate) use filter::Filtered;
pub(crate) use request::Shape;

use self::begin::PendingBegin;
use self::cache::{Cache, Plan, Situation};
use super::{Pipeline, Session, Transaction};
use crate::sys::memory::{OutOfMemory, try_box};

pub(super) struct Shortcuts {
    cache: Cache,
    pipelines_begin: bool,
    begin: Option<PendingBegin>,
    /// A command was sent again, and the end of its first attempt has yet to arrive.
    is_retrying: bool,
}

impl Shortcuts {
    fn new(cache_capacity: usize, pipelines_begin: bool) -> Self {
        Self {
            cache: Cache::new(cache_capacity),
            pipelines_begin,
            begin: None,
            is_retrying: false,
        }
    }

    /// Keeps only the settings.
    pub(super) fn reset(&mut self) {
        *self = Self::new(self.cache.capacity(), self.pipelines_begin);
    }
}

impl Session {
    /// Must come before any command is sent. Without memory, the shortcuts stay off.
    pub(crate) fn enable_shortcuts(&mut self, cache_capacity: usize, pipelines_begin: bool) {
        if cache_capacity > 0 || pipelines_begin {
            self.shortcuts = try_box(Shortcuts::new(cache_capacity, pipelines_begin)).ok();
        }
    }

    #[inline]
    pub(crate) fn has_shortcuts(&self) -> bool {
        self.shortcuts.is_some()
    }

    /// Decides how to send a command, given the `unparsed` input. Nothing is lost if it is then not
    /// sent.
    pub(crate) fn plan(&mut self, shape: Shape<'_>, unparsed: &[u8]) -> Result<Plan, OutOfMemory> {
        let Some(shortcuts) = &mut self.shortcuts else {
            return Ok(Plan::default());
        };
        shortcuts.cache.retire(self.queue.len());
        let situation = Situation {
            dialect: self.server.dialect(),
            is_pipelined: self.pipeline != Pipeline::Off,
            transaction: self.server.transaction,
        };
        let mut plan = shortcuts.cache.plan(shape, situation)?;
        // After a failed BEGIN the server answers nothing but a Sync. If the error has been read
        // already, only that answer can wake a caller that waits for the socket.
        if let Some(begin) = &shortcuts.begin
            && begin.has_succeeded(unparsed) == Some(false)
        {
            plan.adds_sync = !matches!(shape, Shape::Sync);
        }
        Ok(plan)
    }

    /// Records that a command was sent as planned.
    pub(crate) fn record(&mut self, shape: Shape<'_>, plan: Plan) {
        if let Some(shortcuts) = &mut self.shortcuts {
            if let Some(begin) = &mut shortcuts.begin {
                begin.follow_with(shape, plan.adds_sync, self.server.dialect());
            }
            shortcuts.cache.record(plan);
        }
    }

    /// The command as a BEGIN, if it is one that need not be waited for.
    pub(crate) fn as_lone_begin<'a>(&self, shape: Shape<'a>) -> Option<Begin<'a>> {
        let shortcuts = self.shortcuts.as_ref()?;
        let is_idle = self.pipeline == Pipeline::Off
            && self.server.transaction == Transaction::None
            && !self.has_commands()
            && shortcuts.cache.is_synced();
        if !(shortcuts.pipelines_begin && is_idle) {
            return None;
        }
        let is_primary = self.server.parameter(c"in_hot_standby") == Some(c"off");
        Begin::recognise(shape, self.server.dialect(), is_primary)
    }

    /// Records that `begin` was sent, and that its stand-in reply is at the front of the inbox.
    pub(crate) fn expect_begin(&mut self, begin: &Begin<'_>) {
        if let Some(shortcuts) = &mut self.shortcuts {
            shortcuts.begin = Some(PendingBegin::new(begin));
        }
    }

    /// Whether the server has yet to confirm a BEGIN.
    pub(crate) fn awaits_begin(&self) -> bool {
        (self.shortcuts.as_ref()).is_some_and(|shortcuts| shortcuts.begin.is_some())
    }

    /// Whether the next command of a pipeline is sure to run in the caller's transaction or not at
    /// all. `None` if that takes more than the `unparsed` input.
    pub(crate) fn is_transaction_assured(&self, unparsed: &[u8]) -> Option<bool> {
        match self.shortcuts.as_deref() {
            Some(Shortcuts {
                begin: Some(begin), ..
            }) if begin.is_synced => begin.has_succeeded(unparsed),
            _ => Some(true),
        }
    }
}
