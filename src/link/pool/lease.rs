//! Keeps a cancel request from hitting the next user of a backend.

use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::SeqCst;

use crate::sys::memory::{Arc, OutOfMemory, try_share};

const HELD: u8 = 0;
const CANCELLED: u8 = 1;
const RETURNED: u8 = 2;

/// One handle's use of a backend, which its cancel requests share. Either a request is sent, or the
/// backend is kept, but never both.
#[derive(Clone)]
pub(crate) struct Lease(Arc<AtomicU8>);

impl Lease {
    pub(super) fn new() -> Result<Self, OutOfMemory> {
        try_share(AtomicU8::new(HELD)).map(Self)
    }

    /// Says whether a cancel request may be sent. A signal handler may call this.
    pub(crate) fn claim_for_cancel(&self) -> bool {
        self.0.compare_exchange(HELD, CANCELLED, SeqCst, SeqCst) != Err(RETURNED)
    }

    /// Says whether the backend may be kept.
    pub(super) fn give_back(&self) -> bool {
        self.0.compare_exchange(HELD, RETURNED, SeqCst, SeqCst) != Err(CANCELLED)
    }
}
