//! Sending and parsing with the shortcuts on. A connection with an observer sends this way too.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use super::{Command, Link, Resumable};
use crate::protocol::frontend::{Bodyless, Request};
use crate::session::{Clearance, CommandKind, Logged, Progress, Sent, Session};
use crate::sys::memory::OutOfMemory;
use crate::sys::poll::Interest;
use crate::transport::{ReadPolicy, WritePolicy};

/// How long closing a connection waits for the replies that were not waited for.
const LONGEST_FAREWELL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
#[error("the command was not sent, because the transaction could not be started")]
struct BeginFailed;

impl Link {
    /// Sends `request`, which carries an admitted `command`.
    #[cold]
    pub(super) fn send_with_settings<'a, C: Command<'a>>(
        &mut self,
        command: &C,
        request: &impl Request,
        write_policy: WritePolicy,
    ) -> Result<(), Logged> {
        let (text, parse) = (command.plain_query(), command.parse());
        let mut command = Sent {
            kind: C::KIND,
            name: command.statement().map(CStr::to_bytes),
            text: command.query().map(CStr::to_bytes),
            size: request.size().total,
        };
        if self.tenancy.is_some() {
            self.prepare_pooled(command)?;
        }
        if !self.session.has_shortcuts() {
            self.guard_reset(false)?;
            self.send(request, write_policy)?;
            self.session.queue_command(command);
            self.observe();
            return Ok(());
        }
        self.follow_forks()?;
        let reserved = self.session.reserve_for_leads();
        reserved.map_err(|error| self.fail(error))?;
        let clearance = self.await_clearance(&command)?;
        self.session.supersede(&command);
        let is_nonblocking = self.is_nonblocking();
        let shortcut = self.session.shortcut(&command, text, parse, is_nonblocking);
        let begin = text.and_then(|text| self.session.unwaited_begin(command.kind, text));
        let is_unwaited = (shortcut.is_some() || begin.is_some())
            && matches!(clearance, Clearance::Send(None))
            && !self.channel.is_held()
            && self.is_server_quiet();
        if is_unwaited {
            self.guard_reset(true)?;
        }
        match (shortcut, begin, clearance) {
            (Some(shortcut), ..) if is_unwaited => {
                self.send(request, write_policy)?;
                self.session.queue_shortcut(shortcut, command);
            }
            (_, Some(begin), _) if is_unwaited => {
                self.send(&begin, write_policy)?;
                command.size = begin.size().total;
                match self.channel.write_failure() {
                    None => self.session.queue_begin(&begin, command),
                    Some(_) => self.session.queue_command(command),
                }
            }
            (.., Clearance::Refuse(refusal)) => {
                self.send_behind_lead(CommandKind::Describe, None, &refusal, write_policy)?;
                self.session.queue_command(command);
            }
            (.., Clearance::Send(mut repair)) => {
                // If a message fails, the server skips a simple query behind it and never answers.
                if let Some(repair) = repair.take_if(|_| command.kind == CommandKind::Simple) {
                    self.send(&(repair, Bodyless::Sync), write_policy)?;
                    self.session.queue_repair();
                }
                self.send_behind_lead(command.kind, text, &(repair, request), write_policy)?;
                self.session.queue_command(command);
            }
        }
        self.observe();
        Ok(())
    }

    fn send_behind_lead(
        &mut self,
        kind: CommandKind,
        text: Option<&CStr>,
        request: &impl Request,
        write_policy: WritePolicy,
    ) -> Result<(), Logged> {
        self.guard_reset(false)?;
        let lead = self.session.lead(kind, text, self.channel.inbox.unparsed());
        self.send(&(lead, request), write_policy)?;
        if let Some(lead) = lead {
            self.session.queue_lead(lead, kind, text);
        }
        Ok(())
    }

    /// Shares the texts that have parsed with the connections whose identity `describe` writes alike.
    #[inline(never)]
    pub(crate) fn share_texts(
        &mut self,
        describe: impl FnOnce(&mut Vec<u8>) -> Result<(), OutOfMemory>,
    ) {
        let mut identity = Vec::new();
        if self.statement_cache > 0 && describe(&mut identity).is_ok() {
            self.session.share_texts(&identity, self.statement_cache);
        }
    }

    /// A server that has said more than the hidden replies may be hanging up. Drivers that reconnect
    /// expect to learn that from their first command.
    fn is_server_quiet(&mut self) -> bool {
        loop {
            match self.channel.wait(Interest::Read, Some(Instant::now())) {
                Ok(false) => return self.session.expects(self.channel.inbox.unparsed()),
                Ok(true) if self.session.has_hidden_reply() && self.read_quietly() => {}
                _ => return false,
            }
        }
    }

    /// Says whether anything has arrived. The next read meets a failure again, and reports it.
    pub(super) fn read_quietly(&mut self) -> bool {
        matches!(self.channel.read(ReadPolicy::UntilBacklogIsFull), Ok(true))
    }

    /// Waits for hidden replies, if `command` might otherwise do harm after a failure in them.
    fn await_clearance(&mut self, command: &Sent<'_>) -> Result<Clearance, Logged> {
        loop {
            let unparsed = self.channel.inbox.unparsed();
            let may_send = self.session.may_send(command.kind, command.size, unparsed);
            match (may_send, self.session.clearance(command, unparsed)) {
                (Some(true), Some(clearance)) => return Ok(clearance),
                (Some(false), _) => return Err(self.fail(BeginFailed)),
                // An event loop is held up once at most.
                _ if self.is_nonblocking() => self.session.forbid_shortcuts(),
                _ => {}
            }
            self.flush_or_await_input()?;
        }
    }

    /// Catches up, if a forked process has used the connection.
    pub(super) fn follow_forks(&mut self) -> Result<(), Logged> {
        if self.session.is_idle()
            && !self.session.has_commands()
            && let Some(owed) = self.channel.take_over()
            && let Err(error) = self.session.take_over(owed)
        {
            let logged = self.fail(error);
            self.disconnect();
            return Err(logged);
        }
        Ok(())
    }

    /// Comes before Terminate. A server that cannot send a reply logs the connection as lost.
    #[inline(never)]
    pub(super) fn await_unwaited(&mut self) {
        let deadline = Instant::now() + LONGEST_FAREWELL;
        let mut may_wait = !self.is_nonblocking() && self.follow_forks().is_ok();
        while may_wait && self.session.is_owed_a_reply(self.channel.inbox.unparsed()) {
            let is_ready = self.channel.wait(Interest::Read, Some(deadline));
            may_wait = matches!(is_ready, Ok(true)) && self.read_quietly();
        }
    }

    /// Parses the replies that the caller never sees, and says whether the ordinary parser may follow.
    #[cold]
    pub(super) fn parse_hidden(&mut self) -> Resumable<Result<bool, Logged>> {
        loop {
            let first = self.session.first_in_flight();
            let progress = self.step(Session::parse_hidden);
            if self.session.first_in_flight() != first {
                self.observe_hidden_reply();
            }
            let recovery = match progress? {
                Ok(Progress::Recover(recovery)) => recovery,
                other => return Ok(other.map(|progress| progress == Progress::Clear)),
            };
            // Even in non-blocking mode, since the caller does not know that it should flush.
            let sent = self.send(&recovery, WritePolicy::Now);
            if let Err(logged) = sent.and_then(|_| self.flush_all()) {
                return Ok(Err(logged));
            }
        }
    }
}
