//! What `PQerrorMessage` shows: every error since the current command began.

use std::ffi::CStr;
use std::fmt::Display;

use crate::conninfo::Redactor;
use crate::result::OUT_OF_MEMORY;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::sys::search::until_nul;
use crate::text::message::render;

/// A failure whose reason is in the [`ErrorLog`]. Only the log can make one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Logged(());

/// A message of up to this size never moves, because programs keep its pointer across later errors.
const FIRST_CAPACITY: usize = 256;

#[derive(Debug)]
pub(crate) struct ErrorLog {
    /// Empty, or ends in NUL.
    bytes: Vec<u8>,
    /// How much of the text has been returned in a result already.
    reported: usize,
    is_out_of_memory: bool,
    /// Set while a connect is under way.
    pub(crate) redactor: Option<Redactor>,
}

impl Default for ErrorLog {
    /// Even an empty log has memory of its own, because programs trim the message in place.
    fn default() -> Self {
        let mut bytes = Vec::new();
        if bytes.try_reserve_exact(FIRST_CAPACITY).is_ok() {
            bytes.push(0);
        }
        Self {
            bytes,
            reported: 0,
            is_out_of_memory: false,
            redactor: None,
        }
    }
}

impl ErrorLog {
    pub(crate) fn as_c_str(&self) -> &CStr {
        if self.is_out_of_memory {
            return OUT_OF_MEMORY;
        }
        until_nul(&self.bytes).unwrap_or_default()
    }

    pub(crate) fn text(&self) -> &[u8] {
        if self.is_out_of_memory {
            return OUT_OF_MEMORY.to_bytes();
        }
        self.bytes.split_last().map_or(&[], |(_nul, text)| text)
    }

    /// Adds `error` and a newline.
    pub(crate) fn push(&mut self, error: impl Display) -> Logged {
        self.push_unended(format_args!("{error}\n"))
    }

    /// Adds `text` as it is.
    pub(crate) fn push_unended(&mut self, text: impl Display) -> Logged {
        self.append(|log| match &mut log.redactor {
            Some(redactor) => redactor.render(&text, &mut log.bytes),
            None => render(text, &mut log.bytes),
        })
    }

    /// Adds the server's `text`.
    pub(crate) fn push_bytes(&mut self, text: &[u8]) -> Logged {
        self.append(|log| match &mut log.redactor {
            Some(redactor) => redactor.relay(text, &mut log.bytes),
            None => log.bytes.try_extend(text),
        })
    }

    /// Stands for a failure that is in the log already. If none is, it adds one.
    pub(crate) fn earlier_failure(&mut self) -> Logged {
        match self.text() {
            [.., b'\n'] => Logged(()),
            _ => self.push("internal error in libpq: a failure gave no reason"),
        }
    }

    fn append(&mut self, write: impl FnOnce(&mut Self) -> Result<(), OutOfMemory>) -> Logged {
        self.bytes.pop();
        if write(self).and_then(|()| self.bytes.try_push(0)).is_err() {
            self.empty();
            self.is_out_of_memory = true;
        }
        // Stock's buffer grows in powers of two. Ours does too, so that it moves no sooner.
        let len = self.bytes.len();
        _ = self.bytes.try_reserve_exact(len.next_power_of_two() - len);
        Logged(())
    }

    pub(crate) fn clear(&mut self) {
        if !self.is_empty() {
            self.empty();
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.bytes.len() <= 1 && !self.is_out_of_memory
    }

    fn empty(&mut self) {
        // Programs keep the pointer that they were given, so leave it on an empty string.
        self.bytes.truncate(1);
        self.bytes.fill(0);
        self.reported = 0;
        self.is_out_of_memory = false;
    }

    /// The text that no result has carried yet.
    pub(crate) fn unreported(&self) -> &[u8] {
        self.text().get(self.reported..).unwrap_or_default()
    }

    pub(super) fn mark_reported(&mut self) {
        self.reported = self.text().len();
    }
}
