//! `OXIPQ_POOL`: the messages that vet a new backend, and reset a used one. Neither is waited for.
//!
//! A reset ends by preparing an empty statement, the marker, which exists only if the reset worked.
//! Until its reply has come, each command is led by a Describe of the marker. If that fails, the
//! server skips the command, so no statement runs on a backend that was not reset.

use std::ffi::CStr;
use std::mem;
use std::time::Duration;

use super::probe::{Peer, Probe, Verdict};
use super::{LARGEST_GUARDED_REQUEST, Lead};
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::{
    BindPortal, Bodyless, Close, Describe, Execute, Parse, Query, Request, Sink, Target,
};
use crate::protocol::inbox::Inbox;
use crate::protocol::reader::Reader;
use crate::result::Report;
use crate::session::dispatch::Flow;
use crate::session::fault::{Fatal, Fault};
use crate::session::parameters::Parameters;
use crate::session::queue::{Hidden, Origin, Pending, Queue, Unwaited};
use crate::session::{CommandKind, Interruption, Pipeline, Sent, Server, Session, Transaction};
use crate::sys::memory::{OutOfMemory, try_box};

const MARKER: &CStr = c"oxipq_reset";

/// Gives no row if a reset would not bring back the session as it began. Older servers lose a role
/// that the login has set, and a login trigger may have done anything.
const VETTING: &CStr = c"SELECT pg_catalog.pg_backend_pid(), \
    EXISTS (SELECT FROM pg_catalog.pg_extension WHERE extname OPERATOR(pg_catalog.=) 'dblink'), \
    EXTRACT(epoch FROM pg_catalog.current_setting('idle_session_timeout')::interval) \
    WHERE CURRENT_USER OPERATOR(pg_catalog.=) SESSION_USER AND NOT \
    EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtevent OPERATOR(pg_catalog.=) 'login')";

/// Whether a backend may serve another handle.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Vetting {
    Unasked,
    Asked,
    Passed,
    /// The peer is not known to be PostgreSQL itself.
    Pooler,
    /// A reset would lose something that the login has set up.
    LoginSetup,
    /// Any function may open a dblink connection, which outlasts a reset with its login and locks.
    Dblink,
}

/// What the session knows of a backend that may be kept.
#[derive(Debug)]
pub(in super::super) struct Reuse {
    vetting: Vetting,
    idle_session_timeout: Option<Duration>,
    /// The parameters as a reset leaves them.
    initial: Parameters,
    /// The parameters as the server last reported them, while the caller is shown the initial ones.
    reported: Option<Parameters>,
    has_marker: bool,
    /// The number of the entry that closed the marker.
    closed_at: u64,
}

/// Hidden messages for the pool.
#[derive(Clone, Copy)]
pub(crate) enum Upkeep {
    Vet,
    Reset,
    /// Leads a command.
    Marker {
        checks: bool,
        closes: bool,
    },
    /// Makes the server report the parameters that have changed.
    Refresh,
}

impl Request for Upkeep {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        const fn parse(statement: &'static CStr, query: &'static CStr) -> Parse<'static> {
            let types = &[];
            Parse {
                statement,
                query,
                types,
            }
        }
        const CLOSE_MARKER: Close<'_> = Close(Target::Statement, MARKER);
        match self {
            Self::Vet => {
                Probe.encode(sink);
                Query(VETTING).encode(sink);
            }
            Self::Reset => {
                const { &(CLOSE_MARKER, parse(c"", c"DISCARD ALL")) }.encode(sink);
                ((BindPortal(c""), Execute), Close(Target::Statement, c"")).encode(sink);
                const { &(parse(MARKER, c""), Bodyless::Sync) }.encode(sink);
            }
            &Self::Marker { checks, closes } => {
                if checks {
                    Describe(Target::Statement, MARKER).encode(sink);
                }
                if closes {
                    CLOSE_MARKER.encode(sink);
                }
            }
            Self::Refresh => Bodyless::Sync.encode(sink),
        }
    }
}

/// The entries that a backend has yet to answer when it leaves its handle.
#[derive(Default)]
pub(crate) struct Owed(Queue);

impl Session {
    /// Comes at the end of the start-up, if the backend may be kept.
    pub(crate) fn prepare_for_reuse(&mut self) -> Result<(), OutOfMemory> {
        self.server.peer = Peer::of(&self.server);
        let Peer { verdict, is_direct } = self.server.peer;
        let may_ask =
            is_direct && verdict == Verdict::Unprobed && self.may_probe(CommandKind::Simple);
        self.server.reuse = Some(try_box(Reuse {
            vetting: if may_ask {
                Vetting::Unasked
            } else {
                Vetting::Pooler
            },
            idle_session_timeout: None,
            initial: self.server.parameters.try_clone()?,
            reported: None,
            has_marker: false,
            closed_at: 0,
        })?);
        Ok(())
    }

