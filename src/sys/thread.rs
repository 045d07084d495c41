//! Starts the library's helper threads. `std::thread` would abort if memory ran out.

use std::ffi::{CStr, c_int, c_void};
use std::mem::{self, MaybeUninit};
use std::ptr;
use std::time::{Duration, SystemTime};

use super::cancellation;
use super::errno::Errno;
use super::memory::Arc;

/// Work for a helper thread. Call `stay_loaded` first, since the thread may outlive `dlclose`.
pub(crate) trait Job: Send + Sync + Sized + 'static {
    /// Linux keeps 15 bytes of it.
    const THREAD_NAME: &CStr;
    const STACK_SIZE: usize;

    fn run(job: Arc<Self>);
}

/// Runs `job` on a detached thread that has all signals blocked.
pub(crate) fn start<J: Job>(job: Arc<J>) -> Result<(), Errno> {
    start_as(libc::PTHREAD_CREATE_DETACHED, job).map(drop)
}

/// Like [`start`], but waits up to `limit`, and says whether the thread has ended by then.
pub(crate) fn run_within<J: Job>(job: Arc<J>, limit: Duration) -> Result<bool, Errno> {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    let end = now.saturating_add(limit);
    let end = libc::timespec {
        tv_sec: end.as_secs() as _,
        tv_nsec: end.subsec_nanos().into(),
    };
    let thread = start_as(libc::PTHREAD_CREATE_JOINABLE, job)?;
    // SAFETY: the thread is joinable, and is either joined or detached, once.
    Ok(cancellation::postponed(|| unsafe {
        let has_ended = libc::pthread_timedjoin_np(thread, ptr::null_mut(), &end) == 0;
        if !has_ended {
            libc::pthread_detach(thread);
        }
        has_ended
    }))
}

fn start_as<J: Job>(detach_state: c_int, job: Arc<J>) -> Result<libc::pthread_t, Errno> {
    extern "C" fn run<J: Job>(job: *mut c_void) -> *mut c_void {
        _ = rustix::thread::set_name(J::THREAD_NAME);
        // SAFETY: `start` made the pointer with `into_raw`, for this thread alone.
        J::run(unsafe { Arc::from_raw(job.cast_const().cast()) });
        ptr::null_mut()
    }

    let job = Arc::into_raw(job);
    // SAFETY: the thread gets a reference of its own to the job.
    let spawned = unsafe { spawn(run::<J>, job.cast_mut().cast(), J::STACK_SIZE, detach_state) };
    if spawned.is_err() {
        // SAFETY: the pointer came from `into_raw`, and no thread was started to take it.
        drop(unsafe { Arc::from_raw(job) });
    }
    spawned
}

type Routine = extern "C" fn(*mut c_void) -> *mut c_void;

/// Runs `routine(argument)` on a thread that has all signals blocked.
///
/// # Safety
/// `routine` may use `argument` on another thread, for as long as it runs.
unsafe fn spawn(
    routine: Routine,
    argument: *mut c_void,
    stack_size: usize,
    detach_state: c_int,
) -> Result<libc::pthread_t, Errno> {
    let mut thread = MaybeUninit::uninit();
    let mut create = |stack_size: Option<usize>| {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: `attributes` is initialised before its other uses, and `thread` is writable.
        unsafe {
            libc::pthread_attr_init(attributes);
            libc::pthread_attr_setdetachstate(attributes, detach_state);
            if let Some(size) = stack_size {
                libc::pthread_attr_setstacksize(attributes, size);
            }
            let code = libc::pthread_create(thread.as_mut_ptr(), attributes, routine, argument);
            libc::pthread_attr_destroy(attributes);
            code
        }
    };
    let code = with_signals_blocked(|| match create(Some(stack_size)) {
        // The program's thread-local variables do not fit. They do in a stack of the default size.
        libc::EINVAL => create(None),
        code => code,
    });
    match code {
        // SAFETY: `pthread_create` has written it.
        0 => Ok(unsafe { thread.assume_init() }),
        code => Err(Errno(code)),
    }
}

/// A thread that `work` starts inherits the mask, so the application's handlers never run on it.
fn with_signals_blocked<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: all zeroes is a signal set, and each call gets pointers to whole sets.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let outcome = work();
    // SAFETY: `before` is a whole set, and the pointer for the old mask may be NULL.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    outcome
}
