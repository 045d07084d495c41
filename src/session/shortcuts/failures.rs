//! What becomes of a command that failed after the caller was told that it had succeeded.
//!
//! The error waits for a later command, and takes the place of that one's result.

use std::ffi::CString;
use std::time::Duration;

use super::ledger::Ledger;
use super::syntax::{Exit, Name, Verb, statements};
use super::texts::TextKey;
use crate::protocol::Oid;
use crate::protocol::backend::{Message, tag};
use crate::protocol::frontend::Parse;
use crate::protocol::reader::Reader;
use crate::result::{Report, ResultBox, Status};
use crate::session::cancelled::explain_cancel;
use crate::session::fault::Fault;
use crate::session::queue::Unwaited;
use crate::session::{CommandKind, Sent, Session};
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_c_string, try_share, try_to_vec};
use crate::text::sql::Dialect;

/// Beyond this many, the oldest lost statement gets the server's own error, that it does not exist.
const MOST_LOST: usize = 1024;

const UNDEFINED_STATEMENT: &[u8] = b"26000";
/// How the server answers a command that `clearance` has refused.
const UNDEFINED_PORTAL: &[u8] = b"34000";
const IN_FAILED_TRANSACTION: &[u8] = b"25P02";

/// An ErrorResponse's body, with the text that it points into.
pub(super) struct SavedError {
    body: Vec<u8>,
    query: Option<Vec<u8>>,
    limit_passed: Option<Duration>,
}

impl SavedError {
    fn report(&self) -> Option<Report> {
        let mut report = Report::parse(&mut Reader::new(&self.body)).ok()?;
        if report.points_into_query() {
            report.set_query(self.query.as_ref().and_then(|text| try_to_vec(text).ok()));
        }
        explain_cancel(&mut report, self.limit_passed);
        Some(report)
    }
}

/// A copy of the caller's Parse.
pub(super) struct Statement {
    name: CString,
    query: CString,
    types: Vec<Oid>,
}

impl Statement {
    pub(super) fn copy(parse: &Parse<'_>) -> Result<Arc<Self>, OutOfMemory> {
        try_share(Self {
            name: try_c_string(parse.statement.to_bytes())?,
            query: try_c_string(parse.query.to_bytes())?,
            types: try_to_vec(parse.types)?,
        })
    }

    pub(super) fn parse(&self) -> Parse<'_> {
        Parse {
            statement: &self.name,
            query: &self.query,
            types: &self.types,
        }
    }
}

/// A statement's hold on its name.
#[derive(Clone, Copy)]
pub(super) struct Claim {
    name: Name,
    /// The number of the entry that has dropped the statement, or given its name to another.
    until: u64,
}

impl Claim {
    pub(super) fn new(name: Name) -> Self {
        let until = u64::MAX;
        Self { name, until }
    }

    /// How the `command` of this `number` uses the statement.
    pub(super) fn use_by(self, (number, command): Numbered<'_>, dialect: Dialect) -> Option<Verb> {
        (number < self.until).then(|| use_of(self.name, &command, dialect))?
    }
}

/// A command, with the number of its entry in the queue.
type Numbered<'a> = (u64, Sent<'a>);

/// A Parse that the server has yet to answer.
pub(super) struct Unconfirmed {
    pub(super) claim: Claim,
    pub(super) statement: Arc<Statement>,
    pub(super) key: TextKey,
    /// That of its entry in the queue.
    pub(super) number: u64,
    /// The DEALLOCATE that frees the name is unconfirmed too. If that is cancelled, a Bind would run
    /// the older statement.
    pub(super) is_name_reused: bool,
}

/// A statement that the caller has, and the server has not.
pub(super) struct Lost {
    claim: Claim,
    pub(super) statement: Arc<Statement>,
    error: Arc<SavedError>,
    pub(super) is_told: bool,
}

/// The server's transaction has failed on a hidden error.
struct Aborted {
    error: Arc<SavedError>,
    is_told: bool,
    /// A SAVEPOINT or RELEASE has not happened. ROLLBACK TO might find an older savepoint of the same
    /// name, and undo work that the caller goes on to commit.
    has_wrong_savepoints: bool,
}

