//! The ways to reach the object behind a `PGresult *`.

use std::fmt::Display;
use std::mem::ManuallyDrop;
use std::ops::Deref;
use std::ptr::{self, NonNull};

use super::boundary::entry;
use super::connection::Conn;
use super::events::{fire_result_create, fire_result_destroy};
use super::notice::raise_notice;
pub(super) use crate::result::QueryResult as PGresult;
use crate::result::{ResultBox, ResultMut};

struct StaticResult(PGresult);

// SAFETY: nothing changes or frees this result: `change_result` and `drop` below both skip it.
unsafe impl Sync for StaticResult {}

/// What the application gets when there is no memory for any other result.
static OUT_OF_MEMORY: StaticResult = StaticResult(PGresult::out_of_memory());

/// A result on its way to or from the application. Unlike a [`ResultBox`], it calls its event
/// procedures when it is dropped.
///
/// Those may change the result, so whatever calls them takes `&mut self`.
pub(super) struct OwnedResult(NonNull<PGresult>);

impl From<ResultBox> for OwnedResult {
    fn from(result: ResultBox) -> Self {
        Self(result.into_raw())
    }
}

impl OwnedResult {
    pub(super) fn out_of_memory() -> Self {
        Self(NonNull::from(&OUT_OF_MEMORY.0))
    }

    /// # Safety
    /// `result` is NULL or came from [`into_raw_result`], and is not used again.
    pub(super) unsafe fn from_raw(result: *mut PGresult) -> Option<Self> {
        NonNull::new(result).map(Self)
    }

    /// The pointer to pass to a callback.
    pub(super) fn as_ptr(&mut self) -> *mut PGresult {
        self.0.as_ptr()
    }

    /// Tells the event procedures that `conn` has made this result.
    pub(super) fn fire_create(&mut self, conn: &mut Conn<'_>) {
        if !self.events().is_empty() {
            // SAFETY: both are live, and neither can be borrowed while we hold their handles.
            unsafe { fire_result_create(conn.as_ptr(), self.as_ptr()) };
        }
    }
}

impl Deref for OwnedResult {
    type Target = PGresult;

    fn deref(&self) -> &PGresult {
        // SAFETY: we own the result, and only a callback, which needs `&mut self`, can change it.
        unsafe { self.0.as_ref() }
    }
}

impl Drop for OwnedResult {
    fn drop(&mut self) {
        if ptr::eq(self.as_ptr(), &OUT_OF_MEMORY.0) {
            return;
        }
        // SAFETY: any other result came from a `ResultBox`.
        let owner = unsafe { ResultBox::from_raw(self.0) };
        if owner.has_other_allocations() {
            drop_with_events(owner);
        }
    }
}

/// The result is freed even if a procedure throws.
#[inline(never)] // `PQclear` then needs no stack frame, which pays in the pipeline benchmarks.
fn drop_with_events(mut owner: ResultBox) {
    if !owner.events().is_empty() {
        // SAFETY: the result is live until `owner` is dropped, and nothing borrows it.
        unsafe { fire_result_destroy(owner.as_ptr()) };
    }
}

/// Passes a result to the application, which calls `PQclear`. `None` becomes NULL.
pub(super) fn into_raw_result(result: Option<OwnedResult>) -> *mut PGresult {
    result.map_or(ptr::null_mut(), |result| ManuallyDrop::new(result).as_ptr())
}

/// Runs the body of an entry point that only reads a result, or returns `if_null`.
///
/// # Safety
/// `result` is NULL or live. `body` runs no callback.
pub(super) unsafe fn read_result<T>(
    result: *const PGresult,
    if_null: T,
    body: impl FnOnce(&PGresult) -> T,
) -> T {
    // SAFETY: `result` is NULL or live, and neither another thread nor a callback changes it.
    match unsafe { result.as_ref() } {
        Some(result) => entry(|| body(result)),
        None => if_null,
    }
}

/// Like [`read_result`], for a body that can fail. Its error goes to the notice receiver, which may
/// change or free the result, so that happens only once the borrow has ended.
///
/// # Safety
/// `result` is NULL or live. `body` runs no callback.
pub(super) unsafe fn try_read_result<T, E: Display>(
    result: *const PGresult,
    body: impl FnOnce(&PGresult) -> Result<T, E>,
) -> Option<T> {
    entry(|| {
        // SAFETY: `result` is NULL or live, and the reference is last used before the callback.
        let result = unsafe { result.as_ref() }?;
        match body(result) {
            Ok(value) => Some(value),
            Err(error) => {
                raise_notice(result.notice_hooks, error);
                None
            }
        }
    })
}

/// Runs the body of an entry point that changes a result. Returns `if_refused` for NULL, and for
/// the out-of-memory result, which all threads share.
///
/// # Safety
/// `result` is NULL or live and exclusive. `body` runs no callback.
pub(super) unsafe fn change_result<T>(
    result: *mut PGresult,
    if_refused: T,
    body: impl FnOnce(ResultMut<'_>) -> T,
) -> T {
    if result.is_null() || ptr::eq(result, &OUT_OF_MEMORY.0) {
        return if_refused;
    }
    // SAFETY: `result` is live and exclusive, and no callback runs while `body` borrows it.
    entry(|| body(unsafe { &mut *result }.into()))
}

#[cfg(test)]
mod tests {
    use std::ops::DerefMut;

    use static_assertions::assert_not_impl_any;

    use super::*;

    // A copy would be freed twice, and a `&mut` would let two results swap their storage.
    assert_not_impl_any!(OwnedResult: Clone, DerefMut, AsMut<PGresult>);

    // No borrow from `deref` can last into a callback.
    const _: fn(&mut OwnedResult) -> *mut PGresult = OwnedResult::as_ptr;
    const _: fn(&mut OwnedResult, &mut Conn<'_>) = OwnedResult::fire_create;
}
