//! Two ways to spend less on waiting for a reply: fewer wake-ups for a long one, and no sleep for a
//! quick one.

mod batching;
mod busy_poll;

use std::time::Duration;

use self::batching::Batching;
pub(super) use self::batching::{Capacity, SHORTEST_PAUSE};
use self::busy_poll::BusyPoll;

/// The default is to do neither, and to wake for whatever arrives.
#[derive(Debug, Default)]
pub(crate) struct Waiting {
    pub(super) batching: Option<Batching>,
    pub(super) busy_poll: Option<BusyPoll>,
}

impl Waiting {
    /// Reads long replies in batches, and polls for up to `busy_poll` before it sleeps.
    pub(crate) fn for_queries(busy_poll: Option<Duration>) -> Self {
        Self {
            batching: Some(Batching::default()),
            busy_poll: busy_poll.map(BusyPoll::new),
        }
    }

    /// What arrives after a write counts as a new reply.
    pub(super) fn on_write(&mut self) {
        if let Some(batching) = &mut self.batching {
            *batching = Batching::default();
        }
        if let Some(busy_poll) = &mut self.busy_poll {
            busy_poll.on_write();
        }
    }
}