#[derive(Default)]
pub(super) struct Failures {
    /// Oldest first.
    pub(super) unconfirmed: Vec<Unconfirmed>,
    /// That of the first entry in the queue, until its ReadyForQuery.
    pub(super) error: Option<Arc<SavedError>>,
    lost: Vec<Lost>,
    aborted: Option<Aborted>,
}

impl Failures {
    pub(super) fn is_empty(&self) -> bool {
        self.lost.is_empty() && self.aborted.is_none()
    }

    pub(super) fn has_aborted(&self) -> bool {
        self.aborted.is_some()
    }

    pub(super) fn has_wrong_savepoints(&self) -> bool {
        matches!(&self.aborted, Some(aborted) if aborted.has_wrong_savepoints)
    }

    /// The entries from this `number` on no longer mean the statement that had this `name`.
    pub(super) fn end_claim(&mut self, name: Name, number: u64) {
        let lost = self.lost.iter_mut().map(|lost| &mut lost.claim);
        let claims = lost.chain(self.unconfirmed.iter_mut().map(|parse| &mut parse.claim));
        for claim in claims.filter(|claim| claim.name == name) {
            claim.until = claim.until.min(number);
        }
    }

    /// Drops the lost statements that no entry from this `number` on can mean.
    pub(super) fn prune(&mut self, number: u64) {
        self.lost.retain(|lost| lost.claim.until > number);
    }

    pub(super) fn forget(&mut self, name: Name) {
        self.end_claim(name, 0);
        self.prune(0);
    }

    pub(super) fn forget_statements(&mut self) {
        self.lost.retain(|lost| lost.claim.name == Name::UNNAMED);
    }

    /// The lost statement that `command` uses, and how.
    pub(super) fn lost_for(
        &mut self,
        command: Numbered<'_>,
        dialect: Dialect,
    ) -> Option<(&mut Lost, Verb)> {
        self.lost.iter_mut().find_map(|lost| {
            let verb = lost.claim.use_by(command, dialect)?;
            Some((lost, verb))
        })
    }
}

/// Whether `command` runs or describes the statement of this `name`, or deallocates it.
pub(super) fn use_of(name: Name, command: &Sent<'_>, dialect: Dialect) -> Option<Verb> {
    match (command.kind, command.text) {
        (CommandKind::Simple | CommandKind::Extended, Some(text)) => statements(text, dialect)
            .flatten()
            .find(|(verb, used)| *used == name && matches!(verb, Verb::Execute | Verb::Deallocate))
            .map(|(verb, _)| verb),
        (CommandKind::Extended | CommandKind::Describe, None) => {
            (Name::new(command.name?)? == name).then_some(Verb::Execute)
        }
        _ => None,
    }
}

impl Ledger {
    /// The error that takes the place of a successful result, which has this `tag`.
    pub(super) fn overrule(
        &mut self,
        (number, command): Numbered<'_>,
        tag: &[u8],
        is_alone: bool,
        dialect: Dialect,
    ) -> Option<Arc<SavedError>> {
        if tag == b"ROLLBACK"
            && let Some(aborted) = self.failures.aborted.take()
        {
            let exit = self.exit_of(&command, dialect);
            let was_asked_for = matches!(exit, Some(Exit::Rollback | Exit::RollbackTo));
            return (!was_asked_for).then_some(aborted.error);
        }
        // In a pipeline, an error would say that the server skips the commands behind it.
        if let Some(aborted) = &mut self.failures.aborted
            && is_alone
            && !aborted.is_told
        {
            aborted.is_told = true;
            return Some(aborted.error.clone());
        }
        let (lost, _) = self.failures.lost_for((number, command), dialect)?;
        let name = lost.claim.name;
        if command.text.is_some() {
            return None;
        }
        if !lost.is_told {
            // The name was another statement's, which a function had prepared.
            lost.is_told = true;
            return Some(lost.error.clone());
        }
        self.failures.forget(name);
        self.set_held(name, true);
        None
    }

