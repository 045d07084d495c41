//! The prepared statements and savepoints that the connection is known to have. It follows the
//! results that the caller takes, whether they are the server's or were answered here.

use std::collections::HashMap;

use super::failures::Failures;
use super::syntax::{Exit, Name, Verb, is_among, statements, words};
use super::texts::{FixedState, TextKey, Texts};
use super::unwaited::Answer;
use crate::result::Status;
use crate::session::{CommandKind, CommandPhase, Pipeline, Sent, Session};
use crate::sys::memory::TryGrow;
use crate::text::sql::Dialect;

const MOST_PREPARED: usize = 10_000;
const MOST_SAVEPOINTS: usize = 64;

#[derive(Clone, Copy)]
struct Prepared {
    /// Otherwise the name may be in use or not.
    is_held: bool,
    exit: Option<Exit>,
}

/// The innermost savepoints, oldest first.
#[derive(Default)]
pub(super) struct Savepoints(pub(super) Vec<Name>);

impl Savepoints {
    pub(super) fn push(&mut self, name: Name) {
        if self.0.len() == MOST_SAVEPOINTS {
            self.0.remove(0);
        }
        if self.0.try_push(name).is_err() {
            self.0.clear();
        }
    }

    /// Says whether the savepoint was known.
    pub(super) fn release(&mut self, name: Name) -> bool {
        let position = self.0.iter().rposition(|known| *known == name);
        self.0.truncate(position.unwrap_or(0));
        position.is_some()
    }
}

#[derive(Default)]
pub(in super::super) struct Ledger {
    /// `OXIPQ_PIPELINE_BEGIN` is on.
    pub(super) pipelines_begin: bool,
    /// Only under `OXIPQ_STATEMENT_CACHE`.
    pub(super) texts: Option<Texts>,
    /// A like connection had passed the probe when this one began.
    pub(super) is_peer_vouched_for: bool,
    /// No like connection had probed, and this one has yet to send a command.
    pub(super) wants_probe: bool,
    prepared: HashMap<Name, Prepared, FixedState>,
    /// A name that is not in `prepared` may be in use too.
    pub(super) has_unknown_names: bool,
    pub(super) savepoints: Savepoints,
    /// How many results the last command has given.
    pub(super) results: usize,
    /// The last command's text, if that is a Parse which has drawn no notice.
    pub(super) parsing: Option<TextKey>,
    /// The last command is being answered here.
    pub(super) answer: Option<Answer>,
    pub(super) failures: Failures,
}

impl Ledger {
    pub(super) fn is_held(&self, name: Name) -> bool {
        let prepared = self.prepared.get(&name);
        prepared.is_some_and(|prepared| prepared.is_held)
    }

    /// Whether a Parse can take the name. Otherwise a Bind behind it would run an older statement.
    pub(super) fn is_free(&self, name: Name) -> bool {
        name == Name::UNNAMED || !(self.has_unknown_names || self.prepared.contains_key(&name))
    }

    pub(super) fn set_held(&mut self, name: Name, is_held: bool) {
        if let Some(prepared) = self.prepared.get_mut(&name) {
            prepared.is_held = is_held;
        }
    }

    pub(super) fn exit_of(&self, command: &Sent<'_>, dialect: Dialect) -> Option<Exit> {
        match (command.text, command.kind) {
            (Some(text), _) => Exit::of(text, dialect),
            (None, CommandKind::Extended) => self.prepared.get(&Name::new(command.name?)?)?.exit,
            (None, _) => None,
        }
    }

    /// Says whether there was room.
    fn add(&mut self, name: Name, exit: Option<Exit>) -> bool {
        let has_room = self.prepared.len() < MOST_PREPARED && self.prepared.try_reserve(1).is_ok();
        if has_room || self.prepared.contains_key(&name) {
            let is_held = true;
            self.prepared.insert(name, Prepared { is_held, exit });
            return true;
        }
        self.has_unknown_names = true;
        false
    }

    fn remove(&mut self, name: Name) {
        self.prepared.remove(&name);
        self.failures.forget(name);
    }

    fn doubt_statements(&mut self) {
        for prepared in self.prepared.values_mut() {
            prepared.is_held = false;
        }
    }

