//! Small process-wide caches of values that are costly to derive.

use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

struct Entry<K, V> {
    key: K,
    value: V,
    last_used: Instant,
}

type Slot<K, V> = Option<Entry<K, V>>;

/// Keeps the `N` most recently used values.
///
/// Nobody ever waits for the lock: a busy cache is a miss. So a child that was forked while
/// another thread held the lock goes without the cache, instead of hanging.
pub(crate) struct Cache<K, V, const N: usize> {
    slots: Mutex<[Slot<K, V>; N]>,
    longest_unused: Duration,
}

impl<K: PartialEq, V: Clone, const N: usize> Cache<K, V, N> {
    pub(crate) const fn new() -> Self {
        Self::expiring(Duration::MAX)
    }

    /// A value that goes unused for this long is dropped at the cache's next use.
    pub(crate) const fn expiring(longest_unused: Duration) -> Self {
        Self {
            slots: Mutex::new([const { None }; N]),
            longest_unused,
        }
    }

    /// The cache, unless a connection's `caches` setting is off.
    pub(crate) fn when(&self, is_enabled: bool) -> Access<'_, K, V, N> {
        Access(is_enabled.then_some(self))
    }

    fn get(&self, key: &K) -> Option<V> {
        let mut slots = self.live_slots()?;
        let entry = slots.iter_mut().flatten().find(|entry| entry.key == *key)?;
        entry.last_used = Instant::now();
        Some(entry.value.clone())
    }

    /// Takes the slot that has `key`, or else an empty one, or else the least recently used.
    fn insert(&self, key: K, value: V) {
        let rank = |slot: &Slot<K, V>| match slot {
            Some(entry) => (entry.key != key, Some(entry.last_used)),
            None => (true, None),
        };
        if let Some(mut slots) = self.live_slots()
            && let Some(slot) = slots.iter_mut().min_by_key(|slot| rank(slot))
        {
            let last_used = Instant::now();
            *slot = Some(Entry {
                key,
                value,
                last_used,
            });
        }
    }

    pub(crate) fn clear(&self) {
        if let Some(mut slots) = self.live_slots() {
            slots.fill_with(|| None);
        }
    }

    pub(crate) fn drop_expired(&self) {
        drop(self.live_slots());
    }

    fn live_slots(&self) -> Option<MutexGuard<'_, [Slot<K, V>; N]>> {
        let mut slots = self.slots.try_lock().ok()?;
        let has_expired = |entry: &Entry<K, V>| entry.last_used.elapsed() > self.longest_unused;
        for slot in slots.iter_mut() {
            // An assignment drops the value in place. `take` would leave its bytes behind.
            if slot.as_ref().is_some_and(has_expired) {
                *slot = None;
            }
        }
        Some(slots)
    }
}

/// One connection's view of a cache. If it may not use the cache, it finds nothing and adds nothing.
pub(crate) struct Access<'a, K, V, const N: usize>(Option<&'a Cache<K, V, N>>);

impl<K: PartialEq, V: Clone, const N: usize> Access<'_, K, V, N> {
    pub(crate) fn get(&self, key: &K) -> Option<V> {
        self.0?.get(key)
    }

    pub(crate) fn insert(&self, key: K, value: V) {
        if let Some(cache) = self.0 {
            cache.insert(key, value);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_least_recently_used_entry_goes_first() {
        let cache = Cache::<_, _, 2>::new();
        cache.insert('a', 1);
        cache.insert('b', 2);
        assert_eq!(cache.get(&'a'), Some(1));
        cache.insert('c', 3);
        assert_eq!(
            ['a', 'b', 'c'].map(|key| cache.get(&key)),
            [Some(1), None, Some(3)]
        );
    }

    #[test]
    fn a_connection_that_opts_out_neither_reads_nor_fills() {
        let cache = Cache::<_, _, 2>::new();
        cache.when(true).insert('a', 1);
        cache.when(false).insert('b', 2);
        assert_eq!(cache.when(false).get(&'a'), None);
        assert_eq!(
            ['a', 'b'].map(|key| cache.when(true).get(&key)),
            [Some(1), None]
        );
    }

    #[test]
    fn a_key_has_one_entry() {
        let cache = Cache::<_, _, 2>::new();
        cache.insert('a', 1);
        cache.insert('b', 2);
        cache.insert('b', 3);
        assert_eq!(['a', 'b'].map(|key| cache.get(&key)), [Some(1), Some(3)]);
    }

    #[test]
    fn a_lock_that_is_never_released_makes_nobody_wait() {
        let cache = Cache::<_, _, 2>::new();
        cache.insert('a', 1);
        std::mem::forget(cache.slots.lock());
        cache.insert('b', 2);
        assert_eq!(cache.get(&'a'), None);
    }
}
