//! `OXIPQ_BUSY_POLL`: polling for a reply that comes sooner than a sleeping core can wake.

use std::os::fd::RawFd;
use std::sync::atomic::{AtomicI32, Ordering::Relaxed};
use std::thread;
use std::time::{Duration, Instant};

use crate::sys::poll::{Interest, poll_once};

/// A reply that needs more waits than this is a long one, and gains little from polling.
const POLLS_PER_REPLY: u8 = 3;
/// One round of the loop takes about a microsecond. After a longer one, another thread has had the
/// core.
const LONGEST_ROUND: Duration = Duration::from_micros(10);
/// Each failure doubles the number of replies that are not polled for, up to this.
const LONGEST_BACKOFF: u32 = 256;

/// The socket that this process last found busy in `PQisBusy`.
static LAST_BUSY: AtomicI32 = AtomicI32::new(-1);

#[derive(Debug)]
pub(crate) struct BusyPoll {
    limit: Duration,
    polls_left: u8,
    /// How many replies the next failure skips.
    backoff: u32,
    replies_to_skip: u32,
}

impl BusyPoll {
    pub(crate) fn new(limit: Duration) -> Self {
        Self {
            limit,
            polls_left: 0,
            backoff: 0,
            replies_to_skip: 0,
        }
    }

    pub(super) fn on_write(&mut self) {
        self.polls_left = if self.replies_to_skip == 0 {
            POLLS_PER_REPLY
        } else {
            0
        };
        self.replies_to_skip = self.replies_to_skip.saturating_sub(1);
    }

    /// Polls before the library sleeps, and says whether `fd` became readable.
    pub(super) fn before_own_wait(&mut self, fd: RawFd) -> bool {
        if self.polls_left == 0 {
            return false;
        }
        self.polls_left -= 1;
        let start = Instant::now();
        let mut round = start;
        while poll_once(fd, Interest::Read, Some(Duration::ZERO)) == Ok(false) {
            // The server may be waiting for this very core.
            thread::yield_now();
            let now = Instant::now();
            if now - round > LONGEST_ROUND || now - start > self.limit {
                self.back_off();
                return false;
            }
            round = now;
        }
        self.backoff /= 2;
        true
    }

    /// Polls before the caller sleeps, so that it finds `fd` readable. A caller that serves several
    /// connections in turn is not held up.
    pub(super) fn before_callers_wait(&mut self, fd: RawFd) {
        if LAST_BUSY.swap(fd, Relaxed) == fd {
            self.before_own_wait(fd);
        } else if self.polls_left > 0 {
            self.back_off();
        }
    }

    fn back_off(&mut self) {
        (self.polls_left, self.replies_to_skip) = (0, self.backoff);
        self.backoff = (2 * self.backoff).clamp(1, LONGEST_BACKOFF);
    }
}
