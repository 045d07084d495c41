//! The object behind a `PGconn *`, and the way to reach it.

use std::ptr::NonNull;

use super::boundary::entry;
use super::notice::{DEFAULT_HOOKS, deliver};
use super::oauth;
use super::published::Published;
use super::ssl::ask_for_passphrase;
use crate::auth::oauth::{Answer, Question};
use crate::client::{Client, Handle};
use crate::link::Link;
use crate::result::{EventSlot, NoticeHooks, ResultBox};
use crate::session::{Notice, Reply};
use crate::sys::memory::{OutOfMemory, try_box};
use crate::transport::tls::Passphrase;

pub struct PGconn {
    client: Client,
    hooks: Hooks,
}

pub struct Hooks {
    pub notice: NoticeHooks,
    pub events: Vec<EventSlot>,
    pub(super) oauth_flow: Option<oauth::Flow>,
}

/// A connection for the length of one call. It holds no borrow, so callbacks may re-enter.
#[derive(Clone, Copy)]
pub struct Conn(NonNull<PGconn>);

impl Conn {
    pub fn create(client: Client) -> Result<Self, OutOfMemory> {
        let hooks = Hooks {
            notice: DEFAULT_HOOKS,
            events: Vec::new(),
            oauth_flow: None,
        };
        Ok(Self(Box::leak(try_box(PGconn { client, hooks })?).into()))
    }

    /// # Safety
    /// No copy of this handle is used again.
    pub unsafe fn destroy(self) {
        // SAFETY: the connection came from `create`, and this is its last use.
        drop(unsafe { Box::from_raw(self.as_ptr()) });
    }

    pub fn as_ptr(self) -> *mut PGconn {
        self.0.as_ptr()
    }

    /// Borrows the hooks for `step`, which must not call them.
    #[inline]
    pub fn hooks<T>(self, step: impl FnOnce(&mut Hooks) -> T) -> T {
        // SAFETY: the connection is live, and no borrow of this field outlasts a step.
        step(unsafe { &mut (*self.as_ptr()).hooks })
    }

    /// Gives `result` the connection's hooks.
    #[inline]
    pub fn adopt(self, mut result: ResultBox) -> Result<Published, OutOfMemory> {
        self.hooks(|hooks| {
            result.edit().set_notice_hooks(hooks.notice);
            result.edit().inherit_events(&hooks.events)
        })?;
        Ok(result.into())
    }
}

impl Handle for Conn {
    type Result = Published;

    #[inline]
    fn with<T>(self, step: impl FnOnce(&mut Client) -> T) -> T {
        // SAFETY: the connection is live, and no borrow of this field outlasts a step.
        step(unsafe { &mut (*self.as_ptr()).client })
    }

    #[cold]
    fn deliver(self, Notice(notice): Notice) {
        if let Ok(notice) = self.adopt(notice) {
            deliver(&notice);
        }
    }

    fn ask_about_oauth(self, question: Question) -> Answer {
        oauth::answer(self, question)
    }

    fn ask_for_passphrase(self) -> Passphrase {
        ask_for_passphrase(self)
    }

    #[inline]
    fn publish(self, reply: Reply) -> Option<Published> {
        let published = match reply {
            Reply::End => return None,
            Reply::Result(result) => self.adopt(result).inspect(|result| result.announce(self)),
            Reply::Unannounced(result) => self.adopt(result),
            Reply::OutOfMemory => Err(OutOfMemory),
        };
        Some(published.unwrap_or_else(|OutOfMemory| Published::out_of_memory()))
    }
}

/// Runs the body of an entry point that takes a connection, or answers `if_null`.
///
/// # Safety
/// `conn` is NULL or a live connection.
#[inline]
pub unsafe fn on_conn<T>(conn: *const PGconn, if_null: T, body: impl FnOnce(Conn) -> T) -> T {
    match NonNull::new(conn.cast_mut()) {
        Some(conn) => entry(|| body(Conn(conn))),
        None => if_null,
    }
}

/// [`on_conn`] for a body that is a single step on the link.
///
/// # Safety
/// `conn` is NULL or a live connection.
#[inline]
pub unsafe fn on_link<T>(conn: *const PGconn, if_null: T, step: impl FnOnce(&mut Link) -> T) -> T {
    // SAFETY: the caller's promise.
    unsafe { on_conn(conn, if_null, |conn| conn.link(step)) }
}
