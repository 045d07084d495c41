//! What an attempt has found at its address, which failover and retries both go by.

use memchr::memmem;

use super::stage::Stage;
use super::{Connector, Error, Purpose, is_not_ready};
use crate::link::Link;
use crate::session::Server;
use crate::sys::errno::Errno;
use crate::sys::search::contains;
use crate::transport::StreamError;
use crate::transport::tls::TlsError;

const PROTOCOL_VIOLATION: [u8; 5] = *b"08P01";
const TOO_MANY_CONNECTIONS: [u8; 5] = *b"53300";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Finding {
    /// The attempt timed out, or the caller gave up on it.
    Silent,
    /// The address was silent before, so it got only a short time.
    StillSilent,
    /// It could not be reached, or hung up.
    Down,
    NotReady,
    Full,
    WrongKind {
        is_standby: bool,
    },
    /// The login was refused, or something else is wrong that time will not mend.
    Refused,
    Served,
}

impl Finding {
    /// For an `error` that sends the connect on to the next address.
    pub(super) fn of(error: &Error) -> Self {
        match error {
            Error::Timeout => Self::Silent,
            Error::StillSilent => Self::StillSilent,
            Error::LocalConnect(Errno(libc::EACCES)) => Self::Refused,
            Error::LocalConnect(_) | Error::TcpConnect(_) => Self::Down,
            _ => Self::Refused,
        }
    }

    pub(super) fn may_pass(self) -> bool {
        !matches!(self, Self::Refused | Self::Served)
    }
}

pub(super) fn is_full(server: &Server) -> bool {
    server.last_sqlstate == Some(TOO_MANY_CONNECTIONS)
}

/// PgBouncer gives all its errors one code, a refused password too, and never translates them.
fn said_by_pgbouncer(link: &Link) -> Option<Finding> {
    const ERRORS: [(&[u8], Finding); 2] = [
        (b"no more connections allowed", Finding::Full),
        (b"server login has been failing", Finding::Down),
    ];
    let text = link.errors().text();
    let (_, last) = text.split_at(memmem::rfind(text, b"connection to server ")?);
    let (_, finding) = ERRORS.iter().find(|(words, _)| contains(last, words))?;
    (link.server().last_sqlstate == Some(PROTOCOL_VIOLATION)).then_some(*finding)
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
    pub(super) fn is_session(&self) -> bool {
        matches!(self.purpose, Purpose::Session)
    }

    /// Whether any setting goes by the findings.
    pub(super) fn keeps_findings(&self) -> bool {
        let settings = &self.config.settings;
        (settings.failover || settings.connect_retry.is_some()) && self.is_session()
    }

    /// Notes what the move to `next` says about the current address and host.
    pub(super) fn conclude_step(&mut self, next: &Stage, link: &Link) {
        let finding = match (&self.stage, next) {
            (Stage::At(_), Stage::NextAddress) => self.attempt().and_then(|at| at.finding),
            (Stage::At(_), Stage::NextHost) if is_not_ready(link.server()) => {
                Some(Finding::NotReady)
            }
            // PgBouncer logs a client in without its server, and then fails the target's query.
            (Stage::At(_), Stage::NextHost) => {
                said_by_pgbouncer(link).or(Some(Finding::WrongKind {
                    is_standby: link.server().parameter(c"in_hot_standby") == Some(c"on"),
                }))
            }
            (Stage::NextHost | Stage::Resolving(_), Stage::NextHost)
            | (Stage::Racing(_), Stage::NextAddress) => return self.remember_host_failure(),
            _ => None,
        };
        if let Some(finding) = finding {
            self.conclude(finding);
        }
    }

    /// Ends the current attempt.
    pub(super) fn conclude(&mut self, finding: Finding) {
        self.note_finding(finding);
        if self.has_failover() {
            self.remember(finding);
        }
    }

    pub(super) fn note_finding(&mut self, finding: Finding) {
        if let Some(retry) = &mut self.retry {
            retry.may_help |= finding.may_pass();
        }
        if let Some(lone) = &mut self.lone {
            lone.finding = Some(finding);
        }
    }

    /// Goes on after a failure that would otherwise end the connect, if a setting says so.
    pub(super) fn recover(&mut self, link: &mut Link) -> bool {
        let next = match self.make_room(link) {
            true => Some(Stage::NextAddress),
            false => self.stage_after_failure(link),
        };
        let Some(next) = next else {
            return false;
        };
        self.enter(next, link);
        // A callback may come before the next address, and must not find the link broken.
        link.reset();
        true
    }

    /// The last server's failure stands, so that a ping still tells a full server from a dead one.
    fn stage_after_failure(&mut self, link: &Link) -> Option<Stage> {
        let finding = self.keeps_findings().then(|| self.failure(link))??;
        self.conclude(finding);
        let has_next = self.route.has_next_address() || self.route.has_next_host();
        match finding {
            Finding::Refused => None,
            _ if self.has_failover() && has_next => Some(Stage::NextAddress),
            _ => self.pause(),
        }
    }

    /// Why the current attempt has failed. `None` between attempts.
    fn failure(&self, link: &Link) -> Option<Finding> {
        let (Stage::At(stage), Some(attempt)) = (&self.stage, &self.attempt) else {
            return None;
        };
        let login = &attempt.login;
        // Some proxies refuse a login by hanging up.
        let may_be_refusal = login.has_received_request && !stage.is_logged_in();
        let has_hung_up = login.has_hung_up && !login.has_received_error && !may_be_refusal;
        // A shutdown, or another backend's crash, ends sessions that are still starting.
        let was_ended = matches!(
            link.server().last_sqlstate,
            Some([b'5', b'7', b'P', b'0', b'1' | b'2'])
        );
        Some(if let Some(finding) = said_by_pgbouncer(link) {
            finding
        } else if attempt.was_login_refused && !stage.is_logged_in() {
            // A refusal no longer counts once another kind of encryption has logged in.
            Finding::Refused
        } else if is_full(link.server()) {
            Finding::Full
        } else if has_hung_up || was_ended {
            Finding::Down
        } else {
            Finding::Refused
        })
    }
}
