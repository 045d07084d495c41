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
use crate::transport::{StreamError, WritePolicy};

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
        let may_ask = self.is_open() && self.channel.write_failure().is_none();
        if !(may_ask && self.session.must_ask_target(self.target, &command)) {
            return Ok(false);
        }
        match self.ask_target()? {
            Some(false) => {}
            Some(true) => {
                self.session.server.doubt = None;
                return Ok(false);
            }
            None => return Ok(false),
        }
        self.send(&Bodyless::Terminate, WritePolicy::Now)?;
        let stopped = self.channel.stop_writing(StreamError::Demoted);
        stopped.map_err(|error| self.on_stream_error(error))?;
        self.session.queue_command(command);
        self.observe();
        Ok(true)
    }

    /// Whether the session meets its target. `None` if no answer has come in time.
    fn ask_target(&mut self) -> Result<Option<bool>, Logged> {
        self.follow_forks()?;
        let reserved = self.session.reserve_for_leads();
        reserved.map_err(|error| self.fail(error))?;
        self.send(&TargetQuery, WritePolicy::Now)?;
        self.session.queue_target_query();
        let deadline = Instant::now() + LONGEST_WAIT;
        loop {
            let meets = (self.session).meets_target(self.target, self.channel.inbox.unparsed());
            let has_more = meets.is_none()
                && matches!(self.channel.wait(Interest::Read, Some(deadline)), Ok(true))
                && self.read_quietly();
            if !has_more {
                return Ok(meets);
            }
        }
    }
}
