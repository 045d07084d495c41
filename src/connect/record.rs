//! The log's `connect` event: one for each socket that is opened, and for each failed lookup.

use std::mem;
use std::time::{Duration, Instant};

use super::attempt::Attempt;
use super::stage::{AttemptStage, Stage};
use super::{Connector, Purpose};
use crate::link::Link;
use crate::log::{self, Line};
use crate::session::Server;
use crate::sys::address::SocketAddress;
use crate::text::message::Text;
use crate::transport::Stream;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Dns,
    Tcp,
    Gss,
    Tls,
    Auth,
    Startup,
}

impl Phase {
    /// In the order of the variants.
    const NAMES: [&str; 6] = ["dns", "tcp", "gss", "tls", "auth", "startup"];
    const TIMES: [&str; 6] = [
        "dns_ms",
        "tcp_ms",
        "gss_ms",
        "tls_ms",
        "auth_ms",
        "startup_ms",
    ];

    /// `None` if the stage takes no time of its own.
    fn of(stage: &Stage) -> Option<Self> {
        use AttemptStage::*;
        match stage {
            Stage::NextHost | Stage::Resolving(_) => Some(Self::Dns),
            Stage::At(Dial | Dialing) | Stage::Racing(_) => Some(Self::Tcp),
            Stage::At(Gss(_)) => Some(Self::Gss),
            Stage::At(Tls(_)) => Some(Self::Tls),
            Stage::At(Authenticating { .. } | Oauth(_) | Password(_)) => Some(Self::Auth),
            Stage::At(Starting | CheckingTarget(_) | Reused | Cancelling) => Some(Self::Startup),
            Stage::NextAddress | Stage::At(Connected | Secured) => None,
            Stage::Reusing(_) | Stage::Pausing { .. } | Stage::Finished => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Outcome {
    Ok,
    Failed,
    /// The same address is tried again, with other encryption or with a token.
    Retried,
    /// The application gave up, or another address answered first.
    Abandoned,
}

impl Outcome {
    fn name(self) -> &'static str {
        match self {
            Self::Ok => "ok",
            Self::Failed => "failed",
            Self::Retried => "retried",
            Self::Abandoned => "abandoned",
        }
    }
}

/// What has happened since the last event.
pub(super) struct Record {
    /// `None` until the next try begins.
    phase: Option<Phase>,
    phase_began: Instant,
    times: [Option<Duration>; Phase::TIMES.len()],
    /// Noted as soon as it is settled, because a failure may drop the stream.
    encryption: Option<&'static str>,
}

impl Record {
    pub(super) fn new() -> Self {
        Self {
            phase: None,
            phase_began: Instant::now(),
            times: Default::default(),
            encryption: None,
        }
    }

    fn begin_phase(&mut self, phase: Option<Phase>) {
        let now = Instant::now();
        let spent = now - mem::replace(&mut self.phase_began, now);
        if let Some(time) = self
            .phase
            .and_then(|ended| self.times.get_mut(ended as usize))
        {
            *time.get_or_insert_default() += spent;
        }
        self.phase = phase;
    }

    /// Times TCP from when a racing socket was opened.
    pub(super) fn restart_tcp(&mut self, began: Instant) {
        (self.phase, self.phase_began) = (Some(Phase::Tcp), began);
        if let Some(time) = self.times.get_mut(Phase::Tcp as usize) {
            *time = None;
        }
    }

    fn describe_times(&self, line: &mut Line) {
        for (name, time) in Phase::TIMES.iter().zip(self.times) {
            if let Some(time) = time {
                line.duration(name, time);
            }
        }
        line.duration("total_ms", self.times.iter().flatten().sum());
    }
}

impl Connector {
    /// Notes that the connect is about to enter `next`.
    pub(super) fn record_step(&mut self, next: &Stage, link: &mut Link) {
        match (&self.stage, next) {
            (Stage::At(_), Stage::At(AttemptStage::Dial)) => {
                self.record_end(Outcome::Retried, link);
            }
            (Stage::At(_), Stage::NextAddress | Stage::NextHost | Stage::Pausing { .. })
            | (Stage::NextHost | Stage::Resolving(_), Stage::NextHost) => {
                self.record_end(Outcome::Failed, link);
            }
            _ => {}
        }
        let Some(record) = &mut self.record else {
            return;
        };
        if let Some(phase) = Phase::of(next) {
            record.begin_phase(Some(phase));
        }
        if let Stage::At(AttemptStage::Secured | AttemptStage::Reused) = next {
            record.encryption = Some(match link.stream() {
                Some(Stream::Tls(_)) => "tls",
                Some(Stream::Gss(_)) => "gss",
                _ => "none",
            });
        }
    }

    /// Writes the event for whatever is under way.
    pub(super) fn record_end(&mut self, outcome: Outcome, link: &mut Link) {
        match self.stage {
            _ if self.record.is_none() => {}
            Stage::Racing(_) => self.record_end_of_race(outcome, link),
            _ => {
                let address = self.current_attempt().map(|attempt| attempt.address);
                self.write_event(outcome, address.as_ref(), link);
            }
        }
    }

    fn current_attempt(&self) -> Option<&Attempt> {
        self.attempt()
            .filter(|_| matches!(self.stage, Stage::At(_)))
    }

    pub(super) fn write_event(
        &mut self,
        outcome: Outcome,
        address: Option<&SocketAddress>,
        link: &mut Link,
    ) {
        let reason = take_reason(link);
        let Some(record) = &mut self.record else {
            return;
        };
        let mut ended = mem::replace(&mut **record, Record::new());
        let Some(phase) = ended.phase.and_then(|at| Phase::NAMES.get(at as usize)) else {
            return;
        };
        ended.begin_phase(None);
        let Some(destination) = &self.config.settings.log else {
            return;
        };
        let attempt = self.current_attempt();
        let backend_pid = attempt.map_or(0, |_| link.server().process_id);
        log::write(destination, "connect", backend_pid, |line| {
            self.config.identify(line, self.host());
            line.text("version", env!("CARGO_PKG_VERSION").as_bytes())
                .text("outcome", outcome.name().as_bytes());
            self.describe_server(line, address);
            if let Some(encryption) = ended.encryption {
                line.text("encryption", encryption.as_bytes());
            }
            if let Some(method) = attempt.and_then(|attempt| attempt.login.authenticator.method()) {
                line.text("method", method.as_bytes());
            }
            ended.describe_times(line);
            self.describe_reuse(line);
            if outcome != Outcome::Ok {
                line.text("phase", phase.as_bytes());
                describe_error(line, reason, attempt, link.server());
            }
        });
    }

    fn describe_server(&self, line: &mut Line, address: Option<&SocketAddress>) {
        if matches!(self.purpose, Purpose::Cancel { .. }) {
            line.flag("is_cancel", true);
        }
        if let Some(ip) = address.and_then(SocketAddress::ip)
            && !self.config.options.has_secret_in_destination()
        {
            line.message("address", ip);
        }
    }
}

/// Why the connect has failed since this was last called.
pub(super) fn take_reason(link: &mut Link) -> Option<Vec<u8>> {
    link.redactor().as_mut()?.reason.take()
}

fn describe_error(
    line: &mut Line,
    reason: Option<Vec<u8>>,
    attempt: Option<&Attempt>,
    server: &Server,
) {
    let code = attempt.and(server.error_sqlstate());
    if let Some(code) = &code {
        line.text("sqlstate", code);
    }
    if code.is_some() || attempt.is_some_and(|attempt| attempt.login.has_received_error) {
        line.message("error", meaning_of(code));
    } else if let Some(reason) = reason {
        let reason = reason.strip_prefix(b"fe_sendauth: ").unwrap_or(&reason);
        line.message("error", Text::from(reason));
    }
}

/// Stands in for the server's own text, which may repeat a secret that it was sent.
fn meaning_of(sqlstate: Option<[u8; 5]>) -> &'static str {
    match sqlstate.as_ref() {
        Some(b"28P01") => "the server refused the password",
        Some(b"28000") => "the server refused the login",
        Some(b"3D000") => "the database does not exist",
        Some(b"42501") => "the user lacks a privilege",
        Some(b"53300") => "the server has too many connections",
        Some(b"57P03") => "the server is not accepting connections now",
        _ => "the server sent an error",
    }
}
