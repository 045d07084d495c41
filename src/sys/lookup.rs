//! Resolves a host name on a helper thread, the only kind of thread that the library starts.

use std::ffi::CStr;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::{Arc, mpsc};
use std::{mem, ptr, thread};

use super::address::{self, Addresses};
use super::dynamic::stay_loaded;
use super::errno::Errno;
use super::events::Flag;
use super::memory::try_c_string;

/// A lookup under way, whose descriptor becomes readable when it is over. Dropping it abandons
/// the thread, which ends when the resolver returns.
pub struct Lookup {
    done: Arc<Flag>,
    answer: mpsc::Receiver<Addresses>,
}

impl Lookup {
    pub fn start(name: &CStr, port: u16) -> Result<Self, Errno> {
        let name = try_c_string(name.to_bytes()).map_err(|_| Errno(libc::ENOMEM))?;
        let done = Arc::new(Flag::new()?);
        let (sender, answer) = mpsc::sync_channel(1);
        let flag = Arc::clone(&done);
        // An abandoned thread may outlive `dlclose`, so its code must.
        stay_loaded();
        spawn_deaf_to_signals(move || {
            if sender.send(address::resolve(&name, port)).is_ok() {
                flag.raise();
            }
        })?;
        Ok(Self { done, answer })
    }

    pub fn take_answer(&self) -> Option<Addresses> {
        self.answer.try_recv().ok()
    }
}

impl AsRawFd for Lookup {
    fn as_raw_fd(&self) -> RawFd {
        self.done.as_raw_fd()
    }
}

/// The application's handlers must keep running on the application's threads.
fn spawn_deaf_to_signals(work: impl FnOnce() + Send + 'static) -> Result<(), Errno> {
    // SAFETY: all zeroes is a signal set, and each call gets pointers to whole ones.
    let before = unsafe {
        let (mut all, mut before) = (mem::zeroed(), mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        before
    };
    let spawned = (thread::Builder::new().name("oxipq-lookup".into())).spawn(work);
    // SAFETY: `before` is a whole set.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, &before, ptr::null_mut()) };
    spawned.map(drop).map_err(Errno::from)
}
