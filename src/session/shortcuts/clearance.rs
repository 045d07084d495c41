//! Decides whether a command may go out as it is, after hidden commands that have failed or yet may.

use super::failures::Statement;
use super::syntax::{Exit, Verb};
use super::{Outcome, outcome};
use crate::protocol::frontend::{Bodyless, Close, Describe, Request, Sink, Target};
use crate::session::queue::{Hidden, Origin, Unwaited};
use crate::session::{CommandKind, Pipeline, Sent, Session, Transaction};
use crate::sys::memory::Arc;

/// Goes in place of a command that must not run. Like any error, it fails the transaction and aborts
/// the pipeline.
pub(crate) struct Refusal {
    needs_sync: bool,
}

impl Request for Refusal {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        Describe(Target::Portal, c"oxipq_refused").encode(sink);
        if self.needs_sync {
            Bodyless::Sync.encode(sink);
        }
    }
}

/// Prepares a lost statement again, in front of a command that uses it. Drivers keep a statement
/// for as long as the connection, so a passing error such as a lock timeout would otherwise last.
pub(crate) struct Repair {
    statement: Arc<Statement>,
    /// The command is a DEALLOCATE, whose failure would fail the transaction. Any text will do.
    is_stand_in: bool,
}

impl Request for Repair {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        let mut parse = self.statement.parse();
        if self.is_stand_in {
            (parse.query, parse.types) = (c"", &[]);
        }
        Close(Target::Statement, parse.statement).encode_copy(sink);
        parse.encode_copy(sink);
    }
}

/// What hidden failures mean for a command.
pub(crate) enum Clearance {
    Send(Option<Repair>),
    Refuse(Refusal),
}

impl Session {
    /// `None` if it takes more than the `unparsed` input to tell.
    pub(crate) fn clearance(&mut self, command: &Sent<'_>, unparsed: &[u8]) -> Option<Clearance> {
        let (dialect, is_alone) = (self.server.dialect(), self.pipeline == Pipeline::Off);
        let has_hidden = self.has_hidden_reply();
        let ledger = self.ledger.as_deref_mut();
        let Some(ledger) = ledger.filter(|ledger| has_hidden || !ledger.failures.is_empty()) else {
            return Some(Clearance::Send(None));
        };
        let (exit, numbered) = (
            ledger.exit_of(command, dialect),
            (self.queue.end(), *command),
        );
        let failures = &mut ledger.failures;
        let outcome_of = |number| outcome(&self.queue, number, failures.error.is_some(), unparsed);
        // A failure lasts, so the last of the wanted entries tells.
        let has_aborted = |is_wanted: fn(Unwaited) -> bool| {
            let wanted = self.queue.hidden_entries().filter(|(_, entry)| {
                matches!(entry.origin, Origin::Hidden(Hidden::Unwaited(what)) if is_wanted(what))
            });
            match wanted.last() {
                Some((number, _)) => outcome_of(number).map(|outcome| outcome.status == b"E"),
                None => Some(false),
            }
        };
        let mut is_refused = match exit.filter(|_| self.server.transaction != Transaction::None) {
            None | Some(Exit::Rollback) => false,
            Some(Exit::Commit) if is_alone => false,
            Some(Exit::Commit | Exit::CommitAndMore) => {
                failures.has_aborted() || has_aborted(|_| true)?
            }
            Some(Exit::RollbackTo) => {
                failures.has_wrong_savepoints() || has_aborted(|what| what == Unwaited::Savepoints)?
            }
        };
        for parse in failures
            .unconfirmed
            .iter()
            .filter(|parse| parse.is_name_reused)
        {
            if parse.claim.use_by(numbered, dialect) == Some(Verb::Execute)
                && command.kind != CommandKind::Describe
            {
                let Outcome { has_error, .. } = outcome_of(parse.number)?;
                is_refused |= has_error;
            }
        }
        // The server would keep a stand-in, and refuse the DEALLOCATE.
        let has_failed = is_alone && self.server.transaction == Transaction::Failed;
        Some(match failures.lost_for(numbered, dialect) {
            Some((lost, _)) if lost.is_told && !is_refused && has_failed => Clearance::Send(None),
            Some((lost, verb)) if lost.is_told && !is_refused => Clearance::Send(Some(Repair {
                statement: lost.statement.clone(),
                is_stand_in: verb == Verb::Deallocate,
            })),
            None if !is_refused => Clearance::Send(None),
            _ => Clearance::Refuse(Refusal {
                needs_sync: is_alone,
            }),
        })
    }

    /// Records that a [`Repair`] and a Sync were sent.
    pub(crate) fn queue_repair(&mut self) {
        self.queue_hidden(Hidden::Unwaited(Unwaited::Close), CommandKind::Sync);
    }
}
