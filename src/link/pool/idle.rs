//! The process's idle backends, and the thread that closes them.

use std::cell::Cell;
use std::ffi::CStr;
use std::mem::{self, ManuallyDrop};
use std::sync::MutexGuard;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use super::{Readiness, Reason, Terms};
use crate::link::Link;
use crate::link::backend::Backend;
use crate::sys::dynamic::stay_loaded;
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_box, try_share};
use crate::sys::per_process::PerProcess;
use crate::sys::process::Process;
use crate::sys::thread::{self, Job};
use crate::sys::{cancellation, lifecycle};

const TICK: Duration = Duration::from_millis(100);
const LONGEST_FAREWELL: Duration = Duration::from_millis(50);

static POOL: PerProcess<Pool> = PerProcess::new();

#[derive(Default)]
struct Pool {
    /// The newest is last. `None` is a [`Place`].
    backends: Vec<Option<Box<Backend>>>,
    forks: u64,
    login_changes: u64,
    has_thread: bool,
    is_exiting: bool,
}

/// When a handle got its backend. That is kept only if nothing of this has changed since.
#[derive(Clone, Copy)]
pub(crate) struct Epoch {
    process: Process,
    forks: u64,
    login_changes: u64,
}

impl Epoch {
    pub(crate) fn now() -> Result<Self, OutOfMemory> {
        static WATCHES_FORKS: AtomicBool = AtomicBool::new(false);
        // The first call adds a handler, which the handlers below could not.
        let process = Process::current();
        once(&WATCHES_FORKS, || {
            lifecycle::on_fork(before_fork, in_parent, in_child)
        })?;
        let pool = POOL.lock();
        Ok(Self {
            process,
            forks: pool.forks,
            login_changes: pool.login_changes,
        })
    }

    fn check(self, pool: &Pool) -> Result<(), Reason> {
        if (self.process, self.forks) != (Process::current(), pool.forks) {
            Err(Reason::Fork)
        } else if self.login_changes != pool.login_changes {
            Err(Reason::LoginsChanged)
        } else if pool.is_exiting {
            Err(Reason::Exit)
        } else {
            Ok(())
        }
    }
}

/// The handlers and the thread may outlive `dlclose`, so their code must.
fn once(
    is_done: &AtomicBool,
    add_handler: impl FnOnce() -> Result<(), OutOfMemory>,
) -> Result<(), OutOfMemory> {
    if is_done.swap(true, SeqCst) {
        return Ok(());
    }
    stay_loaded();
    add_handler().inspect_err(|_| is_done.store(false, SeqCst))
}

/// Room in the pool for one backend.
pub(super) struct Place(Epoch);

impl Place {
    pub(super) fn reserve(epoch: Epoch, limit: usize, is_tls: bool) -> Result<Self, Reason> {
        static WATCHES_EXIT: [AtomicBool; 2] = [const { AtomicBool::new(false) }; _];
        // A handler that is added after OpenSSL's first use runs before OpenSSL's clean-up.
        let [in_clear, with_tls] = &WATCHES_EXIT;
        once(if is_tls { with_tls } else { in_clear }, || {
            lifecycle::on_exit(at_exit)
        })?;
        let mut pool = POOL.lock();
        epoch.check(&pool)?;
        if pool.backends.len() >= limit {
            return Err(Reason::Full);
        }
        if !pool.has_thread {
            thread::start(try_share(Reaper)?).map_err(|_| Reason::Resources)?;
            pool.has_thread = true;
        }
        pool.backends.try_push(None)?;
        Ok(Self(epoch))
    }

    /// Closes `backend` instead, if another thread has ended the epoch meanwhile.
    pub(super) fn fill(self, backend: Box<Backend>) {
        let mut pool = POOL.lock();
        if self.0.check(&pool).is_ok()
            && let Some(place) = pool.backends.iter_mut().rfind(|place| place.is_none())
        {
            *place = Some(backend);
            mem::forget(self);
        }
    }
}

impl Drop for Place {
    fn drop(&mut self) {
        let mut pool = POOL.lock();
        if let Some(index) = pool.backends.iter().rposition(Option::is_none) {
            pool.backends.remove(index);
        }
    }
}

/// Takes the newest, so that those which are not needed expire.
pub(super) fn take(is_wanted: impl Fn(&Terms) -> bool) -> Option<Box<Backend>> {
    let mut pool = POOL.lock();
    let index = pool.backends.iter().rposition(|place| {
        let tenancy = place.as_ref().and_then(|backend| backend.tenancy.as_ref());
        tenancy.is_some_and(|tenancy| is_wanted(&tenancy.terms))
    })?;
    pool.backends.remove(index)
}

/// Closes the idle backends, and lets none that is in use be kept.
pub(super) fn on_login_change() {
    end_epoch(|pool| pool.login_changes += 1);
}

/// Makes the `change` that ends the epoch, and closes the idle backends.
fn end_epoch(change: fn(&mut Pool)) {
    let mut pool = POOL.lock();
    change(&mut pool);
    let backends = mem::take(&mut pool.backends);
    drop(pool);
    // A server that cannot deliver a reply logs a broken connection.
    let deadline = Instant::now() + LONGEST_FAREWELL;
    for mut backend in backends.into_iter().flatten() {
        while check(&mut backend).is_ok_and(|it| it != Readiness::Settled)
            && Instant::now() < deadline
        {
            cancellation::postponed(|| std::thread::sleep(Duration::from_micros(200)));
        }
    }
}

thread_local! {
    /// The lock is held across a fork, so the child gets a whole list, and the reaper is not inside
    /// OpenSSL.
    static HELD: Cell<Option<ManuallyDrop<MutexGuard<'static, Pool>>>> = const { Cell::new(None) };
}

extern "C" fn before_fork() {
    let mut pool = POOL.lock();
    pool.forks += 1;
    HELD.set(Some(ManuallyDrop::new(pool)));
}

extern "C" fn in_parent() {
    drop(HELD.take().map(ManuallyDrop::into_inner));
}

/// The child's copies would keep a session, and its locks, after the parent had been killed.
extern "C" fn in_child() {
    if let Some(pool) = HELD.take() {
        let backends = pool.backends.iter().flatten();
        for tenancy in backends.filter_map(|backend| backend.tenancy.as_ref()) {
            tenancy.socket.close();
        }
    }
}

/// Without a Terminate message, the server would log each connection as broken. The log's hook in
/// `.fini_array` would not do, since it runs after OpenSSL's clean-up.
extern "C" fn at_exit() {
    // This thread itself may hold the lock, if a signal handler has called `exit`.
    cancellation::postponed(|| {
        if POOL.comes_free() {
            end_epoch(|pool| pool.is_exiting = true);
        }
    });
}

/// Closes the backends that have expired or died, and ends when none is left.
struct Reaper;

impl Job for Reaper {
    const THREAD_NAME: &CStr = c"oxipq-pool";
    const STACK_SIZE: usize = 256 * 1024;

    fn run(_: Arc<Self>) {
        loop {
            std::thread::sleep(TICK);
            let mut pool = POOL.lock();
            pool.backends
                .retain_mut(|place| place.as_deref_mut().is_none_or(|it| check(it).is_ok()));
            if pool.backends.is_empty() {
                (pool.backends, pool.has_thread) = (Vec::new(), false);
                return;
            }
        }
    }
}

// Not inlined, so that its callers have no room for a link on their stacks.
#[inline(never)]
fn check(backend: &mut Backend) -> Result<Readiness, Reason> {
    let mut link = try_box(Link::default())?;
    link.swap_backend(backend);
    let readiness = link.check_kept();
    link.swap_backend(backend);
    readiness
}
