//! Bounds the wait for a ticket. Kerberos waits about half a minute for a silent KDC, and cannot be
//! interrupted or given a timeout. So the request is made on a thread, which can be left behind.

use std::ffi::CStr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::HandshakeError;
use crate::sys::dynamic::stay_loaded;
use crate::sys::gss::{Buffer, Context, Credentials, Failure, Gssapi};
use crate::sys::memory::{Arc, try_share};
use crate::sys::thread::{self, Job};

type Outcome = Result<Option<Buffer>, Failure>;

struct Request(Mutex<State>);

struct State {
    context: Context,
    /// The caller's, because a program can choose a credential cache for each thread.
    credentials: Credentials,
    outcome: Option<Outcome>,
}

/// If the time runs out, `context` is of no more use.
pub(super) fn first_step_within(
    context: &mut Context,
    limit: Duration,
) -> Result<Outcome, HandshakeError> {
    let Some(credentials) = Gssapi::load()?.credentials() else {
        return Ok(context.step(&[]));
    };
    let request = try_share(Request(Mutex::new(State {
        context: context.take(),
        credentials,
        outcome: None,
    })))?;
    stay_loaded();
    if thread::run_within(request.clone(), limit) == Ok(false) {
        return Err(HandshakeError::SilentKdc);
    }
    let mut state = request.state();
    *context = state.context.take();
    // A process that may not start a thread still gets its encryption.
    Ok(state.outcome.take().unwrap_or_else(|| context.step(&[])))
}

impl Request {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Job for Request {
    const THREAD_NAME: &CStr = c"oxipq-kerberos";
    /// Kerberos looks up names, which takes a large stack.
    const STACK_SIZE: usize = 2 * 1024 * 1024;

    fn run(request: Arc<Self>) {
        let state = &mut *request.state();
        state.outcome = Some(state.context.step_as(Some(&state.credentials), &[]));
    }
}
