//! The commands that have been sent and not yet answered, oldest first.

use crate::sys::fifo::Fifo;
use crate::sys::memory::OutOfMemory;

/// An empty queue keeps room for this many commands, and for this many bytes of their text.
const IDLE_CAPACITY: usize = 4096;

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

#[derive(Clone, Copy, Debug)]
struct Command {
    kind: CommandKind,
    has_text: bool,
}

#[derive(Debug, Default)]
pub(super) struct CommandQueue {
    commands: Fifo<Command>,
    /// The commands' SQL, which an error needs for its LINE display. The texts lie back to back,
    /// so that a command costs no allocation.
    texts: Fifo<u8>,
    text_lens: Fifo<usize>,
}

impl CommandQueue {
    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.commands.is_empty()
    }

    #[inline]
    pub(super) fn front(&self) -> Option<CommandKind> {
        self.commands.first().map(|command| command.kind)
    }

    /// Reserves room, so that [`Self::push`] cannot fail after its command has been sent.
    #[inline]
    pub(super) fn reserve(&mut self) -> Result<(), OutOfMemory> {
        self.commands.reserve(1)
    }

    /// Adds a command. If its text cannot be stored, an error merely lacks its LINE display.
    #[inline]
    pub(super) fn push(&mut self, kind: CommandKind, text: Option<&[u8]>) {
        let has_text = text.is_some_and(|text| self.push_text(text).is_ok());
        self.commands.back().push(Command { kind, has_text });
    }

    fn push_text(&mut self, text: &[u8]) -> Result<(), OutOfMemory> {
        self.text_lens.reserve(1)?;
        self.texts.push(text)?;
        self.text_lens.back().push(text.len());
        Ok(())
    }

    #[inline]
    pub(super) fn pop(&mut self) {
        if self.commands.pop().is_some_and(|first| first.has_text) {
            self.texts.advance(self.text_lens.pop().unwrap_or(0));
        }
    }

    pub(super) fn front_text(&self) -> Option<&[u8]> {
        self.commands.first().filter(|first| first.has_text)?;
        self.texts.as_slice().get(..self.text_lens.first()?)
    }

    pub(super) fn shrink_when_idle(&mut self) {
        let capacity = self.commands.capacity().max(self.texts.capacity());
        if capacity > IDLE_CAPACITY && self.is_empty() {
            *self = Self::default();
        }
    }
}
