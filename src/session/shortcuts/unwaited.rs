//! Decides which of Parse, Close, DEALLOCATE, SAVEPOINT and RELEASE need not be waited for, and
//! answers those and BEGIN. Each goes out in the bytes that stock sends.

use std::ffi::CStr;

use super::failures::{Claim, Statement, Unconfirmed, use_of};
use super::ledger::{Ledger, Savepoints};
use super::probe::Verdict;
use super::syntax::{MOST_STATEMENTS, Name, Verb, is_plain, statements};
use super::texts::TextKey;
use crate::protocol::frontend::Parse;
use crate::result::Status;
use crate::session::queue::{Hidden, Origin, Unwaited};
use crate::session::{CommandKind, CommandPhase, Pipeline, Sent, Session, Transaction};
use crate::sys::memory::{OutOfMemory, try_to_vec};
use crate::text::sql::Dialect;

/// With this many hidden entries in the queue, a command is waited for.
pub(crate) const MOST_UNWAITED: usize = 256;

/// The results that the server would give.
#[derive(Clone, Copy)]
pub(super) struct Answer {
    tags: [Option<&'static CStr>; MOST_STATEMENTS],
    entry: Hidden,
}

impl Answer {
    pub(super) fn one(tag: &'static CStr, entry: Hidden) -> Self {
        let mut tags = [None; MOST_STATEMENTS];
        tags[0] = Some(tag);
        Self { tags, entry }
    }
}

/// Leave to answer a command without waiting.
pub(crate) struct Shortcut {
    answer: Answer,
    parse: Option<Unconfirmed>,
}

impl Ledger {
    /// The answer to a `text` that only makes savepoints, and drops what is known to exist.
    fn answer_to(&self, text: &[u8], in_transaction: bool, dialect: Dialect) -> Option<Answer> {
        // If a Parse has failed the transaction, the caller must not go on to use a savepoint.
        let takes_savepoints =
            self.pipelines_begin && in_transaction && self.failures.unconfirmed.is_empty();
        let mut tags = [None; MOST_STATEMENTS];
        let mut savepoints = None;
        for (index, statement) in statements(text, dialect).enumerate() {
            let (verb, name) = statement?;
            let tag = match verb {
                Verb::Deallocate => {
                    let mut earlier = statements(text, dialect).take(index);
                    let is_held = self.is_held(name) && !earlier.any(|other| other == statement);
                    (is_held && self.texts.is_some()).then_some(c"DEALLOCATE")?
                }
                Verb::Savepoint | Verb::Release if takes_savepoints => {
                    if savepoints.is_none() {
                        savepoints = Some(Savepoints(try_to_vec(&self.savepoints.0).ok()?));
                    }
                    let savepoints = savepoints.as_mut()?;
                    if verb == Verb::Savepoint {
                        savepoints.push(name);
                        c"SAVEPOINT"
                    } else {
                        savepoints.release(name).then_some(c"RELEASE")?
                    }
                }
                _ => return None,
            };
            *tags.get_mut(index)? = Some(tag);
        }
        let entry = Hidden::Unwaited(match savepoints {
            Some(_) => Unwaited::Savepoints,
            None => Unwaited::Deallocate,
        });
        (tags[0].is_some() && is_plain(text)).then_some(Answer { tags, entry })
    }
}

impl Session {
    /// Whether the connection's state lets a command be answered here.
    pub(super) fn may_answer(&self) -> bool {
        self.pipeline == Pipeline::Off
            && !self.has_commands()
            && self.queue.is_synced()
            && self.queue.hidden_entries().len() < MOST_UNWAITED
    }

    /// Comes before each command is sent. `text` is its SQL, if it runs that with no parameters.
    /// `parse` is the command itself, if it is a Parse. Says whether it need not be waited for.
    pub(crate) fn shortcut(
        &mut self,
        command: &Sent<'_>,
        text: Option<&CStr>,
        parse: Option<Parse<'_>>,
        is_nonblocking: bool,
    ) -> Option<Shortcut> {
        let is_alone = self.pipeline == Pipeline::Off;
        let ledger = self.ledger.as_mut()?;
        ledger.results = 0;
        let parse = parse.filter(|_| is_alone && ledger.texts.is_some());
        ledger.parsing = parse.map(|parse| TextKey::of(&parse, self.server.encoding));

        let shortcut = self.possible_shortcut(command, text, parse, is_nonblocking);
        shortcut.filter(|_| self.is_peer_trusted())
    }