    /// The statement at this `index` in `text` has ended with this `tag`.
    fn on_statement(&mut self, tag: &[u8], text: &[u8], index: usize, dialect: Dialect) {
        let name = |wanted: Verb| {
            let (verb, name) = statements(text, dialect).nth(index)??;
            (verb == wanted).then_some(name)
        };
        match tag {
            b"SAVEPOINT" => match name(Verb::Savepoint) {
                Some(name) => self.savepoints.push(name),
                None => self.savepoints.0.clear(),
            },
            b"RELEASE" => match name(Verb::Release) {
                Some(name) => _ = self.savepoints.release(name),
                None => self.savepoints.0.clear(),
            },
            b"ROLLBACK" => match name(Verb::RollbackTo) {
                Some(name) => {
                    self.savepoints.release(name);
                    self.savepoints.push(name);
                }
                None => self.savepoints.0.clear(),
            },
            // A transaction whose COMMIT fails ends with no tag.
            b"BEGIN" | b"START TRANSACTION" | b"COMMIT" | b"PREPARE TRANSACTION" => {
                self.savepoints.0.clear();
            }
            b"DEALLOCATE" => match name(Verb::Deallocate) {
                Some(name) => self.remove(name),
                None => self.doubt_statements(),
            },
            b"DEALLOCATE ALL" | b"DISCARD ALL" => {
                self.prepared.retain(|name, _| *name == Name::UNNAMED);
                self.has_unknown_names = false;
                self.failures.forget_statements();
            }
            b"PREPARE" => match name(Verb::Prepare) {
                Some(name) => {
                    self.failures.forget(name);
                    self.add(name, None);
                }
                None => self.has_unknown_names = true,
            },
            b"DO" => self.has_unknown_names |= text.is_empty() || mentions_prepare(text),
            _ => {}
        }
    }

    /// Says whether the ledger still knows every statement that can end a failed transaction.
    fn on_success(
        &mut self,
        command: &Sent<'_>,
        tag: &[u8],
        index: usize,
        dialect: Dialect,
    ) -> bool {
        let name = command.name.and_then(Name::new);
        match (command.kind, name) {
            (CommandKind::Prepare, _) => {
                if let (Some(texts), Some(key)) = (&self.texts, self.parsing.take()) {
                    texts.insert(key);
                }
                let exit = self.exit_of(command, dialect);
                return name.is_some_and(|name| self.add(name, exit)) || exit.is_none();
            }
            (CommandKind::Close, Some(name)) => self.remove(name),
            _ => self.on_statement(tag, command.text.unwrap_or(b""), index, dialect),
        }
        true
    }

    /// A Parse has failed with this `sqlstate`.
    pub(super) fn on_failed_parse(&mut self, key: Option<TextKey>, sqlstate: &[u8]) {
        const DUPLICATE_PREPARED_STATEMENT: &[u8] = b"42P05";
        const IN_FAILED_TRANSACTION: &[u8] = b"25P02";
        match (sqlstate, &self.texts, key) {
            (DUPLICATE_PREPARED_STATEMENT | IN_FAILED_TRANSACTION, ..) => {}
            (_, Some(texts), Some(key)) => texts.remove(key),
            _ => {}
        }
        self.has_unknown_names |= sqlstate == DUPLICATE_PREPARED_STATEMENT;
    }
}

impl Session {
    /// Takes in the result that the caller is about to get, and may put a hidden failure in its place.
    #[cold]
    pub(in super::super) fn account_for_result(&mut self) {
        let Some(ledger) = &mut self.ledger else {
            return;
        };
        let earlier = ledger.results;
        ledger.results += 1;
        if self.builder.expects_rows() && ledger.failures.is_empty() {
            return;
        }
        let Some((number, command)) = self.queue.commands().next() else {
            return;
        };
        let dialect = self.server.dialect();
        let index = if command.kind == CommandKind::Simple {
            earlier
        } else {
            0
        };
        let (mut is_complete, mut error) = (true, None);
        match self.builder.current() {
            Some(result) if result.status == Status::FATAL_ERROR => {
                if let (CommandKind::Prepare, Some(report)) = (command.kind, result.report()) {
                    let key = ledger.parsing.take();
                    ledger.on_failed_parse(key, report.sqlstate().unwrap_or(c"").to_bytes());
                } else if let Some(text) = command.text.filter(|text| mentions_prepare(text)) {
                    // What a block has prepared outlives its failure.
                    ledger.has_unknown_names |= words(text, dialect).any(|it| is_among(it, "do"));
                }
            }
            Some(result) if is_success(result.status) => {
                let tag = result.tag.as_c_str().to_bytes();
                if self.phase == CommandPhase::Ready && !ledger.failures.is_empty() {
                    let is_alone = self.pipeline == Pipeline::Off;
                    error = ledger.overrule((number, command), tag, is_alone, dialect);
                }
                is_complete = ledger.on_success(&command, tag, index, dialect);
            }
            Some(_) => {}
            // The library has failed the result, so the server may have done anything.
            None => {
                ledger.doubt_statements();
                ledger.savepoints.0.clear();
                ledger.has_unknown_names = true;
            }
        }
        if command.kind != CommandKind::Simple {
            self.hide_answered();
        }
        if !is_complete {
            self.forbid_shortcuts();
        }
        if let Some(error) = error {
            self.fail_with(&error);
        }
    }

    /// A text whose Parse draws a notice is always waited for, so that the notice comes in its call.
    pub(in super::super) fn account_for_notice(&mut self) {
        if let Some(ledger) = &mut self.ledger {
            ledger.parsing = None;
        }
    }
}

fn mentions_prepare(text: &[u8]) -> bool {
    (text.windows(7)).any(|part| part.eq_ignore_ascii_case(b"prepare"))
}

fn is_success(status: Status) -> bool {
    matches!(
        status,
        Status::COMMAND_OK | Status::TUPLES_OK | Status::EMPTY_QUERY
    )
}
