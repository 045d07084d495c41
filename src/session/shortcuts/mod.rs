//! BEGIN without a round trip.
//!
//! A command is sent, and then recorded. A filter runs ahead of the ordinary
//! parser, and takes the messages that the caller's own commands would not have caused.

mod begin;
mod filter;
mod request;

pub(crate) use begin::{Begin, FAIL_TRANSACTION};
pub(crate) use filter::Filtered;
pub(crate) use request::Shape;

use self::begin::PendingBegin;
use super::{Pipeline, Session, Transaction};
use crate::sys::memory::try_box;

#[derive(Default)]
pub(super) struct Shortcuts {
    begin: Option<PendingBegin>,
    /// A command of a pipeline has not been followed by a Sync.
    lacks_sync: bool,
}

impl Session {
    /// Must come before any command is sent. Without memory, the shortcut stays off.
    pub(crate) fn enable_shortcuts(&mut self, pipelines_begin: bool) {
        if pipelines_begin {
            self.shortcuts = try_box(Shortcuts::default()).ok();
        }
    }

    #[inline]
    pub(crate) fn has_shortcuts(&self) -> bool {
        self.shortcuts.is_some()
    }

    /// Whether a Sync must follow a command, given the `unparsed` input.
    pub(crate) fn adds_sync(&self, shape: Shape<'_>, unparsed: &[u8]) -> bool {
        // After a failed BEGIN the server answers nothing but a Sync. If the error has been read
        // already, only that answer can wake a caller that waits for the socket.
        match self.shortcuts.as_ref().and_then(|own| own.begin.as_ref()) {
            Some(begin) if begin.has_succeeded(unparsed) == Some(false) => {
                !matches!(shape, Shape::Sync)
            }
            _ => self.pipeline == Pipeline::Off && !shape.needs_no_sync(),
        }
    }

    /// Records that a command was sent.
    pub(crate) fn record(&mut self, shape: Shape<'_>, adds_sync: bool) {
        if let Some(shortcuts) = &mut self.shortcuts {
            if let Some(begin) = &mut shortcuts.begin {
                begin.follow_with(shape, adds_sync, self.server.dialect());
            }
            shortcuts.lacks_sync = !adds_sync && !shape.needs_no_sync();
        }
    }

    /// The command as a BEGIN, if it is one that need not be waited for.
    pub(crate) fn as_lone_begin<'a>(&self, shape: Shape<'a>) -> Option<Begin<'a>> {
        let shortcuts = self.shortcuts.as_ref()?;
        let is_idle = self.pipeline == Pipeline::Off
            && self.server.transaction == Transaction::None
            && !self.has_commands()
            && !shortcuts.lacks_sync;
        if !is_idle {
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
