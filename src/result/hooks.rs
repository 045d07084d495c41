//! The application's callbacks, as data that a result carries. Only `capi` calls them.

use std::ffi::{c_char, c_int, c_void};
use std::ptr;

use super::QueryResult;

#[derive(Clone, Copy)]
pub struct Hook<F> {
    pub function: Option<F>,
    pub argument: *mut c_void,
}

impl<F: Copy> Hook<F> {
    const NONE: Self = Self {
        function: None,
        argument: ptr::null_mut(),
    };

    /// Installs `function` if there is one, and returns the old one.
    pub fn replace(&mut self, function: Option<F>, argument: *mut c_void) -> Option<F> {
        let old = self.function;
        if function.is_some() {
            *self = Self { function, argument };
        }
        old
    }
}

#[derive(Clone, Copy)]
pub struct NoticeHooks {
    pub receiver: Hook<unsafe extern "C-unwind" fn(*mut c_void, *const QueryResult)>,
    pub processor: Hook<unsafe extern "C-unwind" fn(*mut c_void, *const c_char)>,
}

impl NoticeHooks {
    pub const NONE: Self = Self {
        receiver: Hook::NONE,
        processor: Hook::NONE,
    };
}

pub type EventProc = unsafe extern "C-unwind" fn(c_int, *mut c_void, *mut c_void) -> c_int;

/// An event procedure's place in one connection or result.
#[derive(Clone, Copy)]
pub struct EventSlot {
    pub procedure: EventProc,
    pub pass_through: *mut c_void,
    pub data: *mut c_void,
    /// Whether the procedure accepted the result, and so must hear of its end.
    pub has_accepted: bool,
}

impl EventSlot {
    pub fn new(procedure: EventProc, pass_through: *mut c_void) -> Self {
        Self {
            procedure,
            pass_through,
            data: ptr::null_mut(),
            has_accepted: false,
        }
    }
}
