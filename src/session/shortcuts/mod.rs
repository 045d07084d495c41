//! `OXIPQ_PIPELINE_BEGIN` and `OXIPQ_STATEMENT_CACHE`: commands that the session answers itself, so
//! that they cost no round trip.
//!
//! This file decides what is sent for a BEGIN. `begin` has the messages, and `probe` finds out whether
//! the peer can take them. `unwaited` decides for the other commands, by what `ledger` and `texts`
//! know. `hidden` reads the replies that the caller never sees, `failures` passes on their errors,
//! and `clearance` keeps a later command from doing harm.

mod begin;
mod clearance;
mod failures;
mod hidden;
mod ledger;
mod probe;
mod reuse;
mod syntax;
mod target;
mod texts;
mod unwaited;

use std::ffi::CStr;
use std::mem;
use std::time::Instant;

pub(crate) use clearance::Clearance;
pub(crate) use hidden::Progress;
pub(super) use ledger::Ledger;
pub(super) use probe::Peer;
pub(super) use reuse::Reuse;
pub(crate) use reuse::{Owed, Upkeep, Vetting};
pub(super) use target::Doubt;
pub(crate) use target::TargetQuery;

use self::begin::{Begin, Guard, Recovery};
use self::probe::{Probe, Verdict};
use self::texts::Texts;
use self::unwaited::Answer;
use super::queue::{Hidden, Origin, Queue};
use super::{CommandKind, Pipeline, Sent, Session, Transaction};
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::{Request, Sink};
use crate::sys::memory::{OutOfMemory, try_box};

/// A request of this size, with the guard, reaches a pooler in one piece.
const LARGEST_SMALL_REQUEST: u64 = 1024;
/// The guard starts the server's `statement_timeout`, which must not count a long upload.
const LARGEST_GUARDED_REQUEST: u64 = 64 * 1024;

/// How far the last BEGIN has got.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    None,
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

impl Session {
    /// Comes at the end of the start-up. Not inlined, to keep the ledger off the connect's stack.
    #[inline(never)]
    pub(crate) fn allow_shortcuts(&mut self, pipelines_begin: bool) -> Result<(), OutOfMemory> {
        // A kept backend brings its verdict along.
        if self.server.reuse.is_none() {
            self.server.peer = Peer::of(&self.server);
        }
        let ledger = self.ledger.insert(try_box(Ledger::default())?);
        ledger.pipelines_begin = pipelines_begin;
        Ok(())
    }

    /// Shares up to `capacity` texts that have parsed with the connections of this `identity`.
    pub(crate) fn share_texts(&mut self, identity: &[u8], capacity: usize) {
        if let Some(ledger) = &mut self.ledger {
            // Without memory, every Parse is waited for.
            ledger.texts = Texts::shared(identity, capacity).ok();
            let is_safe = (ledger.texts.as_ref()).and_then(|it| it.is_peer_safe(Instant::now()));
            ledger.is_peer_vouched_for = is_safe == Some(true);
            ledger.wants_probe = is_safe.is_none() && self.server.peer.is_direct;
        }
    }

    pub(crate) fn has_shortcuts(&self) -> bool {
        self.ledger.is_some()
    }

    /// Turns the shortcuts off for the rest of the connection.
    pub(crate) fn forbid_shortcuts(&mut self) {
        self.server.peer.verdict = Verdict::Off;
    }

    /// Makes room in the queue for a command and whatever may lead it.
    pub(crate) fn reserve_for_leads(&mut self) -> Result<(), OutOfMemory> {
        self.queue.reserve(Probe::SYNCS + 2)
    }

