//! Shuts down sockets that have been waited for too long. That wakes the library's own `poll` and
//! the application's alike.
//!
//! One thread looks at every watched socket ten times a second, and ends when none is left. A
//! connection only stores what it waits for, so it reads no clock and takes no lock.

use std::ffi::{c_int, c_void};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};
use std::{process, ptr};

use super::dynamic::stay_loaded;
use super::errno::Errno;
use super::memory::{Arc, OutOfMemory, TryGrow, try_share};
use super::per_process::{self, PerProcess};
use super::poll::Interest;
use super::socket_probe::SocketProbe;
use super::thread;

const TICK: Duration = Duration::from_millis(100);
const STACK_SIZE: usize = 256 * 1024;

/// A forked child has none of its parent's.
static WATCHED: PerProcess<Watched> = PerProcess::new();
/// The id of the process in which the thread runs, or 0. It changes only under the list's lock.
static RUNNING_IN: AtomicU32 = AtomicU32::new(0);

/// What a connection and the thread tell each other.
#[derive(Debug, Default)]
struct Shared {
    /// A [`Wait`].
    wait: AtomicU64,
    has_expired: AtomicBool,
}

/// What a connection waits for, in the low two bits. The rest counts its progress.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
struct Wait(u64);

impl Wait {
    fn new(progress: u64, interest: Option<Interest>) -> Self {
        let code = match interest {
            None => 0,
            Some(Interest::Read) => 1,
            Some(Interest::Write) => 2,
            Some(Interest::Either) => 3,
        };
        Self(progress << 2 | code)
    }

    fn interest(self) -> Option<Interest> {
        match self.0 & 3 {
            0 => None,
            1 => Some(Interest::Read),
            2 => Some(Interest::Write),
            _ => Some(Interest::Either),
        }
    }
}

/// Has one socket watched, in the process that made it, until it is dropped.
#[derive(Debug)]
pub(crate) struct Watch(Arc<Shared>);

impl Watch {
    pub(crate) fn new(socket: SocketProbe, limit: Duration) -> Result<Self, Errno> {
        let no_memory = |OutOfMemory| Errno(libc::ENOMEM);
        let watch = Self(try_share(Shared::default()).map_err(no_memory)?);
        let watched = Watched {
            shared: watch.0.clone(),
            socket,
            limit,
            wait: Wait::default(),
            stall: None,
        };
        WATCHED.lock().try_push(watched).map_err(no_memory)?;
        start_thread().map(|()| watch)
    }

    /// Says what the connection waits for. The clock restarts when either argument changes.
    pub(crate) fn update(&self, progress: u64, interest: Option<Interest>) {
        self.0.wait.store(Wait::new(progress, interest).0, Relaxed);
    }

    /// Whether the thread has shut the socket down.
    pub(crate) fn has_expired(&self) -> bool {
        self.0.has_expired.load(Acquire)
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let is_own = |watched: &Watched| Arc::ptr_eq(&watched.shared, &self.0);
        per_process::remove(&mut WATCHED.lock(), is_own);
    }
}

/// The part of a [`Watch`] that the thread sees.
struct Watched {
    shared: Arc<Shared>,
    socket: SocketProbe,
    limit: Duration,
    /// As of the last tick.
    wait: Wait,
    stall: Option<Stall>,
}

/// A wait that has lasted from one tick to the next.
struct Stall {
    since: Instant,
    /// What the kernel had yet to deliver at the last tick.
    undelivered: c_int,
}

impl Watched {
    fn check(&mut self) {
        let wait = Wait(self.shared.wait.load(Relaxed));
        let is_stalled = wait == self.wait && !self.shared.has_expired.load(Relaxed);
        self.wait = wait;
        // If the socket is ready, the server has done its part and the application is the slow one.
        let is_silent = |interest| self.socket.is_current() && !self.socket.is_ready(interest);
        if !(is_stalled && wait.interest().is_some_and(is_silent)) {
            self.stall = None;
        } else if self.silence() >= self.limit {
            self.shared.has_expired.store(true, Release);
            self.socket.shut_down();
        }
    }

    /// How long no byte has moved. The kernel knows of some that the connection does not: those
    /// that leave its send buffer, and the first part of an encrypted record.
    fn silence(&mut self) -> Duration {
        let (now, undelivered) = (Instant::now(), self.socket.undelivered());
        let since_arrival = self.socket.time_since_arrival();
        let stall = self.stall.get_or_insert(Stall {
            since: now,
            undelivered,
        });
        // Once the command has been delivered, whatever is written behind it does not count.
        if stall.undelivered > 0 {
            // Over TCP, new writes can hide what has left. A Unix-domain socket fills up instead.
            let is_tcp = since_arrival.is_some();
            if undelivered < stall.undelivered || is_tcp && undelivered > stall.undelivered {
                stall.since = now;
            }
            stall.undelivered = undelivered;
        }
        (now - stall.since).min(since_arrival.unwrap_or(Duration::MAX))
    }
}

/// The caller has a socket in the list, so a thread that is running does not end meanwhile.
fn start_thread() -> Result<(), Errno> {
    let is_running = || RUNNING_IN.load(Relaxed) == process::id();
    if is_running() {
        return Ok(());
    }
    // The thread may outlive `dlclose`, so its code must. `dlopen` may wait for a thread that wants
    // the lock, so this comes first.
    stay_loaded();
    let _lock = WATCHED.lock();
    if !is_running() {
        // SAFETY: `run` does not use its argument.
        unsafe { thread::spawn(run, ptr::null_mut(), STACK_SIZE) }?;
        RUNNING_IN.store(process::id(), Relaxed);
    }
    Ok(())
}

extern "C" fn run(_: *mut c_void) -> *mut c_void {
    thread::set_name(c"oxipq-timeout");
    loop {
        std::thread::sleep(TICK);
        let mut watched = WATCHED.lock();
        if watched.is_empty() {
            RUNNING_IN.store(0, Relaxed);
            return ptr::null_mut();
        }
        watched.iter_mut().for_each(Watched::check);
    }
}
