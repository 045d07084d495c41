//! The hook through which an application takes part in OAuth.

use std::ffi::{c_char, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr::{self, NonNull};
use std::sync::atomic::{AtomicPtr, Ordering};

use super::boundary::{as_char_ptr, c_str, enum_value};
use super::connect::PostgresPollingStatusType;
use super::connection::{Conn, PGconn};
use crate::auth::oauth::{Answer, Error, Prompt, Question};
use crate::client::Handle;
use crate::conninfo::Value;
use crate::sys::memory::{OutOfMemory, try_box};
use crate::sys::poll::Interest;
use crate::sys::stdio;

/// What the auth-data hook is asked for, which tells the type of its `data`.
#[repr(C)]
pub enum PGauthData {
    /// Show the user a PGpromptOAuthDevice.
    PQAUTHDATA_PROMPT_OAUTH_DEVICE,
    /// Fill in a PGoauthBearerRequest.
    PQAUTHDATA_OAUTH_BEARER_TOKEN,
    /// Fill in a PGoauthBearerRequestV2. This is asked first, and the one above if the hook
    /// returns 0.
    PQAUTHDATA_OAUTH_BEARER_TOKEN_V2,
}

/// What the user needs for the built-in device flow. It lasts until the hook returns, and
/// its strings until the flow ends.
#[repr(C)]
pub struct _PGpromptOAuthDevice {
    /// Where to go.
    pub verification_uri: *const c_char,
    /// What to enter there.
    pub user_code: *const c_char,
    /// Both in one, as for a QR code, or NULL.
    pub verification_uri_complete: *const c_char,
    /// For how many seconds the code is good.
    pub expires_in: c_int,
}

pub type PGpromptOAuthDevice = _PGpromptOAuthDevice;

/// A request for a token. A hook that handles it sets `token` or `async`.
#[repr(C)]
pub struct PGoauthBearerRequest {
    /// The URI of the issuer's discovery document.
    pub openid_configuration: *const c_char,
    /// The scopes to ask for, separated by spaces, or NULL.
    pub scope: *const c_char,
    /// Continues the application's flow without blocking. It sets `token` and returns
    /// PGRES_POLLING_OK, or returns PGRES_POLLING_FAILED, or stores a descriptor in `*altsock` and
    /// returns PGRES_POLLING_READING or PGRES_POLLING_WRITING to be called when that is ready.
    pub r#async: Option<
        unsafe extern "C-unwind" fn(
            conn: *mut PGconn,
            request: *mut PGoauthBearerRequest,
            altsock: *mut c_int,
        ) -> MaybeUninit<PostgresPollingStatusType>,
    >,
    /// If set, called once when the library is done with the request, however that came about.
    pub cleanup:
        Option<unsafe extern "C-unwind" fn(conn: *mut PGconn, request: *mut PGoauthBearerRequest)>,
    /// The bearer token, which must stay valid until `cleanup` is called.
    pub token: *mut c_char,
    /// For the application's own use.
    pub user: *mut c_void,
}

/// A request for a token, with more fields. The callbacks are given the address of `v1`, which
/// they may cast to this type.
#[repr(C)]
pub struct PGoauthBearerRequestV2 {
    pub v1: PGoauthBearerRequest,
    /// The issuer's identifier, derived from `oauth_issuer`.
    pub issuer: *const c_char,
    /// Why the flow failed, for PQerrorMessage(). It must stay valid until `cleanup` is called.
    pub error: *const c_char,
}

/// Returns a positive number if it has dealt with `data`, 0 to leave that to the library, and a
/// negative number to fail the connection. It may inspect `conn`, but not close or reset it.
pub type PQauthDataHook_type = Option<
    unsafe extern "C-unwind" fn(r#type: PGauthData, conn: *mut PGconn, data: *mut c_void) -> c_int,
>;

static HOOK: AtomicPtr<()> = AtomicPtr::new(ptr::null_mut());

/// Installs a hook for all connections. NULL restores the default. A hook should pass what it does
/// not handle to the one that it replaced.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQsetAuthDataHook(hook: PQauthDataHook_type) {
    let address = hook.map_or(ptr::null_mut(), |hook| hook as *mut ());
    HOOK.store(address, Ordering::Release);
}

/// The current hook, which is never NULL.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQgetAuthDataHook() -> PQauthDataHook_type {
    // SAFETY: `MaybeUninit<T>` is passed as a `T` is.
    let default =
        unsafe { mem::transmute::<*const (), PQauthDataHook_type>(PQdefaultAuthDataHook as _) };
    installed_hook().or(default)
}