    /// The error that has caused the server's, whose code is `sqlstate`.
    fn cause_of(
        &mut self,
        sqlstate: &[u8],
        command: Option<Numbered<'_>>,
        dialect: Dialect,
    ) -> Option<Arc<SavedError>> {
        let is_refusal = sqlstate == UNDEFINED_PORTAL;
        let lost = command.and_then(|command| {
            let (lost, _) = self.failures.lost_for(command, dialect)?;
            let is_its_fault = command.1.text.is_none() || sqlstate == UNDEFINED_STATEMENT;
            (is_refusal || is_its_fault && !lost.is_told).then(|| {
                lost.is_told = true;
                lost.error.clone()
            })
        });
        match &mut self.failures.aborted {
            Some(aborted) if is_refusal || !aborted.is_told => {
                aborted.is_told = true;
                Some(aborted.error.clone())
            }
            _ => lost,
        }
    }
}

impl Session {
    /// Handles a message of the reply to the first entry, which was not waited for.
    pub(super) fn on_unwaited_reply(
        &mut self,
        what: Unwaited,
        message: Message<'_>,
    ) -> Result<(), Fault> {
        let limit_passed = self.limit_passed();
        let Some(ledger) = &mut self.ledger else {
            return Ok(());
        };
        if message.tag == tag::ERROR_RESPONSE {
            let text = self.queue.sent().next().and_then(|(_, _, sent)| sent.text);
            ledger.failures.error = Some(try_share(SavedError {
                body: try_to_vec(message.body)?,
                query: text.map(try_to_vec).transpose()?,
                limit_passed,
            })?);
        } else if message.tag == tag::READY_FOR_QUERY {
            let number = self.queue.start();
            self.queue.pop_hidden();
            let unconfirmed = &mut ledger.failures.unconfirmed;
            let is_parse = (unconfirmed.first()).is_some_and(|parse| parse.number == number);
            let parse = is_parse.then(|| unconfirmed.remove(0));
            if let Some(error) = ledger.failures.error.take() {
                ledger.on_hidden_failure(what, parse, error, message.body == b"E")?;
            }
        }
        Ok(())
    }

    /// Replaces the server's `error` by the hidden one that has caused it, if any has.
    pub(in super::super) fn trace_back(&mut self, error: &mut Report) {
        let (Some(ledger), false) = (&mut self.ledger, error.ends_session()) else {
            return;
        };
        let (command, dialect) = (self.queue.commands().next(), self.server.dialect());
        let sqlstate = error.sqlstate().unwrap_or(c"").to_bytes();
        let cause = ledger.cause_of(sqlstate, command, dialect);
        if let Some(cause) = cause.and_then(|cause| cause.report()) {
            *error = cause;
        } else if let Some(command) = command.filter(|(_, command)| command.text.is_none())
            && let Some((lost, _)) = ledger.failures.lost_for(command, dialect)
            && error.points_into_query()
        {
            // A repair has failed.
            error.set_query(try_to_vec(lost.statement.query.to_bytes()).ok());
        }
    }

    /// Makes `error` the current result.
    pub(super) fn fail_with(&mut self, error: &SavedError) {
        let (encoding, style) = (self.server.encoding, self.style);
        let result = error.report().ok_or(OutOfMemory).and_then(|report| {
            ResultBox::from_report(Status::FATAL_ERROR, encoding, report, style)
        });
        self.start_error(result);
    }
}

impl Ledger {
    fn on_hidden_failure(
        &mut self,
        what: Unwaited,
        parse: Option<Unconfirmed>,
        error: Arc<SavedError>,
        has_aborted: bool,
    ) -> Result<(), OutOfMemory> {
        if has_aborted {
            let aborted = self.failures.aborted.get_or_insert_with(|| Aborted {
                error: error.clone(),
                is_told: false,
                has_wrong_savepoints: false,
            });
            aborted.has_wrong_savepoints |= what == Unwaited::Savepoints;
        }
        let Some(Unconfirmed {
            claim,
            statement,
            key,
            ..
        }) = parse
        else {
            // A statement may have stayed that the caller has dropped.
            self.has_unknown_names = true;
            return Ok(());
        };
        let report = error.report().ok_or(OutOfMemory)?;
        let sqlstate = report.sqlstate().unwrap_or(c"").to_bytes();
        self.on_failed_parse(Some(key), sqlstate);
        self.set_held(claim.name, false);
        if self.failures.lost.len() == MOST_LOST {
            self.failures.lost.remove(0);
        }
        self.failures.lost.try_push(Lost {
            claim,
            statement,
            error,
            // Nothing is wrong with the statement itself.
            is_told: sqlstate == IN_FAILED_TRANSACTION,
        })
    }
}
