//! `OXIPQ_FAILOVER`: moves on from a server that cannot take a session, and remembers which failed.

use super::stage::Stage;
use super::{Connector, Purpose, route};
use crate::link::Link;
use crate::session::Server;
use crate::sys::errno::Errno;
use crate::transport::StreamError;
use crate::transport::tls::TlsError;

const TOO_MANY_CONNECTIONS: [u8; 5] = *b"53300";

pub(super) fn is_full(server: &Server) -> bool {
    server.last_sqlstate == Some(TOO_MANY_CONNECTIONS)
}

/// Whether the peer closed the stream. A TLS alert is a refusal instead.
pub(super) fn is_hangup(error: &StreamError) -> bool {
    use TlsError::{Closed, Receive, Reset, Truncated, Unexplained};
    matches!(
        error,
        StreamError::Closed
            | StreamError::Reset
            | StreamError::Tls(Closed | Reset | Truncated | Unexplained)
            | StreamError::Tls(Receive(Errno(libc::ECONNRESET | libc::EPIPE)))
    )
}

impl Connector {
    pub(super) fn has_failover(&self) -> bool {
        self.config.settings.failover && matches!(self.purpose, Purpose::Session)
    }

    /// Whether the attempt that has just failed found the server full, or was hung up on.
    fn is_server_unavailable(&self, link: &Link) -> bool {
        let (Stage::At(stage), Some(attempt)) = (&self.stage, &self.attempt) else {
            return false;
        };
        let login = &attempt.login;
        // Some proxies refuse a login by hanging up.
        let may_be_refusal = login.has_received_request && !stage.is_logged_in();
        let has_hung_up = login.has_hung_up && !login.has_received_error && !may_be_refusal;
        // A refusal no longer counts once another kind of encryption has logged in.
        let was_refused = attempt.was_login_refused && !stage.is_logged_in();
        !was_refused && (has_hung_up || is_full(link.server()))
    }

    /// Goes on to the next address after a failure that would otherwise end the connect. The last
    /// server's failure stands, so that a ping still tells a full server from a dead one.
    pub(super) fn fail_over(&mut self, link: &mut Link) -> bool {
        if !self.has_failover() || !self.is_server_unavailable(link) {
            return false;
        }
        if self.route.has_next_address() || self.route.has_next_host() {
            self.enter(Stage::NextAddress, link);
            // A callback may come before the next address, and must not find the link broken.
            link.reset();
            return true;
        }
        self.remember(false);
        false
    }

    /// Notes what the move to `next` says about the current address and host.
    pub(super) fn remember_step(&self, next: &Stage, link: &Link) {
        match (&self.stage, next) {
            (Stage::At(_), Stage::NextAddress) => {
                if let Some(attempt) = &self.attempt {
                    route::endpoint_at(&attempt.address).note_failure();
                }
            }
            // A server of the wrong kind has not failed.
            (Stage::At(_), Stage::NextHost) => self.remember(!super::is_not_ready(link.server())),
            (Stage::Finished, _) => {}
            (_, Stage::NextHost) => {
                if let Some(host) = self.host() {
                    route::endpoint_of(host).note_failure();
                }
            }
            _ => {}
        }
    }

    /// Notes whether the current host, at the current address, could take a session.
    pub(super) fn remember(&self, has_answered: bool) {
        let address = self.attempt().map(|at| route::endpoint_at(&at.address));
        let host = self.host().map(route::endpoint_of);
        for endpoint in address.into_iter().chain(host) {
            match has_answered {
                true => endpoint.note_answer(),
                false => endpoint.note_failure(),
            }
        }
    }
}
