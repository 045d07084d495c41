//! What a connection and its watchdog tell each other, without a lock.
//!
//! The words stay shared across a fork. Whichever process moves bytes updates them, so every
//! process's watchdog judges by the present state.
//!
//! Every access is sequentially consistent, and each side stores before it loads. So when the
//! watchdog begins a cancel just as the connection goes on, at least one of them sees the other.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::sys::memory::OutOfMemory;
use crate::sys::poll::Interest;
use crate::sys::shared_words::SharedWords;

/// A span, or a reading of [`crate::sys::clock::nanos`].
pub(super) type Nanos = u64;

pub(super) const MILLISECOND: Nanos = 1_000_000;
pub(super) const SECOND: Nanos = 1000 * MILLISECOND;
pub(super) const NEVER: Nanos = Nanos::MAX;

/// Each is 0 when it does not apply.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Word {
    /// A [`Wait`].
    Wait,
    /// A [`Run`].
    Run,
    /// When a command last went out.
    WrittenAt,
    /// Until then a pipeline sends nothing more, because a cancel is about to begin.
    HeldUntil,
    /// A cancel is outstanding, and nothing may be sent. After this time it counts as unanswered.
    CancelEndsAt,
    /// How many cancels have begun.
    Cancels,
    /// A [`Verdict`].
    Verdict,
    /// When the verdict takes effect.
    ClosesAt,
}

pub(super) struct Clocks(SharedWords);

impl Clocks {
    pub(super) fn new() -> Result<Self, OutOfMemory> {
        SharedWords::new().map(Self)
    }

    #[expect(clippy::indexing_slicing, reason = "there is a word for each variant")]
    fn word(&self, word: Word) -> &AtomicU64 {
        &self.0.get()[word as usize]
    }

    pub(super) fn get(&self, word: Word) -> u64 {
        self.word(word).load(SeqCst)
    }

    pub(super) fn set(&self, word: Word, value: u64) {
        self.word(word).store(value, SeqCst);
    }

    /// Sets the word if it is 0, and says whether it was.
    pub(super) fn claim(&self, word: Word, value: u64) -> bool {
        let word = self.word(word);
        word.compare_exchange(0, value, SeqCst, SeqCst).is_ok()
    }

    pub(super) fn wait(&self) -> Option<Wait> {
        Some(Wait(self.get(Word::Wait))).filter(|wait| wait.0 != 0)
    }

    pub(super) fn run(&self) -> Option<Run> {
        Some(Run(self.get(Word::Run))).filter(|run| run.0 != 0)
    }
}

/// The connection waits for the server, and no byte has moved since a certain time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Wait(pub(super) u64);

impl Wait {
    pub(super) fn new(
        since: Nanos,
        is_write_blocked: bool,
        is_upload: bool,
        is_alone: bool,
    ) -> Self {
        let flags =
            u64::from(is_alone) << 2 | u64::from(is_write_blocked) << 1 | u64::from(is_upload);
        Self(since << 3 | flags)
    }

    pub(super) fn since(self) -> Nanos {
        self.0 >> 3
    }

    /// See [`Run::is_alone`].
    pub(super) fn is_alone(self) -> bool {
        self.0 & 4 != 0
    }

    pub(super) fn is_write_blocked(self) -> bool {
        self.0 & 2 != 0
    }

    /// So much was written that the kernel may take long to deliver it.
    pub(super) fn is_upload(self) -> bool {
        self.0 & 1 != 0
    }

    pub(super) fn interest(self) -> Interest {
        match self.is_write_blocked() {
            true => Interest::Either,
            false => Interest::Read,
        }
    }
}

/// A command has been running since a certain time, which also tells it from other commands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Run(pub(super) u64);

impl Run {
    pub(super) fn new(since: Nanos, is_alone: bool) -> Self {
        Self(since << 1 | u64::from(is_alone))
    }

    pub(super) fn since(self) -> Nanos {
        self.0 >> 1
    }

    /// No other command is sent before the connection has seen this one end.
    pub(super) fn is_alone(self) -> bool {
        self.0 & 1 != 0
    }
}

/// Why the watchdog closes a connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Silent = 1,
    CancelUnanswered,
    NoThreadToCancel,
}

pub(super) fn nanos(span: Duration) -> Nanos {
    span.as_nanos() as Nanos
}
