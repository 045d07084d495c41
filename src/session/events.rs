//! Reports each command when it ends, with the outcome that the caller got.

use std::{iter, mem};

use super::{CommandKind, Pipeline, Sent, Session};
use crate::protocol::backend::{Message, tag};
use crate::protocol::reader::Reader;
use crate::result::{QueryResult, Report, Status};
use crate::sys::memory::{OutOfMemory, TryGrow, try_box};

pub(crate) type Sqlstate = [u8; 5];

/// The room that is kept for the next command's text.
const IDLE_CAPACITY: usize = 4096;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Outcome {
    #[default]
    Unanswered,
    Ok,
    /// The pipeline was aborted.
    Skipped,
    Error(Option<Sqlstate>),
}

/// What the caller has got of one command.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Tally {
    pub(crate) outcome: Outcome,
    /// Those of its statements that have completed.
    completed_rows: u64,
    /// Those that the current statement has handed out.
    streamed_rows: u64,
    /// Its COPY rows, and the messages of the entries that have left the queue.
    pub(crate) bytes_sent: u64,
    /// SQL's PREPARE may have given a statement's name to another text.
    pub(crate) has_prepared: bool,
}

impl Tally {
    pub(crate) fn rows(&self) -> u64 {
        self.completed_rows.saturating_add(self.streamed_rows)
    }

    fn add(&mut self, result: &QueryResult) {
        let rows = result.table.row_count() as u64;
        match result.status {
            Status::SINGLE_TUPLE | Status::TUPLES_CHUNK => self.streamed_rows += rows,
            Status::FATAL_ERROR => {
                self.outcome = Outcome::Error(result.report().and_then(sqlstate_of))
            }
            Status::PIPELINE_ABORTED => self.outcome = Outcome::Skipped,
            status if status.is_copy() => {}
            _ => {
                let count = result.tag.row_count().ok();
                let count = count.and_then(|count| count.to_str().ok()?.parse().ok());
                let count = count.unwrap_or(self.streamed_rows + rows);
                self.completed_rows = self.completed_rows.saturating_add(count);
                self.streamed_rows = 0;
                self.has_prepared |= result.tag.as_c_str() == c"PREPARE";
                if self.outcome == Outcome::Unanswered {
                    self.outcome = Outcome::Ok;
                }
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Ended<'a> {
    /// That of its entry in the queue.
    pub(crate) number: u64,
    /// That of the Sync that counts with it, or its own.
    pub(crate) last_number: u64,
    pub(crate) command: Sent<'a>,
    pub(crate) tally: Tally,
}

#[derive(Default)]
pub(super) struct Events {
    tally: Tally,
    /// The number and kind of a command that has left the queue. It may still wait for its Sync,
    /// where the commit runs.
    retired: Option<(u64, CommandKind)>,
    name: Copied,
    text: Copied,
    is_over: bool,
}

/// A string of the retired command's. Its memory serves the next one too.
#[derive(Default)]
struct Copied {
    bytes: Vec<u8>,
    is_present: bool,
}

impl Copied {
    /// Without memory, the event lacks the string.
    fn set(&mut self, bytes: Option<&[u8]>) {
        self.bytes.clear();
        self.is_present = bytes.is_some_and(|bytes| self.bytes.try_extend(bytes).is_ok());
    }

    fn get(&self) -> Option<&[u8]> {
        self.is_present.then_some(&self.bytes)
    }
}

impl Events {
    #[cold]
    fn on_result(&mut self, result: Option<&QueryResult>) {
        match result {
            Some(result) => self.tally.add(result),
            None => self.tally.outcome = Outcome::Error(None),
        }
    }

    fn retire(&mut self, number: u64, command: Sent<'_>) {
        self.tally.bytes_sent += command.size;
        if self.retired.is_none() {
            self.retired = Some((number, command.kind));
            self.name.set(command.name);
            self.text.set(command.text);
        }
    }

    fn retired_command(&self, kind: CommandKind) -> Sent<'_> {
        Sent {
            name: self.name.get(),
            text: self.text.get(),
            ..Sent::of_kind(kind)
        }
    }
}

impl Session {
    pub(crate) fn start_events(&mut self) -> Result<(), OutOfMemory> {
        self.events = Some(try_box(Events::default())?);
        Ok(())
    }

    pub(crate) fn stop_events(&mut self) {
        self.events = None;
    }

    /// Whether [`Self::take_ended`] has something.
    pub(crate) fn has_ended(&self) -> bool {
        self.events.as_ref().is_some_and(|events| events.is_over)
    }

    /// The command that has just ended. One parse, or taking one result, ends at most one.
    pub(crate) fn take_ended(&mut self) -> Option<Ended<'_>> {
        let events = self.events.as_mut().filter(|events| events.is_over)?;
        events.is_over = false;
        let tally = mem::take(&mut events.tally);
        let (number, kind) = events.retired.take()?;
        Some(Ended {
            number,
            last_number: self.queue.start().saturating_sub(1).max(number),
            command: events.retired_command(kind),
            tally,
        })
    }

    /// Frees a long text that [`Self::take_ended`] has lent.
    pub(crate) fn release_ended(&mut self) {
        if let Some(events) = &mut self.events
            && events.text.bytes.capacity() > IDLE_CAPACITY
        {
            events.text = Copied::default();
        }
    }

    /// The commands that have not ended, oldest first.
    pub(crate) fn unended(&self) -> impl Iterator<Item = Ended<'_>> {
        let events = self.events.as_deref();
        let mut tally = events.map(|events| events.tally);
        let retired = events.and_then(|events| {
            let (number, kind) = events.retired?;
            Some((number, events.retired_command(kind)))
        });
        let mut commands = retired.into_iter().chain(self.queue.commands()).peekable();
        iter::from_fn(move || {
            let (number, command) = commands.next()?;
            let sync = commands.next_if(|(_, next)| counts_with(command.kind, next.kind));
            Some(Ended {
                number,
                last_number: sync.map_or(number, |(number, _)| number),
                command,
                tally: tally.take().unwrap_or_default(),
            })
        })
    }

