//! Writes the log's events about an open connection: `error`, `slow`, `fork`, `lost` and `close`.

use std::fmt::Display;
use std::time::{Duration, Instant};
use std::{mem, process};

use super::run::Run;
use super::statements::Statements;
use super::timeline::{Span, Timeline};
use crate::link::Reason;
use crate::log::{Line, Query, Reporter, Sample};
use crate::session::{CommandKind, Ended, Outcome, Sent, Session};
use crate::sys::process::Process;
use crate::transport::{Monitor, Stamp};

pub(super) struct Journal {
    reporter: Reporter,
    slow: Option<Duration>,
    opened: Instant,
    /// The process that used the connection last, and its pid.
    user: (Process, u32),
    commands: u64,
    pub(super) round_trips: u64,
    pub(super) timeline: Timeline,
    statements: Statements,
    run: Run,
    is_lost: bool,
    /// Under `OXIPQ_POOL`, what became of the backend.
    pub(super) keeping: Option<Result<(), Reason>>,
}

impl Journal {
    pub(super) fn new(reporter: Reporter, slow: Option<Duration>) -> Self {
        Self {
            reporter,
            slow,
            opened: Instant::now(),
            user: (Process::current(), process::id()),
            commands: 0,
            round_trips: 0,
            timeline: Timeline::default(),
            statements: Statements::default(),
            run: Run::default(),
            is_lost: false,
            keeping: None,
        }
    }

    fn write(&self, event: &str, add_fields: impl FnOnce(&mut Line)) {
        self.reporter.write(event, add_fields);
    }

    /// Takes in the transfers since the last call, and the command that has ended.
    pub(super) fn catch_up(
        &mut self,
        session: &mut Session,
        monitor: &mut Monitor,
        unparsed: usize,
    ) {
        self.check_process();
        let parsed = monitor.received - unparsed as u64;
        let Some(stopwatch) = &mut monitor.stopwatch else {
            return;
        };
        self.timeline
            .follow(stopwatch, session.next_number(), parsed);
        let next = session.first_in_flight();
        if let Some(ended) = session.take_ended() {
            let now = stopwatch.on_command_end();
            let last_byte = stopwatch.arrival_of(parsed).unwrap_or(now);
            let span = self.timeline.end(ended.number, parsed, last_byte);
            self.on_end(&ended, &span, now);
            self.timeline.restart(next, parsed);
            session.release_ended();
        }
    }

    fn check_process(&mut self) {
        if self.user.0 != Process::current() {
            let (_, previous) = mem::replace(&mut self.user, (Process::current(), process::id()));
            self.reporter.join();
            self.write("fork", |line| {
                line.number("parent_pid", previous).message(
                    "warning",
                    "two processes have used this connection, so one of them may lose it",
                );
            });
        }
    }

    fn on_end(&mut self, ended: &Ended<'_>, span: &Span, now: Stamp) {
        self.commands += u64::from(ended.command.kind != CommandKind::Sync);
        let total = now.since(span.sent);
        let Ended { command, tally, .. } = ended;
        let is_slow = self.slow.is_some_and(|slow| total >= slow);
        let has_failed = match tally.outcome {
            Outcome::Error(_) => true,
            Outcome::Unanswered => self.is_lost,
            Outcome::Ok | Outcome::Skipped => false,
        };
        let is_sampled = self.reporter.keeps_stats()
            && tally.outcome != Outcome::Skipped
            && (has_failed || command.kind != CommandKind::Sync);
        let query =
            (is_slow || has_failed || is_sampled).then(|| self.statements.query_of(command));
        let query = query.as_ref().and_then(Option::as_ref);
        self.reporter.write_overdue();
        if has_failed {
            self.reporter
                .write_error(query, sqlstate_of(tally.outcome), |line| {
                    describe_outcome(line, ended);
                    line.number("count", 1).duration("total_ms", total);
                    name_statement(line, command, query);
                });
        }
        if is_slow {
            self.write("slow", |line| {
                describe_outcome(line, ended);
                describe_span(line, ended, span, total);
                name_statement(line, command, query);
            });
        }
        if is_sampled {
            use CommandKind::{Close, Describe, Prepare};
            let is_call = has_failed || !matches!(command.kind, Prepare | Describe | Close);
            let sample = Sample {
                time: total,
                is_call,
                has_failed,
                rows: tally.rows(),
                run: if is_call { self.run.extend(query) } else { 0 },
            };
            self.reporter.add_sample(query, &sample);
        }
        self.statements.update(ended);
    }

