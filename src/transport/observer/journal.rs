//! Writes the log's events about an open connection: `slow`, `fork`, `lost` and `close`.

use std::collections::VecDeque;
use std::ffi::CString;
use std::fmt::Display;
use std::time::{Duration, Instant};
use std::{mem, process};

use super::command::{Command, Kind, Sqlstate, sqlstate_in};
use super::statements::Statements;
use super::stopwatch::{Lap, Stamp, Stopwatch};
use crate::log::{self, Line};
use crate::protocol::backend::tag;
use crate::protocol::exchange::{Exchange, request};
use crate::protocol::scanner::Scanned;
use crate::sys::process::Process;
use crate::sys::socket_probe::SocketProbe;
use crate::text::encoding::Encoding;
use crate::text::sql::Dialect;

/// An idle connection keeps room for this many commands.
const IDLE_CAPACITY: usize = 32;

/// What a journal has to be told at its start.
#[derive(Debug)]
pub(crate) struct LogSettings {
    pub(crate) destination: CString,
    pub(crate) slow: Option<Duration>,
    pub(crate) backend_pid: i32,
    pub(crate) dialect: Dialect,
}

#[derive(Debug, Default)]
struct Counts {
    commands: u64,
    round_trips: u64,
    bytes_sent: u64,
    bytes_received: u64,
}

#[derive(Debug)]
pub(super) struct Journal {
    settings: LogSettings,
    pub(super) stopwatch: Stopwatch,
    opened: Instant,
    /// The process that used the connection last.
    process: Process,
    process_id: u32,
    counts: Counts,
    /// Those that have been sent, and whose results the application has yet to take.
    commands: VecDeque<Command>,
    /// How many of those have their whole reply.
    answered: usize,
    statements: Statements,
    /// When the first bytes of a request were written, until the last are.
    request_began: Option<Stamp>,
    /// Where the last whole reply ended, counted like `bytes_received`.
    scanned: u64,
    /// The code of the last reply, if that was an error. A server says so why it hangs up.
    last_error: Option<Sqlstate>,
}

impl Journal {
    pub(super) fn new(socket: SocketProbe, settings: LogSettings) -> Self {
        Self {
            settings,
            stopwatch: Stopwatch::new(socket),
            opened: Instant::now(),
            process: Process::current(),
            process_id: process::id(),
            counts: Counts::default(),
            commands: VecDeque::new(),
            answered: 0,
            statements: Statements::default(),
            request_began: None,
            scanned: 0,
            last_error: None,
        }
    }

    fn write(&self, event: &str, add_fields: impl FnOnce(&mut Line)) {
        let settings = &self.settings;
        log::write(
            &settings.destination,
            event,
            settings.backend_pid,
            add_fields,
        );
    }

    /// Comes before the requests in these `count` bytes.
    pub(super) fn on_write(&mut self, count: usize) {
        self.check_process();
        self.stopwatch.lap(Lap::Other);
        self.counts.bytes_sent += count as u64;
    }

    /// Comes before the replies in these `count` bytes.
    pub(super) fn on_read(&mut self, count: usize) {
        self.check_process();
        self.stopwatch.lap(Lap::Read);
        self.counts.bytes_received += count as u64;
    }

    fn check_process(&mut self) {
        if mem::replace(&mut self.process, Process::current()) != self.process {
            let previous = mem::replace(&mut self.process_id, process::id());
            self.write("fork", |line| {
                line.number("parent_pid", previous).message(
                    "warning",
                    "two processes have used this connection, so one of them may lose it",
                );
            });
        }
    }

    pub(super) fn on_partial_request(&mut self) {
        self.request_began.get_or_insert(self.stopwatch.last);
    }

    pub(super) fn on_partial_reply(&mut self) {
        if let Some(command) = self.commands.get_mut(self.answered) {
            command.first_byte.get_or_insert(self.stopwatch.last);
        }
    }

    /// Also tells `exchange`, to see what the request changes there.
    pub(super) fn on_request(&mut self, request: Scanned<'_>, exchange: &mut Exchange) {
        let (number, was_due) = (exchange.expected(), exchange.is_reply_due());
        exchange.on_sent(request.tag);
        self.counts.round_trips += u64::from(exchange.is_reply_due() && !was_due);
        let sent = self.request_began.take().unwrap_or(self.stopwatch.last);
        if let Some(last) = (self.commands.back_mut()).filter(|last| last.goes_on_with(request)) {
            self.answered -= usize::from(last.end.take().is_some());
            last.add(request, exchange.expected());
        } else if let Some(kind) = Kind::of(request.tag) {
            self.counts.commands += u64::from(kind != Kind::Sync);
            let ahead = self.commands.len() - self.answered;
            let mut command = Command::new(kind, request, number, ahead, sent);
            command.add(request, exchange.expected());
            // Without memory, the command is only counted.
            if self.commands.try_reserve(1).is_ok() {
                self.commands.push_back(command);
            }
        } else if request.tag != request::FLUSH
            && let Some(copy) = self.commands.get_mut(self.answered)
        {
            copy.bytes_sent += request.len as u64;
        }
        // A command of an aborted pipeline gets no reply.
        self.mark_answered(exchange);
    }