    /// The code of the last error that no ReadyForQuery has followed, in the `unparsed` input too.
    /// The server sends one before it disconnects.
    pub(crate) fn last_error(&self, unparsed: &[u8]) -> Option<Sqlstate> {
        let mut code = self.server.last_error;
        for message in Message::all(unparsed) {
            match message.tag {
                tag::ERROR_RESPONSE => {
                    let report = Report::parse(&mut Reader::new(message.body)).ok();
                    code = report.as_ref().and_then(sqlstate_of);
                }
                tag::READY_FOR_QUERY => code = None,
                _ => {}
            }
        }
        code
    }

    /// Counts bytes of a COPY for the current command.
    pub(crate) fn count_copied(&mut self, size: u64) {
        if let Some(events) = &mut self.events {
            events.tally.bytes_sent += size;
        }
    }

    /// `None` if there was no memory for the result.
    pub(super) fn report_result(&mut self, result: Option<&QueryResult>) {
        if let Some(events) = &mut self.events {
            events.on_result(result);
        }
    }

    /// Removes the first entry, which is the caller's.
    pub(super) fn retire_command(&mut self) {
        if self.events.is_some() {
            self.report_retiring();
        }
        self.queue.pop();
    }

    #[cold]
    pub(super) fn report_retiring(&mut self) {
        if let (Some(events), Some((number, command))) =
            (&mut self.events, self.queue.commands().next())
        {
            events.retire(number, command);
            let next = self.queue.get(number + 1);
            let awaits_sync = next.is_some_and(|next| counts_with(command.kind, next.kind));
            events.is_over = self.pipeline != Pipeline::Off && !awaits_sync;
        }
    }

    /// A command outside a pipeline has had its ReadyForQuery.
    pub(super) fn report_end(&mut self) {
        if let Some(events) = &mut self.events {
            events.is_over = true;
            // The server ignores a command that follows an aborted pipeline with no Sync.
            if events.tally.outcome == Outcome::Unanswered {
                events.tally.outcome = Outcome::Skipped;
            }
        }
    }
}

/// Whether the `next` entry is a Sync that ends a command of this `kind`.
fn counts_with(kind: CommandKind, next: CommandKind) -> bool {
    kind != CommandKind::Sync && next == CommandKind::Sync
}

pub(super) fn sqlstate_of(report: &Report) -> Option<Sqlstate> {
    report.sqlstate()?.to_bytes().first_chunk().copied()
}
