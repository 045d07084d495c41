//! Shuts down sockets that have been waited for too long. That wakes the library's own `poll` and
//! the application's alike.
//!
//! One thread looks at every watched socket ten times a second, and ends when none is left. A
//! connection only stores what it waits for, so it reads no clock and takes no lock.

use std::ffi::CStr;
use std::mem;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant};

use crate::sys::dynamic::stay_loaded;
use crate::sys::errno::Errno;
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_share};
use crate::sys::per_process::{self, PerProcess};
use crate::sys::poll::Interest;
use crate::sys::process::Process;
use crate::sys::socket_probe::{Delivery, SocketProbe};
use crate::sys::thread::{self, Job};

const TICK: Duration = Duration::from_millis(100);

/// A forked child has none of its parent's.
static WATCHED: PerProcess<Vec<Watched>> = PerProcess::new();
/// The number of the process in which the thread runs, or 0. It changes only under the list's lock.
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
pub(super) struct Watch(Arc<Shared>);

impl Watch {
    pub(super) fn new(socket: SocketProbe, limit: Duration) -> Result<Self, Errno> {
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
    pub(super) fn update(&self, progress: u64, interest: Option<Interest>) {
        self.0.wait.store(Wait::new(progress, interest).0, Relaxed);
    }

    /// Whether the thread has shut the socket down.
    pub(super) fn has_expired(&self) -> bool {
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

impl Watched {
    fn check(&mut self) {
        let wait = Wait(self.shared.wait.load(Relaxed));
        if mem::replace(&mut self.wait, wait) != wait {
            self.stall = None;
        }
        // If the socket is ready, the server has done its part and the application is the slow one.
        let is_silent = |interest| self.socket.is_current() && !self.socket.is_ready(interest);
        if self.shared.has_expired.load(Relaxed) || !wait.interest().is_some_and(is_silent) {
            self.stall = None;
            return;
        }
        let stall = self.stall.get_or_insert_with(|| Stall::new(self.socket));
        let is_overdue = stall.silence(self.socket) >= self.limit;
        // One tick is no proof. When a stopped process continues, the connection may have just
        // read an old reply, and not yet have said so.
        if mem::replace(&mut stall.was_overdue, is_overdue) && is_overdue {
            self.shared.has_expired.store(true, Release);
            self.socket.shut_down();
        }
    }
}

/// A wait in which the connection has seen no progress.
struct Stall {
    since: Instant,
    /// How much of the awaited command the kernel has yet to deliver. Whatever is written behind
    /// it does not count.
    command_left: u64,
    /// As of the last tick.
    delivery: Delivery,
    was_overdue: bool,
}

impl Stall {
    fn new(socket: SocketProbe) -> Self {
        let delivery = socket.delivery();
        Self {
            since: Instant::now(),
            command_left: delivery.pending,
            delivery,
            was_overdue: false,
        }
    }

    /// How long no byte has moved. The kernel knows of some that the connection does not: those
    /// that leave its send buffer, and the first part of an encrypted record.
    fn silence(&mut self, socket: SocketProbe) -> Duration {
        let before = mem::replace(&mut self.delivery, socket.delivery());
        let delivered = self.delivery.bytes_since(before).min(self.command_left);
        if delivered > 0 {
            self.since = Instant::now();
        }
        self.command_left = (self.command_left - delivered).min(self.delivery.pending);
        let since_arrival = socket.time_since_arrival().unwrap_or(Duration::MAX);
        self.since.elapsed().min(since_arrival)
    }
}

/// The caller has a socket in the list, so a thread that is running does not end meanwhile.
fn start_thread() -> Result<(), Errno> {
    let is_running = || RUNNING_IN.load(Relaxed) == Process::current().number();
    if is_running() {
        return Ok(());
    }
    // The thread may outlive `dlclose`, so its code must. `dlopen` may wait for a thread that wants
    // the lock, so this comes first.
    stay_loaded();
    let _lock = WATCHED.lock();
    if !is_running() {
        thread::start(try_share(Watchdog).map_err(no_memory)?)?;
        RUNNING_IN.store(Process::current().number(), Relaxed);
    }
    Ok(())
}

fn no_memory(OutOfMemory: OutOfMemory) -> Errno {
    Errno(libc::ENOMEM)
}

struct Watchdog;

impl Job for Watchdog {
    const THREAD_NAME: &CStr = c"oxipq-timeout";
    const STACK_SIZE: usize = 256 * 1024;

    fn run(_: Arc<Self>) {
        loop {
            std::thread::sleep(TICK);
            let mut watched = WATCHED.lock();
            if watched.is_empty() {
                RUNNING_IN.store(0, Relaxed);
                return;
            }
            watched.iter_mut().for_each(Watched::check);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;

    use super::*;

    #[test]
    fn a_reply_that_is_being_read_as_the_limit_passes_is_not_silence() {
        for has_read_reply in [true, false] {
            let (socket, _server) = UnixStream::pair().unwrap();
            let watch = Watch(try_share(Shared::default()).unwrap());
            let mut watched = Watched {
                shared: watch.0.clone(),
                socket: SocketProbe::new(socket.as_raw_fd()).unwrap(),
                limit: Duration::MAX,
                wait: Wait::default(),
                stall: None,
            };
            watch.update(1, Some(Interest::Read));
            (0..3).for_each(|_| watched.check());
            // This stands for a long stop.
            watched.limit = Duration::ZERO;
            watched.check();
            if has_read_reply {
                watch.update(2, None);
            }
            watched.check();
            assert_eq!(watch.has_expired(), !has_read_reply);
        }
    }
}