    /// The entries before the number `answered` have their whole replies, some of them `unparsed`.
    pub(super) fn on_loss(
        &mut self,
        cause: &dyn Display,
        session: &Session,
        answered: u64,
        unparsed: &[u8],
    ) {
        if mem::replace(&mut self.is_lost, true) {
            return;
        }
        let is_unanswered = |ended: &Ended<'_>| {
            ended.last_number >= answered && ended.tally.outcome != Outcome::Skipped
        };
        // The answered commands may have prepared the statement of the oldest that is not.
        for mut ended in session.unended().take_while(|ended| !is_unanswered(ended)) {
            ended.tally.outcome = Outcome::Ok;
            self.statements.update(&ended);
        }
        let unanswered = || session.unended().filter(is_unanswered);
        self.write("lost", |line| {
            line.message("cause", cause);
            if let Some(sqlstate) = session.last_error(unparsed) {
                line.text("sqlstate", &sqlstate);
            }
            line.number("unanswered", unanswered().count());
            if let Some(oldest) = unanswered().next() {
                let query = self.statements.query_of(&oldest.command);
                name_statement(line, &oldest.command, query.as_ref());
            }
        });
    }

    /// Ends the commands that are left, and then the connection. The entries before the number
    /// `answered` have their whole replies.
    pub(super) fn close(&mut self, session: &Session, answered: u64, monitor: &mut Monitor) {
        if let Some(stopwatch) = &mut monitor.stopwatch {
            let now = stopwatch.on_command_end();
            for mut ended in session.unended() {
                // A later statement, or the commit, may yet have failed.
                if ended.last_number >= answered && ended.tally.outcome == Outcome::Ok {
                    ended.tally.outcome = Outcome::Unanswered;
                }
                let span = self.timeline.end(ended.number, monitor.received, now);
                self.on_end(&ended, &span, now);
            }
        }
        self.write("close", |line| {
            line.duration("age_ms", self.opened.elapsed())
                .number("commands", self.commands)
                .number("round_trips", self.round_trips)
                .number("bytes_sent", monitor.sent)
                .number("bytes_received", monitor.received);
            match self.keeping {
                Some(Ok(())) => line.flag("kept", true),
                Some(Err(reason)) => line.flag("kept", false).message("not_kept", reason),
                None => line,
            };
        });
    }
}

fn sqlstate_of(outcome: Outcome) -> Option<[u8; 5]> {
    match outcome {
        Outcome::Error(sqlstate) => sqlstate,
        _ => None,
    }
}

fn describe_outcome(line: &mut Line, Ended { command, tally, .. }: &Ended<'_>) {
    line.text("kind", kind_name(command.kind));
    line.text("outcome", outcome_name(tally.outcome));
    if let Some(sqlstate) = sqlstate_of(tally.outcome) {
        line.text("sqlstate", &sqlstate);
    }
}

fn describe_span(line: &mut Line, ended: &Ended<'_>, span: &Span, total: Duration) {
    let first_byte = span.first_byte.max(span.sent);
    let wait = first_byte.waited_since(span.sent);
    let transfer = span.last_byte.waited_since(first_byte);
    line.duration("total_ms", total)
        .duration("wait_ms", wait)
        .duration("transfer_ms", transfer)
        .duration("application_ms", total.saturating_sub(wait + transfer))
        .number("rows", ended.tally.rows())
        .number("bytes_sent", ended.command.size + ended.tally.bytes_sent)
        .number("bytes_received", span.bytes_received)
        .number("ahead", span.ahead);
}

fn name_statement(line: &mut Line, command: &Sent<'_>, query: Option<&Query<'_>>) {
    if let Some(name @ [_, ..]) = command.name {
        line.statement_name(name);
    }
    if let Some(query) = query {
        line.query(query);
    }
}

fn kind_name(kind: CommandKind) -> &'static [u8] {
    match kind {
        CommandKind::Simple => b"simple",
        CommandKind::Extended => b"execute",
        CommandKind::Prepare => b"prepare",
        CommandKind::Describe => b"describe",
        CommandKind::Close => b"close",
        CommandKind::Sync => b"sync",
        CommandKind::Call => b"function",
    }
}

fn outcome_name(outcome: Outcome) -> &'static [u8] {
    match outcome {
        Outcome::Unanswered => b"unanswered",
        Outcome::Ok => b"ok",
        Outcome::Skipped => b"skipped",
        Outcome::Error(_) => b"error",
    }
}