    /// Also tells `exchange`, to see which request the reply answers.
    pub(super) fn on_reply(&mut self, reply: Scanned<'_>, exchange: &mut Exchange) {
        let oldest = self.commands.get_mut(self.answered);
        if let Some(command) = oldest.filter(|it| it.requests.contains(&exchange.answered())) {
            command.first_byte.get_or_insert(self.stopwatch.last);
            command.on_reply(reply, &mut self.statements, self.settings.dialect);
        }
        self.scanned += reply.len as u64;
        self.last_error = None;
        match reply.tag {
            tag::COPY_DATA => self.stopwatch.has_handed_out = true,
            tag::ERROR_RESPONSE => self.last_error = sqlstate_in(reply.head),
            tag::PARAMETER_STATUS => self.on_parameter(reply.head),
            _ => {}
        }
        exchange.on_received(reply.tag);
        self.mark_answered(exchange);
    }

    /// The session learns of a change only when the application gets that far, and we need it in step
    /// with the commands.
    fn on_parameter(&mut self, body: &[u8]) {
        let mut strings = body.split(|&byte| byte == 0);
        let dialect = &mut self.settings.dialect;
        match (strings.next(), strings.next()) {
            (Some(b"client_encoding"), Some(name)) => {
                dialect.encoding = Encoding::from_name(name).unwrap_or_default();
            }
            (Some(b"standard_conforming_strings"), Some(value)) => {
                dialect.standard_conforming_strings = value == b"on";
            }
            _ => {}
        }
    }

    fn mark_answered(&mut self, exchange: &Exchange) {
        while let Some(command) = self.commands.get_mut(self.answered)
            && command.requests.end <= exchange.answered()
        {
            command.end = Some((self.stopwatch.last, self.scanned));
            self.answered += 1;
        }
    }

    /// Ends the commands whose replies the application has had: all but the last `unparsed` bytes.
    pub(super) fn on_result(&mut self, unparsed: usize) {
        self.stopwatch.has_handed_out = true;
        let parsed = self.counts.bytes_received.saturating_sub(unparsed as u64);
        let is_over = |command: &&Command| command.end.is_some_and(|(_, end)| end <= parsed);
        self.end_commands(self.commands.iter().take_while(is_over).count());
    }

    pub(super) fn end_all_commands(&mut self) {
        self.end_commands(self.commands.len());
    }

    fn end_commands(&mut self, count: usize) {
        if count == 0 {
            return;
        }
        let now = self.stopwatch.lap(Lap::Other);
        for _ in 0..count {
            if let Some(mut command) = self.commands.pop_front()
                && (self.settings.slow).is_some_and(|slow| now.time - command.sent.time >= slow)
            {
                command.find_text(&self.statements, self.settings.dialect);
                self.write("slow", |line| command.write_fields(line, now));
            }
        }
        self.answered = self.answered.saturating_sub(count);
        // What follows is the application's time, however short.
        self.stopwatch.has_handed_out = true;
        if self.commands.is_empty() && self.commands.capacity() > IDLE_CAPACITY {
            self.commands = VecDeque::new();
        }
    }

    pub(super) fn on_loss(&mut self, cause: &dyn Display) {
        self.stopwatch.lap(Lap::Loss);
        self.stopwatch.is_servers_turn = false;
        if let Some(oldest) = self.commands.get_mut(self.answered) {
            oldest.find_text(&self.statements, self.settings.dialect);
        }
        self.write("lost", |line| {
            line.message("cause", cause);
            if let Some(sqlstate) = &self.last_error {
                line.text("sqlstate", sqlstate);
            }
            line.number("unanswered", self.commands.len() - self.answered);
            if let Some(oldest) = self.commands.get(self.answered) {
                oldest.write_statement(line);
            }
        });
    }
}

impl Drop for Journal {
    fn drop(&mut self) {
        self.end_all_commands();
        self.write("close", |line| {
            line.duration("age_ms", self.opened.elapsed())
                .number("commands", self.counts.commands)
                .number("round_trips", self.counts.round_trips)
                .number("bytes_sent", self.counts.bytes_sent)
                .number("bytes_received", self.counts.bytes_received);
        });
    }
}