    /// Behind a pooler the statements are another client's too. PgBouncer also takes a slow command
    /// for an idle transaction, if the reply to a hidden one is the last that it saw. Pgpool-II may
    /// hang up when a hidden Parse fails, and only a probe tells it from the server.
    fn is_peer_trusted(&self) -> bool {
        let is_trusted = match self.server.peer.verdict {
            Verdict::Off => false,
            Verdict::Safe => true,
            Verdict::Unprobed | Verdict::Probing(_) => {
                (self.ledger.as_ref()).is_some_and(|ledger| ledger.is_peer_vouched_for)
            }
        };
        is_trusted && self.server.peer.is_direct
    }

    /// Tells later connections how this one's probe has ended.
    pub(super) fn share_verdict(&self) {
        if let Some(texts) = self.ledger.as_ref().and_then(|it| it.texts.as_ref())
            && let Verdict::Off | Verdict::Safe = self.server.peer.verdict
        {
            texts.judge_peer(self.is_peer_trusted());
        }
    }

    fn possible_shortcut(
        &mut self,
        command: &Sent<'_>,
        text: Option<&CStr>,
        parse: Option<Parse<'_>>,
        is_nonblocking: bool,
    ) -> Option<Shortcut> {
        let ledger = self.ledger.as_deref().filter(|_| self.may_answer())?;
        let in_transaction = match self.server.transaction {
            Transaction::None => false,
            Transaction::Open if !ledger.failures.has_aborted() => true,
            _ => return None,
        };
        let dialect = self.server.dialect();
        let name = || Name::new(command.name?);
        let answer = match (command.kind, parse) {
            (_, Some(parse)) => {
                return self.parse_shortcut(&parse, name()?, in_transaction, is_nonblocking);
            }
            (CommandKind::Close, _) if ledger.texts.is_some() && ledger.is_held(name()?) => {
                Answer::one(c"", Hidden::Unwaited(Unwaited::Close))
            }
            _ => ledger.answer_to(text?.to_bytes(), in_transaction, dialect)?,
        };
        // Only a simple query may have several statements.
        let is_valid = command.kind == CommandKind::Simple || answer.tags[1].is_none();
        is_valid.then_some(Shortcut {
            answer,
            parse: None,
        })
    }

    fn parse_shortcut(
        &mut self,
        parse: &Parse<'_>,
        name: Name,
        in_transaction: bool,
        is_nonblocking: bool,
    ) -> Option<Shortcut> {
        let ledger = self.ledger.as_mut()?;
        let key = ledger.parsing?;
        (ledger.is_free(name) && ledger.texts.as_ref()?.has(key)).then_some(())?;
        let frees_name = |sent: Sent<'_>| {
            let as_query = Sent {
                kind: CommandKind::Simple,
                ..sent
            };
            use_of(name, &as_query, self.server.dialect()) == Some(Verb::Deallocate)
        };
        // In a transaction, a failure would stop the Bind too.
        let is_name_reused =
            !in_transaction && self.queue.sent().any(|(.., sent)| frees_name(sent));
        // The statement's first use would hold an event loop up.
        (!(is_name_reused && is_nonblocking)).then_some(())?;
        ledger.failures.unconfirmed.try_reserve(1).ok()?;
        Some(Shortcut {
            answer: Answer::one(c"", Hidden::Unwaited(Unwaited::Parse)),
            parse: Some(Unconfirmed {
                claim: Claim::new(name),
                statement: Statement::copy(parse).ok()?,
                key,
                number: 0,
                is_name_reused,
            }),
        })
    }

