//! `OXIPQ_PIPELINE_BEGIN`: a BEGIN that the session answers itself, so that it costs no round trip.
//!
//! This file decides what is sent. `begin` has the messages, `probe` finds out whether the peer can
//! take them, and `hidden` reads the replies that the caller never sees.

mod begin;
mod hidden;
mod probe;

use std::ffi::CStr;

pub(crate) use hidden::Progress;
pub(super) use probe::Peer;

use self::begin::{Begin, Guard, Recovery};
use self::probe::{Probe, Verdict};
use super::queue::{Hidden, Origin};
use super::{CommandKind, Pipeline, Sent, Session, Transaction};
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::{Request, Sink};
use crate::sys::memory::OutOfMemory;

/// A request of this size, with the guard, reaches a pooler in one piece.
const LARGEST_SMALL_REQUEST: u64 = 1024;
/// The guard starts the server's `statement_timeout`, which must not count a long upload.
const LARGEST_GUARDED_REQUEST: u64 = 64 * 1024;

/// How far the last BEGIN has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    None,
    /// The caller has yet to get its result, which has this tag.
    Answering(&'static CStr),
    /// The caller has its result, and has yet to see the command end.
    Answered,
    /// The next command needs the guard.
    Unconfirmed,
    /// The next command only has to close the guard's portal.
    Confirmed,
    /// A command has gone out behind the guard. This is what to send if that fails.
    Guarded(Recovery),
}

/// Hidden messages that go in front of a command.
#[derive(Clone, Copy)]
pub(crate) enum Lead {
    Probe,
    Guard(Guard),
}

impl Request for Lead {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        match self {
            Self::Probe => Probe.encode(sink),
            Self::Guard(guard) => guard.encode(sink),
        }
    }
}

/// How to send a command.
pub(crate) enum Plan<'a> {
    /// Send this in its place, and answer it here.
    Begin(Begin<'a>),
    Behind(Option<Lead>),
}

impl Session {
    /// Comes at the end of the start-up.
    pub(crate) fn allow_shortcuts(&mut self) {
        self.server.peer = Peer::of(&self.server);
    }

    /// Turns the shortcut off for the rest of the connection.
    pub(crate) fn forbid_shortcuts(&mut self) {
        self.server.peer.verdict = Verdict::Off;
    }

    /// `text` is the command's SQL, if it runs that with no parameters. Makes room in the queue for
    /// whatever the plan sends.
    pub(crate) fn plan<'a>(
        &mut self,
        kind: CommandKind,
        text: Option<&'a CStr>,
        unparsed: &[u8],
    ) -> Result<Plan<'a>, OutOfMemory> {
        self.queue.reserve(Probe::SYNCS + 1)?;
        if let stage @ (Stage::Unconfirmed | Stage::Confirmed) = self.begin {
            let checks = stage == Stage::Unconfirmed && has_begun(unparsed) != Some(true);
            return Ok(Plan::Behind(Some(Lead::Guard(Guard { checks }))));
        }
        let verdict = self.server.peer.verdict;
        let begin = text.filter(|_| verdict != Verdict::Off);
        Ok(
            match (begin.and_then(|text| self.as_begin(kind, text)), verdict) {
                (Some(begin), Verdict::Safe) => Plan::Begin(begin),
                (Some(_), Verdict::Unprobed) if self.may_probe(kind) => {
                    Plan::Behind(Some(Lead::Probe))
                }
                _ => Plan::Behind(None),
            },
        )
    }

    /// Whether the probe may go in front of a BEGIN of this `kind`.
    fn may_probe(&self, kind: CommandKind) -> bool {
        // The probe holds a simple query, which PgBouncer can be set to refuse.
        let takes_simple_queries = self.server.peer.is_direct || kind == CommandKind::Simple;
        // A read-only transaction may be deferrable, and the probe would then wait for other sessions.
        takes_simple_queries
            && self.server.parameter(c"default_transaction_read_only") != Some(c"on")
    }

    /// Records that `lead` was sent in front of a command of this `kind`, with this `text`.
    pub(crate) fn queue_lead(&mut self, lead: Lead, kind: CommandKind, text: Option<&CStr>) {
        match lead {
            Lead::Probe => {
                (0..Probe::SYNCS).for_each(|_| self.queue_hidden(Hidden::Probe, CommandKind::Sync));
                self.server.peer.begin_probe();
            }
            Lead::Guard(_) => {
                self.queue_hidden(Hidden::Guard, CommandKind::Close);
                self.begin = Stage::Guarded(Recovery::after(kind, text, self.server.dialect()));
            }
        }
    }

    /// `kind` says which message ends the reply.
    fn queue_hidden(&mut self, hidden: Hidden, kind: CommandKind) {
        self.queue.push(Sent::of_kind(kind), Origin::Hidden(hidden));
        if kind == CommandKind::Sync {
            self.queue.mark_synced();
        }
    }

    /// The command as a BEGIN, if it is one that need not be waited for.
    fn as_begin<'a>(&self, kind: CommandKind, text: &'a CStr) -> Option<Begin<'a>> {
        let is_idle = self.pipeline == Pipeline::Off
            && self.server.transaction == Transaction::None
            && self.queue.first().is_none()
            && self.queue.is_synced();
        if !(is_idle && self.begin == Stage::None) {
            return None;
        }
        let is_primary = self.server.parameter(c"in_hot_standby") == Some(c"off");
        Begin::recognise(kind, text, self.server.dialect(), is_primary)
    }

    /// Records that `begin` was sent for the caller's `command`, and will be answered here.
    pub(crate) fn queue_begin(&mut self, begin: &Begin<'_>, command: Sent<'_>) {
        self.queue_as(command, Origin::Local);
        self.queue_hidden(Hidden::Begin, CommandKind::Sync);
        self.begin = Stage::Answering(begin.tag());
    }

    /// Whether the next reply is not the ordinary parser's.
    pub(crate) fn has_hidden_reply(&self) -> bool {
        self.queue
            .first()
            .is_some_and(|entry| entry.origin != Origin::Caller)
    }

    /// Whether the next command, whose request has this `size`, may be sent. It may if it is sure to
    /// run in the caller's transaction or not at all. `None` if it takes more than the `unparsed`
    /// input to tell.
    pub(crate) fn may_send(&self, kind: CommandKind, size: u64, unparsed: &[u8]) -> Option<bool> {
        let first = self.queue.first().map(|entry| entry.origin);
        if first != Some(Origin::Hidden(Hidden::Begin)) {
            return Some(true);
        }
        // The guard protects only the commands up to the first Sync.
        if self.queue.has_later_sync() && kind != CommandKind::Sync {
            return has_begun(unparsed);
        }
        // When BEGIN fails, PgBouncer 1.18 moves on to another server unless it has read a further
        // Sync by then. The rest of the command would run there, with no guard.
        let is_synced_at_once = matches!(kind, CommandKind::Simple | CommandKind::Call)
            || self.pipeline == Pipeline::Off && size <= LARGEST_SMALL_REQUEST;
        let is_guardable =
            (self.server.peer.is_direct || is_synced_at_once) && size <= LARGEST_GUARDED_REQUEST;
        (is_guardable || has_begun(unparsed).is_some()).then_some(true)
    }
}

/// Looks ahead for the outcome of a BEGIN. `None` if its reply has not all arrived.
fn has_begun(unparsed: &[u8]) -> Option<bool> {
    let ready = Message::all(unparsed).find(|message| message.tag == tag::READY_FOR_QUERY)?;
    Some(ready.body == b"T")
}
