//! The texts of a connection's prepared statements, as far as they fit a fixed amount of memory.

use std::collections::VecDeque;

use crate::sys::memory::{Arc, try_share, try_to_vec};
use crate::sys::search::before_nul;
use crate::text::sql::Dialect;

/// The server ignores the rest of a name.
pub(super) const LONGEST_NAME: usize = 63;
/// More than a line of the log has room for, since masking shortens a text.
pub(super) const LONGEST_TEXT: usize = 4096;
const MOST_STATEMENTS: usize = 512;
const MOST_BYTES: usize = 256 * 1024;

/// What a request says about its statement. A simple query has no name, and a Bind has no text.
#[derive(Debug)]
pub(super) struct Statement {
    pub(super) name: Vec<u8>,
    pub(super) text: Option<Vec<u8>>,
    pub(super) is_truncated: bool,
}

impl Statement {
    /// Each argument is a C string, or only the start of one, with anything after it.
    pub(super) fn new(name: &[u8], text: Option<&[u8]>) -> Option<Arc<Self>> {
        let statement = Self {
            name: try_to_vec(short_name(name)).ok()?,
            text: text.map(before_nul).map(try_to_vec).transpose().ok()?,
            is_truncated: text.is_some_and(|text| !text.contains(&0)),
        };
        try_share(statement).ok()
    }

    fn size(&self) -> usize {
        self.text.as_ref().map_or(0, Vec::len)
    }
}

pub(super) fn short_name(bytes: &[u8]) -> &[u8] {
    before_nul(bytes.get(..LONGEST_NAME).unwrap_or(bytes))
}

/// Oldest first, each with the dialect in which the server read it.
#[derive(Debug, Default)]
pub(super) struct Statements {
    known: VecDeque<(Arc<Statement>, Dialect)>,
    size: usize,
}

impl Statements {
    pub(super) fn find(&self, name: &[u8]) -> Option<(Arc<Statement>, Dialect)> {
        self.known.get(self.position(name)?).cloned()
    }

    pub(super) fn insert(&mut self, statement: Arc<Statement>, dialect: Dialect) {
        self.remove(&statement.name);
        if self.known.try_reserve(1).is_ok() {
            self.size += statement.size();
            self.known.push_back((statement, dialect));
        }
        while self.known.len() > MOST_STATEMENTS || self.size > MOST_BYTES {
            self.remove_at(0);
        }
    }

    pub(super) fn remove(&mut self, name: &[u8]) {
        if let Some(index) = self.position(name) {
            self.remove_at(index);
        }
    }

    fn remove_at(&mut self, index: usize) {
        self.size -= self.known.remove(index).map_or(0, |(old, _)| old.size());
    }

    fn position(&self, name: &[u8]) -> Option<usize> {
        (self.known.iter()).rposition(|(known, _)| known.name == name)
    }
}