/// The hook that handles nothing: it returns 0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQdefaultAuthDataHook(
    r#type: MaybeUninit<PGauthData>,
    conn: *mut PGconn,
    data: *mut c_void,
) -> c_int {
    _ = (r#type, conn, data);
    0
}

fn installed_hook() -> PQauthDataHook_type {
    // SAFETY: only NULL or a hook is ever stored.
    unsafe { mem::transmute::<*mut (), PQauthDataHook_type>(HOOK.load(Ordering::Acquire)) }
}

fn call_hook<T>(kind: PGauthData, conn: &mut Conn<'_>, data: &mut T) -> c_int {
    // SAFETY: `data` is of the type that `kind` announces, and no borrow of `conn` is held.
    installed_hook().map_or(0, |hook| unsafe {
        hook(kind, conn.as_ptr(), ptr::from_mut(data).cast())
    })
}

/// A request that the application is working on. It stays at one address until it is cleaned up.
pub(super) struct Flow(NonNull<FlowState>);

struct FlowState {
    request: PGoauthBearerRequestV2,
    descriptor: c_int,
}

pub(super) fn answer(conn: &mut Conn<'_>, question: Question) -> Answer {
    match question {
        Question::Token => ask_for_token(conn),
        Question::PollFlow => poll_flow(conn),
        Question::Prompt(prompt) => show(conn, &prompt),
        Question::Cleanup => {
            end_flow(conn);
            Ok(Answer::Done)
        }
    }
    .unwrap_or_else(Answer::Failed)
}

fn ask_for_token(conn: &mut Conn<'_>) -> Result<Answer, Error> {
    use PGauthData::*;
    let oauth = &conn.client().connector.oauth;
    let mut request = PGoauthBearerRequestV2 {
        v1: PGoauthBearerRequest {
            openid_configuration: as_char_ptr(oauth.discovery_uri()),
            scope: as_char_ptr(oauth.scope()),
            r#async: None,
            cleanup: None,
            token: ptr::null_mut(),
            user: ptr::null_mut(),
        },
        issuer: as_char_ptr(oauth.issuer_identifier()),
        error: ptr::null(),
    };
    let verdict = match call_hook(PQAUTHDATA_OAUTH_BEARER_TOKEN_V2, conn, &mut request) {
        0 => call_hook(PQAUTHDATA_OAUTH_BEARER_TOKEN, conn, &mut request.v1),
        verdict => verdict,
    };
    let answer = match verdict {
        0 => return Ok(Answer::Declined),
        // SAFETY: an error that the hook has set is a C string until `cleanup` is called.
        ..0 => Err(unsafe { copy_error(&request) }),
        // SAFETY: a token that the hook has set is a C string until `cleanup` is called.
        _ if !request.v1.token.is_null() => unsafe { copy_token(&request.v1) },
        _ => match begin_flow(conn, &request) {
            Ok(()) => return Ok(Answer::Accepted),
            Err(error) => Err(error.into()),
        },
    };
    clean_up(conn, &mut request);
    answer
}

fn begin_flow(conn: &mut Conn<'_>, request: &PGoauthBearerRequestV2) -> Result<(), OutOfMemory> {
    let state = try_box(FlowState {
        request: PGoauthBearerRequestV2 {
            v1: PGoauthBearerRequest { ..request.v1 },
            ..*request
        },
        descriptor: -1,
    })?;
    conn.hooks().oauth_flow = Some(Flow(Box::leak(state).into()));
    Ok(())
}

fn poll_flow(conn: &mut Conn<'_>) -> Result<Answer, Error> {
    use PostgresPollingStatusType::*;
    let Flow(state) = conn.hooks().oauth_flow.as_ref().ok_or(Error::HookFailed)?;
    let state = state.as_ptr();
    // SAFETY: the state lives until `end_flow`, and no borrow is held during the callback.
    let (status, state) = unsafe {
        let advance = (*state).request.v1.r#async.ok_or(Error::HookGaveNothing)?;
        let status = advance(
            conn.as_ptr(),
            (&raw mut (*state).request).cast(),
            &raw mut (*state).descriptor,
        );
        (enum_value(status), &*state)
    };
    let interest = match status {
        _ if status == PGRES_POLLING_READING as c_int => Interest::Read,
        _ if status == PGRES_POLLING_WRITING as c_int => Interest::Write,
        _ if status == PGRES_POLLING_OK as c_int => {
            // SAFETY: a token that the flow has set is a C string until `cleanup` is called.
            return unsafe { copy_token(&state.request.v1) }.inspect(|_| end_flow(conn));
        }
        // SAFETY: an error that the flow has set is a C string until `cleanup` is called.
        _ => return Err(unsafe { copy_error(&state.request) }),
    };
    match state.descriptor {
        ..0 => Err(Error::HookGaveNoSocket),
        descriptor => Ok(Answer::Waiting(descriptor, interest)),
    }
}

/// # Safety
/// The request's `token` is NULL or a C string.
unsafe fn copy_token(request: &PGoauthBearerRequest) -> Result<Answer, Error> {
    // SAFETY: `token` is NULL or a C string.
    let token = unsafe { c_str(request.token) }.ok_or(Error::HookGaveNoToken)?;
    Ok(Answer::Token(Value::new(token.to_bytes())?))
}

/// # Safety
/// The request's `error` is NULL or a C string.
unsafe fn copy_error(request: &PGoauthBearerRequestV2) -> Error {
    // SAFETY: `error` is NULL or a C string.
    let reason = unsafe { c_str(request.error) };
    reason.map_or(Error::HookFailed, |text| {
        Error::HookFailedBecause(text.into())
    })
}

/// Does nothing unless the application has a flow under way.
pub(super) fn end_flow(conn: &mut Conn<'_>) {
    if let Some(Flow(state)) = conn.hooks().oauth_flow.take() {
        // SAFETY: the state came from a box, and the connection has just given it up.
        let mut state = unsafe { Box::from_raw(state.as_ptr()) };
        clean_up(conn, &mut state.request);
    }
}

fn clean_up(conn: &mut Conn<'_>, request: &mut PGoauthBearerRequestV2) {
    if let Some(cleanup) = request.v1.cleanup {
        // SAFETY: the application set it for this request, and no borrow of `conn` is held.
        unsafe { cleanup(conn.as_ptr(), ptr::from_mut(request).cast()) };
    }
}

fn show(conn: &mut Conn<'_>, prompt: &Prompt) -> Result<Answer, Error> {
    let mut data = PGpromptOAuthDevice {
        verification_uri: prompt.uri.as_ptr(),
        user_code: prompt.user_code.as_ptr(),
        verification_uri_complete: as_char_ptr(prompt.uri_with_code.as_deref()),
        expires_in: prompt.seconds_valid,
    };
    match call_hook(PGauthData::PQAUTHDATA_PROMPT_OAUTH_DEVICE, conn, &mut data) {
        ..0 => return Err(Error::PromptFailed),
        0 => stdio::warn(&prompt.line()?),
        1.. => {}
    }
    Ok(Answer::Done)
}
