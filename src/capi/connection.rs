//! The object behind a `PGconn *`, and the three ways to reach it.
//!
//! - `read_conn` makes a shared reference, so several threads may read a connection at once.
//! - `on_conn` makes a `Conn`, for an entry point that changes it or calls the application.
//! - An `OwnedConn` closes and frees it.

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use super::boundary::entry;
use super::events::fire_conn_destroy;
use super::notice::{self, DEFAULT_HOOKS};
use super::result::OwnedResult;
use super::{oauth, ssl};
use crate::auth::oauth::{Answer, Question};
use crate::client::{Client, Handle};
use crate::connect::Connector;
use crate::link::Link;
use crate::result::{EventSlot, NoticeHooks, ResultBox};
use crate::session::{Notice, Reply};
use crate::sys::memory::{OutOfMemory, try_box};
use crate::transport::tls::Passphrase;

pub struct PGconn {
    pub(super) client: Client,
    pub(super) hooks: Hooks,
}

/// The callbacks that the application has installed on a connection.
pub(super) struct Hooks {
    pub(super) notice: NoticeHooks,
    pub(super) events: Vec<EventSlot>,
    pub(super) oauth_flow: Option<oauth::Flow>,
}

impl Hooks {
    /// Copies the notice hooks and event procedures to `result`, and calls none of them.
    #[inline]
    pub(super) fn attach_to(&self, mut result: ResultBox) -> Result<OwnedResult, OutOfMemory> {
        result.edit().set_notice_hooks(self.notice);
        if !self.events.is_empty() {
            result.edit().inherit_events(&self.events)?;
        }
        Ok(result.into())
    }
}

/// Exclusive access to a connection, for the length of one entry point.
///
/// It is not a `&mut PGconn`, because a callback may use the connection through the application's
/// own pointer. Whatever borrows the connection or runs a callback takes `&mut Conn`, so no borrow
/// can last into a callback.
pub(super) struct Conn<'a>(NonNull<PGconn>, PhantomData<&'a mut PGconn>);

impl Conn<'_> {
    /// The pointer to pass to a callback.
    pub(super) fn as_ptr(&mut self) -> *mut PGconn {
        self.0.as_ptr()
    }

    pub(super) fn hooks(&mut self) -> &mut Hooks {
        &mut self.get().hooks
    }

    fn get(&mut self) -> &mut PGconn {
        // SAFETY: the connection is live and exclusive, and the reference borrows this handle, so
        // it ends before another is made or a callback runs.
        unsafe { self.0.as_mut() }
    }
}

impl Handle for Conn<'_> {
    type Result = OwnedResult;

    fn client(&mut self) -> &mut Client {
        &mut self.get().client
    }

    fn deliver_notice(&mut self, Notice(notice): Notice) {
        if let Some(notice) = notice::with_hooks(self.hooks(), notice) {
            notice::deliver(notice);
        }
        // As in stock, a notice is traced only after its receiver has returned.
        self.link().write_trace();
    }

    fn ask_about_oauth(&mut self, question: Question) -> Answer {
        oauth::answer(self, question)
    }

    fn ask_for_passphrase(&mut self) -> Passphrase {
        ssl::ask_for_passphrase(self)
    }

    #[inline]
    fn make_result(&mut self, reply: Reply) -> Option<OwnedResult> {
        let result = match reply {
            Reply::End => return None,
            Reply::Result(result) => result
                .and_then(|result| self.hooks().attach_to(result))
                .map(|mut result| {
                    result.fire_create(self);
                    result
                }),
            Reply::WithoutEvents(result) => {
                result.and_then(|result| self.hooks().attach_to(result))
            }
        };
        Some(result.unwrap_or_else(|OutOfMemory| OwnedResult::out_of_memory()))
    }
}

/// A connection that the application does not have yet, or has passed to `PQfinish`. Dropping it
/// closes and frees the connection, so nothing leaks if the thread is cancelled or a hook throws.
pub(super) struct OwnedConn(NonNull<PGconn>);

impl OwnedConn {
    // Not inlined, so that its large frame is gone before the connect starts: see test_stack.py.
    #[inline(never)]
    pub(super) fn new(connector: Box<Connector>) -> Option<Self> {
        let client = Client::new(connector);
        let hooks = Hooks {
            notice: DEFAULT_HOOKS,
            events: Vec::new(),
            oauth_flow: None,
        };
        let conn = try_box(PGconn { client, hooks }).ok()?;
        Some(Self(Box::leak(conn).into()))
    }

