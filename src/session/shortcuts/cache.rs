//! Which texts are prepared on the server, and when they stop being trusted.

use std::collections::HashMap;
use std::ffi::CStr;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::mem;

use super::classify::{Class, classify};
use super::history::{History, Progress, Sent, Unnamed, Use};
use super::request::{Key, NAME_PREFIX, Name, Planned, Rewrite, Shape};
use crate::protocol::frontend::{Bodyless, Close, Describe, Parse, Request, Target};
use crate::session::Transaction;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::encoding::Encoding;
use crate::text::sql::Dialect;

/// A longer text is not cached, and a longer command is not copied for a retry.
const LONGEST: usize = 64 * 1024;
/// How many other texts are remembered, for each statement that may be prepared and at least.
const SIGHTINGS_PER_STATEMENT: usize = 4;
const FEWEST_SIGHTINGS: usize = 256;
const NAME_BUCKETS: usize = 256;

/// A key is a strong hash already, so the tables need no random seed.
type Hasher = BuildHasherDefault<DefaultHasher>;

/// The evidence that a text works, or that it is prepared.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Proof {
    /// Rests on the command of this number, which is in flight.
    Pending(u64),
    Confirmed,
}

#[derive(Clone, Copy, Debug)]
enum Sighting {
    Tried(Proof),
    Uncacheable(Class),
}

struct Statement {
    proof: Proof,
    last_use: u64,
}

#[derive(Clone, Copy)]
pub(super) struct Situation {
    pub(super) dialect: Dialect,
    pub(super) is_pipelined: bool,
    /// As of the last ReadyForQuery.
    pub(super) transaction: Transaction,
}

/// How one command is to be sent.
#[derive(Default)]
pub(crate) struct Plan {
    sent: Sent,
    rewrite: Rewrite,
    class: Class,
    pub(super) adds_sync: bool,
    ends_batch: bool,
    /// The command's Sync may end an implicit transaction that earlier commands are part of.
    may_end_transaction: bool,
}

impl Plan {
    pub(crate) fn messages<'a>(&'a self, shape: Shape<'a>) -> Planned<'a> {
        self.rewrite.apply(shape, self.adds_sync)
    }
}

pub(super) struct Cache {
    capacity: usize,
    /// The server has shown that it does not keep our statements.
    has_given_up: bool,
    statements: HashMap<Key, Statement, Hasher>,
    /// Kept apart, so that texts that come only once evict no statement.
    sightings: HashMap<Key, Sighting, Hasher>,
    /// Evicted statements. Each cacheable command closes one, so none is prepared without making room.
    closing: Vec<Key>,
    pub(super) history: History,
    /// The last command that made a change, until its transaction is known to be over.
    last_change: Option<u64>,
    /// The highest class among the caller's own statements, by a hash of their names.
    classes: [Class; NAME_BUCKETS],
    /// The last command as the caller gave it, if it may be sent again. Otherwise empty.
    retry: Vec<u8>,
}

