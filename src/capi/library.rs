//! Facts about the library itself.

#![expect(dead_code, reason = "the feature tests are only for the header")]

use std::ffi::{c_int, c_void};

use crate::sys::thread_lock;

/// Feature test: pipeline mode.
pub const LIBPQ_HAS_PIPELINING: c_int = 1;
/// Feature test: PQsetTraceFlags().
pub const LIBPQ_HAS_TRACE_FLAGS: c_int = 1;
/// Feature test: PQsslAttribute(NULL, "library").
pub const LIBPQ_HAS_SSL_LIBRARY_DETECTION: c_int = 1;
/// Feature test: PQcancelCreate() and its family.
pub const LIBPQ_HAS_ASYNC_CANCEL: c_int = 1;
/// Feature test: PQchangePassword().
pub const LIBPQ_HAS_CHANGE_PASSWORD: c_int = 1;
/// Feature test: PQsetChunkedRowsMode().
pub const LIBPQ_HAS_CHUNK_MODE: c_int = 1;
/// Feature test: PQclosePrepared() and PQclosePortal().
pub const LIBPQ_HAS_CLOSE_PREPARED: c_int = 1;
/// Feature test: PQsendPipelineSync().
pub const LIBPQ_HAS_SEND_PIPELINE_SYNC: c_int = 1;
/// Feature test: PQsocketPoll().
pub const LIBPQ_HAS_SOCKET_POLL: c_int = 1;
/// Feature test: PQfullProtocolVersion().
pub const LIBPQ_HAS_FULL_PROTOCOL_VERSION: c_int = 1;
/// Feature test: the OAuth hooks.
pub const LIBPQ_HAS_PROMPT_OAUTH_DEVICE: c_int = 1;
/// Feature test: PQgetThreadLock().
pub const LIBPQ_HAS_GET_THREAD_LOCK: c_int = 1;
/// Feature test: PQAUTHDATA_OAUTH_BEARER_TOKEN_V2.
pub const LIBPQ_HAS_OAUTH_BEARER_TOKEN_V2: c_int = 1;

/// The libpq release that this library matches: major * 10000 + minor.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQlibVersion() -> c_int {
    19_00_00
}

/// Always 1: different threads may use different connections at once.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQisthreadsafe() -> c_int {
    1
}

/// Takes a lock if `acquire` is nonzero, and releases it otherwise.
pub type pgthreadlock_t = Option<unsafe extern "C-unwind" fn(acquire: c_int)>;

/// Sets the lock that is held during GSSAPI authentication and while libcurl is initialised, for
/// an application that uses those libraries too. NULL restores the default, which is a mutex.
/// Returns the previous handler.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQregisterThreadLock(newhandler: pgthreadlock_t) -> pgthreadlock_t {
    // SAFETY: the application keeps the handler callable for as long as it is installed.
    Some(unsafe { thread_lock::replace(newhandler) })
}

/// The current handler of that lock, which is never NULL.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQgetThreadLock() -> pgthreadlock_t {
    Some(thread_lock::current())
}

/// Frees memory that the library allocated for the caller. The same as free().
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfreemem(ptr: *mut c_void) {
    // SAFETY: `ptr` is NULL or a block that this library got from malloc, and is not used again.
    unsafe { libc::free(ptr) }
}

/// The loader runs this at `dlclose`, and at exit.
#[used]
#[unsafe(link_section = ".fini_array")]
static ON_UNLOAD: extern "C" fn() = {
    extern "C" fn end_the_log() {
        crate::log::write_the_rest();
    }
    end_the_log
};
