//! Listens to the session, for the timeouts and the log. A connection that uses neither has no
//! observer.

mod journal;
mod run;
mod statements;
mod timeline;

use std::fmt::Display;
use std::ops::Range;

use self::journal::Journal;
use super::Link;
use crate::conninfo::Settings;
use crate::log::{Line, Reporter};
use crate::protocol::Turn;
use crate::session::{Logged, LookAhead, Session};
use crate::sys::errno::Errno;
use crate::sys::memory::{OutOfMemory, try_box};
use crate::text::message::Text;
use crate::transport::{Monitor, Running};

#[derive(Debug, thiserror::Error)]
pub(super) enum Error {
    #[error("could not examine the socket: {0}")]
    Socket(#[from] Errno),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

pub(super) struct Observer {
    look_ahead: LookAhead,
    /// The server has been asked to answer the entries before this number.
    written: u64,
    pub(super) turn: Turn,
    /// It is the server's turn, and the caller needs its reply.
    is_waiting: bool,
    journal: Option<Journal>,
}

impl Observer {
    /// The numbers of the entries that were not answered by the last look.
    pub(super) fn in_flight(&self, session: &Session) -> Range<u64> {
        self.look_ahead.answered()..session.next_number()
    }
}

impl Link {
    // Not inlined, so that a connect without an observer has no room for one on its stack.
    #[inline(never)]
    pub(super) fn add_observer(&mut self, settings: &Settings) -> Result<(), Error> {
        // A cancel request has no socket by now.
        let Some(socket) = self.socket() else {
            return Ok(());
        };
        let unparsed = self.channel.inbox.unparsed().len();
        let is_timed = settings.log.is_some();
        let monitor = try_box(Monitor::new(socket, unparsed, is_timed)?)?;
        let observer = try_box(Observer {
            look_ahead: LookAhead::at_parser(&self.session, &self.channel.inbox),
            written: 0,
            turn: Turn::Client,
            is_waiting: false,
            journal: None,
        })?;
        (self.channel.monitor, self.observer) = (Some(monitor), Some(observer));
        Ok(())
    }

    /// Follows [`Self::open`]. `identify` adds the fields that name the connection.
    #[inline(never)]
    pub(crate) fn start_log(
        &mut self,
        settings: &Settings,
        identify: &dyn Fn(&mut Line),
    ) -> Result<(), Logged> {
        let (Some(destination), Some(observer)) = (&settings.log, &mut self.observer) else {
            return Ok(());
        };
        let backend_pid = self.session.server.process_id;
        let reporter = self
            .session
            .start_events()
            .and_then(|()| Reporter::new(destination, identify, backend_pid, settings.log_stats));
        match reporter {
            Ok(reporter) => observer.journal = Some(Journal::new(reporter, settings.log_slow)),
            Err(error) => return Err(self.fail(error)),
        }
        Ok(())
    }

    /// Follows whatever may have moved bytes or ended a command, before the caller gets control.
    pub(super) fn observe(&mut self) {
        if let Some(monitor) = &self.channel.monitor
            && (monitor.has_moved() || self.session.has_ended())
        {
            self.catch_up();
        }
    }

    /// The caller is about to get rows or a result, so what follows is its time.
    pub(super) fn observe_handout(&mut self) {
        if let Some(monitor) = &mut self.channel.monitor {
            monitor.on_handout();
            self.observe();
        }
    }

    #[cold]
    pub(super) fn catch_up(&mut self) {
        self.note_cancel();
        let has_unsent = self.channel.has_unsent();
        let (Some(observer), Some(monitor)) = (&mut self.observer, &mut self.channel.monitor)
        else {
            return;
        };
        let (session, inbox) = (&mut self.session, &self.channel.inbox);
        if !has_unsent {
            observer.written = session.first_unflushed();
        }
        let turn = observer.look_ahead.turn(session, inbox, observer.written);
        let is_waiting = turn == Turn::Server && session.awaits_server();
        let is_round_trip = is_waiting && !observer.is_waiting;
        (observer.turn, observer.is_waiting) = (turn, is_waiting);
        if let Some(journal) = &mut observer.journal {
            journal.round_trips += u64::from(is_round_trip);
            journal.catch_up(session, monitor, inbox.unparsed().len());
        }
        let in_flight = observer.in_flight(session);
        if let (true, Some(timeouts)) = (in_flight.is_empty(), &mut monitor.timeouts) {
            timeouts.on_all_answered();
        }
        // The hidden entries in front of a lone command count as part of it.
        let is_alone = session.is_command_alone() && observer.written == in_flight.end;
        let number = if is_alone {
            in_flight.end.saturating_sub(1)
        } else {
            in_flight.start
        };
        let is_running = matches!(turn, Turn::Server | Turn::CopyIn);
        monitor.expect(turn, is_running.then_some(Running { number, is_alone }));
    }

    /// What has been parsed so far is no part of the caller's next reply.
    pub(super) fn observe_hidden_reply(&mut self) {
        if let (Some(observer), Some(monitor)) = (&mut self.observer, &self.channel.monitor)
            && let Some(journal) = &mut observer.journal
        {
            let parsed = monitor.received - self.channel.inbox.unparsed().len() as u64;
            journal
                .timeline
                .restart(self.session.first_in_flight(), parsed);
        }
    }

    /// The connection is lost. The caller may still take the results that had arrived.
    pub(super) fn observe_loss(&mut self, cause: &dyn Display) {
        self.catch_up();
        if let Some(observer) = &mut self.observer
            && let Some(journal) = &mut observer.journal
        {
            let (answered, inbox) = (observer.look_ahead.answered(), &self.channel.inbox);
            journal.on_loss(cause, &self.session, answered, inbox.unparsed());
        }
    }

    /// The link gives the connection up, for the reason that it has just logged.
    pub(super) fn observe_failure(&mut self) {
        if self.observer.is_some() {
            // The errors before the last may be the server's, and quote the application's data.
            let errors = self.session.errors.text().trim_ascii_end();
            let is_break = |pair: &[u8]| matches!(pair, [b'\n', next] if *next != b'\t');
            let start = errors
                .windows(2)
                .rposition(is_break)
                .map_or(0, |end| end + 1);
            self.observe_loss(&Text::from(errors.split_at(start).1));
            self.remove_observer();
        }
    }

    /// The caller gets no more results from this connection.
    pub(super) fn remove_observer(&mut self) {
        self.catch_up();
        if let (Some(mut observer), Some(mut monitor)) =
            (self.observer.take(), self.channel.monitor.take())
            && let Some(journal) = &mut observer.journal
        {
            // Every other way of closing decides first.
            let lost = self.tenancy.as_ref().map(|_| Err(super::Reason::Lost));
            journal.keeping = self.keeping.or(lost);
            journal.close(&self.session, observer.look_ahead.answered(), &mut monitor);
        }
        self.session.stop_events();
    }
}
