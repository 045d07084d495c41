//! The hosts and addresses that have just failed in this process, which `OXIPQ_FAILOVER` tries
//! last. They only change an order, so an entry that is lost or mistaken for another is harmless.
//!
//! There is no lock, so a forked child inherits the entries and cannot hang on them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use crate::sys::clock;

const REMEMBERED_SECONDS: u32 = 10;

/// High 32 bits: the second at which the entry expires. Low 32: the endpoint's hash.
static ENTRIES: [AtomicU64; 64] = [const { AtomicU64::new(0) }; 64];

/// Names a host or an address.
#[derive(Clone, Copy)]
pub(super) struct Endpoint(u32);

impl Endpoint {
    pub(super) fn new(identity: impl Hash) -> Self {
        let mut hasher = DefaultHasher::new();
        identity.hash(&mut hasher);
        Self(hasher.finish() as u32)
    }

    pub(super) fn has_just_failed(self) -> bool {
        self.has_failed_as_of(now())
    }

    pub(super) fn note_failure(self) {
        self.note_failure_at(now());
    }

    pub(super) fn note_answer(self) {
        self.entries().for_each(|entry| entry.store(0, Relaxed));
    }

    fn has_failed_as_of(self, now: u32) -> bool {
        self.entries()
            .any(|entry| entry.load(Relaxed) >> 32 > u64::from(now))
    }

    fn note_failure_at(self, now: u32) {
        let oldest = || ENTRIES.iter().min_by_key(|entry| entry.load(Relaxed));
        if let Some(entry) = self.entries().next().or_else(oldest) {
            let expiry = now.saturating_add(REMEMBERED_SECONDS);
            entry.store(u64::from(expiry) << 32 | u64::from(self.0), Relaxed);
        }
    }

    fn entries(self) -> impl Iterator<Item = &'static AtomicU64> {
        ENTRIES
            .iter()
            .filter(move |entry| entry.load(Relaxed) as u32 == self.0)
    }
}

fn now() -> u32 {
    (clock::coarse_nanos() / 1_000_000_000) as u32
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_lasts_until_it_expires_is_answered_or_is_the_oldest() {
        let (first, second) = (Endpoint::new("first"), Endpoint::new("second"));
        first.note_failure_at(100);
        assert!(first.has_failed_as_of(109) && !second.has_failed_as_of(109));
        assert!(!first.has_failed_as_of(110));
        second.note_failure_at(101);
        second.note_answer();
        assert!(first.has_failed_as_of(101) && !second.has_failed_as_of(101));
        let crowd = || (0..ENTRIES.len()).map(Endpoint::new);
        crowd().for_each(|other| other.note_failure_at(102));
        assert!(crowd().all(|other| other.has_failed_as_of(102)));
        assert!(!first.has_failed_as_of(102));
    }
}
