//! Moves bytes: the stream to the server, and the buffers on either side of it.

mod busy_poll;
mod channel;
pub(crate) mod gss;
mod observer;
mod outbox;
mod read_ahead;
mod records;
mod stream;
pub(crate) mod tls;
mod turns;

pub(crate) use busy_poll::BusyPoll;
pub(crate) use channel::{Channel, Flushed, WritePolicy};
pub(crate) use observer::{LogSettings, Observer};
pub(crate) use outbox::Outbox;
pub(crate) use read_ahead::{ReadAhead, ReadPolicy};
pub(crate) use stream::{Stream, StreamError, Transfer};