impl Cache {
    pub(super) fn new(capacity: usize) -> Self {
        Self {
            capacity,
            has_given_up: false,
            statements: HashMap::default(),
            sightings: HashMap::default(),
            closing: Vec::new(),
            history: History::default(),
            last_change: None,
            classes: [Class::Neutral; NAME_BUCKETS],
            retry: Vec::new(),
        }
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    pub(super) fn is_synced(&self) -> bool {
        self.history.is_synced()
    }

    fn is_on(&self) -> bool {
        self.capacity > 0 && !self.has_given_up
    }

    pub(super) fn plan(&mut self, shape: Shape<'_>, now: Situation) -> Result<Plan, OutOfMemory> {
        self.history.reserve()?;
        self.retry.clear();
        let is_alone = !now.is_pipelined && self.is_synced();
        let is_own_transaction = is_alone && now.transaction == Transaction::None;
        if is_own_transaction {
            self.last_change = None;
        }
        let ends_batch = !now.is_pipelined || shape.needs_no_sync();
        let mut plan = Plan {
            adds_sync: ends_batch && !shape.needs_no_sync(),
            ends_batch,
            may_end_transaction: ends_batch && !is_alone,
            ..Plan::default()
        };
        plan.sent.number = self.history.next_number();
        match shape {
            Shape::Parameters(parse, bind) => {
                self.plan_text(&mut plan, &parse, bind.values.len(), now);
                let is_named = matches!(plan.sent.statement, Some((_, Use::Prepare | Use::Reuse)));
                if is_named && is_own_transaction && !self.keep_for_retry(shape) {
                    plan.sent.statement = None;
                }
                self.plan_messages(&mut plan);
            }
            _ => self.plan_other(&mut plan, shape, now.dialect),
        }
        Ok(plan)
    }

    fn plan_other(&mut self, plan: &mut Plan, shape: Shape<'_>, dialect: Dialect) {
        let stand_in = match self.history.unnamed() {
            Unnamed::Cached(key) => Some(key),
            Unnamed::Itself => None,
        };
        match shape {
            Shape::Simple(query) => {
                plan.class = self.classify(query.0, dialect);
                plan.sent.unnamed = Some(Unnamed::Itself);
            }
            Shape::Prepare(parse) => {
                self.note_prepared(parse.statement, self.classify(parse.query, dialect));
                plan.sent.unnamed = parse.statement.is_empty().then_some(Unnamed::Itself);
            }
            Shape::Execute(bind) => match stand_in.filter(|_| bind.statement.is_empty()) {
                Some(key) => plan.rewrite.statement = Some(key.into()),
                None => plan.class = self.class_of(bind.statement).map_or(plan.class, |c| *c),
            },
            Shape::Describe(Describe(Target::Statement, name)) if name.is_empty() => {
                plan.rewrite.statement = stand_in.map(Name::from);
            }
            Shape::Close(Close(Target::Statement, name)) => {
                plan.sent.unnamed = name.is_empty().then_some(Unnamed::Itself);
                if name.to_bytes().starts_with(NAME_PREFIX.as_bytes()) {
                    plan.class = Class::Change;
                }
            }
            _ => {}
        }
    }

    fn classify(&self, text: &CStr, dialect: Dialect) -> Class {
        if self.is_on() {
            classify(text.to_bytes(), dialect)
        } else {
            Class::Neutral
        }
    }

    fn class_of(&mut self, name: &CStr) -> Option<&mut Class> {
        let bucket = Hasher::default().hash_one(name) as usize % NAME_BUCKETS;
        self.classes.get_mut(bucket)
    }

    fn note_prepared(&mut self, name: &CStr, class: Class) {
        if class > Class::Neutral
            && let Some(highest) = self.class_of(name)
        {
            *highest = class.max(*highest);
        }
    }

    /// Finds the class of a `PQexecParams` text, and how far the cache has got with it.
    fn plan_text(&mut self, plan: &mut Plan, parse: &Parse<'_>, values: usize, now: Situation) {
        let text = parse.query.to_bytes();
        let is_eligible = self.is_on()
            && text.len() <= LONGEST
            && now.transaction != Transaction::Failed
            // Then the same bytes are always the same characters.
            && (now.dialect.encoding == Encoding::UTF8 || text.is_ascii());
        if is_eligible {
            let key = Key::new(parse, values);
            let (class, usage) = self.look_up(key, parse.query, now.dialect);
            (plan.class, plan.sent.statement) = (class, usage.map(|usage| (key, usage)));
        } else {
            plan.class = self.classify(parse.query, now.dialect);
        }
        self.note_prepared(c"", plan.class);
    }

    fn look_up(&mut self, key: Key, text: &CStr, dialect: Dialect) -> (Class, Option<Use>) {
        // If a command of this batch fails or is skipped, the server skips this one too.
        let holds = |proof| match proof {
            Proof::Pending(number) => self.history.is_in_batch(number),
            Proof::Confirmed => true,
        };
        if let Some(statement) = self.statements.get_mut(&key) {
            statement.last_use = self.history.next_number();
            let usage = holds(statement.proof).then_some(Use::Reuse);
            return (Class::Cacheable, usage);
        }
        let usage = match self.sightings.get(&key) {
            Some(&Sighting::Uncacheable(class)) => return (class, None),
            Some(&Sighting::Tried(proof)) => {
                (holds(proof) && self.statements.try_reserve(1).is_ok()).then_some(Use::Prepare)
            }
            None => match self.classify(text, dialect) {
                Class::Cacheable => Some(Use::Trial),
                class => {
                    self.sight(key, Sighting::Uncacheable(class));
                    return (class, None);
                }
            },
        };
        (Class::Cacheable, usage)
    }

    fn keep_for_retry(&mut self, shape: Shape<'_>) -> bool {
        let request = (shape, Bodyless::Sync);
        let size = request.size().bytes();
        let fits = size <= LONGEST && self.retry.try_reserve_exact(size).is_ok();
        if fits {
            request.append_to(&mut self.retry);
        }
        fits
    }

    fn plan_messages(&mut self, plan: &mut Plan) {
        plan.sent.unnamed = Some(Unnamed::Itself);
        if let Some((key, usage @ (Use::Prepare | Use::Reuse))) = plan.sent.statement {
            if usage == Use::Prepare && self.statements.len() >= self.capacity {
                self.evict_least_recently_used();
            }
            plan.sent.unnamed = Some(Unnamed::Cached(key));
            plan.rewrite.statement = Some(key.into());
            plan.rewrite.is_prepared = usage == Use::Reuse;
        }
        // Any other text is sent just as it was given, which a pipelined BEGIN relies on.
        plan.sent.closing =
            (self.closing.last().copied()).filter(|_| plan.class == Class::Cacheable);
        plan.rewrite.closing = plan.sent.closing.map(Name::from);
    }

    pub(super) fn record(&mut self, plan: Plan) {
        let Plan { sent, class, .. } = plan;
        self.history.push(sent, plan.ends_batch);
        if sent.closing.is_some() {
            self.closing.pop();
        }
        let (proof, last_use) = (Proof::Pending(sent.number), sent.number);
        match sent.statement {
            Some((key, Use::Trial)) => self.sight(key, Sighting::Tried(proof)),
            Some((key, Use::Prepare)) => {
                self.sightings.remove(&key);
                self.closing.retain(|closing| *closing != key);
                self.statements.insert(key, Statement { proof, last_use });
            }
            _ => {}
        }
        if class == Class::Change {
            self.last_change = Some(sent.number);
        }
        // The end of a transaction may undo its changes: a rollback, or the end of SET LOCAL.
        if self.last_change.is_some() && (class >= Class::Undo || plan.may_end_transaction) {
            self.clear();
        }
    }

    /// Learns from the commands that have left the session's queue, which now holds `queued`.
    pub(super) fn retire(&mut self, queued: usize) {
        while let Some(sent) = self.history.retire(queued) {
            if let Some(key) = sent.closing
                && sent.progress == Progress::Unanswered
                && !(self.statements.contains_key(&key) || self.closing.contains(&key))
            {
                _ = self.closing.try_push(key);
            }
            if let Some((key, usage)) = sent.statement {
                self.learn(key, usage, &sent);
            }
        }
    }

    fn learn(&mut self, key: Key, usage: Use, sent: &Sent) {
        let was_skipped = sent.progress == Progress::Unanswered;
        if sent.is_noisy {
            self.evict(key);
            self.sight(key, Sighting::Uncacheable(Class::Neutral));
        } else if sent.progress == Progress::Bound && !sent.has_failed {
            let proof = match (usage, self.sightings.get_mut(&key)) {
                (Use::Trial, Some(Sighting::Tried(proof))) => Some(proof),
                (Use::Prepare, _) => self.statements.get_mut(&key).map(|found| &mut found.proof),
                _ => None,
            };
            if let Some(proof) = proof.filter(|proof| **proof == Proof::Pending(sent.number)) {
                *proof = Proof::Confirmed;
            }
        } else if !(was_skipped && usage == Use::Reuse) {
            self.sightings.remove(&key);
            self.evict(key);
        }
    }

    /// Notes that no transaction was open after the command of this `number`.
    pub(super) fn settle(&mut self, number: u64) {
        self.last_change.take_if(|change| *change < number);
    }

    /// Takes the command in flight as the caller gave it, if it is alone in its transaction.
    pub(super) fn take_retry(&mut self) -> Option<Vec<u8>> {
        let sent = self.history.front().filter(|_| !self.retry.is_empty())?;
        let (key, _) = sent.statement.take()?;
        sent.unnamed = Some(Unnamed::Itself);
        self.evict(key);
        Some(mem::take(&mut self.retry))
    }

    fn sight(&mut self, key: Key, sighting: Sighting) {
        if self.sightings.len() >= FEWEST_SIGHTINGS.max(SIGHTINGS_PER_STATEMENT * self.capacity) {
            self.sightings.clear();
        }
        if self.sightings.try_reserve(1).is_ok() {
            self.sightings.insert(key, sighting);
        }
    }

    fn evict_least_recently_used(&mut self) {
        let oldest = (self.statements.iter()).min_by_key(|(_, statement)| statement.last_use);
        if let Some((&key, _)) = oldest {
            self.evict(key);
        }
    }

    /// Without memory to list it, a statement stays on the server until it is prepared again.
    fn evict(&mut self, key: Key) {
        if self.statements.remove(&key).is_some() {
            _ = self.closing.try_push(key);
        }
    }

    pub(super) fn clear(&mut self) {
        self.sightings.clear();
        if !self.statements.is_empty() {
            for (key, _) in self.statements.drain() {
                _ = self.closing.try_push(key);
            }
        }
    }

    /// Caches nothing more until the connection is reset.
    pub(super) fn give_up(&mut self) {
        self.has_given_up = true;
        self.clear();
    }
}