    /// Drops what is kept of the statement whose name `command` takes or closes.
    pub(crate) fn supersede(&mut self, command: &Sent<'_>) {
        let Some(Ledger { failures, .. }) = self.ledger.as_deref_mut() else {
            return;
        };
        if failures.is_empty() && failures.unconfirmed.is_empty() {
            return;
        }
        let name = match command.kind {
            CommandKind::Prepare | CommandKind::Close => command.name.and_then(Name::new),
            _ => command.text.and(Some(Name::UNNAMED)),
        };
        if let Some(name) = name {
            failures.end_claim(name, self.queue.end());
        }
        failures.prune(self.queue.start());
    }

    /// Records that `command` was sent, and will be answered here.
    pub(crate) fn queue_shortcut(&mut self, shortcut: Shortcut, command: Sent<'_>) {
        if let (Some(ledger), Some(parse)) = (&mut self.ledger, shortcut.parse) {
            let number = self.queue.end();
            (ledger.failures.unconfirmed).push(Unconfirmed { number, ..parse });
        }
        self.queue_answered(shortcut.answer, command);
    }

    pub(super) fn queue_answered(&mut self, answer: Answer, command: Sent<'_>) {
        if let Some(ledger) = &mut self.ledger {
            ledger.answer = Some(answer);
            self.queue_as(command, Origin::Local);
        }
    }

    /// Whether the caller has a command in progress that only the server can answer.
    pub(crate) fn awaits_server(&self) -> bool {
        !self.is_idle() && (self.ledger.as_ref()).is_none_or(|ledger| ledger.answer.is_none())
    }

    /// Takes the steps that the server's reply would cause, so that the caller sees the usual states.
    /// Says whether they are done.
    pub(super) fn answer(&mut self) -> bool {
        let Some((answer, results)) =
            (self.ledger.as_ref()).and_then(|ledger| Some((ledger.answer?, ledger.results)))
        else {
            return true;
        };
        if !self.is_busy() {
            return false;
        }
        if let Some(Some(tag)) = answer.tags.get(results) {
            self.start_empty(Status::COMMAND_OK);
            if let Some(result) = self.builder.current() {
                result.edit().tag().set(tag.to_bytes_with_nul());
            }
            // Taking the result leaves the queue alone, which still waits for the real reply.
            self.phase = CommandPhase::ChunkReady;
            return false;
        }
        self.hide_answered();
        if let Some(ledger) = &mut self.ledger {
            ledger.answer = None;
        }
        if answer.entry == Hidden::Begin {
            self.server.transaction = Transaction::Open;
        }
        self.report_end();
        self.become_idle();
        true
    }

    /// The command that is being answered has no more results, so its entry is no longer the caller's.
    pub(super) fn hide_answered(&mut self) {
        if let Some(answer) = self.ledger.as_ref().and_then(|ledger| ledger.answer)
            && self.has_commands()
        {
            self.report_retiring();
            self.queue.hide_last(answer.entry);
        }
    }

    /// How many replies the server owes to commands that were not waited for, if it owes no others
    /// and any process could read and drop them.
    pub(crate) fn droppable_replies(&self) -> Option<usize> {
        let failures = &self.ledger.as_ref()?.failures;
        let mut entries = self.queue.hidden_entries();
        let count = entries.len();
        let is_droppable = self.server.transaction == Transaction::None
            && !self.has_commands()
            && entries.all(|(_, entry)| entry.is_unwaited())
            && !failures
                .unconfirmed
                .iter()
                .any(|parse| parse.is_name_reused);
        is_droppable.then_some(count)
    }

    /// Another process has used the connection, and has left `count` replies to be dropped. What is
    /// known of the session is out of date.
    pub(crate) fn take_over(&mut self, count: usize) -> Result<(), OutOfMemory> {
        self.forbid_shortcuts();
        while self.queue.pop_hidden() {}
        if let Some(Ledger { failures, .. }) = self.ledger.as_deref_mut() {
            failures.unconfirmed.clear();
            failures.error = None;
        }
        // One more for the command that has been admitted.
        self.queue.reserve(count + 1)?;
        (0..count).for_each(|_| self.queue_repair());
        Ok(())
    }
}
