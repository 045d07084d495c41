//! The event system, which has a header of its own.

use std::ffi::{c_char, c_int, c_void};
use std::{mem, ptr};

use super::boundary::{c_str, entry};
use super::connection::{Conn, PGconn, on_conn};
use super::published::{PGresult, announce, change_result, on_result};
use crate::result::{EventProc, EventSlot};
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

/// A result has been made. A procedure that returns 0 hears no more of it.
#[repr(C)]
pub struct PGEventResultCreate {
    pub conn: *mut PGconn,
    pub result: *mut PGresult,
}

/// A result has been copied. A procedure that returns 0 hears no more of the copy.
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
    // SAFETY: the contract.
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
    // SAFETY: the contract.
    unsafe {
        on_conn(conn, 0, |conn| {
            conn.hooks(|hooks| set_data(&mut hooks.events, proc, data))
        })
    }
}

/// What PQsetInstanceData() stored for `proc`, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQinstanceData(
    conn: *const PGconn,
    proc: PGEventProc,
) -> *mut c_void {
    // SAFETY: the contract.
    unsafe {
        on_conn(conn, ptr::null_mut(), |conn| {
            conn.hooks(|hooks| data(&hooks.events, proc))
        })
    }
}

/// Stores `data` with the result, for `proc`. Returns 0 if that is not registered.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQresultSetInstanceData(
    result: *mut PGresult,
    proc: PGEventProc,
    data: *mut c_void,
) -> c_int {
    // SAFETY: the contract.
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
    // SAFETY: the contract.
    unsafe {
        on_result(result, ptr::null_mut(), |result| {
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
    // SAFETY: the contract.
    entry(|| !res.is_null() && unsafe { announce(conn, res) }).into()
}

/// Calls an event procedure, and says whether it succeeded.
pub(super) fn fire<Info>(slot: EventSlot, id: PGEventId, info: &mut Info) -> bool {
    // SAFETY: the application registered the procedure to be called like this.
    unsafe { (slot.procedure)(id as c_int, ptr::from_mut(info).cast(), slot.pass_through) != 0 }
}

pub(super) fn announce_reset(conn: Conn) {
    let mut event = PGEventConnReset {
        conn: conn.as_ptr(),
    };
    fire_all(conn, PGEventId::PGEVT_CONNRESET, &mut event);
}

pub(super) fn announce_finish(conn: Conn) {
    let mut event = PGEventConnDestroy {
        conn: conn.as_ptr(),
    };
    fire_all(conn, PGEventId::PGEVT_CONNDESTROY, &mut event);
}

fn fire_all<Info>(conn: Conn, id: PGEventId, info: &mut Info) {
    for slot in (0..).map_while(|index| conn.hooks(|hooks| hooks.events.get(index).copied())) {
        fire(slot, id, info);
    }
}

fn register(conn: Conn, slot: EventSlot) -> bool {
    let is_same = |other: &EventSlot| ptr::fn_addr_eq(other.procedure, slot.procedure);
    let is_added = conn
        .hooks(|hooks| !hooks.events.iter().any(is_same) && hooks.events.try_push(slot).is_ok());
    if !is_added {
        return false;
    }
    let mut event = PGEventRegister {
        conn: conn.as_ptr(),
    };
    let has_accepted = fire(slot, PGEventId::PGEVT_REGISTER, &mut event);
    if !has_accepted {
        conn.hooks(|hooks| hooks.events.retain(|other| !is_same(other)));
    }
    has_accepted
}

fn stored_form(proc: PGEventProc) -> Option<EventProc> {
    // SAFETY: the types differ only in an enum that C passes as an int.
    unsafe { mem::transmute::<PGEventProc, Option<EventProc>>(proc) }
}

fn belongs_to(slot: &EventSlot, proc: PGEventProc) -> bool {
    stored_form(proc).is_some_and(|procedure| ptr::fn_addr_eq(slot.procedure, procedure))
}

fn data(slots: &[EventSlot], proc: PGEventProc) -> *mut c_void {
    let slot = slots.iter().find(|slot| belongs_to(slot, proc));
    slot.map_or(ptr::null_mut(), |slot| slot.data)
}

fn set_data(slots: &mut [EventSlot], proc: PGEventProc, data: *mut c_void) -> c_int {
    let slot = slots.iter_mut().find(|slot| belongs_to(slot, proc));
    slot.map(|slot| slot.data = data).is_some().into()
}
