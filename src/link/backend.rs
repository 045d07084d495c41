//! What belongs to the server's process. The rest of a link belongs to the program: its errors,
//! trace, limits and modes.

use std::mem;

use super::pool::Tenancy;
use super::{Link, State};
use crate::session::{Owed, Server};
use crate::sys::address::SocketAddress;
use crate::sys::gss::Context;
use crate::transport::Detached;
use crate::transport::tls::Passphrase;

/// How a session was logged in to.
pub(crate) struct Login {
    pub(crate) address: SocketAddress,
    pub(crate) used_password: bool,
    pub(crate) is_gss_encrypted: bool,
    /// Only if GSSAPI authenticated the session.
    pub(crate) gss_context: Option<Context>,
    /// That of the client's TLS key, which a cancel request needs again.
    pub(crate) passphrase: Option<Passphrase>,
}

/// A session that is in no handle. The default is no session at all.
#[derive(Default)]
pub(crate) struct Backend {
    stream: Detached,
    server: Server,
    login: Option<Login>,
    owed: Owed,
    pub(super) tenancy: Option<Box<Tenancy>>,
}

impl Drop for Backend {
    fn drop(&mut self) {
        const TERMINATE: &[u8] = b"X\0\0\0\x04";
        match &self.tenancy {
            Some(tenancy) if !tenancy.is_usable() => {
                self.stream.leak();
                tenancy.socket.close();
            }
            _ => self.stream.write_last(TERMINATE),
        }
    }
}

/// A backend may go to a handle on another thread.
const _: fn(Backend) -> Box<dyn Send> = |backend| Box::new(backend);

impl Link {
    /// `None` until a connect has succeeded. It outlasts the loss of the connection.
    pub(crate) fn login(&self) -> Option<&Login> {
        self.login.as_ref()
    }

    pub(crate) fn set_login(&mut self, login: Login) {
        self.login = Some(login);
    }

    /// Exchanges the link's backend for `other`, with the hidden replies that each owes. The link is
    /// then starting up, until it is [opened](Self::open).
    pub(crate) fn swap_backend(&mut self, other: &mut Backend) {
        self.end_use();
        self.session.swap_owed(&mut other.owed);
        self.channel.swap_stream(&mut other.stream);
        mem::swap(&mut self.session.server, &mut other.server);
        mem::swap(&mut self.login, &mut other.login);
        mem::swap(&mut self.tenancy, &mut other.tenancy);
    }

    /// Drops the backend, so that the link can connect again. It is dropped in place, because a
    /// [`Backend`] is too large for the stack of `PQfinish`: see test_stack.py.
    pub(crate) fn reset(&mut self) {
        self.end_use();
        self.session.reset();
        self.channel.reset();
        self.session.server = Server::default();
        (self.login, self.tenancy) = (None, None);
    }

    fn end_use(&mut self) {
        self.remove_observer();
        self.keeping = None;
        self.has_reported_write_failure = false;
        self.has_failed_to_start = false;
        self.state = State::Opening;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;
    use crate::conninfo::Settings;
    use crate::protocol::frontend::Query;
    use crate::result::Status;
    use crate::session::Reply;
    use crate::transport::Stream;

    #[test]
    fn a_backend_goes_on_in_another_handle_on_another_thread() {
        let (socket, mut server) = UnixStream::pair().unwrap();
        let mut first = Link::default();
        first.set_stream(Stream::Plain(socket.into()));
        first.open(&Settings::default()).unwrap();
        // The last message is cut short.
        server.write_all(b"S\0\0\0\x08a\0b\0S\0\0\0\x08c").unwrap();
        first.consume_input().unwrap();
        assert!(first.parse().is_ok());
        first.fail("the first handle's own");

        let mut backend = Backend::default();
        first.swap_backend(&mut backend);
        assert_eq!(
            (first.socket(), first.server().parameter(c"a")),
            (None, None)
        );
        assert_eq!(first.errors().text(), b"the first handle's own\n");

        server.write_all(b"\0d\0I\0\0\0\x04Z\0\0\0\x05I").unwrap();
        let second = thread::spawn(move || {
            let mut second = Link::default();
            second.swap_backend(&mut backend);
            second.open(&Settings::default()).unwrap();
            second.send_command(|| Ok(Query(c""))).unwrap();
            let Ok(Reply::Result(Ok(result))) = second.next_reply() else {
                panic!("no result");
            };
            assert_eq!(result.status, Status::EMPTY_QUERY);
            assert_eq!(second.server().parameter(c"a"), Some(c"b"));
            assert_eq!(second.server().parameter(c"c"), Some(c"d"));
        });
        second.join().unwrap();
        let mut written = Vec::new();
        server.read_to_end(&mut written).unwrap();
        assert_eq!(written, b"Q\0\0\0\x05\0");
    }
}
