//! An HTTP client on libcurl that never blocks. Its caller waits on one descriptor.

mod api;
mod transfer;

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_int, c_long, c_void};
use std::os::fd::{AsRawFd, RawFd};
use std::time::{Duration, Instant};

use zeroize::Zeroizing;

use super::cancellation;
use super::dynamic::{LoadError, lossy};
use super::errno::Errno;
use super::events::{Epoll, Timer};
use super::memory::{OutOfMemory, TryGrow, try_box, try_to_vec};
use super::poll::Interest;
use super::stdio::SignalHeld;
use api::Curl;
use transfer::Transfer;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{}", lossy(.0.to_bytes()))]
    Curl(&'static CStr),
    /// The description of libcurl's error code, and the text in its error buffer.
    #[error("{} (libcurl: {})", lossy(.0.to_bytes()), lossy(.1))]
    Detailed(&'static CStr, Vec<u8>),
    #[error("response is too large")]
    TooLarge,
    #[error("could not watch libcurl's sockets: {0}")]
    Watch(#[from] Errno),
    #[error(transparent)]
    Load(#[from] LoadError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

pub(crate) struct Settings {
    pub(crate) max_response_len: usize,
    pub(crate) allows_plain_http: bool,
    /// Replaces the system's roots.
    pub(crate) ca_file: Option<CString>,
    /// Shows all traffic on stderr, secrets included.
    pub(crate) traces: bool,
}

/// Redirections are not followed.
pub(crate) struct Request<'a> {
    pub(crate) url: &'a CStr,
    /// With a form, the request is a POST.
    pub(crate) form: Option<&'a [u8]>,
    /// A user and a password, for Basic authentication.
    pub(crate) login: Option<(&'a CStr, &'a CStr)>,
}

pub(crate) struct Response {
    pub(crate) status: c_long,
    pub(crate) content_type: Option<Vec<u8>>,
    pub(crate) body: Zeroizing<Vec<u8>>,
}

/// Makes one request at a time. Its descriptor is readable when it is time to call it again.
pub(crate) struct Http {
    curl: &'static Curl,
    settings: Settings,
    multi: *mut c_void,
    transfer: Option<Transfer>,
    /// An owned box. It is a raw pointer because libcurl holds a pointer to it.
    sockets: *mut Sockets,
}

/// What libcurl has asked to have watched.
struct Sockets {
    /// Also watches `timer`.
    epoll: Epoll,
    timer: Timer,
    watched: RefCell<Vec<(RawFd, Interest)>>,
    failure: Cell<Option<Error>>,
}

impl Sockets {
    fn unwatch(&self, socket: RawFd) {
        // This fails only for a socket that is not being watched.
        self.epoll.forget(socket).ok();
    }
}

impl Http {
    pub(crate) fn new(settings: Settings) -> Result<Self, Error> {
        without_cancel_or_sigpipe(|| {
            let curl = Curl::initialised()?;
            let (epoll, timer) = (Epoll::new()?, Timer::new()?);
            epoll.watch(timer.as_raw_fd(), Interest::Read)?;
            let http = Self {
                curl,
                settings,
                transfer: None,
                sockets: Box::into_raw(try_box(Sockets {
                    epoll,
                    timer,
                    watched: RefCell::default(),
                    failure: Cell::default(),
                })?),
                // SAFETY: the library is initialised.
                multi: unsafe { (curl.curl_multi_init)() },
            };
            if http.multi.is_null() {
                return Err(OutOfMemory.into());
            }
            let set = curl.curl_multi_setopt;
            // SAFETY: each value is of its option's type, and outlives the handle.
            unsafe {
                curl.check_multi(set(http.multi, api::MULTI_SOCKET_DATA, http.sockets))?;
                curl.check_multi(set(
                    http.multi,
                    api::MULTI_SOCKET_FUNCTION,
                    on_socket as *const (),
                ))?;
            }
            Ok(http)
        })
    }

    /// Replaces any request in progress. Nothing happens until [`Self::poll`].
    pub(crate) fn begin(&mut self, request: &Request<'_>) -> Result<(), Error> {
        without_cancel_or_sigpipe(|| {
            self.end_transfer();
            for &(socket, interest) in self.sockets().watched.borrow().iter() {
                self.sockets().unwatch(socket);
                self.sockets().epoll.watch(socket, interest)?;
            }
            let transfer = Transfer::new(self.curl, request, &self.settings)?;
            // SAFETY: both handles are live, and the transfer is removed before it is dropped.
            let added = unsafe { (self.curl.curl_multi_add_handle)(self.multi, transfer.handle()) };
            self.curl.check_multi(added)?;
            self.transfer = Some(transfer);
            Ok(())
        })
    }

    /// Does what can be done at once, and gives the response when it is complete.
    pub(crate) fn poll(&mut self) -> Result<Option<Response>, Error> {
        without_cancel_or_sigpipe(|| {
            self.drive_sockets()?;
            // SAFETY: the handle is live. The message is read before the next call on it.
            let ended = unsafe { (self.curl.curl_multi_info_read)(self.multi, &mut 0).as_ref() };
            let (Some(ended), Some(transfer)) = (ended, &self.transfer) else {
                self.sockets().timer.set(self.next_timeout()?)?;
                return Ok(None);
            };
            let response = transfer.response(ended.outcome);
            self.end_transfer();
            response.map(Some)
        })
    }

    /// Between requests: makes the descriptor readable at `time`, and not before.
    ///
    /// libcurl may still want sockets watched, such as one that it is shutting down. Nobody serves
    /// those until the next request, so they would keep the descriptor readable.
    pub(crate) fn sleep_until(&self, time: Instant) -> Result<(), Error> {
        let sockets = self.sockets();
        for &(socket, _) in sockets.watched.borrow().iter() {
            sockets.unwatch(socket);
        }
        Ok(sockets.timer.set(Some(time))?)
    }

    fn sockets(&self) -> &Sockets {
        // SAFETY: only `drop` frees the box, and nothing makes a `&mut` to it.
        unsafe { &*self.sockets }
    }

    /// Lets libcurl try every socket. There are too few to be worth asking which are ready.
    fn drive_sockets(&self) -> Result<(), Error> {
        // The list is copied, because libcurl changes it through `on_socket`.
        let watched = try_to_vec(&self.sockets().watched.borrow())?;
        let sockets = watched.iter().map(|&(socket, _)| socket);
        for socket in sockets.chain([api::NO_SOCKET]) {
            // SAFETY: the handle is live, and libcurl ignores a socket that it has closed.
            let code =
                unsafe { (self.curl.curl_multi_socket_action)(self.multi, socket, 0, &mut 0) };
            self.sockets().failure.take().map_or(Ok(()), Err)?;
            self.curl.check_multi(code)?;
        }
        Ok(())
    }

    fn next_timeout(&self) -> Result<Option<Instant>, Error> {
        let mut milliseconds = -1;
        // SAFETY: the handle is live.
        let code = unsafe { (self.curl.curl_multi_timeout)(self.multi, &mut milliseconds) };
        self.curl.check_multi(code)?;
        let left = milliseconds.try_into().ok().map(Duration::from_millis);
        Ok(left.and_then(|left| Instant::now().checked_add(left)))
    }

    fn end_transfer(&mut self) {
        if let Some(transfer) = self.transfer.take() {
            // SAFETY: both handles are live.
            unsafe { (self.curl.curl_multi_remove_handle)(self.multi, transfer.handle()) };
        }
    }
}

impl AsRawFd for Http {
    fn as_raw_fd(&self) -> RawFd {
        self.sockets().epoll.as_raw_fd()
    }
}

impl Drop for Http {
    fn drop(&mut self) {
        without_cancel_or_sigpipe(|| {
            self.end_transfer();
            // SAFETY: the handle is ours or NULL. Once it is gone, nothing points to the box.
            unsafe {
                (self.curl.curl_multi_cleanup)(self.multi);
                drop(Box::from_raw(self.sockets));
            }
        });
    }
}

/// libcurl is not prepared for thread cancellation, and its TLS library may raise SIGPIPE.
fn without_cancel_or_sigpipe<T>(work: impl FnOnce() -> T) -> T {
    cancellation::postponed(|| {
        let _sigpipe = SignalHeld::new(libc::SIGPIPE);
        work()
    })
}

extern "C" fn on_socket(
    _: *mut c_void,
    socket: RawFd,
    wanted: c_int,
    sockets: &Sockets,
    _: *mut c_void,
) -> c_int {
    let mut watched = sockets.watched.borrow_mut();
    watched.retain(|&(other, _)| other != socket);
    sockets.unwatch(socket);
    let interest = match wanted {
        api::POLL_IN => Interest::Read,
        api::POLL_OUT => Interest::Write,
        api::POLL_IN_OUT => Interest::Either,
        _ => return 0,
    };
    if let Err(error) = watched.try_push((socket, interest)) {
        sockets.failure.set(Some(error.into()));
    } else if let Err(errno) = sockets.epoll.watch(socket, interest) {
        sockets.failure.set(Some(errno.into()));
    }
    0
}
