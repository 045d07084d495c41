//! The event system, which has a header of its own.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use super::boundary::{c_str, entry};
use super::connection::{Conn, PGconn, on_conn, read_conn};
use super::result::{OwnedResult, PGresult, change_result, read_result};
use crate::result::{EventProc, EventSlot, ResultMut};
use crate::sys::memory::TryGrow;

/// Says which of the PGEvent structs an event procedure's `evtInfo` points to.
#[derive(Clone, Copy)]
#[repr(C)]
pub enum PGEventId {
    PGEVT_REGISTER,
    PGEVT_CONNRESET,
    PGEVT_CONNDESTROY,
    PGEVT_RESULTCREATE,
    PGEVT_RESULTCOPY,
    PGEVT_RESULTDESTROY,
}

/// The procedure is being registered. Returning 0 cancels that.
#[repr(C)]
pub struct PGEventRegister {
    pub conn: *mut PGconn,
}

/// The connection has been reset successfully.
#[repr(C)]
pub struct PGEventConnReset {
    pub conn: *mut PGconn,
}

/// The connection is about to be freed.
#[repr(C)]
pub struct PGEventConnDestroy {
    pub conn: *mut PGconn,
}

/// A result has been made. A procedure that returns 0 gets no further events for it.
#[repr(C)]
pub struct PGEventResultCreate {
    pub conn: *mut PGconn,
    pub result: *mut PGresult,
}

/// A result has been copied. A procedure that returns 0 gets no further events for the copy.
#[repr(C)]
pub struct PGEventResultCopy {
    pub src: *const PGresult,
    pub dest: *mut PGresult,
}

/// A result is about to be freed.
#[repr(C)]
pub struct PGEventResultDestroy {
    pub result: *mut PGresult,
}

/// An event procedure. It returns nonzero for success.
pub type PGEventProc = Option<
    unsafe extern "C-unwind" fn(
        evtId: PGEventId,
        evtInfo: *mut c_void,
        passThrough: *mut c_void,
    ) -> c_int,
>;

/// Registers `proc` for the connection and its future results. Returns 0 if it is registered
/// already, if `name` is empty, or if it refuses PGEVT_REGISTER.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQregisterEventProc(
    conn: *mut PGconn,
    proc: PGEventProc,
    name: *const c_char,
    passThrough: *mut c_void,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive, `name` is NULL or a C string, and the
    // application keeps `proc` callable with `passThrough` while the connection or a result exists.
    unsafe {
        let is_named = c_str(name).is_some_and(|name| !name.is_empty());
        let Some(procedure) = stored_form(proc).filter(|_| is_named) else {
            return 0;
        };
        on_conn(conn, false, |conn| {
            register(conn, EventSlot::new(procedure, passThrough))
        })
        .into()
    }
}

/// Stores `data` with the connection, for `proc`. Returns 0 if that is not registered.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetInstanceData(
    conn: *mut PGconn,
    proc: PGEventProc,
    data: *mut c_void,
) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive. `data` is only stored.
    unsafe {
        on_conn(conn, 0, |conn| {
            set_data(&mut conn.hooks().events, proc, data)
        })
    }
}

/// What PQsetInstanceData() stored for `proc`, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQinstanceData(
    conn: *const PGconn,
    proc: PGEventProc,
) -> *mut c_void {
    // SAFETY: `conn` is NULL or live.
    unsafe { read_conn(conn, ptr::null_mut(), |conn| data(&conn.hooks.events, proc)) }
}

/// Stores `data` with the result, for `proc`. Returns 0 if that is not registered.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultSetInstanceData(
    result: *mut PGresult,
    proc: PGEventProc,
    data: *mut c_void,
) -> c_int {
    // SAFETY: `result` is NULL or live and exclusive. `data` is only stored.
    unsafe {
        change_result(result, 0, |result| {
            set_data(result.events_mut(), proc, data)
        })
    }
}

/// What PQresultSetInstanceData() stored for `proc`, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultInstanceData(
    result: *const PGresult,
    proc: PGEventProc,
) -> *mut c_void {
    // SAFETY: `result` is NULL or live.
    unsafe {
        read_result(result, ptr::null_mut(), |result| {
            data(result.events(), proc)
        })
    }
}

/// Sends PGEVT_RESULTCREATE for a result from PQmakeEmptyPGresult(), to each procedure that has
/// not accepted it yet. Returns 0 if one refuses.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfireResultCreateEvents(
    conn: *mut PGconn,
    res: *mut PGresult,
) -> c_int {
    // SAFETY: `res` is live and exclusive if it is not NULL, and `conn` is NULL or live.
    entry(|| !res.is_null() && unsafe { fire_result_create(conn, res) }).into()
}

/// Calls an event procedure, and says whether it succeeded.
///
/// # Safety
/// `info` is the struct for `id`. What it points to is live, and is not borrowed.
unsafe fn fire<Info>(slot: EventSlot, id: PGEventId, info: &mut Info) -> bool {
    let info = ptr::from_mut(info).cast();
    // SAFETY: a slot's procedure expects its pass-through pointer, and `info` is right for `id`.
    unsafe { slot.procedure()(id as c_int, info, slot.pass_through()) != 0 }
}

