//! Decides which process may use a connection that a fork has copied.
//!
//! Each copy has its own idea of what the server owes, which is true only while no other process has
//! moved bytes. So the copies share one word, and each claims it for every read, write and wait.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::StreamError;
use crate::sys::memory::OutOfMemory;
use crate::sys::shared_words::SharedWords;

/// The word's high 32 bits count the claims. The low 32 are 0 while a message is partly sent or read,
/// or a reply is owed. Otherwise they name what the server is waiting for: a command, or a COPY's rows.
const CLAIM: u64 = 1 << 32;
/// The number of replies that nobody waits for is added to this.
const IDLE: u64 = 1;
const FIRST_COPY: u64 = 1 << 16;

/// What the server is waiting for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Settled {
    /// A command. The socket has yet to yield `owed` replies, which any process may drop.
    Idle {
        owed: usize,
    },
    CopyIn,
}

pub(crate) struct Turns {
    words: SharedWords,
    /// The shared word as this process last left it.
    seen: u64,
    /// The shared word before the current claim.
    unclaimed: u64,
    /// The name of the COPY IN that this process is in.
    copy: Option<u64>,
    /// Another process's transfer leaves this one's keys behind for good.
    is_encrypted: bool,
    /// A claim has followed another process's transfer, since the last [`Self::take_over`].
    was_shared: bool,
}

impl Turns {
    pub(crate) fn new(is_encrypted: bool) -> Result<Self, OutOfMemory> {
        let mut turns = Self {
            words: SharedWords::new()?,
            seen: 0,
            unclaimed: 0,
            copy: None,
            is_encrypted,
            was_shared: false,
        };
        turns.settle(Settled::Idle { owed: 0 });
        Ok(turns)
    }

    fn shared(&self) -> &AtomicU64 {
        &self.words.get()[0]
    }

    fn closed(&self) -> &AtomicU64 {
        &self.words.get()[1]
    }

    /// Whether this process's copy is still true, when the shared word is `now`.
    fn fits(&self, now: u64) -> bool {
        let is_unmoved = now / CLAIM == self.seen / CLAIM;
        let is_settled_alike = now % CLAIM == self.seen % CLAIM && !now.is_multiple_of(CLAIM);
        is_unmoved || is_settled_alike && !self.is_encrypted
    }

    /// Whether a claim would succeed.
    pub(super) fn is_ours(&self) -> bool {
        self.fits(self.shared().load(SeqCst))
    }

    /// Comes before a read, a write or a wait.
    pub(super) fn claim(&mut self) -> Result<(), StreamError> {
        let claimed = |now: u64| (now / CLAIM * CLAIM).wrapping_add(CLAIM);
        let claim = |now| self.fits(now).then(|| claimed(now));
        let before = self.shared().fetch_update(SeqCst, SeqCst, claim);
        self.unclaimed = before.map_err(|_| StreamError::Forked)?;
        self.was_shared |= self.unclaimed / CLAIM != self.seen / CLAIM;
        self.seen = claimed(self.unclaimed);
        Ok(())
    }

    /// If another process has run commands, accepts the state that it has left, and says how many
    /// replies are owed now.
    pub(super) fn take_over(&mut self) -> Option<usize> {
        let now = self.shared().load(SeqCst);
        let has_moved = self.was_shared || now / CLAIM != self.seen / CLAIM;
        let is_idle = |word: u64| (IDLE..FIRST_COPY).contains(&(word % CLAIM));
        (has_moved && is_idle(self.seen) && is_idle(now) && !self.is_encrypted).then(|| {
            (self.seen, self.was_shared) = (now, false);
            (now % CLAIM - IDLE) as usize
        })
    }

    /// Ends a claim. One that moved no byte leaves the other copies true.
    pub(super) fn release(&mut self, has_moved: bool) {
        if !has_moved {
            self.publish(self.unclaimed);
        }
    }

    /// Lets another process take a turn.
    pub(super) fn settle(&mut self, settled: Settled) {
        let claims = self.seen / CLAIM;
        let state = match settled {
            Settled::Idle { owed } => {
                self.copy = None;
                IDLE + owed as u64
            }
            // No two COPYs begin at the same claim.
            Settled::CopyIn => {
                *(self.copy).get_or_insert(FIRST_COPY + claims % (CLAIM - FIRST_COPY))
            }
        };
        let next = claims * CLAIM + state;
        if next != self.seen {
            self.publish(next);
        }
    }

    /// The next COPY IN is another one, even if the same query begins it.
    pub(super) fn end_copy(&mut self) {
        self.copy = None;
    }

    /// If another process has gone on meanwhile, the shared word stays as that one left it.
    fn publish(&mut self, next: u64) {
        _ = self
            .shared()
            .compare_exchange(self.seen, next, SeqCst, SeqCst);
        self.seen = next;
    }

    /// Tells the other processes why the server hangs up.
    pub(super) fn set_closed(&self, is_closed: bool) {
        self.closed().store(is_closed.into(), SeqCst);
    }

    pub(super) fn was_closed(&self) -> bool {
        self.closed().load(SeqCst) != 0
    }
}
