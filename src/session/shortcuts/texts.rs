//! The texts that have parsed, which all of a process's connections of one kind share.
//!
//! Only a hash of each is kept. If two collide, the caller at worst gets an error one call later.

use std::collections::{HashMap, VecDeque};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::mem;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::protocol::frontend::Parse;
use crate::sys::cache::Cache;
use crate::sys::memory::{Arc, OutOfMemory, try_share};
use crate::text::encoding::Encoding;

/// Hashes with a fixed key, which needs no system call.
pub(super) type FixedState = BuildHasherDefault<DefaultHasher>;

/// After this long, another kind of peer may have taken over the address.
const VERDICT_LIFETIME: Duration = Duration::from_secs(60);

static TABLES: Cache<u64, Texts, 64> = Cache::new();

fn hash(value: impl Hash) -> u64 {
    FixedState::new().hash_one(value)
}

/// A text with its parameters' types and its encoding. The server refuses bytes that are invalid
/// before it drops the unnamed statement, so a Bind behind such a Parse would run the older one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct TextKey(u64);

impl TextKey {
    pub(super) fn of(parse: &Parse<'_>, encoding: Encoding) -> Self {
        Self(hash((parse.query, parse.types, encoding.name())))
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Unused,
    /// It has been looked up since eviction last passed it.
    Used,
    Failed,
}

/// Evicts by second chance.
#[derive(Default)]
struct Table {
    capacity: usize,
    /// Whether the last probe by any of the connections has passed, and when.
    verdict: Option<(bool, Instant)>,
    marks: HashMap<TextKey, Mark, FixedState>,
    order: VecDeque<TextKey>,
}

impl Table {
    /// Passes a bounded number of texts, so that no call takes time in proportion to the table.
    fn evict(&mut self) {
        const MOST_CHANCES: usize = 16;
        let mut chances = 0..MOST_CHANCES;
        while let Some(oldest) = self.order.pop_front() {
            let mark = self.marks.get_mut(&oldest);
            let mark = mark.map(|mark| mem::replace(mark, Mark::Unused));
            if mark != Some(Mark::Used) || chances.next().is_none() {
                self.marks.remove(&oldest);
                return;
            }
            self.order.push_back(oldest);
        }
    }
}

/// As in a [`Cache`], nobody waits for the lock: a busy table is a miss.
#[derive(Clone)]
pub(super) struct Texts(Arc<Mutex<Table>>);

impl Texts {
    /// The table of the connections that have this `identity`.
    pub(super) fn shared(identity: &[u8], capacity: usize) -> Result<Self, OutOfMemory> {
        let (tables, key) = (TABLES.when(true), hash((identity, capacity)));
        if let Some(texts) = tables.get(&key) {
            return Ok(texts);
        }
        let texts = Self(try_share(Mutex::new(Table {
            capacity,
            ..Table::default()
        }))?);
        tables.insert(key, texts.clone());
        Ok(texts)
    }

    /// `None` if no connection has probed lately.
    pub(super) fn is_peer_safe(&self, now: Instant) -> Option<bool> {
        let (is_safe, since) = self.0.try_lock().ok()?.verdict?;
        (now.duration_since(since) < VERDICT_LIFETIME).then_some(is_safe)
    }

    pub(super) fn judge_peer(&self, is_safe: bool) {
        if let Ok(mut table) = self.0.try_lock() {
            table.verdict = Some((is_safe, Instant::now()));
        }
    }

    pub(super) fn has(&self, key: TextKey) -> bool {
        self.mark(key, Mark::Used)
    }

    pub(super) fn remove(&self, key: TextKey) {
        self.mark(key, Mark::Failed);
    }

    /// Says whether the text was known.
    fn mark(&self, key: TextKey, new: Mark) -> bool {
        let Ok(mut table) = self.0.try_lock() else {
            return false;
        };
        let mark = table.marks.get_mut(&key);
        let known = mark.filter(|mark| **mark != Mark::Failed);
        known.map(|mark| *mark = new).is_some()
    }

    pub(super) fn insert(&self, key: TextKey) {
        let Ok(mut table) = self.0.try_lock() else {
            return;
        };
        if let Some(mark) = table.marks.get_mut(&key) {
            *mark = Mark::Used;
            return;
        }
        if table.order.len() >= table.capacity {
            table.evict();
        }
        if table.marks.try_reserve(1).is_ok() && table.order.try_reserve(1).is_ok() {
            table.marks.insert(key, Mark::Unused);
            table.order.push_back(key);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_text_in_use_outlasts_any_number_that_come_once() {
        let texts = Texts::shared(b"stream", 100).unwrap();
        texts.insert(TextKey(0));
        for key in 1..100_000 {
            assert!(texts.has(TextKey(0)));
            texts.insert(TextKey(key));
        }
        assert!(texts.has(TextKey(99_901)) && !texts.has(TextKey(99_900)));
        let table = texts.0.lock().unwrap();
        assert!(table.marks.capacity() <= 400 && table.order.capacity() <= 200);
    }

    #[test]
    fn a_verdict_lapses() {
        let texts = Texts::shared(b"verdict", 1).unwrap();
        assert_eq!(texts.is_peer_safe(Instant::now()), None);
        texts.judge_peer(true);
        assert_eq!(texts.is_peer_safe(Instant::now()), Some(true));
        assert_eq!(texts.is_peer_safe(Instant::now() + VERDICT_LIFETIME), None);
    }

    #[test]
    fn a_lock_that_a_fork_has_left_held_makes_nobody_wait() {
        let texts = Texts::shared(b"held", 1).unwrap();
        texts.insert(TextKey(0));
        mem::forget(texts.0.lock());
        texts.insert(TextKey(1));
        assert!(!texts.has(TextKey(0)));
    }
}