fn register(conn: &mut Conn<'_>, slot: EventSlot) -> bool {
    let is_same = |other: &EventSlot| ptr::fn_addr_eq(other.procedure(), slot.procedure());
    let events = &mut conn.hooks().events;
    if events.iter().any(is_same) || events.try_push(slot).is_err() {
        return false;
    }
    let mut event = PGEventRegister {
        conn: conn.as_ptr(),
    };
    // SAFETY: the struct matches the id, and nothing borrows the connection while we hold `conn`.
    let has_accepted = unsafe { fire(slot, PGEventId::PGEVT_REGISTER, &mut event) };
    if !has_accepted {
        conn.hooks().events.retain(|other| !is_same(other));
    }
    has_accepted
}

pub(super) fn fire_conn_reset(conn: &mut Conn<'_>) {
    let mut event = PGEventConnReset {
        conn: conn.as_ptr(),
    };
    for slot in slots_of(conn) {
        // SAFETY: the struct matches the id, and `slots_of` holds no borrow between slots.
        unsafe { fire(slot, PGEventId::PGEVT_CONNRESET, &mut event) };
    }
}

pub(super) fn fire_conn_destroy(conn: &mut Conn<'_>) {
    let mut event = PGEventConnDestroy {
        conn: conn.as_ptr(),
    };
    for slot in slots_of(conn) {
        // SAFETY: the struct matches the id, and `slots_of` holds no borrow between slots.
        unsafe { fire(slot, PGEventId::PGEVT_CONNDESTROY, &mut event) };
    }
}

/// Looks each slot up afresh, because a procedure may register another.
fn slots_of(conn: &mut Conn<'_>) -> impl Iterator<Item = EventSlot> {
    (0..).map_while(|index| conn.hooks().events.get(index).copied())
}

/// Calls each procedure that has not accepted `result` yet. Says whether all have now.
///
/// # Safety
/// `result` is live and exclusive, `conn` is NULL or live, and neither is borrowed.
pub(super) unsafe fn fire_result_create(conn: *mut PGconn, result: *mut PGresult) -> bool {
    let mut event = PGEventResultCreate { conn, result };
    // SAFETY: the struct matches the id, `result` is live and exclusive, and nothing is borrowed.
    unsafe {
        record_acceptance(result, |_, slot| {
            slot.has_accepted || fire(slot, PGEventId::PGEVT_RESULTCREATE, &mut event)
        })
    }
}

/// Calls each procedure of the copy that has accepted its source.
///
/// # Safety
/// `src` is live, and is not borrowed.
pub(super) unsafe fn fire_result_copy(src: *const PGresult, copy: &mut OwnedResult) {
    let dest = copy.as_ptr();
    let mut event = PGEventResultCopy { src, dest };
    // SAFETY: the struct matches the id, both results are live, and no borrow lasts into `fire`.
    unsafe {
        record_acceptance(dest, |index, slot| {
            slot_at(src, index).is_some_and(|source| source.has_accepted)
                && fire(slot, PGEventId::PGEVT_RESULTCOPY, &mut event)
        })
    };
}

/// Calls each procedure that has accepted `result`.
///
/// # Safety
/// `result` is live and exclusive, and is not borrowed.
pub(super) unsafe fn fire_result_destroy(result: *mut PGresult) {
    let mut event = PGEventResultDestroy { result };
    // SAFETY: the struct matches the id, and `result` is live, exclusive and not borrowed.
    unsafe {
        record_acceptance(result, |_, slot| {
            slot.has_accepted && fire(slot, PGEventId::PGEVT_RESULTDESTROY, &mut event)
        })
    };
}

/// Records whether each of the result's procedures `accepts` it. Says whether all did.
///
/// # Safety
/// `result` is live and exclusive, and is not borrowed.
unsafe fn record_acceptance(
    result: *mut PGresult,
    mut accepts: impl FnMut(usize, EventSlot) -> bool,
) -> bool {
    let mut all_did = true;
    // SAFETY: `result` is live.
    let slots = (0..).map_while(|index| unsafe { slot_at(result, index) });
    for (index, slot) in slots.enumerate() {
        let has_accepted = accepts(index, slot);
        let record = |result: ResultMut<'_>| {
            if let Some(slot) = result.events_mut().get_mut(index) {
                slot.has_accepted = has_accepted;
            }
        };
        // SAFETY: `result` is live and exclusive, and `record` runs no callback.
        unsafe { change_result(result, (), record) };
        all_did &= has_accepted;
    }
    all_did
}

/// # Safety
/// `result` is live.
unsafe fn slot_at(result: *const PGresult, index: usize) -> Option<EventSlot> {
    // SAFETY: `result` is live, and the borrow ends with this call.
    unsafe { &*result }.events().get(index).copied()
}

/// `result/` cannot name `PGEventId`, so it stores a procedure as one that takes an `int`.
fn stored_form(proc: PGEventProc) -> Option<EventProc> {
    // SAFETY: the types differ only in an enum that C passes as an int.
    unsafe { mem::transmute::<PGEventProc, Option<EventProc>>(proc) }
}

fn belongs_to(slot: &EventSlot, proc: PGEventProc) -> bool {
    stored_form(proc).is_some_and(|procedure| ptr::fn_addr_eq(slot.procedure(), procedure))
}

fn data(slots: &[EventSlot], proc: PGEventProc) -> *mut c_void {
    let slot = slots.iter().find(|slot| belongs_to(slot, proc));
    slot.map_or(ptr::null_mut(), |slot| slot.data)
}

fn set_data(slots: &mut [EventSlot], proc: PGEventProc, data: *mut c_void) -> c_int {
    let slot = slots.iter_mut().find(|slot| belongs_to(slot, proc));
    slot.map(|slot| slot.data = data).is_some().into()
}
