//! The commands that have been sent and not yet answered, oldest first.

use std::collections::VecDeque;
use std::mem;

use crate::sys::memory::{OutOfMemory, try_to_vec};

/// An empty queue keeps room for this many commands, and for this many bytes of their text.
const RESTING_CAPACITY: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CommandKind {
    Simple,
    Extended,
    Prepare,
    Describe,
    Close,
    Sync,
    /// A fast-path function call.
    Call,
}

/// A command's SQL, which an error needs for its LINE display.
#[derive(Clone, Copy, Debug)]
pub enum QueryText<'a> {
    None,
    /// The caller returns before the reply, so the queue keeps a copy.
    Keep(&'a [u8]),
    /// The caller waits for the reply, and lends the text to each parse.
    Lent,
}

#[derive(Clone, Copy, Debug)]
enum Stored {
    None,
    Kept,
    Lent,
}

#[derive(Clone, Copy, Debug)]
struct Command {
    kind: CommandKind,
    text: Stored,
}

#[derive(Debug, Default)]
pub(super) struct CommandQueue {
    /// Those before `answered` are done with. Advancing that is cheaper than a ring's arithmetic.
    commands: Vec<Command>,
    answered: usize,
    /// The first command's kind, which nearly every message asks for.
    front: Option<CommandKind>,
    /// The kept texts back to back, so that a command costs no allocation.
    texts: VecDeque<u8>,
    text_lens: VecDeque<usize>,
}

impl CommandQueue {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.front.is_none()
    }

    #[inline]
    pub fn front(&self) -> Option<CommandKind> {
        self.front
    }

    /// Makes sure that a [`Self::push`] cannot fail once its command is on the wire.
    #[inline]
    pub fn reserve(&mut self) -> Result<(), OutOfMemory> {
        if self.commands.len() == self.commands.capacity() {
            self.make_room()?;
        }
        Ok(())
    }

    #[cold]
    fn make_room(&mut self) -> Result<(), OutOfMemory> {
        // Moving no more commands than were answered since the last move bounds the cost of each.
        if 2 * self.answered >= self.commands.len() {
            self.commands.drain(..mem::take(&mut self.answered));
        }
        Ok(self.commands.try_reserve(1)?)
    }

    #[inline(always)]
    pub fn push(&mut self, kind: CommandKind, text: QueryText<'_>) {
        let text = match text {
            QueryText::None => Stored::None,
            QueryText::Keep(text) => self.keep(text),
            QueryText::Lent => Stored::Lent,
        };
        self.commands.push(Command { kind, text });
        self.front.get_or_insert(kind);
    }

    /// Without memory for the text, an error merely lacks its LINE display.
    fn keep(&mut self, text: &[u8]) -> Stored {
        if self.texts.try_reserve(text.len()).is_err() || self.text_lens.try_reserve(1).is_err() {
            return Stored::None;
        }
        self.texts.extend(text);
        self.text_lens.push_back(text.len());
        Stored::Kept
    }

    /// Copies the text of a command that outlives the call that lent it.
    pub fn end_loan(&mut self, lent: &[u8]) {
        let is_lent = |command: &mut Command| matches!(command.text, Stored::Lent);
        if !self.is_empty()
            && let Some(Command { kind, .. }) = self.commands.pop_if(is_lent)
        {
            self.push(kind, QueryText::Keep(lent));
        }
    }

    #[inline(always)]
    pub fn pop(&mut self) {
        let Some([first, rest @ ..]) = self.commands.get(self.answered..) else {
            return;
        };
        self.answered += 1;
        self.front = rest.first().map(|next| next.kind);
        if let Stored::Kept = first.text {
            self.drop_text();
        }
    }

    #[inline(never)]
    fn drop_text(&mut self) {
        self.texts.drain(..self.text_lens.pop_front().unwrap_or(0));
    }

    /// A copy of the first command's text.
    pub fn front_text(&self, lent: Option<&[u8]>) -> Option<Vec<u8>> {
        match self.commands.get(self.answered)?.text {
            Stored::None => None,
            Stored::Lent => try_to_vec(lent?).ok(),
            Stored::Kept => {
                let len = *self.text_lens.front()?;
                let mut text = Vec::new();
                text.try_reserve_exact(len).ok()?;
                text.extend(self.texts.iter().take(len));
                Some(text)
            }
        }
    }

    /// Gives back the memory of a burst.
    #[inline(never)]
    pub fn rest(&mut self) {
        let capacity = self.commands.capacity().max(self.texts.capacity());
        if capacity > RESTING_CAPACITY && self.is_empty() {
            *self = Self::default();
        }
    }
}
