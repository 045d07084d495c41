//! Process-wide state that a forked child does not inherit.

use std::cell::UnsafeCell;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;

use super::process::Process;

/// A list behind a lock. A forked child gets an empty list and a free lock, because a thread that
/// it does not have may have been changing the parent's.
pub(crate) struct PerProcess<T> {
    /// The number of the process that `list` belongs to. It is negated while that process sets it up.
    owner: AtomicI64,
    list: UnsafeCell<Mutex<Vec<T>>>,
}

// SAFETY: threads share only the mutex, and `lock` replaces it before any of them can reach it.
unsafe impl<T: Send> Sync for PerProcess<T> {}

impl<T> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self {
            owner: AtomicI64::new(0),
            list: UnsafeCell::new(Mutex::new(Vec::new())),
        }
    }

    /// The caller must not fork while it holds the guard.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Vec<T>> {
        let me = i64::from(Process::current().number());
        loop {
            match self.owner.load(Acquire) {
                owner if owner == me => break,
                owner if owner == -me => thread::yield_now(),
                owner => {
                    let claimed = self.owner.compare_exchange(owner, -me, Acquire, Acquire);
                    if claimed.is_ok() {
                        // SAFETY: no thread of this process uses the list until `owner` is `me`.
                        // The parent's list may be half changed, so it is not dropped.
                        unsafe { self.list.get().write(Mutex::default()) };
                        self.owner.store(me, Release);
                    }
                }
            }
        }
        // SAFETY: `owner` is `me`, so this process never replaces the mutex again.
        let list = unsafe { &*self.list.get() };
        list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Removes the items that are `unwanted`. An empty list keeps no memory, which `dlclose` would leak.
pub(crate) fn remove<T>(list: &mut Vec<T>, unwanted: impl Fn(&T) -> bool) {
    list.retain(|item| !unwanted(item));
    if list.is_empty() {
        *list = Vec::new();
    }
}
