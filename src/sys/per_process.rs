//! Process-wide state that a forked child does not inherit.

use std::cell::UnsafeCell;
use std::mem::MaybeUninit;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::thread;
use std::time::Duration;

use super::process::Process;

/// A value behind a lock. A forked child gets the default and a free lock, because a thread that
/// it does not have may have been changing the parent's.
pub(crate) struct PerProcess<T> {
    /// The number of the process that `value` belongs to. It is negated while that process sets it up.
    owner: AtomicI64,
    value: UnsafeCell<MaybeUninit<Mutex<T>>>,
}

// SAFETY: threads share only the mutex, and `mutex` replaces it before any of them can reach it.
unsafe impl<T: Send> Sync for PerProcess<T> {}

impl<T: Default> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self {
            owner: AtomicI64::new(0),
            value: UnsafeCell::new(MaybeUninit::uninit()),
        }
    }

    /// The caller must not fork while it holds the guard.
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.mutex().lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the lock is free at some time within a second. If so, this thread does not hold it.
    pub(crate) fn comes_free(&self) -> bool {
        (0..1000).any(|_| {
            let is_held = matches!(self.mutex().try_lock(), Err(TryLockError::WouldBlock));
            if is_held {
                thread::sleep(Duration::from_millis(1));
            }
            !is_held
        })
    }

    fn mutex(&self) -> &Mutex<T> {
        let me = i64::from(Process::current().number());
        loop {
            match self.owner.load(Acquire) {
                owner if owner == me => break,
                owner if owner == -me => thread::yield_now(),
                owner => {
                    let claimed = self.owner.compare_exchange(owner, -me, Acquire, Acquire);
                    if claimed.is_ok() {
                        // SAFETY: no thread of this process uses the value until `owner` is `me`.
                        // The parent's value may be half changed, so it is not dropped.
                        unsafe { (*self.value.get()).write(Mutex::default()) };
                        self.owner.store(me, Release);
                    }
                }
            }
        }
        // SAFETY: `owner` is `me`, so this process has made the mutex, and never replaces it.
        unsafe { (*self.value.get()).assume_init_ref() }
    }
}

/// Removes the items that are `unwanted`. An empty list keeps no memory, which `dlclose` would leak.
pub(crate) fn remove<T>(list: &mut Vec<T>, unwanted: impl Fn(&T) -> bool) {
    list.retain(|item| !unwanted(item));
    if list.is_empty() {
        *list = Vec::new();
    }
}
