//! The lock that the application shares with us, for libraries that may not be thread-safe.

use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem;
use std::sync::atomic::{AtomicPtr, Ordering};

pub(super) type Handler = unsafe extern "C-unwind" fn(acquire: c_int);

static HANDLER: AtomicPtr<()> = AtomicPtr::new(default_handler as *mut ());

/// Installs a handler, or the default for `None`, and returns the one that it replaces.
///
/// # Safety
/// `handler` may be called from any thread, for as long as it is installed.
pub(crate) unsafe fn replace(handler: Option<Handler>) -> Handler {
    let new = handler.unwrap_or(default_handler) as *mut ();
    // SAFETY: `HANDLER` only ever holds a `Handler`.
    unsafe { mem::transmute::<*mut (), Handler>(HANDLER.swap(new, Ordering::AcqRel)) }
}

pub(crate) fn current() -> Handler {
    // SAFETY: `HANDLER` only ever holds a `Handler`.
    unsafe { mem::transmute::<*mut (), Handler>(HANDLER.load(Ordering::Acquire)) }
}

/// Holds the lock until it is dropped. The handler that took the lock also releases it.
#[must_use]
pub(crate) struct ThreadLock {
    handler: Handler,
    /// A mutex must be released by the thread that took it.
    not_send: PhantomData<*const ()>,
}

impl ThreadLock {
    pub(crate) fn acquire() -> Self {
        let handler = current();
        // SAFETY: `replace` requires an installed handler to be callable.
        unsafe { handler(1) };
        Self {
            handler,
            not_send: PhantomData,
        }
    }
}

impl Drop for ThreadLock {
    fn drop(&mut self) {
        // SAFETY: this thread has acquired the lock through the same handler.
        unsafe { (self.handler)(0) }
    }
}

/// Uses a pthread mutex, because locking and unlocking are separate calls, with no guard between.
unsafe extern "C-unwind" fn default_handler(acquire: c_int) {
    static mut MUTEX: libc::pthread_mutex_t = libc::PTHREAD_MUTEX_INITIALIZER;
    // SAFETY: the mutex never moves, and only a thread that holds it asks to release it.
    unsafe {
        if acquire == 0 {
            libc::pthread_mutex_unlock(&raw mut MUTEX);
        } else {
            libc::pthread_mutex_lock(&raw mut MUTEX);
        }
    }
}
