//! Sends the timeouts' cancel requests. Each server has a queue and a few threads of its own, so
//! that a dead one delays neither the watchdog nor the cancels of another.

use std::collections::VecDeque;
use std::ffi::CStr;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::clocks::{Run, Wait, Word};
use super::watch::Watch;
use crate::sys::address::SocketAddress;
use crate::sys::clock;
use crate::sys::errno::Errno;
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_share};
use crate::sys::per_process::{self, PerProcess};
use crate::sys::process::Process;
use crate::sys::thread::{self, Job};
use crate::transport::Stream;

/// The server starts a process for each request, so it must not get thousands at once.
const THREADS_PER_SERVER: usize = 16;
/// Lets the server begin its next command.
const FOLLOWER_PAUSE: Duration = Duration::from_millis(100);

static QUEUES: PerProcess<Vec<Queue>> = PerProcess::new();

/// Can ask a session's server to cancel what the session is running.
pub(crate) trait Cancel: Send + Sync {
    fn address(&self) -> &SocketAddress;

    /// Whether the peer forgets the session's key when its connection closes, as PgBouncer does.
    fn needs_session(&self) -> bool;

    /// Blocks until `deadline` at most. It asks `is_wanted` before each step up to the request itself.
    fn send(&self, deadline: Instant, is_wanted: &dyn Fn() -> bool) -> Cancelled;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cancelled {
    NotSent,
    /// The request may arrive at any time.
    Unconfirmed,
    /// The server has acted on the request.
    Confirmed,
}

/// One connection's cancel requests.
pub(super) struct Canceller {
    cancel: Box<dyn Cancel>,
    /// The number of the process that has a request under way, or 0.
    busy_in: AtomicU32,
    /// The last [`Run`] whose cancel was confirmed.
    confirmed: AtomicU64,
    /// The stream of a lost connection, until the request has ended.
    kept: Mutex<Option<Stream>>,
}

impl Canceller {
    pub(super) fn new(cancel: Box<dyn Cancel>) -> Self {
        Self {
            cancel,
            busy_in: AtomicU32::new(0),
            confirmed: AtomicU64::new(0),
            kept: Mutex::new(None),
        }
    }

    pub(super) fn has_confirmed(&self, run: Run) -> bool {
        self.confirmed.load(SeqCst) == run.0
    }

    /// Whether a request is under way that would fail if the peer saw the connection close.
    pub(super) fn needs_session(&self) -> bool {
        self.cancel.needs_session() && self.busy_in.load(SeqCst) == Process::current().number()
    }

    /// Takes `stream` if the request [needs](Self::needs_session) it.
    pub(super) fn keep(&self, stream: &mut Option<Stream>) {
        // The lock is taken only by a request that has ended.
        if let Ok(mut kept) = self.kept.try_lock()
            && self.needs_session()
        {
            *kept = stream.take();
            // The session may go on in another process.
            if let Some(Stream::Tls(tls)) = &mut *kept {
                tls.abandon();
            }
        }
    }

    fn end(&self) {
        self.busy_in.store(0, SeqCst);
        *self.kept.lock().unwrap_or_else(PoisonError::into_inner) = None;
    }
}

struct Request {
    watch: Arc<Watch>,
    /// `None` if the connection is being closed, so that any of its commands may be hit.
    run: Option<Run>,
}

impl Request {
    fn send(&self) {
        let Watch {
            clocks, canceller, ..
        } = &*self.watch;
        let left = clocks
            .get(Word::CancelEndsAt)
            .saturating_sub(clock::nanos());
        let is_wanted = || self.run.is_none_or(|run| self.watch.is_still_running(run));
        let deadline = Instant::now() + Duration::from_nanos(left);
        let outcome = canceller.cancel.send(deadline, &is_wanted);
        if let (Cancelled::Confirmed, Some(run)) = (outcome, self.run) {
            canceller.confirmed.store(run.0, SeqCst);
        }
        // A time in the past stops all further writes.
        clocks.set(
            Word::CancelEndsAt,
            (outcome == Cancelled::Unconfirmed).into(),
        );
        if clocks.get(Word::ClosesAt) != 0 {
            clocks.set(Word::ClosesAt, 1);
            self.watch.socket.shut_down();
        }
        canceller.end();
        if outcome == Cancelled::Confirmed && self.run.is_none() {
            self.cancel_followers(deadline);
        }
    }

    /// The server goes on with the rest of a closed pipeline, until one of its writes fails. The
    /// first one after the close still succeeds.
    fn cancel_followers(&self, deadline: Instant) {
        let cancel = &self.watch.canceller.cancel;
        let is_alone = self.watch.clocks.wait().is_some_and(Wait::is_alone);
        for _ in (0..2).filter(|_| !is_alone && !cancel.needs_session()) {
            std::thread::sleep(FOLLOWER_PAUSE);
            cancel.send(deadline, &|| true);
        }
    }
}

struct Queue {
    server: SocketAddress,
    requests: VecDeque<Request>,
    threads: usize,
}

impl Queue {
    fn is_for(&self, server: &SocketAddress) -> bool {
        self.server.as_bytes() == server.as_bytes()
    }

    fn push(&mut self, request: Request) -> Result<(), Errno> {
        self.requests.try_reserve(1).map_err(OutOfMemory::from)?;
        if self.threads < THREADS_PER_SERVER {
            let sender = try_share(Sender(self.server)).map_err(Errno::from);
            match sender.and_then(thread::start) {
                Ok(()) => self.threads += 1,
                Err(errno) if self.threads == 0 => return Err(errno),
                Err(_) => {}
            }
        }
        self.requests.push_back(request);
        Ok(())
    }
}

/// Sends the request for which the caller has set [`Word::CancelEndsAt`]. False if there is no
/// thread for it.
pub(super) fn begin(watch: &Arc<Watch>, run: Option<Run>) -> bool {
    let canceller = &watch.canceller;
    canceller.busy_in.store(Process::current().number(), SeqCst);
    let server = *canceller.cancel.address();
    let mut queues = QUEUES.lock();
    if !queues.iter().any(|queue| queue.is_for(&server)) {
        _ = queues.try_push(Queue {
            server,
            requests: VecDeque::new(),
            threads: 0,
        });
    }
    let queue = queues.iter_mut().find(|queue| queue.is_for(&server));
    let request = Request {
        watch: watch.clone(),
        run,
    };
    let has_begun = queue.is_some_and(|queue| queue.push(request).is_ok());
    per_process::remove(&mut queues, |queue| queue.threads == 0);
    if !has_begun {
        watch.clocks.set(Word::CancelEndsAt, 0);
        canceller.end();
    }
    has_begun
}

struct Sender(SocketAddress);

impl Sender {
    /// Without a request, the thread counts as ended.
    fn next_request(&self) -> Option<Request> {
        let mut queues = QUEUES.lock();
        let queue = queues.iter_mut().find(|queue| queue.is_for(&self.0))?;
        let request = queue.requests.pop_front();
        queue.threads -= usize::from(request.is_none());
        per_process::remove(&mut queues, |queue| queue.threads == 0);
        request
    }
}

impl Job for Sender {
    const THREAD_NAME: &CStr = c"oxipq-cancel";
    /// OpenSSL and Kerberos run on it.
    const STACK_SIZE: usize = 1024 * 1024;

    fn run(sender: Arc<Self>) {
        while let Some(request) = sender.next_request() {
            request.send();
        }
    }
}
