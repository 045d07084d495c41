//! Writes the log's events about an open connection: `slow`, `fork`, `lost` and `close`.

use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::time::{Duration, Instant};
use std::{mem, process};

use super::statements::Statements;
use super::timeline::{Span, Timeline};
use crate::log::{self, Line};
use crate::session::{CommandKind, Ended, LONGEST_TEXT, Outcome, Sent, Session};
use crate::sys::memory::{OutOfMemory, try_c_string};
use crate::sys::process::Process;
use crate::transport::{Monitor, Stamp};

pub(super) struct Journal {
    destination: CString,
    slow: Option<Duration>,
    backend_pid: i32,
    opened: Instant,
    /// The process that used the connection last, and its pid.
    user: (Process, u32),
    commands: u64,
    pub(super) round_trips: u64,
    pub(super) timeline: Timeline,
    statements: Statements,
    is_lost: bool,
}

impl Journal {
    pub(super) fn new(
        destination: &CStr,
        slow: Option<Duration>,
        backend_pid: i32,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            destination: try_c_string(destination.to_bytes())?,
            slow,
            backend_pid,
            opened: Instant::now(),
            user: (Process::current(), process::id()),
            commands: 0,
            round_trips: 0,
            timeline: Timeline::default(),
            statements: Statements::default(),
            is_lost: false,
        })
    }

    fn write(&self, event: &str, add_fields: impl FnOnce(&mut Line)) {
        log::write(&self.destination, event, self.backend_pid, add_fields);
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
        }
    }

    fn check_process(&mut self) {
        if self.user.0 != Process::current() {
            let (_, previous) = mem::replace(&mut self.user, (Process::current(), process::id()));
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
        if self.slow.is_some_and(|slow| total >= slow) {
            self.write("slow", |line| self.describe(line, ended, span, total));
        }
        self.statements.update(ended);
    }

    fn describe(&self, line: &mut Line, ended: &Ended<'_>, span: &Span, total: Duration) {
        let Ended { command, tally, .. } = ended;
        line.text("kind", kind_name(command.kind));
        line.text("outcome", outcome_name(tally.outcome));
        if let Outcome::Error(Some(sqlstate)) = &tally.outcome {
            line.text("sqlstate", sqlstate);
        }
        let first_byte = span.first_byte.max(span.sent);
        let wait = first_byte.waited_since(span.sent);
        let transfer = span.last_byte.waited_since(first_byte);
        line.duration("total_ms", total)
            .duration("wait_ms", wait)
            .duration("transfer_ms", transfer)
            .duration("application_ms", total.saturating_sub(wait + transfer))
            .number("rows", tally.rows())
            .number("bytes_sent", command.size + tally.bytes_sent)
            .number("bytes_received", span.bytes_received)
            .number("ahead", span.ahead);
        self.name_statement(line, command);
    }

    fn name_statement(&self, line: &mut Line, command: &Sent<'_>) {
        if let Some(name @ [_, ..]) = command.name {
            line.statement_name(name);
        }
        if let Some(text) = self.statements.text_of(command) {
            let kept = text.get(..LONGEST_TEXT).unwrap_or(text);
            line.query(kept, kept.len() < text.len());
        }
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
                self.name_statement(line, &oldest.command);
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
        });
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
