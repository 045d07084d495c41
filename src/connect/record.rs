//! The log's `connect` event: one for each socket that is opened, and for each failed lookup.

use std::mem;
use std::time::{Duration, Instant};

use super::attempt::Attempt;
use super::stage::{AttemptStage, Stage};
use super::{Connector, Purpose, reason, route};
use crate::conninfo::Key;
use crate::link::Link;
use crate::log::{self, Line};
use crate::sys::address::SocketAddress;
use crate::text::message::{Text, try_format};
use crate::transport::Stream;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Phase {
    Dns,
    Tcp,
    Gss,
    Tls,
    Auth,
    Startup,
}

impl Phase {
    /// Each phase's name and the name of its time, in the order of the variants.
    const NAMES: [(&str, &str); 6] = [
        ("dns", "dns_ms"),
        ("tcp", "tcp_ms"),
        ("gss", "gss_ms"),
        ("tls", "tls_ms"),
        ("auth", "auth_ms"),
        ("startup", "startup_ms"),
    ];

    /// `None` if the stage takes no time of its own.
    fn of(stage: &Stage) -> Option<Self> {
        use AttemptStage::*;
        match stage {
            Stage::NextHost | Stage::Resolving(_) => Some(Self::Dns),
            Stage::At(Dial | Dialing) | Stage::Racing(_) => Some(Self::Tcp),
            Stage::At(Gss(_)) => Some(Self::Gss),
            Stage::At(Tls(_)) => Some(Self::Tls),
            Stage::At(Authenticating { .. } | Oauth(_)) => Some(Self::Auth),
            Stage::At(Starting | CheckingTarget(_) | Cancelling) => Some(Self::Startup),
            Stage::NextAddress | Stage::At(Connected | Secured) | Stage::Finished => None,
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
    times: [Option<Duration>; Phase::NAMES.len()],
    /// The error log's length at the last event.
    errors_seen: usize,
    /// It is noted early, because a failure may drop the stream.
    encryption: Option<&'static str>,
}

impl Record {
    pub(super) fn new(link: &Link) -> Self {
        Self {
            phase: None,
            phase_began: Instant::now(),
            times: Default::default(),
            errors_seen: link.errors().text().len(),
            encryption: None,
        }
    }

    fn begin_phase(&mut self, phase: Option<Phase>) {
        let now = Instant::now();
        let spent = now - mem::replace(&mut self.phase_began, now);
        if let Some(time) = (self.phase).and_then(|ended| self.times.get_mut(ended as usize)) {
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

    /// Leaves the errors so far out of the next event.
    pub(super) fn skip_errors(&mut self, link: &Link) {
        self.errors_seen = link.errors().text().len();
    }

    fn describe_times(&self, line: &mut Line) {
        for ((_, name), time) in Phase::NAMES.iter().zip(self.times) {
            if let Some(time) = time {
                line.duration(name, time);
            }
        }
        line.duration("total_ms", self.times.iter().flatten().sum());
    }
}

impl Connector {
    /// Notes that the connect is about to enter `next`.
    pub(super) fn record_step(&mut self, next: &Stage, link: &Link) {
        let Some(record) = &self.record else {
            return;
        };
        let has_new_error = link.errors().text().len() > record.errors_seen;
        match (&self.stage, next) {
            (Stage::At(_), Stage::At(AttemptStage::Dial)) => {
                self.record_end(Outcome::Retried, link)
            }
            (Stage::At(_), Stage::NextAddress | Stage::NextHost) => {
                self.record_end(Outcome::Failed, link);
            }
            (Stage::NextHost | Stage::Resolving(_), _) if has_new_error => {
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
        if let Stage::At(AttemptStage::Secured) = next {
            record.encryption = Some(match link.stream() {
                Some(Stream::Tls(_)) => "tls",
                Some(Stream::Gss(_)) => "gss",
                _ => "none",
            });
        }
    }

    /// Writes the event for whatever is under way.
    pub(super) fn record_end(&mut self, outcome: Outcome, link: &Link) {
        let Some(record) = &self.record else {
            return;
        };
        let address = match &self.stage {
            Stage::At(_) => self.attempt.as_ref().map(|attempt| attempt.address),
            Stage::Racing(_) => return self.record_end_of_race(outcome, link),
            // The last host has had its event.
            _ if outcome == Outcome::Failed && link.errors().text().len() <= record.errors_seen => {
                return;
            }
            _ => None,
        };
        self.write_event(outcome, address.as_ref(), link);
    }

    #[inline(never)]
    pub(super) fn write_event(
        &mut self,
        outcome: Outcome,
        address: Option<&SocketAddress>,
        link: &Link,
    ) {
        let Some(record) = &mut self.record else {
            return;
        };
        let mut ended = mem::replace(&mut **record, Record::new(link));
        let Some(phase) = ended.phase else {
            return;
        };
        ended.begin_phase(None);
        let Some(destination) = &self.config.settings.log else {
            return;
        };
        let attempt = (self.attempt.as_ref()).filter(|_| matches!(self.stage, Stage::At(_)));
        let backend_pid = attempt.map_or(0, |_| link.server().process_id);
        log::write(destination, "connect", backend_pid, |line| {
            line.text("outcome", outcome.name().as_bytes());
            self.describe_server(line, address);
            if let Some(encryption) = ended.encryption {
                line.text("encryption", encryption.as_bytes());
            }
            if let Some(method) = attempt.and_then(|attempt| attempt.login.authenticator.method()) {
                line.text("method", method.as_bytes());
            }
            ended.describe_times(line);
            if outcome != Outcome::Ok {
                let (name, _) = Phase::NAMES.get(phase as usize).unwrap_or(&("", ""));
                line.text("phase", name.as_bytes());
                let errors = link.errors().text().get(ended.errors_seen..);
                self.describe_error(line, errors.unwrap_or_default(), phase, attempt, link);
            }
        });
    }

    fn describe_server(&self, line: &mut Line, address: Option<&SocketAddress>) {
        if matches!(self.purpose, Purpose::Cancel { .. }) {
            line.flag("is_cancel", true);
        }
        if self.config.stray_secret.is_some() {
            return;
        }
        if let Some(host) = self.host() {
            line.text("host", host.name().to_bytes());
            if let Ok(port) = host.port() {
                line.number("port", port);
            }
        }
        if let Some(ip) = address.and_then(SocketAddress::ip) {
            line.message("address", ip);
        }
        for (name, key) in [("database", Key::DbName), ("user", Key::User)] {
            let value = self.config.options.get(key).unwrap_or_default();
            line.text(name, value.to_bytes());
        }
    }

    fn describe_error(
        &self,
        line: &mut Line,
        errors: &[u8],
        phase: Phase,
        attempt: Option<&Attempt>,
        link: &Link,
    ) {
        // Classes 00 and 01 come from notices.
        let code = (attempt.and(link.server().last_sqlstate))
            .filter(|code| !matches!(code, [b'0', b'0' | b'1', ..]));
        if let Some(code) = &code {
            line.text("sqlstate", code);
        }
        if code.is_some() || attempt.is_some_and(|attempt| attempt.login.has_received_error) {
            line.message("error", reason::for_server_error(code));
            return;
        }
        if self.config.stray_secret.is_some() {
            return;
        }
        let prefix = (self.host()).map(|host| route::error_prefix(host, self.ip.as_c_str()));
        let prefix = prefix.and_then(|prefix| try_format(prefix).ok());
        let own = errors.strip_prefix(prefix.as_deref().unwrap_or_default());
        let summary = reason::summarize(own.unwrap_or(errors), phase);
        if let Some(summary) = summary.ok().filter(|summary| !summary.is_empty()) {
            line.message("error", Text::from(summary));
        }
    }
}
