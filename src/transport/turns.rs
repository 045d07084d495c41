//! Decides which process may use a connection that a fork has copied.
//!
//! Each copy has its own idea of what the server owes, which is true only while no other process has
//! moved bytes. So the copies share one word, and each claims it for every read, write and wait.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use super::StreamError;
use crate::sys::memory::OutOfMemory;
use crate::sys::shared_words::SharedWords;

/// The server owes nothing, and no message is partly read.
const SETTLED: u64 = 1;
/// The other bits count the claims.
const CLAIM: u64 = 2;

pub(crate) struct Turns {
    words: SharedWords,
    /// The shared word as this process last left it.
    seen: u64,
    /// The shared word before the current claim.
    unclaimed: u64,
    /// Another process's transfer leaves this one's keys behind for good.
    is_encrypted: bool,
}

impl Turns {
    pub(crate) fn new(is_encrypted: bool) -> Result<Self, OutOfMemory> {
        let mut turns = Self {
            words: SharedWords::new()?,
            seen: 0,
            unclaimed: 0,
            is_encrypted,
        };
        turns.settle();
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
        let are_both_settled = now & self.seen & SETTLED != 0 && !self.is_encrypted;
        is_unmoved || are_both_settled
    }

    /// Whether a claim would succeed.
    pub(super) fn is_ours(&self) -> bool {
        self.fits(self.shared().load(SeqCst))
    }

    /// Comes before a read, a write or a wait.
    pub(super) fn claim(&mut self) -> Result<(), StreamError> {
        let claimed = |now| (now / CLAIM + 1) * CLAIM;
        let claim = |now| self.fits(now).then(|| claimed(now));
        let before = self.shared().fetch_update(SeqCst, SeqCst, claim);
        self.unclaimed = before.map_err(|_| StreamError::Forked)?;
        self.seen = claimed(self.unclaimed);
        Ok(())
    }

    /// Ends a claim. One that moved no byte leaves the other copies true.
    pub(super) fn release(&mut self, has_moved: bool) {
        if !has_moved {
            self.publish(self.unclaimed);
        }
    }

    /// Lets another process take a turn.
    pub(super) fn settle(&mut self) {
        if self.seen & SETTLED == 0 {
            self.publish(self.seen | SETTLED);
        }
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
