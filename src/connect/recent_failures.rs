//! What has lately gone wrong with hosts and addresses in this process. `OXIPQ_FAILOVER` tries them
//! last, or for a shorter time. It never leaves one out, so an entry may be lost or mistaken.
//!
//! There is no lock, so a forked child inherits the entries and cannot hang on them.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::finding::Finding;
use crate::conninfo::{Config, Host, Key};
use crate::sys::address::SocketAddress;
use crate::sys::clock;
use crate::sys::process::Process;

const TICK: Duration = Duration::from_millis(100);
/// How long a failure counts as fresh.
pub(super) const FRESH: Duration = Duration::from_secs(10);
/// How long a silent address is given up on soon in favour of another.
const SUSPECT: Duration = Duration::from_secs(60);

/// High 32 bits: the tick from which the fact holds. Low 32: the hash of the endpoint and the fact.
static ENTRIES: [AtomicU64; 256] = [const { AtomicU64::new(0) }; _];

#[derive(Clone, Copy, Hash)]
pub(super) enum Fact<'a> {
    Failed,
    /// A limit on connections may be the user's or the database's own.
    Full {
        user: &'a [u8],
        database: &'a [u8],
    },
    Silent,
    /// It has been silent in every attempt since a [`Self::Silent`] one.
    StillSilent,
    /// An attempt has outlived its timeout. A forked child would never learn that it has ended.
    Overdue {
        process: u32,
    },
}

impl<'a> Fact<'a> {
    fn full(config: &'a Config) -> Self {
        let (user, database) = login(config);
        Self::Full { user, database }
    }

    pub(super) fn overdue() -> Self {
        let process = Process::current().number();
        Self::Overdue { process }
    }
}

/// The user and the database.
pub(super) fn login(config: &Config) -> (&[u8], &[u8]) {
    let options = &config.options;
    (options.bytes(Key::User), options.bytes(Key::DbName))
}

pub(super) fn hash(identity: impl Hash) -> u32 {
    let mut hasher = DefaultHasher::new();
    identity.hash(&mut hasher);
    hasher.finish() as u32
}

/// Names a host or an address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Endpoint(u32);

impl Endpoint {
    pub(super) fn of(host: &Host) -> Self {
        Self(hash((&*host.host, &*host.hostaddr, host.port_text())))
    }

    pub(super) fn at(address: &SocketAddress) -> Self {
        Self(hash(address.as_bytes()))
    }

    pub(super) fn has_just_failed(self, config: &Config) -> bool {
        self.holds_any(&[Fact::Failed, Fact::full(config), Fact::overdue()], FRESH)
    }

    pub(super) fn was_just_silent(self) -> bool {
        self.holds_any(&[Fact::Silent, Fact::overdue()], FRESH)
    }

    pub(super) fn is_suspect(self) -> bool {
        self.holds_any(&[Fact::Silent, Fact::StillSilent, Fact::overdue()], SUSPECT)
    }

    pub(super) fn note(self, finding: Finding, config: &Config) {
        let (full, overdue) = (Fact::full(config), Fact::overdue());
        let (failed, silent, still_silent) = (Fact::Failed, Fact::Silent, Fact::StillSilent);
        let (learnt, outdated): (&[_], &[_]) = match finding {
            Finding::Silent => (&[failed, silent], &[overdue]),
            Finding::StillSilent => (&[failed, still_silent], &[]),
            Finding::Down | Finding::NotReady => (&[failed], &[silent, still_silent, overdue]),
            Finding::Full => (&[full], &[failed, silent, still_silent, overdue]),
            Finding::Refused => (&[], &[silent, still_silent, overdue]),
            // A server of the wrong kind has not failed.
            Finding::WrongKind { .. } | Finding::Served => {
                (&[], &[failed, full, silent, still_silent, overdue])
            }
        };
        outdated.iter().for_each(|&fact| self.forget(fact));
        learnt.iter().for_each(|&fact| self.entry(fact).set(now()));
    }

    pub(super) fn note_failure(self) {
        self.entry(Fact::Failed).set(now());
    }

    /// An earlier attempt that is under way, or has just run out, keeps its time.
    pub(super) fn note_overdue_after(self, timeout: Duration) {
        let (entry, now) = (self.entry(Fact::overdue()), now());
        if entry
            .ticks()
            .all(|tick| tick.saturating_add(ticks(FRESH)) <= now)
        {
            // The coarse clock must not make this later than the caller's own timeout.
            entry.set(now.saturating_add(ticks(timeout).saturating_sub(1)));
        }
    }

    pub(super) fn forget(self, fact: Fact<'_>) {
        self.entry(fact).clear();
    }

    fn holds_any(self, facts: &[Fact<'_>], lifetime: Duration) -> bool {
        let now = now();
        (facts.iter()).any(|&fact| self.entry(fact).holds(now, lifetime))
    }

    fn entry(self, fact: Fact<'_>) -> Entry {
        Entry(hash((self.0, fact)))
    }
}

/// The key of one fact about one endpoint.
#[derive(Clone, Copy)]
struct Entry(u32);

impl Entry {
    fn holds(self, now: u32, lifetime: Duration) -> bool {
        self.ticks().any(|tick| {
            now.checked_sub(tick)
                .is_some_and(|age| age < ticks(lifetime))
        })
    }

    fn set(self, tick: u32) {
        let oldest = || ENTRIES.iter().min_by_key(|slot| slot.load(Relaxed));
        if let Some(slot) = self.slots().next().or_else(oldest) {
            slot.store(u64::from(tick) << 32 | u64::from(self.0), Relaxed);
        }
    }

    fn clear(self) {
        self.slots().for_each(|slot| slot.store(0, Relaxed));
    }

    fn ticks(self) -> impl Iterator<Item = u32> {
        let words = ENTRIES.iter().map(|slot| slot.load(Relaxed));
        words.filter_map(move |word| (word as u32 == self.0).then_some((word >> 32) as u32))
    }

    fn slots(self) -> impl Iterator<Item = &'static AtomicU64> {
        ENTRIES
            .iter()
            .filter(move |slot| slot.load(Relaxed) as u32 == self.0)
    }
}

fn now() -> u32 {
    ticks(Duration::from_nanos(clock::coarse_nanos()))
}

fn ticks(time: Duration) -> u32 {
    (time.as_nanos() / TICK.as_nanos())
        .try_into()
        .unwrap_or(u32::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fact_holds_from_its_time_until_it_expires_is_forgotten_or_is_the_oldest() {
        let (first, second) = (Entry(hash("first")), Entry(hash("second")));
        first.set(100);
        assert!(!first.holds(99, FRESH));
        assert!(first.holds(199, FRESH) && !second.holds(199, FRESH));
        assert!(!first.holds(200, FRESH) && first.holds(200, SUSPECT));
        second.set(101);
        second.clear();
        assert!(first.holds(101, FRESH) && !second.holds(101, FRESH));
        let crowd = || (0..ENTRIES.len()).map(hash).map(Entry);
        crowd().for_each(|other| other.set(102));
        assert!(crowd().all(|other| other.holds(102, FRESH)));
        assert!(!first.holds(102, FRESH));
    }
}