    pub(crate) fn vetting(&self) -> Option<Vetting> {
        self.server.reuse.as_ref().map(|reuse| reuse.vetting)
    }

    /// The server's limit after a reset, if it has one and has been vetted.
    pub(crate) fn idle_session_timeout(&self) -> Option<Duration> {
        self.server.reuse.as_ref()?.idle_session_timeout
    }

    /// What to send to vet the backend, unless that has been done.
    pub(crate) fn vet(&self) -> Option<Upkeep> {
        (self.vetting() == Some(Vetting::Unasked)).then_some(Upkeep::Vet)
    }

    /// What leads the next command. The marker stays while the caller waits for nothing.
    pub(crate) fn marker(&self, is_answered_locally: bool) -> Option<Upkeep> {
        self.server.reuse.as_ref().filter(|it| it.has_marker)?;
        let (checks, closes) = (self.is_resetting(), !is_answered_locally);
        (checks || closes).then_some(Upkeep::Marker { checks, closes })
    }

    /// Whether a command, whose request has this `size`, has to wait for the reset's reply.
    pub(crate) fn must_await_reset(&self, kind: CommandKind, size: u64) -> bool {
        // A closed marker protects only the commands up to the next Sync.
        let is_unprotected =
            |reuse: &Reuse| !reuse.has_marker && self.queue.has_sync_after(reuse.closed_at);
        self.is_resetting()
            && kind != CommandKind::Sync
            && (size > LARGEST_GUARDED_REQUEST
                || self.server.reuse.as_deref().is_some_and(is_unprotected))
    }

    pub(crate) fn is_resetting(&self) -> bool {
        let first = self.queue.first().map(|entry| entry.origin);
        matches!(
            first,
            Some(Origin::Hidden(Hidden::Leftover | Hidden::Reset))
        )
    }

    /// Whether the server has been sent a Sync after all else, and owes the caller nothing.
    pub(crate) fn is_between_commands(&self) -> bool {
        // A Parse may be waiting for a lock, and the reset would wait behind it.
        let is_parse = |(_, entry): (u64, Pending)| {
            entry.origin == Origin::Hidden(Hidden::Unwaited(Unwaited::Parse))
        };
        self.is_idle()
            && !self.queue.hidden_entries().any(is_parse)
            && self.pipeline != Pipeline::Aborted
            && !self.has_commands()
            && self.queue.is_synced()
    }

    pub(crate) fn is_in_transaction(&self) -> bool {
        self.server.transaction != Transaction::None
    }

    /// Records `upkeep`, which the caller sends next.
    pub(crate) fn queue_upkeep(&mut self, upkeep: Upkeep) -> Result<(), OutOfMemory> {
        // The command behind it needs room too.
        self.queue.reserve(2 * (Probe::SYNCS + 1))?;
        let Some(reuse) = &mut self.server.reuse else {
            return Ok(());
        };
        match upkeep {
            Upkeep::Vet => {
                reuse.vetting = Vetting::Asked;
                self.queue_lead(Lead::Probe, CommandKind::Sync, None);
                self.queue_hidden(Hidden::Vetting, CommandKind::Sync);
            }
            Upkeep::Reset => {
                reuse.has_marker = true;
                self.server.rewind()?;
                self.queue.abandon_hidden();
                self.queue_hidden(Hidden::Reset, CommandKind::Sync);
            }
            Upkeep::Marker { closes, .. } => {
                (reuse.has_marker, reuse.closed_at) = (!closes, self.queue.end());
                let last = match closes {
                    true => CommandKind::Close,
                    false => CommandKind::Describe,
                };
                self.queue
                    .push(Sent::of_kind(last), Origin::Hidden(Hidden::Marker));
            }
            Upkeep::Refresh => self.queue_hidden(Hidden::Leftover, CommandKind::Sync),
        }
        Ok(())
    }

    /// Exchanges the hidden entries for `other`, and forgets all else that was asked.
    pub(crate) fn swap_owed(&mut self, other: &mut Owed) {
        let own = mem::take(&mut self.queue);
        self.reset();
        self.queue = mem::replace(&mut other.0, own);
        self.queue.renumber();
    }

