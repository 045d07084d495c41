//! What the cache remembers of the commands that are in flight.

use super::request::Key;
use crate::sys::fifo::Fifo;
use crate::sys::memory::OutOfMemory;

/// An empty history keeps room for this many commands.
const IDLE_CAPACITY: usize = 256;

/// How a cacheable text was sent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Use {
    /// As the unnamed statement, to see whether it works.
    Trial,
    Prepare,
    Reuse,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Progress {
    /// If the command ends like this, the server has skipped it.
    #[default]
    Unanswered,
    Answered,
    Bound,
}

/// What the caller's unnamed statement is on the server.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Unnamed {
    #[default]
    Itself,
    Cached(Key),
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Sent {
    /// Counts the connection's commands.
    pub(super) number: u64,
    pub(super) statement: Option<(Key, Use)>,
    /// An evicted statement whose Close went with this command.
    pub(super) closing: Option<Key>,
    /// Set if the command replaces the unnamed statement.
    pub(super) unnamed: Option<Unnamed>,
    pub(super) progress: Progress,
    pub(super) has_failed: bool,
    /// Parsing or planning it raised a notice, which a prepared statement would not repeat.
    pub(super) is_noisy: bool,
}

/// Has an entry for each command in the session's queue, after those that have yet to be retired.
#[derive(Default)]
pub(super) struct History {
    commands: Fifo<Sent>,
    count: u64,
    /// The number of the first command since the last Sync.
    batch_start: u64,
    /// As the retired commands have left it.
    unnamed: Unnamed,
    /// The last command in flight that replaces the unnamed statement.
    next_unnamed: Option<(u64, Unnamed)>,
}

impl History {
    pub(super) fn reserve(&mut self) -> Result<(), OutOfMemory> {
        self.commands.reserve(1)
    }

    pub(super) fn next_number(&self) -> u64 {
        self.count
    }

    /// Adds a command, for which room was reserved.
    pub(super) fn push(&mut self, sent: Sent, ends_batch: bool) {
        self.commands.back().push(sent);
        self.count += 1;
        if ends_batch {
            self.batch_start = self.count;
        }
        if let Some(unnamed) = sent.unnamed {
            self.next_unnamed = Some((sent.number, unnamed));
        }
    }

    /// Removes the oldest command, unless only the `queued` ones are left.
    pub(super) fn retire(&mut self, queued: usize) -> Option<Sent> {
        if self.commands.len() <= queued {
            return None;
        }
        let sent = self.commands.pop()?;
        if sent.progress != Progress::Unanswered {
            self.unnamed = sent.unnamed.unwrap_or(self.unnamed);
        }
        self.next_unnamed.take_if(|(by, _)| *by == sent.number);
        if self.commands.is_empty() && self.commands.capacity() > IDLE_CAPACITY {
            self.commands = Fifo::default();
        }
        Some(sent)
    }

    pub(super) fn front(&mut self) -> Option<&mut Sent> {
        self.commands.as_mut_slice().first_mut()
    }

    /// Whether the server will skip the next command if the one of this `number` fails.
    pub(super) fn is_in_batch(&self, number: u64) -> bool {
        number >= self.batch_start
    }

    /// Whether every command has been followed by a Sync.
    pub(super) fn is_synced(&self) -> bool {
        self.batch_start == self.count
    }

    /// The unnamed statement, if the server skips none of the commands in flight.
    pub(super) fn unnamed(&self) -> Unnamed {
        self.next_unnamed.map_or(self.unnamed, |(_, next)| next)
    }
}
