//! Moves bytes: the stream to the server, and the buffers on either side of it.

mod channel;
pub(crate) mod gss;
mod observer;
mod outbox;
mod read_ahead;
mod records;
mod stream;
pub(crate) mod tls;
mod waiting;

pub(crate) use channel::{Channel, Flushed, WritePolicy};
pub(crate) use observer::{LogSettings, Observer};
pub(crate) use outbox::Outbox;
pub(crate) use read_ahead::{ReadAhead, ReadPolicy};
pub(crate) use stream::{Stream, StreamError, Transfer};
pub(crate) use waiting::Waiting;
