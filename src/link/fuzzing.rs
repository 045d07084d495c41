//! Lets the fuzzer supply the server's bytes itself, in pieces of the size that it chooses.

use super::Link;
use crate::protocol::Turn;
use crate::session::{CommandKind, Pipeline};
use crate::transport::Transfer;

impl Link {
    pub(crate) fn read_from(&mut self, source: &mut impl Transfer) {
        assert!(matches!(self.channel.read_from(source), Ok(true)));
        self.observe();
    }

    /// The reply timeout must run while a lone command needs input, and never on an idle connection.
    pub(crate) fn check_turn(&mut self) {
        let is_quiet = self.channel.inbox.is_empty() && !self.channel.has_unsent();
        let is_alone = self.pipeline() == Pipeline::Off;
        self.catch_up();
        let Some(observer) = self.observer.as_ref().filter(|_| self.is_open()) else {
            return;
        };
        if self.session.first_in_flight() == self.session.next_number() && self.is_idle() {
            assert_ne!(observer.turn, Turn::Server);
        } else if is_quiet && is_alone && self.session.is_busy() {
            assert_eq!(observer.turn, Turn::Server);
        }
    }

    /// Turns tracing on or off, with no file to write to. Says whether it was on.
    pub(crate) fn set_tracing(&mut self, is_on: bool) -> bool {
        let was_on = self.session.trace.is_some();
        self.session.trace = is_on.then(Box::default);
        was_on
    }

    /// Whether sending a command now would block until a BEGIN has been answered.
    pub(crate) fn would_await_begin(&self) -> bool {
        let unparsed = self.channel.inbox.unparsed();
        self.session
            .may_send(CommandKind::Extended, u64::MAX, unparsed)
            .is_none()
    }
}
