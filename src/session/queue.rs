//! The commands that have been sent and not yet answered, oldest first. Nothing else knows what is
//! in flight.

use std::num::NonZeroU8;

use crate::sys::fifo::Fifo;
use crate::sys::memory::OutOfMemory;

/// An empty queue keeps room for this many bytes of entries, and as many of their text.
const IDLE_CAPACITY: usize = 4096;
/// The server ignores the rest of a statement's name.
pub(super) const LONGEST_NAME: usize = 63;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum CommandKind {
    Simple,
    Extended,
    Prepare,
    Describe,
    Close,
    Sync,
    /// A fast-path function call.
    Call,
}

/// A command as the caller gave it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sent<'a> {
    pub(crate) kind: CommandKind,
    /// That of its prepared statement. Only the settings need this and `size`, so they may be left out.
    pub(crate) name: Option<&'a [u8]>,
    pub(crate) text: Option<&'a [u8]>,
    pub(crate) size: u64,
}

impl Sent<'_> {
    pub(crate) const fn of_kind(kind: CommandKind) -> Self {
        Self {
            kind,
            name: None,
            text: None,
            size: 0,
        }
    }
}

/// Who gets the reply to an entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Caller,
    /// The caller's command, while the session answers it. It then becomes hidden.
    Local,
    /// The caller's command, which the server skipped after a failed BEGIN. The reply that comes in
    /// its place is that of the query which fails the transaction.
    Skipped,
    /// The library's own messages. They come before any entry of [`Origin::Caller`].
    Hidden(Hidden),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hidden {
    Probe,
    Vetting,
    /// Only its ReadyForQuery and its parameters count, as for what the last user left in flight.
    Leftover,
    Reset,
    Marker,
    /// Its answer is read ahead of the parser.
    Target,
    Begin,
    Guard,
    Unwaited(Unwaited),
}

/// A command of the caller's, other than BEGIN, that has been answered locally.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unwaited {
    Parse,
    Close,
    Deallocate,
    /// A text with a SAVEPOINT or a RELEASE.
    Savepoints,
}

/// It is kept small, since a pipeline may have a million.
#[derive(Clone, Copy, Debug)]
pub(super) struct Pending {
    pub(super) kind: CommandKind,
    pub(super) origin: Origin,
    has_text: bool,
    /// One more than the name's length.
    name_end: Option<NonZeroU8>,
    /// Of the name and the text together.
    strings_len: u32,
    size: u32,
}

impl Pending {
    pub(super) fn is_hidden(self) -> bool {
        matches!(self.origin, Origin::Hidden(_))
    }

    pub(super) fn is_unwaited(self) -> bool {
        matches!(self.origin, Origin::Hidden(Hidden::Unwaited(_)))
    }

    /// `strings` are this entry's name and text.
    fn with(self, strings: &[u8]) -> Option<Sent<'_>> {
        let (name, text) =
            strings.split_at_checked(self.name_end.map_or(0, |end| end.get() - 1).into())?;
        Some(Sent {
            kind: self.kind,
            name: self.name_end.and(Some(name)),
            text: self.has_text.then_some(text),
            size: self.size.into(),
        })
    }
}

/// Entries are numbered from 0, in the order in which they were sent.
#[derive(Debug, Default)]
pub(super) struct Queue {
    entries: Fifo<Pending>,
    /// The names and texts lie back to back, so that a command costs no allocation.
    strings: Fifo<u8>,
    hidden: usize,
    /// The number of the next entry.
    end: u64,
    /// `end` as of the last Sync. A simple query and a function call imply one.
    synced: u64,
    /// `end` as of the last Flush.
    flushed: u64,
}

impl Queue {
    /// Whether any of the caller's commands is left.
    pub(super) fn has_commands(&self) -> bool {
        self.entries.len() > self.hidden
    }

    pub(super) fn first(&self) -> Option<Pending> {
        self.entries.first()
    }

    pub(super) fn first_mut(&mut self) -> Option<&mut Pending> {
        self.entries.as_mut_slice().first_mut()
    }

    pub(super) fn last_mut(&mut self) -> Option<&mut Pending> {
        self.entries.as_mut_slice().last_mut()
    }

    /// The kind of the entry whose reply is next.
    pub(super) fn front(&self) -> Option<CommandKind> {
        self.first().map(|entry| entry.kind)
    }

    /// The kind of the caller's oldest command.
    pub(super) fn current(&self) -> Option<CommandKind> {
        let mut entries = self.entries.as_slice().iter();
        Some(entries.find(|entry| !entry.is_hidden())?.kind)
    }

    /// The number of the first entry.
    pub(super) fn start(&self) -> u64 {
        self.end - self.entries.len() as u64
    }

    pub(super) fn end(&self) -> u64 {
        self.end
    }

    pub(super) fn get(&self, number: u64) -> Option<Pending> {
        let index = number.checked_sub(self.start())?;
        self.entries.as_slice().get(index as usize).copied()
    }

