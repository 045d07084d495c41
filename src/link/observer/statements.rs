//! The texts of a connection's prepared statements, as far as they fit a fixed amount of memory.

use std::cell::OnceCell;
use std::collections::VecDeque;

use crate::log::{self, Digest, Query};
use crate::session::{CommandKind, Ended, Outcome, Sent};
use crate::sys::memory::{OutOfMemory, try_to_vec};

const MOST_STATEMENTS: usize = 512;
const MOST_BYTES: usize = 256 * 1024;

struct Statement {
    name: Vec<u8>,
    /// Only what the log shows.
    text: Vec<u8>,
    digest: OnceCell<Digest>,
}

/// Oldest first.
#[derive(Default)]
pub(super) struct Statements {
    known: VecDeque<Statement>,
    size: usize,
}

impl Statements {
    /// A command's own text, or that of its statement.
    pub(super) fn query_of<'a>(&'a self, command: &Sent<'a>) -> Option<Query<'a>> {
        if let Some(text) = command.text {
            let digest = Digest::of(text);
            return Some(Query { text, digest });
        }
        let Statement { text, digest, .. } = self.known.get(self.position(command.name?)?)?;
        let digest = *digest.get_or_init(|| Digest::of(text));
        Some(Query { text, digest })
    }

    /// Takes in what a command has done to the server's statements.
    pub(super) fn update(&mut self, Ended { command, tally, .. }: &Ended<'_>) {
        if tally.has_prepared {
            *self = Self::default();
        }
        match (tally.outcome, command.name, command.text) {
            (Outcome::Ok, Some(name), Some(text)) => _ = self.insert(name, text, command.kind),
            (Outcome::Ok, Some(name), None) if command.kind == CommandKind::Close => {
                self.remove(name);
            }
            // Even a Parse that fails takes the unnamed statement's place.
            (Outcome::Error(_), Some([]), Some(_)) => self.remove(&[]),
            _ => {}
        }
    }

    fn insert(&mut self, name: &[u8], whole: &[u8], kind: CommandKind) -> Result<(), OutOfMemory> {
        let text = log::kept(whole);
        let digest = match kind == CommandKind::Prepare && text.len() < whole.len() {
            true => Digest::of(whole).into(),
            false => OnceCell::new(),
        };
        self.remove(name);
        self.known.try_reserve(1)?;
        self.known.push_back(Statement {
            name: try_to_vec(name)?,
            text: try_to_vec(text)?,
            digest,
        });
        self.size += text.len();
        while self.known.len() > MOST_STATEMENTS || self.size > MOST_BYTES {
            self.remove_at(0);
        }
        Ok(())
    }

    fn remove(&mut self, name: &[u8]) {
        if let Some(index) = self.position(name) {
            self.remove_at(index);
        }
    }

    fn remove_at(&mut self, index: usize) {
        self.size -= self.known.remove(index).map_or(0, |old| old.text.len());
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        self.known.iter().rposition(|known| known.name == name)
    }
}
