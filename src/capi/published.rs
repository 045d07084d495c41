//! A result that the application's event procedures know of, and the way to reach one from C.

use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::boundary::entry;
use super::connection::{Conn, PGconn};
use super::events::{PGEventId, PGEventResultCreate, PGEventResultDestroy, fire};
pub use crate::result::QueryResult as PGresult;
use crate::result::{EventSlot, ResultBox, ResultMut};

struct Shared(PGresult);

// SAFETY: `Published` never changes or frees this result.
unsafe impl Sync for Shared {}

static OUT_OF_MEMORY: Shared = Shared(PGresult::out_of_memory());

/// Tells the event procedures when it is dropped.
pub struct Published(NonNull<PGresult>);

impl From<ResultBox> for Published {
    #[inline]
    fn from(result: ResultBox) -> Self {
        Self(result.into_raw())
    }
}

impl Published {
    pub fn out_of_memory() -> Self {
        Self(NonNull::from(&OUT_OF_MEMORY.0))
    }

    /// # Safety
    /// `result` is NULL or came from [`hand_out`], and the caller gives it up.
    #[inline]
    pub unsafe fn reclaim(result: *mut PGresult) -> Option<Self> {
        NonNull::new(result).map(Self)
    }

    #[inline]
    pub fn as_ptr(&self) -> *mut PGresult {
        self.0.as_ptr()
    }

    #[inline]
    pub fn announce(&self, conn: Conn) {
        if !self.events().is_empty() {
            // SAFETY: the result is live.
            unsafe { announce(conn.as_ptr(), self.as_ptr()) };
        }
    }

    #[cold]
    fn announce_end(&self) {
        let mut event = PGEventResultDestroy {
            result: self.as_ptr(),
        };
        // SAFETY: the result is live until we return.
        unsafe {
            offer(self.as_ptr(), |_, slot| {
                slot.has_accepted && fire(slot, PGEventId::PGEVT_RESULTDESTROY, &mut event)
            })
        };
    }
}

/// Offers `result` to each event procedure that has not accepted it yet. Says whether all have now.
///
/// # Safety
/// `result` is live.
pub unsafe fn announce(conn: *mut PGconn, result: *mut PGresult) -> bool {
    let mut event = PGEventResultCreate { conn, result };
    // SAFETY: the caller's promise.
    unsafe {
        offer(result, |_, slot| {
            slot.has_accepted || fire(slot, PGEventId::PGEVT_RESULTCREATE, &mut event)
        })
    }
}

/// Records whether each of the result's event procedures `accepts` it. Says whether all did.
///
/// # Safety
/// `result` is live.
pub unsafe fn offer(
    result: *mut PGresult,
    mut accepts: impl FnMut(usize, EventSlot) -> bool,
) -> bool {
    let mut all_did = true;
    // SAFETY: the caller's promise. No borrow lasts into a procedure.
    let slot_at = move |index: usize| unsafe { result.as_ref() }?.events().get(index).copied();
    for (index, slot) in (0..).map_while(slot_at).enumerate() {
        let has_accepted = accepts(index, slot);
        // SAFETY: as above.
        let events = unsafe { ResultMut::from(&mut *result).events_mut() };
        if let Some(slot) = events.get_mut(index) {
            slot.has_accepted = has_accepted;
        }
        all_did &= has_accepted;
    }
    all_did
}

impl Deref for Published {
    type Target = PGresult;

    #[inline]
    fn deref(&self) -> &PGresult {
        // SAFETY: the result is live.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for Published {
    #[inline]
    fn drop(&mut self) {
        if ptr::eq(self.as_ptr(), &OUT_OF_MEMORY.0) {
            return;
        }
        // SAFETY: any other result came from a `ResultBox`. It is freed even if a procedure throws.
        let _owner = unsafe { ResultBox::from_raw(self.0) };
        if !self.events().is_empty() {
            self.announce_end();
        }
    }
}

/// Passes a result to the application, which calls `PQclear`.
#[inline]
pub fn hand_out(result: Option<Published>) -> *mut PGresult {
    result.map_or(ptr::null_mut(), |result| ManuallyDrop::new(result).as_ptr())
}

/// Runs the body of an entry point that reads a result, or answers `if_null`.
///
/// # Safety
/// `result` is NULL or live.
#[inline]
pub unsafe fn on_result<T>(
    result: *const PGresult,
    if_null: T,
    body: impl FnOnce(&PGresult) -> T,
) -> T {
    // SAFETY: the caller's promise.
    match unsafe { result.as_ref() } {
        Some(result) => entry(|| body(result)),
        None => if_null,
    }
}

/// Like [`on_result`], for a body that changes the result and runs no callback.
///
/// # Safety
/// `result` is NULL or live.
#[inline]
pub unsafe fn change_result<T>(
    result: *mut PGresult,
    if_refused: T,
    body: impl FnOnce(ResultMut<'_>) -> T,
) -> T {
    if result.is_null() || ptr::eq(result, &OUT_OF_MEMORY.0) {
        return if_refused;
    }
    // SAFETY: the caller's promise.
    entry(|| body(unsafe { &mut *result }.into()))
}
