//! Sending and parsing with the pipelined BEGIN on.

use std::time::Instant;

use super::{Link, Resumable};
use crate::protocol::frontend::{Bodyless, Request};
use crate::session::{Begin, FAIL_TRANSACTION, Filtered, Logged, Session, Shape};
use crate::sys::poll::Interest;
use crate::transport::WritePolicy;

#[derive(Debug, thiserror::Error)]
#[error("the command was not sent, because the transaction could not be started")]
struct BeginFailed;

impl Link {
    /// Must come before any command is sent.
    pub(crate) fn enable_shortcuts(&mut self, pipelines_begin: bool) {
        self.session.enable_shortcuts(pipelines_begin);
    }

    /// Sends and queues a command that has been admitted.
    #[cold]
    pub(super) fn send_with_shortcuts(
        &mut self,
        shape: Shape<'_>,
        write_policy: WritePolicy,
    ) -> Result<(), Logged> {
        // A Sync runs no statement.
        if !matches!(shape, Shape::Sync) {
            self.assure_transaction()?;
        }
        let adds_sync = self.session.adds_sync(shape, self.channel.inbox.unparsed());
        let begin = self.session.as_lone_begin(shape);
        match begin.filter(|begin| self.answer_for_server(begin)) {
            Some(begin) => {
                let sent = self.send(&begin.messages(), write_policy);
                if sent.is_ok() && self.channel.write_failure().is_none() {
                    self.session.record(shape, adds_sync);
                    self.session.expect_begin(&begin);
                } else {
                    self.channel.inbox.advance(begin.stand_in_reply().len());
                    sent?;
                    self.session.record(shape, adds_sync);
                }
            }
            None => {
                self.send(&(shape, adds_sync.then_some(Bodyless::Sync)), write_policy)?;
                self.session.record(shape, adds_sync);
            }
        }
        let text = shape.query().map(|text| text.to_bytes());
        self.session.queue_command(shape.kind(), text);
        Ok(())
    }

    /// Puts the reply to `begin` in the inbox, unless the server has said something. It may be
    /// hanging up, and drivers that reconnect expect to learn that from their BEGIN.
    fn answer_for_server(&mut self, begin: &Begin<'_>) -> bool {
        let has_input = self.channel.wait(Interest::Read, Some(Instant::now()));
        matches!(has_input, Ok(false))
            && self.channel.inbox.is_empty()
            && self.channel.inbox.push(begin.stand_in_reply()).is_ok()
    }

    /// Waits for the reply to a BEGIN, if the next command would otherwise run even if that failed.
    fn assure_transaction(&mut self) -> Result<(), Logged> {
        loop {
            let unparsed = self.channel.inbox.unparsed();
            match self.session.is_transaction_assured(unparsed) {
                Some(true) => return Ok(()),
                Some(false) => return Err(self.fail(BeginFailed)),
                None => self.flush_or_await_input()?,
            }
        }
    }

    /// Waits until a BEGIN that was sent before a function call is out of the way.
    #[cold]
    pub(super) fn await_begin(&mut self) -> Resumable<Result<(), Logged>> {
        loop {
            let waited = match self.filter()? {
                Ok(_) if !self.session.awaits_begin() => return Ok(Ok(())),
                Ok(_) => self.flush_or_await_input(),
                Err(logged) => Err(logged),
            };
            if waited.is_err() {
                return Ok(waited);
            }
        }
    }

    /// Runs the session's filter, and says whether the ordinary parser may follow.
    #[cold]
    pub(super) fn filter(&mut self) -> Resumable<Result<bool, Logged>> {
        loop {
            let sent = match self.step(Session::filter)? {
                Ok(Filtered::Clear) => return Ok(Ok(true)),
                Ok(Filtered::Held) => return Ok(Ok(false)),
                Ok(Filtered::Recover { syncs, fails }) => self.send_unseen(&(
                    syncs.then_some(Bodyless::Sync),
                    fails.then_some(FAIL_TRANSACTION),
                )),
                Ok(Filtered::Disconnect) | Err(Logged) => Err(Logged),
            };
            if let Err(logged) = sent {
                self.disconnect();
                return Ok(Err(logged));
            }
        }
    }

    /// Writes everything even in non-blocking mode: the caller does not know that it should flush.
    fn send_unseen(&mut self, request: &impl Request) -> Result<(), Logged> {
        self.send(request, WritePolicy::Now)?;
        self.flush_all()
    }
}
