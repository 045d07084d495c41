//! A process-wide value that a forked child keeps, whatever other threads were doing at the fork.

use std::mem::ManuallyDrop;
use std::ptr;
use std::sync::atomic::{AtomicPtr, Ordering::SeqCst};

use super::memory::Arc;
use super::per_process::PerProcess;

pub(crate) struct Inherited<T> {
    /// NULL, or a reference from `Arc::into_raw`. It changes in one step, so no fork finds it torn.
    value: AtomicPtr<T>,
    /// Keeps `set` from freeing the value while `get` adds a reference to it.
    lock: PerProcess<()>,
}

impl<T: Send + Sync> Inherited<T> {
    pub(crate) const fn new() -> Self {
        Self {
            value: AtomicPtr::new(ptr::null_mut()),
            lock: PerProcess::new(),
        }
    }

    pub(crate) fn get(&self) -> Option<Arc<T>> {
        let _held = self.lock.lock();
        let value = self.value.load(SeqCst);
        // SAFETY: the pointer came from `into_raw`, and its reference is only borrowed.
        let own = (!value.is_null()).then(|| ManuallyDrop::new(unsafe { Arc::from_raw(value) }));
        own.as_deref().cloned()
    }

    pub(crate) fn set(&self, value: Option<Arc<T>>) {
        // The lock's first use makes a system call, which a process with no value is spared.
        if value.is_none() && self.value.load(SeqCst).is_null() {
            return;
        }
        let new = value.map_or(ptr::null(), Arc::into_raw);
        let _held = self.lock.lock();
        let old = self.value.swap(new.cast_mut(), SeqCst);
        // SAFETY: the pointer came from `into_raw`, and the swap has given us its reference.
        drop((!old.is_null()).then(|| unsafe { Arc::from_raw(old) }));
    }
}
