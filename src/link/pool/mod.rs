//! `OXIPQ_POOL`: keeps a backend when its handle is closed, for the next identical connect.
//!
//! This file follows a backend while a handle uses it, and decides whether it is kept. `kept` judges
//! it from then on, and `idle` holds it. The messages are in `session/shortcuts/reuse.rs`.

mod idle;
mod kept;
mod lease;
mod reason;

use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

pub(crate) use idle::Epoch;
pub(crate) use kept::Readiness;
pub(crate) use lease::Lease;
pub(crate) use reason::Reason;

use self::idle::Place;
use super::Link;
use super::backend::Backend;
use crate::protocol::Turn;
use crate::session::{CommandKind, Logged, Sent, Session, Upkeep, Vetting};
use crate::sys::memory::try_box;
use crate::sys::socket_probe::SocketProbe;
use crate::text::effects::{Effect, effects};
use crate::transport::{Flushed, ReadPolicy, WritePolicy, tls};

/// A changed password, right or default reaches the process within this time.
const LIFETIME: Duration = Duration::from_secs(60);

/// A digest of everything that reaches the server or decides trust.
pub(crate) type PoolKey = [u8; 32];

/// What a connect says about keeping its backend.
pub(crate) struct Terms {
    pub(crate) key: PoolKey,
    pub(crate) epoch: Epoch,
    /// The host's position among the options' hosts.
    pub(crate) host: usize,
    pub(crate) limit: usize,
    pub(crate) longest_idle: Duration,
}

/// Goes with a backend for as long as it may be kept.
pub(super) struct Tenancy {
    terms: Terms,
    pub(super) socket: SocketProbe,
    is_tls: bool,
    logged_in: Instant,
    kept: Instant,
    /// When the last message that nobody waited for was sent.
    asked: Instant,
    lease: Lease,
    /// It has been sent a command since its login, or its last reset.
    is_used: bool,
    /// Its reset may fail, so the next connect waits for the reply.
    is_reset_doubtful: bool,
}

impl Tenancy {
    /// A program that has finished its connections may close all its descriptors, and give the
    /// number to another file. It may also clean OpenSSL up, and a call into that could then crash.
    pub(super) fn is_usable(&self) -> bool {
        self.socket.is_current() && (!self.is_tls || tls::initialize().is_ok())
    }
}

impl Link {
    /// Comes at the end of a connect that has dialled, under `OXIPQ_POOL`.
    pub(crate) fn offer_to_pool(&mut self, terms: Result<Terms, Reason>) {
        match terms.and_then(|terms| self.new_tenancy(terms)) {
            Ok(tenancy) => self.tenancy = Some(tenancy),
            Err(reason) => self.rule_out_keeping(reason),
        }
    }

    fn new_tenancy(&mut self, terms: Terms) -> Result<Box<Tenancy>, Reason> {
        self.session.prepare_for_reuse()?;
        self.check_vetting()?;
        let socket = self.socket().and_then(|fd| SocketProbe::new(fd).ok());
        let now = Instant::now();
        Ok(try_box(Tenancy {
            terms,
            socket: socket.ok_or(Reason::Lost)?,
            is_tls: self.tls().is_some(),
            logged_in: now,
            kept: now,
            asked: now,
            lease: Lease::new()?,
            is_used: false,
            is_reset_doubtful: false,
        })?)
    }

    /// The first reason is the one that is logged.
    fn rule_out_keeping(&mut self, reason: Reason) {
        self.keeping.get_or_insert(Err(reason));
    }

    /// Comes before `PQreset` closes the link.
    pub(crate) fn note_reset(&mut self) {
        if self.tenancy.is_some() {
            self.rule_out_keeping(Reason::Reset);
        }
    }

    /// What a cancel request has to claim before it is sent.
    pub(crate) fn lease(&self) -> Option<Lease> {
        self.tenancy.as_ref().map(|tenancy| tenancy.lease.clone())
    }

    fn check_vetting(&self) -> Result<(), Reason> {
        match self.session.vetting() {
            Some(Vetting::Unasked | Vetting::Asked | Vetting::Passed) => Ok(()),
            Some(Vetting::LoginSetup) => Err(Reason::LoginSetup),
            Some(Vetting::Dblink) => Err(Reason::SessionState),
            Some(Vetting::Pooler) | None => Err(Reason::Pooler),
        }
    }

    /// Comes before `command` is planned. It may put the vetting in front of it.
    pub(super) fn prepare_pooled(&mut self, command: Sent<'_>) -> Result<(), Logged> {
        self.note_effects(command);
        if let Some(vet) = self.session.vet() {
            self.send_upkeep(vet, WritePolicy::WhenDue)?;
        }
        if self.session.is_resetting() {
            self.read(ReadPolicy::Once)?;
            self.parse_reset()?;
        }
        while self.session.must_await_reset(command.kind, command.size) {
            self.flush_or_await_input()?;
            self.parse_reset()?;
        }
        Ok(())
    }