    /// Parses as far as the end of the reset's reply. That never yields a notice.
    pub(crate) fn parse_reset(&mut self, inbox: &mut Inbox) -> Result<(), Interruption> {
        let stopped = self.dispatch(inbox, |session, message| match session.is_resetting() {
            true => session.on_reset_reply(*message),
            false => Ok(Flow::Defer),
        });
        stopped.map(drop)
    }

    /// Whatever the server says before the reset has ended was meant for the last user.
    pub(super) fn on_reset_reply(&mut self, message: Message<'_>) -> Result<Flow, Fault> {
        if Report::is_fatal(message) {
            return Ok(self.give_way());
        }
        let is_reset =
            (self.queue.first()).is_some_and(|it| it.origin == Origin::Hidden(Hidden::Reset));
        match message.tag {
            tag::PARAMETER_STATUS => {
                Reader::read_all(message.body, |fields| self.server.read_late_report(fields))?;
            }
            tag::ERROR_RESPONSE if is_reset => return Err(Fatal::NotReset.into()),
            tag::READY_FOR_QUERY => {
                self.queue.pop_hidden();
                if is_reset {
                    self.server.end_rewind()?;
                }
            }
            _ => {}
        }
        Ok(Flow::Continue)
    }

    /// `last` is the kind of the last message that was sent about the marker.
    pub(super) fn on_marker_reply(&mut self, last: CommandKind, tag: u8) -> Result<Flow, Fault> {
        match (last, tag) {
            (CommandKind::Describe, tag::NO_DATA) | (_, tag::CLOSE_COMPLETE) => {
                self.queue.pop_hidden();
            }
            (_, tag::PARAMETER_DESCRIPTION | tag::NO_DATA) => {}
            _ => return Err(Fatal::NotReset.into()),
        }
        Ok(Flow::Continue)
    }

    pub(super) fn on_vetting_reply(&mut self, message: Message<'_>) {
        let (peer, own_pid) = (self.server.peer, self.server.process_id);
        let Some(reuse) = self.server.reuse.as_deref_mut() else {
            return;
        };
        reuse.vetting = match message.tag {
            _ if peer.verdict != Verdict::Safe => Vetting::Pooler,
            tag::DATA_ROW => match read_vetting(message.body) {
                Some((pid, true, _)) if pid == own_pid => Vetting::Dblink,
                Some((pid, false, timeout)) if pid == own_pid => {
                    reuse.idle_session_timeout = (!timeout.is_zero()).then_some(timeout);
                    Vetting::Passed
                }
                _ => Vetting::Pooler,
            },
            tag::READY_FOR_QUERY if reuse.vetting == Vetting::Asked => Vetting::LoginSetup,
            _ => reuse.vetting,
        };
        if message.tag == tag::READY_FOR_QUERY {
            self.queue.pop_hidden();
        }
    }
}

/// The columns of [`VETTING`].
fn read_vetting(row: &[u8]) -> Option<(i32, bool, Duration)> {
    let mut row = Reader::new(row);
    row.u16().ok()?;
    let mut next = || str::from_utf8(row.value().ok()??).ok();
    let (pid, has_dblink) = (next()?.parse().ok()?, next()? == "t");
    let timeout = Duration::try_from_secs_f64(next()?.parse().ok()?).ok()?;
    Some((pid, has_dblink, timeout))
}

impl Server {
    /// Shows the next user what a new session would, since it may not wait for the reset's reply.
    fn rewind(&mut self) -> Result<(), OutOfMemory> {
        if let Some(reuse) = &mut self.reuse {
            let shown = mem::replace(&mut self.parameters, reuse.initial.try_clone()?);
            reuse.reported.get_or_insert(shown);
        }
        self.follow_parameters();
        self.notifications = Default::default();
        (self.last_sqlstate, self.last_error) = (None, None);
        (self.doubt, self.large_object_functions) = (None, None);
        Ok(())
    }

    fn read_late_report(&mut self, message: &mut Reader<'_>) -> Result<(), Fault> {
        match self.reuse.as_mut().and_then(|it| it.reported.as_mut()) {
            Some(reported) => Ok(reported.set(message.c_str()?, message.c_str()?)?),
            None => self.read_parameter(message),
        }
    }

    /// The server's word counts again. It differs only if its configuration has been reloaded.
    fn end_rewind(&mut self) -> Result<(), OutOfMemory> {
        let reported = self.reuse.as_mut().and_then(|it| it.reported.take());
        for (name, value) in reported.iter().flat_map(Parameters::iter) {
            if self.parameter(name) != Some(value) {
                self.set_parameter(name, value)?;
                if let Some(reuse) = &mut self.reuse {
                    reuse.initial.set(name, value)?;
                }
            }
        }
        Ok(())
    }
}
