//! Resolves host names on helper threads.
//!
//! Each thread costs a stack and often a malloc arena, so few are started. Lookups of the same name
//! and port share one answer. Others queue for the thread that is running, and get a thread of
//! their own only if that one is slow and another can be started.

use std::ffi::{CStr, CString};
use std::mem;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::sys::address::{self, Addresses, LookupError};
use crate::sys::dynamic::stay_loaded;
use crate::sys::errno::Errno;
use crate::sys::events::Flag;
use crate::sys::memory::{Arc, TryGrow, try_c_string, try_share, try_to_vec};
use crate::sys::per_process::{self, PerProcess};
use crate::sys::process::Process;
use crate::sys::thread::{self, Job};

/// How long a lookup waits in the queue before it gets a thread of its own.
const QUEUE_LIMIT: Duration = Duration::from_millis(50);

static REQUESTS: PerProcess<Vec<Request>> = PerProcess::new();

/// The part of a [`Lookup`] that the threads see. Its address identifies the lookup.
struct Query {
    name: CString,
    port: u16,
    /// The lookup closes it, although a thread or a forked child's dead list may keep the query.
    done: Mutex<Option<Flag>>,
}

impl PartialEq for Query {
    fn eq(&self, other: &Self) -> bool {
        (&self.name, self.port) == (&other.name, other.port)
    }
}

struct Request {
    query: Arc<Query>,
    state: State,
}

enum State {
    Queued { since: Instant },
    Running,
    Answered(Addresses),
}

impl Request {
    fn is_queued(&self) -> bool {
        matches!(self.state, State::Queued { .. })
    }

    fn is_running(&self) -> bool {
        matches!(self.state, State::Running)
    }
}

/// A lookup, whose descriptor becomes readable when the answer is there. If it is dropped, a
/// thread that is working on it goes on until the resolver returns.
pub(super) struct Lookup {
    query: Arc<Query>,
    done: RawFd,
    /// The process that opened `done`.
    owner: Process,
    is_listed: bool,
}

impl Lookup {
    /// Nothing runs until the first [`Self::poll`]. A program that forks before then does so with
    /// no thread of ours holding one of the resolver's locks.
    pub(super) fn new(name: &CStr, port: u16) -> Result<Self, Errno> {
        let name = try_c_string(name.to_bytes())?;
        let flag = Flag::new()?;
        let (descriptor, done) = (flag.as_raw_fd(), Mutex::new(Some(flag)));
        Ok(Self {
            query: try_share(Query { name, port, done })?,
            done: descriptor,
            owner: Process::current(),
            is_listed: false,
        })
    }

    /// Whether this process has begun the lookup. A forked child has to begin it again.
    pub(super) fn has_begun(&self) -> bool {
        self.is_listed && self.owner == Process::current()
    }

    /// Begins the lookup if need be, and takes the answer if it is there. Where no thread can be
    /// started, it asks the resolver itself, unless a caller that must not block can queue.
    pub(super) fn poll(&mut self, may_block: bool) -> Result<Option<Addresses>, Errno> {
        if self.owner != Process::current() {
            *self = Self::new(&self.query.name, self.query.port)?;
        }
        let mut requests = REQUESTS.lock();
        if !self.is_listed {
            let request = self.request(&requests);
            requests.try_push(request)?;
            self.is_listed = true;
        }
        let is_any_running = requests.iter().any(Request::is_running);
        let own = requests.iter_mut().find(|request| self.owns(request));
        match own.map(|request| &mut request.state) {
            Some(State::Answered(answer)) => return Ok(Some(mem::replace(answer, Ok(Vec::new())))),
            Some(State::Queued { since }) if !is_any_running || since.elapsed() >= QUEUE_LIMIT => {
                // `dlopen` may wait for a thread that wants the lock.
                drop(requests);
                let can_queue = || REQUESTS.lock().iter().any(Request::is_running);
                if self.start_thread().is_err() && (may_block || !can_queue()) {
                    return Ok(Some(address::resolve(&self.query.name, self.query.port)));
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// When the caller must poll, even if the descriptor is not ready.
    pub(super) fn poll_time(&self) -> Option<Instant> {
        self.is_queued(&REQUESTS.lock())
            .then(|| Instant::now() + QUEUE_LIMIT)
    }

    fn request(&self, others: &[Request]) -> Request {
        let is_under_way = |other: &Request| other.is_running() && other.query == self.query;
        let since = Instant::now();
        Request {
            query: self.query.clone(),
            state: match others.iter().any(is_under_way) {
                true => State::Running,
                false => State::Queued { since },
            },
        }
    }

    fn start_thread(&self) -> Result<(), Errno> {
        // The thread may outlive `dlclose`, so its code must.
        stay_loaded();
        let mut requests = REQUESTS.lock();
        if self.is_queued(&requests) {
            thread::start(self.query.clone())?;
            mark_running(&mut requests, &self.query);
        }
        Ok(())
    }

    fn is_queued(&self, requests: &[Request]) -> bool {
        requests
            .iter()
            .any(|request| self.owns(request) && request.is_queued())
    }

    fn owns(&self, request: &Request) -> bool {
        Arc::ptr_eq(&request.query, &self.query)
    }
}

impl AsRawFd for Lookup {
    fn as_raw_fd(&self) -> RawFd {
        self.done
    }
}

impl Drop for Lookup {
    fn drop(&mut self) {
        per_process::remove(&mut REQUESTS.lock(), |request| self.owns(request));
        // A forked child must not wait for a lock that its parent's thread held.
        if let Ok(mut done) = self.query.done.try_lock() {
            *done = None;
        }
    }
}

fn mark_running(requests: &mut [Request], query: &Query) {
    for request in requests {
        if request.is_queued() && *request.query == *query {
            request.state = State::Running;
        }
    }
}

impl Job for Query {
    const THREAD_NAME: &CStr = c"oxipq-lookup";
    const STACK_SIZE: usize = 2 * 1024 * 1024;

    /// Answers `first`, and then whatever is queued.
    fn run(first: Arc<Self>) {
        let mut next = Some(first);
        while let Some(query) = next {
            let answer = address::resolve(&query.name, query.port);
            let mut requests = REQUESTS.lock();
            for request in requests.iter_mut() {
                if request.is_running() && request.query == query {
                    request.state = State::Answered(copy(&answer));
                    if let Ok(Some(done)) = request.query.done.lock().as_deref() {
                        done.raise();
                    }
                }
            }
            let queued = requests.iter().find(|request| request.is_queued());
            next = queued.map(|request| request.query.clone());
            if let Some(query) = &next {
                mark_running(&mut requests, query);
            }
        }
    }
}

fn copy(answer: &Addresses) -> Addresses {
    let addresses = answer.as_ref().map_err(|&error| error)?;
    try_to_vec(addresses).map_err(LookupError::from)
}
