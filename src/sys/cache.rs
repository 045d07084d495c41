//! Small process-wide caches of values that are costly to derive.

use std::sync::{Mutex, MutexGuard};

type Entry<K, V> = Option<(K, V)>;

/// Keeps the `N` most recently used values.
///
/// Nobody ever waits for the lock: a busy cache is a miss. So a child that was forked while
/// another thread held the lock goes without the cache, instead of hanging.
pub(crate) struct Cache<K, V, const N: usize> {
    most_recent_first: Mutex<[Entry<K, V>; N]>,
}

impl<K: PartialEq, V: Clone, const N: usize> Cache<K, V, N> {
    pub(crate) const fn new() -> Self {
        Self {
            most_recent_first: Mutex::new([const { None }; N]),
        }
    }

    /// The cache, unless a connection's `caches` setting is off.
    pub(crate) fn when(&self, is_enabled: bool) -> Access<'_, K, V, N> {
        Access(is_enabled.then_some(self))
    }

    fn get(&self, key: &K) -> Option<V> {
        let mut entries = self.entries()?;
        let index = position(&*entries, key)?;
        let (_, value) = promote(&mut *entries, index)?.as_ref()?;
        Some(value.clone())
    }

    /// Replaces the entry for `key`, or else the least recently used one.
    fn insert(&self, key: K, value: V) {
        let Some(mut entries) = self.entries() else {
            return;
        };
        let index = position(&*entries, &key).unwrap_or(N - 1);
        if let Some(entry) = promote(&mut *entries, index) {
            *entry = Some((key, value));
        }
    }

    pub(crate) fn clear(&self) {
        if let Some(mut entries) = self.entries() {
            entries.fill_with(|| None);
        }
    }

    fn entries(&self) -> Option<MutexGuard<'_, [Entry<K, V>; N]>> {
        self.most_recent_first.try_lock().ok()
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

fn position<K: PartialEq, V>(entries: &[Entry<K, V>], wanted: &K) -> Option<usize> {
    entries
        .iter()
        .position(|entry| entry.as_ref().is_some_and(|(key, _)| key == wanted))
}

fn promote<T>(entries: &mut [T], index: usize) -> Option<&mut T> {
    entries.get_mut(..=index)?.rotate_right(1);
    entries.first_mut()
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
        std::mem::forget(cache.most_recent_first.lock());
        cache.insert('b', 2);
        assert_eq!(cache.get(&'a'), None);
    }
}
