//! A bounded table of what has been counted for each shape of query, and is yet to be written.

use std::time::Duration;

use super::digest::Fingerprint;
use super::source::Source;
use super::{Line, Query, kept};
use crate::sys::memory::{Arc, OutOfMemory, try_to_vec};

/// A full table has this many more entries, which each hold the other shapes of a source.
const SPARE: usize = 64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Key<D> {
    source: Fingerprint,
    /// `None` for the other shapes.
    shape: Option<Fingerprint>,
    detail: D,
}

pub(super) struct Entry<D, T> {
    key: Key<D>,
    source: Arc<Source>,
    /// The start of the first query of this shape.
    example: Vec<u8>,
    due: Duration,
    counts: T,
}

impl<D: Copy, T> Entry<D, T> {
    pub(super) fn write(&self, event: &str, add_fields: impl FnOnce(&mut Line, D, &T)) {
        self.source.write(event, 0, |line| {
            add_fields(line, self.key.detail, &self.counts);
            match self.key.shape {
                Some(shape) => line.fingerprint(shape).query_text(&self.example),
                None => line.text("fingerprint", b"other"),
            };
        });
    }
}

/// The table must be written out before it can take this entry.
pub(super) struct Full;

impl From<OutOfMemory> for Full {
    fn from(OutOfMemory: OutOfMemory) -> Self {
        Self
    }
}

/// Holds a `T` for each source, shape and detail `D`, sorted by those.
pub(super) struct Shapes<D, T, const MOST: usize>(Vec<Entry<D, T>>);

impl<D, T, const MOST: usize> Default for Shapes<D, T, MOST> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<D: Copy + Ord, T, const MOST: usize> Shapes<D, T, MOST> {
    /// `begin` gives the counts of a new entry, and the time at which it is due.
    pub(super) fn counts(
        &mut self,
        source: &Arc<Source>,
        query: Option<&Query<'_>>,
        detail: D,
        begin: impl FnOnce() -> Result<(T, Duration), OutOfMemory>,
    ) -> Result<&mut T, Full> {
        let key = Key {
            source: source.id,
            shape: query.map(|query| query.digest.fingerprint),
            detail,
        };
        let index = match self.0.binary_search_by_key(&key, |entry| entry.key) {
            Ok(index) => index,
            Err(_) if query.is_some() && self.0.len() >= MOST => {
                return self.counts(source, None, detail, begin);
            }
            Err(_) if self.0.len() >= MOST + SPARE => return Err(Full),
            Err(index) => {
                let example = try_to_vec(query.map_or(&[], |query| kept(query.text)))?;
                self.0.try_reserve(1).map_err(OutOfMemory::from)?;
                let (counts, due) = begin()?;
                let source = source.clone();
                let entry = Entry {
                    key,
                    source,
                    example,
                    due,
                    counts,
                };
                self.0.insert(index, entry);
                index
            }
        };
        Ok(&mut self.0.get_mut(index).ok_or(Full)?.counts)
    }

    /// Removes the last entry before `end` that is due by `time`, and moves `end` to its place.
    pub(super) fn take(&mut self, end: &mut usize, time: Duration) -> Option<Entry<D, T>> {
        let mut candidates = self.0.iter().take(*end);
        *end = candidates.rposition(|entry| entry.due <= time)?;
        let entry = self.0.remove(*end);
        if self.0.is_empty() {
            self.0 = Vec::new();
        }
        Some(entry)
    }

    pub(super) fn first_due(&self) -> Option<Duration> {
        self.0.iter().map(|entry| entry.due).min()
    }
}