    /// Comes right before the bytes of a command.
    pub(super) fn guard_reset(&mut self, is_answered_locally: bool) -> Result<(), Logged> {
        match self.session.marker(is_answered_locally) {
            Some(marker) => self.send_upkeep(marker, WritePolicy::WhenDue).map(drop),
            None => Ok(()),
        }
    }

    fn parse_reset(&mut self) -> Result<(), Logged> {
        self.step(Session::parse_reset).unwrap_or(Ok(()))
    }

    fn send_upkeep(&mut self, upkeep: Upkeep, policy: WritePolicy) -> Result<Flushed, Logged> {
        let queued = self.session.queue_upkeep(upkeep);
        queued.map_err(|error| self.fail(error))?;
        // The queue would await a reply to what was never sent.
        self.send(&upkeep, policy)
            .inspect_err(|_| self.disconnect())
    }

    fn note_effects(&mut self, command: Sent<'_>) {
        let (Some(tenancy), server) = (&mut self.tenancy, &self.session.server) else {
            return;
        };
        tenancy.is_used = true;
        // The large-object calls look their functions up first. Any other could be `set_config`.
        let is_unknown_call =
            command.kind == CommandKind::Call && server.large_object_functions.is_none();
        let found = effects(command.text.unwrap_or_default(), server.dialect());
        for effect in found.chain(is_unknown_call.then_some(Effect::Other)) {
            let reason = match effect {
                Effect::Timeout => {
                    tenancy.is_reset_doubtful = true;
                    continue;
                }
                Effect::CustomSetting => Reason::CustomSetting,
                Effect::TemporarySchema => Reason::TemporarySchema,
                Effect::Other => Reason::SessionState,
                Effect::Logins => {
                    idle::on_login_change();
                    Reason::LoginsChanged
                }
            };
            self.keeping.get_or_insert(Err(reason));
        }
    }

    /// Moves the backend to the pool, if it may be kept. The link is to be closed next.
    pub(crate) fn keep_backend(&mut self) {
        if self.tenancy.is_some()
            && self.keeping.is_none()
            && let Err(reason) = self.try_to_keep()
        {
            self.keeping = Some(Err(reason));
        }
    }

    // Not inlined, so that a close with no pool has no room for a backend: see test_stack.py.
    #[inline(never)]
    fn try_to_keep(&mut self) -> Result<(), Reason> {
        let tenancy = self.check_keepable()?;
        let Terms { epoch, limit, .. } = tenancy.terms;
        let place = Place::reserve(epoch, limit, tenancy.is_tls)?;
        // The reset's reply must not wake an event loop that relies on `close` to forget a socket.
        if self.is_socket_known.load(Relaxed) {
            tenancy.socket.reclaim().map_err(|_| Reason::Resources)?;
        }
        if !tenancy.lease.give_back() {
            return Err(Reason::Cancelled);
        }
        let upkeep = match tenancy.is_used {
            true => Some(Upkeep::Reset),
            false => self.session.vet(),
        };
        if !self.stop_timeouts() {
            return Err(Reason::Cancelled);
        }
        let mut backend = try_box(Backend::default())?;
        if let Some(upkeep) = upkeep {
            self.ask(upkeep)?;
        }
        self.channel
            .leave_forks_behind()
            .map_err(|_| Reason::Lost)?;
        if let Some(tenancy) = &mut self.tenancy {
            (tenancy.kept, tenancy.is_used) = (Instant::now(), false);
        }
        self.keeping = Some(Ok(()));
        self.channel.shrink_when_idle();
        self.swap_backend(&mut backend);
        place.fill(backend);
        Ok(())
    }

    fn check_keepable(&self) -> Result<&Tenancy, Reason> {
        let is_sound = |tenancy: &&Tenancy| {
            self.is_open() && self.channel.write_failure().is_none() && tenancy.is_usable()
        };
        let tenancy = self.tenancy.as_deref().filter(is_sound);
        let tenancy = tenancy.ok_or(Reason::Lost)?;
        let is_being_vetted = tenancy.is_used && self.session.vetting() == Some(Vetting::Asked);
        if !self.session.is_between_commands() || self.channel.has_unsent() || is_being_vetted {
            Err(Reason::Busy)
        } else if self.session.is_in_transaction() {
            Err(Reason::Transaction)
        } else if tenancy.logged_in.elapsed() >= LIFETIME {
            Err(Reason::Expired)
        } else {
            self.check_vetting().map(|()| tenancy)
        }
    }

    /// Writes all of `upkeep` at once.
    fn ask(&mut self, upkeep: Upkeep) -> Result<(), Reason> {
        if let Some(tenancy) = &mut self.tenancy {
            tenancy.asked = Instant::now();
        }
        // Nobody waits for the reply, so the log must count no round trip.
        if let Some(observer) = &mut self.observer {
            observer.turn = Turn::Server;
        }
        match self.send_upkeep(upkeep, WritePolicy::Now) {
            Ok(Flushed::All) if self.channel.write_failure().is_none() => Ok(()),
            _ => Err(Reason::Lost),
        }
    }
}