    /// The entries with their numbers and strings.
    pub(super) fn sent(&self) -> impl Iterator<Item = (u64, Pending, Sent<'_>)> {
        let mut strings = self.strings.as_slice();
        let entries = (self.start()..).zip(self.entries.as_slice());
        entries.filter_map(move |(number, &entry)| {
            let own = strings.split_off(..entry.strings_len as usize)?;
            Some((number, entry, entry.with(own)?))
        })
    }

    /// The caller's commands, with their numbers.
    pub(super) fn commands(&self) -> impl Iterator<Item = (u64, Sent<'_>)> {
        let commands = self.sent().filter(|(_, entry, _)| !entry.is_hidden());
        commands.map(|(number, _, command)| (number, command))
    }

    /// The hidden entries, with their numbers.
    pub(super) fn hidden_entries(&self) -> impl ExactSizeIterator<Item = (u64, Pending)> {
        let (start, entries) = (self.start(), self.entries.as_slice().iter());
        (entries.take(self.hidden).enumerate())
            .map(move |(index, entry)| (start + index as u64, *entry))
    }

    /// How many ReadyForQuery answer the hidden entries before this `number`.
    pub(super) fn hidden_syncs(&self, number: u64) -> usize {
        self.hidden_entries()
            .filter(|(own, entry)| *own < number && entry.kind == CommandKind::Sync)
            .count()
    }

    /// Takes the caller's only command from it. The reply ends with ReadyForQuery.
    pub(super) fn hide_last(&mut self, hidden: Hidden) {
        if let Some(entry) = self.last_mut() {
            (entry.origin, entry.kind) = (Origin::Hidden(hidden), CommandKind::Sync);
            self.hidden += 1;
        }
    }

    /// Reserves room, so that pushing cannot fail after the messages have been sent.
    pub(super) fn reserve(&mut self, count: usize) -> Result<(), OutOfMemory> {
        self.entries.reserve(count)
    }

    /// If the text cannot be stored, an error merely lacks its LINE display.
    #[inline]
    pub(super) fn push(&mut self, command: Sent<'_>, origin: Origin) {
        let name = command
            .name
            .map(|name| name.get(..LONGEST_NAME).unwrap_or(name));
        let name = name.filter(|name| self.strings.push(name).is_ok());
        let text = command.text.filter(|text| self.strings.push(text).is_ok());
        let name_len = name.map_or(0, <[u8]>::len);
        let entry = Pending {
            kind: command.kind,
            origin,
            has_text: text.is_some(),
            name_end: name.and(NonZeroU8::new(name_len as u8 + 1)),
            // No message over 1 GB is sent.
            strings_len: (name_len + text.map_or(0, <[u8]>::len)) as u32,
            size: command.size as u32,
        };
        self.entries.back().push(entry);
        self.hidden += usize::from(entry.is_hidden());
        self.end += 1;
    }

    /// Removes the first entry, which is the caller's.
    pub(super) fn pop(&mut self) {
        if let Some(entry) = self.entries.pop() {
            self.strings.advance(entry.strings_len as usize);
        }
    }

    /// Removes the first entry if it is hidden, and says whether it was.
    pub(super) fn pop_hidden(&mut self) -> bool {
        let is_hidden = self.first().is_some_and(Pending::is_hidden);
        if is_hidden {
            self.pop();
            self.hidden -= 1;
        }
        is_hidden
    }

    pub(super) fn clear(&mut self) {
        *self = Self {
            end: self.end,
            ..Self::default()
        };
    }

    /// Keeps only the entries that end in a ReadyForQuery, as leftovers. All must be hidden.
    pub(super) fn abandon_hidden(&mut self) {
        let owed = self.hidden_syncs(self.end);
        while self.pop_hidden() {}
        self.entries.clear();
        for _ in 0..owed {
            self.push(
                Sent::of_kind(CommandKind::Sync),
                Origin::Hidden(Hidden::Leftover),
            );
        }
    }

    /// Numbers the entries from 0 again. A Sync must have followed them.
    pub(super) fn renumber(&mut self) {
        self.end = self.entries.len() as u64;
        (self.synced, self.flushed) = (self.end, 0);
    }

    /// Whether a Sync has followed the entry with this number.
    pub(super) fn has_sync_after(&self, number: u64) -> bool {
        self.synced > number
    }

    pub(super) fn mark_synced(&mut self) {
        self.synced = self.end;
    }

    pub(super) fn mark_flushed(&mut self) {
        self.flushed = self.end;
    }

    /// Whether a Sync has followed every entry.
    pub(super) fn is_synced(&self) -> bool {
        self.synced == self.end
    }

    /// Whether a Sync has followed any of the caller's commands.
    pub(super) fn has_callers_sync(&self) -> bool {
        self.synced > self.start() + self.hidden as u64
    }

    /// The server may hold back its replies to the entries from this number on.
    pub(super) fn first_unflushed(&self) -> u64 {
        self.synced.max(self.flushed)
    }

    pub(super) fn shrink_when_idle(&mut self) {
        let largest = self.entries.capacity() * size_of::<Pending>();
        if largest.max(self.strings.capacity()) > IDLE_CAPACITY && self.entries.is_empty() {
            (self.entries, self.strings) = Default::default();
        }
    }
}
