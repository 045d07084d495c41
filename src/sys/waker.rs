//! A socket that becomes readable when other descriptors are ready, or at a given time.
//!
//! An epoll descriptor would need no thread, but ruby-pg accepts only a socket. So one thread waits
//! for all the wakers of a process, and rings their bells. It ends with the last of them.

use std::ffi::CStr;
use std::iter;
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::time::Instant;

use super::bell::{self, Bell};
use super::dynamic::stay_loaded;
use super::errno::Errno;
use super::memory::{Arc, TryGrow, try_share};
use super::per_process::{self, PerProcess};
use super::poll::{self, Interest};
use super::process::Process;
use super::thread::{self, Job};

static STATE: PerProcess<State> = PerProcess::new();
/// How often this process has forked.
static FORKS: AtomicU32 = AtomicU32::new(0);

#[derive(Default)]
struct State {
    /// This copy is not counted. A forked child never drops the state that it inherits, so a counted
    /// copy would keep the relay's descriptor open there after its last user.
    relay: Option<ManuallyDrop<Arc<Relay>>>,
    orders: Vec<Order>,
}

/// The thread, as its users see it.
struct Relay {
    /// Tells the thread that the state has changed.
    bell: Bell,
    thread: Arc<Thread>,
    process: Process,
}

struct Thread {
    bell: RawFd,
    has_stopped: OnceLock<()>,
}

/// One reason to ring a bell, once.
struct Order {
    bell: RawFd,
    cause: Cause,
}

#[derive(Clone, Copy)]
pub(crate) enum Cause {
    Ready(RawFd, Interest),
    Time(Instant),
}

#[derive(Debug)]
pub(crate) enum ArmError {
    NoThread,
    Other(Errno),
}

impl<E: Into<Errno>> From<E> for ArmError {
    fn from(error: E) -> Self {
        Self::Other(error.into())
    }
}

/// Its socket is always writable, as a caller's first wait needs.
pub(crate) struct Waker {
    bell: Bell,
    /// As of when the bell was opened. After a fork, one process could take the other's ring.
    generation: (Process, u32),
    relay: Option<Arc<Relay>>,
}

impl Waker {
    /// The socket's number is not `replaced`, which may have been closed already. An event loop
    /// notices a new descriptor only by its number.
    pub(crate) fn new(replaced: Option<RawFd>) -> Result<Self, Errno> {
        watch_for_forks();
        let (generation, mut bell) = (generation(), Bell::new()?);
        if replaced == Some(bell.as_raw_fd()) {
            bell = Bell::new()?;
        }
        Ok(Self {
            bell,
            generation,
            relay: None,
        })
    }

    /// Makes the socket readable at the first of the `causes`. It may be another socket afterwards.
    pub(crate) fn arm(&mut self, causes: impl Iterator<Item = Cause>) -> Result<(), ArmError> {
        self.disarm();
        if self.generation != generation() {
            *self = Self::new(None)?;
        }
        let bell = self.bell.as_raw_fd();
        bell::hush(bell);
        if self.relay.is_none() {
            // `dlopen` may wait for a thread that wants the lock, so this comes first.
            stay_loaded();
        }
        let mut state = STATE.lock();
        let relay = match &self.relay {
            Some(relay) => relay,
            None => self.relay.insert(state.join_relay()?),
        };
        for cause in causes {
            state.orders.try_push(Order { bell, cause })?;
        }
        bell::ring(relay.bell.as_raw_fd());
        Ok(())
    }

    pub(crate) fn disarm(&mut self) {
        let Some(relay) = self.relay.as_ref().filter(|relay| relay.is_ours()) else {
            return;
        };
        let orders = &mut STATE.lock().orders;
        let before = orders.len();
        per_process::remove(orders, |order| order.bell == self.bell.as_raw_fd());
        // A socket is not really closed for as long as the thread waits on it.
        if orders.len() < before {
            bell::ring(relay.bell.as_raw_fd());
        }
    }
}