    /// The command as a BEGIN that need not be waited for. `text` is its SQL, if it runs that with
    /// no parameters.
    pub(crate) fn unwaited_begin<'a>(
        &self,
        kind: CommandKind,
        text: &'a CStr,
    ) -> Option<Begin<'a>> {
        (self.server.peer.verdict == Verdict::Safe).then(|| self.as_begin(kind, text))?
    }

    /// What goes in front of a command that is waited for.
    pub(crate) fn lead(
        &mut self,
        kind: CommandKind,
        text: Option<&CStr>,
        unparsed: &[u8],
    ) -> Option<Lead> {
        if let stage @ (Stage::Unconfirmed | Stage::Confirmed) = self.begin {
            let checks = stage == Stage::Unconfirmed && self.has_begun(unparsed) != Some(true);
            return Some(Lead::Guard(Guard { checks }));
        }
        // The probe drops the unnamed statement. So does a BEGIN, and a first command finds none.
        let is_first = mem::take(&mut self.ledger.as_mut()?.wants_probe) && self.may_answer();
        let is_due = self.server.peer.verdict == Verdict::Unprobed
            && (is_first || text.is_some_and(|text| self.as_begin(kind, text).is_some()));
        (is_due && self.may_probe(kind)).then_some(Lead::Probe)
    }

    /// Whether the probe may go in front of a command of this `kind`.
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
        // A Parse may be waiting for a lock, and the transaction would begin only after that.
        let is_idle = (self.ledger.as_ref())
            .is_some_and(|ledger| ledger.pipelines_begin && ledger.failures.unconfirmed.is_empty())
            && self.server.transaction == Transaction::None
            && self.may_answer();
        if !(is_idle && self.begin == Stage::None) {
            return None;
        }
        let is_primary = self.server.parameter(c"in_hot_standby") == Some(c"off");
        Begin::recognise(kind, text, self.server.dialect(), is_primary)
    }

    /// Records that `begin` was sent for the caller's `command`, and will be answered here.
    pub(crate) fn queue_begin(&mut self, begin: &Begin<'_>, command: Sent<'_>) {
        self.queue_answered(Answer::one(begin.tag(), Hidden::Begin), command);
        self.begin = Stage::Unconfirmed;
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
        if self.unanswered_begin().is_none() {
            return Some(true);
        }
        // The guard protects only the commands up to the first Sync.
        if self.queue.has_callers_sync() && kind != CommandKind::Sync {
            return self.has_begun(unparsed);
        }
        // When BEGIN fails, PgBouncer 1.18 moves on to another server unless it has read a further
        // Sync by then. The rest of the command would run there, with no guard.
        let is_synced_at_once = matches!(kind, CommandKind::Simple | CommandKind::Call)
            || self.pipeline == Pipeline::Off && size <= LARGEST_SMALL_REQUEST;
        let is_guardable =
            (self.server.peer.is_direct || is_synced_at_once) && size <= LARGEST_GUARDED_REQUEST;
        (is_guardable || self.has_begun(unparsed).is_some()).then_some(true)
    }

    /// The number of a BEGIN's entry.
    fn unanswered_begin(&self) -> Option<u64> {
        let mut entries = self.queue.hidden_entries();
        let begin = entries.find(|(_, entry)| entry.origin == Origin::Hidden(Hidden::Begin));
        begin.map(|(number, _)| number)
    }

    /// Looks ahead for the outcome of a BEGIN. `None` if its reply has not all arrived.
    fn has_begun(&self, unparsed: &[u8]) -> Option<bool> {
        let outcome = outcome(&self.queue, self.unanswered_begin()?, false, unparsed)?;
        Some(outcome.status == b"T")
    }

    /// Whether the `unparsed` input is only whole messages of hidden replies, and holds no error.
    pub(crate) fn expects(&self, mut unparsed: &[u8]) -> bool {
        let mut owed = self.queue.hidden_syncs(u64::MAX);
        while let Some(message) = Message::first(unparsed)
            && self.has_hidden_reply()
            && message.tag != tag::ERROR_RESPONSE
        {
            match (message.tag, owed) {
                (tag::READY_FOR_QUERY, 1..) => owed -= 1,
                (tag::READY_FOR_QUERY | tag::NOTICE_RESPONSE, _) => return false,
                _ => {}
            }
            unparsed = message.following;
        }
        unparsed.is_empty()
    }

    /// Whether the server has yet to answer a command that was not waited for.
    pub(crate) fn is_owed_a_reply(&self, unparsed: &[u8]) -> bool {
        let unwaited = self
            .queue
            .hidden_entries()
            .filter(|(_, entry)| entry.is_unwaited());
        (unwaited.last())
            .is_some_and(|(last, _)| outcome(&self.queue, last, false, unparsed).is_none())
    }
}

/// How the server has answered a hidden entry.
struct Outcome<'a> {
    has_error: bool,
    /// The body of its ReadyForQuery.
    status: &'a [u8],
}

/// Looks ahead for the reply to the hidden entry of this `number`. `None` if it has not all arrived.
/// `has_error` says whether the parsed part of the first entry's reply has one.
fn outcome<'a>(
    queue: &Queue,
    number: u64,
    mut has_error: bool,
    unparsed: &'a [u8],
) -> Option<Outcome<'a>> {
    let mut earlier = queue.hidden_syncs(number);
    for message in Message::all(unparsed) {
        match message.tag {
            tag::ERROR_RESPONSE => has_error = true,
            tag::READY_FOR_QUERY if earlier > 0 => (earlier, has_error) = (earlier - 1, false),
            tag::READY_FOR_QUERY => {
                let status = message.body;
                return Some(Outcome { has_error, status });
            }
            _ => {}
        }
    }
    None
}
