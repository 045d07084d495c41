//! Sending and parsing with the pipelined BEGIN on. A connection with an observer sends this way too.

use std::ffi::CStr;
use std::time::Instant;

use super::{Command, Link, Resumable};
use crate::protocol::frontend::Request;
use crate::session::{Logged, Plan, Progress, Sent, Session};
use crate::sys::poll::Interest;
use crate::transport::WritePolicy;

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
        let text = command.plain_query();
        let mut command = Sent {
            kind: C::KIND,
            name: command.statement().map(CStr::to_bytes),
            text: command.query().map(CStr::to_bytes),
            size: request.size().total,
        };
        self.assure_transaction(command)?;
        let plan = self
            .session
            .plan(command.kind, text, self.channel.inbox.unparsed());
        match plan.map_err(|error| self.fail(error))? {
            Plan::Begin(begin) if self.is_server_quiet() => {
                self.send(&begin, write_policy)?;
                command.size = begin.size().total;
                match self.channel.write_failure() {
                    None => self.session.queue_begin(&begin, command),
                    Some(_) => self.session.queue_command(command),
                }
            }
            Plan::Behind(Some(lead)) => {
                self.send(&(lead, request), write_policy)?;
                self.session.queue_lead(lead, command.kind, text);
                self.session.queue_command(command);
            }
            Plan::Begin(_) | Plan::Behind(None) => {
                self.send(request, write_policy)?;
                self.session.queue_command(command);
            }
        }
        self.observe();
        Ok(())
    }

    /// A server that has said something may be hanging up. Drivers that reconnect expect to learn
    /// that from their BEGIN.
    fn is_server_quiet(&mut self) -> bool {
        let has_input = self.channel.wait(Interest::Read, Some(Instant::now()));
        matches!(has_input, Ok(false)) && self.channel.inbox.is_empty()
    }

    /// Waits for the reply to a BEGIN, if `command` might otherwise run even if that failed.
    fn assure_transaction(&mut self, command: Sent<'_>) -> Result<(), Logged> {
        loop {
            let unparsed = self.channel.inbox.unparsed();
            match self.session.may_send(command.kind, command.size, unparsed) {
                Some(true) => return Ok(()),
                Some(false) => return Err(self.fail(BeginFailed)),
                // An event loop is held up once at most.
                None if self.is_nonblocking() => self.session.forbid_shortcuts(),
                None => {}
            }
            self.flush_or_await_input()?;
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