    /// # Safety
    /// `conn` is NULL or live and exclusive, and is not used again except by callbacks.
    pub(super) unsafe fn from_raw(conn: *mut PGconn) -> Option<Self> {
        NonNull::new(conn).map(Self)
    }

    /// Passes the connection to the application, which calls `PQfinish`.
    pub(super) fn into_raw(self) -> *mut PGconn {
        ManuallyDrop::new(self).0.as_ptr()
    }

    pub(super) fn handle(&mut self) -> Conn<'_> {
        Conn(self.0, PhantomData)
    }
}

impl Drop for OwnedConn {
    fn drop(&mut self) {
        /// Frees the connection even if closing it unwinds.
        struct FreeOnDrop(NonNull<PGconn>);

        impl Drop for FreeOnDrop {
            fn drop(&mut self) {
                // SAFETY: the connection came from the box in `new`, and this is its last use.
                drop(unsafe { Box::from_raw(self.0.as_ptr()) });
            }
        }

        let _guard = FreeOnDrop(self.0);
        let conn = &mut self.handle();
        oauth::end_flow(conn);
        conn.client().finish();
        fire_conn_destroy(conn);
    }
}

/// Runs the body of an entry point that changes a connection, or returns `if_null`.
///
/// # Safety
/// `conn` is NULL or live and exclusive. `body` does not reach it through any other pointer.
pub(super) unsafe fn on_conn<T>(
    conn: *mut PGconn,
    if_null: T,
    body: impl FnOnce(&mut Conn<'_>) -> T,
) -> T {
    match NonNull::new(conn) {
        Some(conn) => entry(|| body(&mut Conn(conn, PhantomData))),
        None => if_null,
    }
}

/// [`on_conn`] for a body that needs only the link, and runs no callback.
///
/// # Safety
/// `conn` is NULL or live and exclusive. `body` does not reach it through any other pointer.
pub(super) unsafe fn on_link<T>(
    conn: *mut PGconn,
    if_null: T,
    body: impl FnOnce(&mut Link) -> T,
) -> T {
    // SAFETY: `conn` is NULL or live and exclusive, and `body` uses only the link that it is given.
    unsafe { on_conn(conn, if_null, |conn| body(conn.link())) }
}

/// Runs the body of an entry point that only reads a connection, or returns `if_null`.
///
/// # Safety
/// `conn` is NULL or live. `body` runs no callback.
pub(super) unsafe fn read_conn<T>(
    conn: *const PGconn,
    if_null: T,
    body: impl FnOnce(&PGconn) -> T,
) -> T {
    // SAFETY: `conn` is NULL or live, and neither another thread nor a callback changes it.
    match unsafe { conn.as_ref() } {
        Some(conn) => entry(|| body(conn)),
        None => if_null,
    }
}

/// [`read_conn`] for a body that needs only the client.
///
/// # Safety
/// `conn` is NULL or live. `body` runs no callback.
pub(super) unsafe fn read_client<T>(
    conn: *const PGconn,
    if_null: T,
    body: impl FnOnce(&Client) -> T,
) -> T {
    // SAFETY: `conn` is NULL or live, and `body` runs no callback.
    unsafe { read_conn(conn, if_null, |conn| body(&conn.client)) }
}

/// [`read_conn`] for a body that needs only the link.
///
/// # Safety
/// `conn` is NULL or live. `body` runs no callback.
pub(super) unsafe fn read_link<T>(
    conn: *const PGconn,
    if_null: T,
    body: impl FnOnce(&Link) -> T,
) -> T {
    // SAFETY: `conn` is NULL or live, and `body` runs no callback.
    unsafe { read_conn(conn, if_null, |conn| body(&conn.client.link)) }
}

#[cfg(test)]
mod tests {
    use static_assertions::assert_not_impl_any;

    use super::*;

    // A second handle would allow a second borrow, or a second free.
    assert_not_impl_any!(Conn<'static>: Clone, Send, Sync);
    assert_not_impl_any!(OwnedConn: Clone);
    assert_not_impl_any!(oauth::Flow: Clone);

    // Borrowing the connection, or running a callback, needs the handle exclusively.
    const _: for<'a> fn(&'a mut Conn<'static>) -> &'a mut Client = Conn::client;
    const _: for<'a> fn(&'a mut Conn<'static>) -> &'a mut Hooks = Conn::hooks;
    const _: fn(&mut Conn<'static>) -> *mut PGconn = Conn::as_ptr;

    // A handle cannot outlive the connection's owner.
    const _: for<'a> fn(&'a mut OwnedConn) -> Conn<'a> = OwnedConn::handle;
}
