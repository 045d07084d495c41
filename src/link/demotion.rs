//! `OXIPQ_FAILOVER`: ends a session that no longer meets its `target_session_attrs`.
//!
//! It ends in place of the next command, so the outcome of every command that was sent is known.

use std::ffi::CStr;
use std::time::{Duration, Instant};

use super::{Command, Link};
use crate::conninfo::TargetSession;
use crate::protocol::frontend::Bodyless;
use crate::session::{Logged, Sent, TargetQuery};
use crate::sys::poll::Interest;
use crate::transport::{ReadPolicy, StreamError, WritePolicy};

/// After this long the command goes out behind the query, and the next one asks again.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

impl Link {
    pub(crate) fn keep_to_target(&mut self, target: TargetSession) {
        self.target = target;
    }

    /// Says whether the session has been ended. The `command` is then queued and not sent, so that
    /// it fails as on any lost connection: with the read that follows.
    #[cold]
    pub(super) fn end_if_demoted<'a, C: Command<'a>>(
        &mut self,
        command: &C,
    ) -> Result<bool, Logged> {
        self.end_in_place_of(Sent {
            text: command.query().map(CStr::to_bytes),
            ..Sent::of_kind(C::KIND)
        })
    }

    fn end_in_place_of(&mut self, command: Sent<'_>) -> Result<bool, Logged> {
        if matches!(
            self.target,
            TargetSession::Any | TargetSession::PreferStandby
        ) {
            self.session.server.doubt = None;
            return Ok(false);
        }
        if self.channel.is_held() {
            return self.review_hold().map(|_| false);
        }
        let may_ask = self.is_open() && self.channel.write_failure().is_none();
        if !(may_ask && self.session.must_ask_target(self.target, &command)) {
            return Ok(false);
        }
        let deadline = self.ask_target()?;
        // In non-blocking mode the command waits in the outbox instead.
        while self.channel.is_held() && !self.is_nonblocking() {
            _ = self.channel.wait(Interest::Read, Some(deadline));
            if self.review_hold()? {
                self.session.queue_command(command);
                self.observe();
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Sends the query, and holds back what follows until the time that it returns.
    fn ask_target(&mut self) -> Result<Instant, Logged> {
        self.follow_forks()?;
        let reserved = self.session.reserve_for_leads();
        reserved.map_err(|error| self.fail(error))?;
        self.send(&TargetQuery, WritePolicy::Now)?;
        self.session.queue_target_query();
        self.flush_all()?;
        let deadline = Instant::now() + LONGEST_WAIT;
        self.channel.held_until = Some(deadline);
        Ok(deadline)
    }

    /// Ends the hold if the answer has come, or is late. Says whether the session has been ended,
    /// with nothing sent of what was held.
    #[cold]
    pub(super) fn review_hold(&mut self) -> Result<bool, Logged> {
        // The next read meets a failure again, and reports it.
        let is_lost = self.channel.read(ReadPolicy::UntilBacklogIsFull).is_err();
        let meets = (self.session).meets_target(self.target, self.channel.inbox.unparsed());
        (self.channel.held_until)
            .take_if(|end| meets.is_some() || is_lost || *end <= Instant::now());
        match meets {
            None => Ok(false),
            Some(true) => {
                self.session.server.doubt = None;
                Ok(false)
            }
            Some(false) => {
                self.channel.outbox.clear();
                self.send(&Bodyless::Terminate, WritePolicy::Now)?;
                let stopped = self.channel.stop_writing(StreamError::Demoted);
                stopped.map_err(|error| self.on_stream_error(error))?;
                Ok(true)
            }
        }
    }
}
