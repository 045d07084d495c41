//! Lets the fuzzer supply the server's bytes itself, in pieces of the size that it chooses.

use super::{Link, Resumable};
use crate::protocol::inbox::Inbox;
use crate::session::{Logged, PendingCall, Reply, ValueRejected};

impl Link {
    pub(crate) fn inbox_mut(&mut self) -> &mut Inbox {
        &mut self.channel.inbox
    }

    /// Turns tracing on or off, with no file to write to. Says whether it was on.
    pub(crate) fn set_tracing(&mut self, is_on: bool) -> bool {
        let was_on = self.session.trace.is_some();
        self.session.trace = is_on.then(Box::default);
        was_on
    }

    pub(crate) fn awaits_begin(&self) -> bool {
        self.session.awaits_begin()
    }

    /// Whether sending a command now would block until a BEGIN has been answered.
    pub(crate) fn would_await_begin(&self) -> bool {
        let unparsed = self.channel.inbox.unparsed();
        self.session.is_transaction_assured(unparsed).is_none()
    }

    /// The parsing half of [`Self::await_call`]. Says whether the reply is complete.
    pub(crate) fn parse_call(
        &mut self,
        call: &mut PendingCall<impl FnMut(Option<&[u8]>) -> Result<(), ValueRejected>>,
    ) -> Resumable<Result<bool, Logged>> {
        self.step(|session, inbox| session.parse_call(inbox, call))
    }

    pub(crate) fn finish_call<F>(&mut self, call: &PendingCall<F>) -> Reply {
        self.session.finish_call(call)
    }
}