impl AsRawFd for Waker {
    fn as_raw_fd(&self) -> RawFd {
        self.bell.as_raw_fd()
    }
}

impl Drop for Waker {
    fn drop(&mut self) {
        self.disarm();
        let Some(relay) = self.relay.take().filter(|relay| relay.is_ours()) else {
            return;
        };
        // References are made and dropped only under the lock, so the count cannot change here.
        let mut state = STATE.lock();
        if !relay.is_unique() {
            return drop(relay);
        }
        *state = State::default();
        drop(state);
        // The thread uses its bell until it has stopped.
        if bell::ring(relay.bell.as_raw_fd()) {
            relay.thread.has_stopped.wait();
        }
    }
}

impl Relay {
    fn is_ours(&self) -> bool {
        self.process == Process::current()
    }
}

impl State {
    fn join_relay(&mut self) -> Result<Arc<Relay>, ArmError> {
        if let Some(relay) = &self.relay {
            return Ok(Arc::clone(relay));
        }
        let bell = Bell::new()?;
        let thread = try_share(Thread {
            bell: bell.as_raw_fd(),
            has_stopped: OnceLock::new(),
        })?;
        let relay = try_share(Relay {
            bell,
            thread,
            process: Process::current(),
        })?;
        thread::start(relay.thread.clone()).map_err(|_| ArmError::NoThread)?;
        // SAFETY: the copy is never dropped, and the last user removes it.
        self.relay = Some(ManuallyDrop::new(unsafe { std::ptr::read(&relay) }));
        Ok(relay)
    }

    /// Rings for the orders that are `due`, and forgets them.
    fn ring(&mut self, due: impl Fn(Cause) -> bool) {
        self.orders.retain(|order| {
            let is_due = due(order.cause);
            if is_due {
                bell::ring(order.bell);
            }
            !is_due
        });
    }

    fn watched(&self) -> impl Iterator<Item = (RawFd, Interest)> {
        self.orders.iter().filter_map(|order| match order.cause {
            Cause::Ready(fd, interest) => Some((fd, interest)),
            Cause::Time(_) => None,
        })
    }

    fn next_time(&self) -> Option<Instant> {
        let times = self.orders.iter().filter_map(|order| match order.cause {
            Cause::Time(time) => Some(time),
            Cause::Ready(..) => None,
        });
        times.min()
    }
}

impl Job for Thread {
    const THREAD_NAME: &CStr = c"oxipq-waker";
    const STACK_SIZE: usize = 128 * 1024;

    /// A ring with no cause does no harm, since its owner checks and arms the waker again. So a
    /// failure rings every bell.
    fn run(thread: Arc<Self>) {
        let mut set = poll::Set::default();
        let mut has_failed = false;
        loop {
            let mut state = STATE.lock();
            if !(state.relay.as_ref()).is_some_and(|relay| Arc::ptr_eq(&relay.thread, &thread)) {
                break;
            }
            bell::hush(thread.bell);
            let now = Instant::now();
            state.ring(|cause| match cause {
                Cause::Ready(fd, _) => has_failed || set.was_ready(fd),
                Cause::Time(time) => has_failed || time <= now,
            });
            let own = iter::once((thread.bell, Interest::Read));
            let filled = set.fill(own.chain(state.watched()));
            let deadline = state.next_time();
            drop(state);
            has_failed = filled.and_then(|()| set.wait(deadline)).is_err();
        }
        _ = thread.has_stopped.set(());
    }
}

fn generation() -> (Process, u32) {
    (Process::current(), FORKS.load(SeqCst))
}

/// A forked child has no thread to ring the bells that it inherits, and its parent may exit. So the
/// parent rings them all, and each process then opens its own.
fn watch_for_forks() {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_parent() {
        FORKS.fetch_add(1, SeqCst);
        STATE.lock().ring(|_| true);
    }
    if !IS_WATCHING.swap(true, SeqCst) {
        // SAFETY: libc drops the handler at `dlclose`.
        unsafe { libc::pthread_atfork(None, Some(in_parent), None) };
    }
}
