//! Pipeline mode.

use std::ffi::c_int;

use super::connection::{PGconn, on_link, read_link};
use crate::session::Pipeline;

/// Whether a connection is in pipeline mode.
#[repr(C)]
pub enum PGpipelineStatus {
    PQ_PIPELINE_OFF,
    PQ_PIPELINE_ON,
    /// A command has failed, and the server skips the rest up to the next sync point.
    PQ_PIPELINE_ABORTED,
}

/// Allows commands to be sent without waiting for earlier results. Returns 0 if one is running.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQenterPipelineMode(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.enter_pipeline().is_ok().into()) }
}

/// Leaves pipeline mode. Returns 0 while there are results to collect.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQexitPipelineMode(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.exit_pipeline().is_ok().into()) }
}

/// The state of the pipeline, as of the last result that was parsed.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQpipelineStatus(conn: *const PGconn) -> PGpipelineStatus {
    // SAFETY: `conn` is NULL or live.
    match unsafe { read_link(conn, Pipeline::Off, |link| link.pipeline()) } {
        Pipeline::Off => PGpipelineStatus::PQ_PIPELINE_OFF,
        Pipeline::On => PGpipelineStatus::PQ_PIPELINE_ON,
        Pipeline::Aborted => PGpipelineStatus::PQ_PIPELINE_ABORTED,
    }
}

/// Adds a sync point, which ends an implicit transaction and any abort, and flushes.
/// Its result is PGRES_PIPELINE_SYNC. Returns 0 on failure, and then no result will come.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQpipelineSync(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.send_sync(true).is_ok().into()) }
}

/// PQpipelineSync() without the flush, and so without a system call. Follow a batch with PQflush().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendPipelineSync(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.send_sync(false).is_ok().into()) }
}

/// Asks the server to send the results so far, without a sync point. The request has no result of
/// its own, and waits in the buffer like any other.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsendFlushRequest(conn: *mut PGconn) -> c_int {
    // SAFETY: `conn` is NULL or live and exclusive.
    unsafe { on_link(conn, 0, |link| link.send_flush_request().is_ok().into()) }
}
