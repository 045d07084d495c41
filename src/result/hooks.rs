//! The application's callbacks, as data that a result carries. Only `capi` calls them.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::QueryResult;

/// A callback and its first argument. The fields are private, so that safe code cannot pair a
/// function with an argument that was not meant for it.
#[derive(Clone, Copy)]
pub(crate) struct Hook<F> {
    function: Option<F>,
    argument: *mut c_void,
}

impl<F: Copy> Hook<F> {
    const NONE: Self = Self {
        function: None,
        argument: ptr::null_mut(),
    };

    /// # Safety
    /// `function` may be called with `argument` for as long as any copy of the hook exists.
    pub(crate) const unsafe fn new(function: Option<F>, argument: *mut c_void) -> Self {
        Self { function, argument }
    }

    pub(crate) fn function_and_argument(self) -> Option<(F, *mut c_void)> {
        Some((self.function?, self.argument))
    }

    /// Installs `new` unless its function is NULL, and returns the old function.
    pub(crate) fn replace(&mut self, new: Self) -> Option<F> {
        let old = self.function;
        if new.function.is_some() {
            *self = new;
        }
        old
    }
}

#[derive(Clone, Copy)]
pub(crate) struct NoticeHooks {
    pub(crate) receiver: Hook<unsafe extern "C-unwind" fn(*mut c_void, *const QueryResult)>,
    pub(crate) processor: Hook<unsafe extern "C-unwind" fn(*mut c_void, *const c_char)>,
}

impl NoticeHooks {
    pub(super) const NONE: Self = Self {
        receiver: Hook::NONE,
        processor: Hook::NONE,
    };
}

pub(crate) type EventProc = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void) -> c_int;

/// An event procedure as it is registered with one connection or result.
#[derive(Clone, Copy)]
pub(crate) struct EventSlot {
    procedure: EventProc,
    pass_through: *mut c_void,
    /// The application's instance data, which the library only stores.
    pub(crate) data: *mut c_void,
    /// Whether the procedure accepted the result, and so must be told when it is destroyed.
    pub(crate) has_accepted: bool,
}

impl EventSlot {
    /// # Safety
    /// `procedure` may be called with `pass_through` for as long as any copy of the slot exists.
    pub(crate) unsafe fn new(procedure: EventProc, pass_through: *mut c_void) -> Self {
        Self {
            procedure,
            pass_through,
            data: ptr::null_mut(),
            has_accepted: false,
        }
    }

    /// The same procedure, for a result that it has not seen yet.
    pub(super) fn for_new_result(&self) -> Self {
        Self {
            data: ptr::null_mut(),
            has_accepted: false,
            ..*self
        }
    }

    pub(crate) fn procedure(&self) -> EventProc {
        self.procedure
    }

    pub(crate) fn pass_through(&self) -> *mut c_void {
        self.pass_through
    }
}
