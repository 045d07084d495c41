//! Moves bytes: the stream to the server, and the buffers on either side of it.

mod busy_poll;
mod channel;
pub(crate) mod gss;
mod monitor;
mod outbox;
mod read_ahead;
mod records;
mod row_merger;
mod stream;
pub(crate) mod tls;
mod turns;

pub(crate) use busy_poll::BusyPoll;
pub(crate) use channel::{Channel, Detached, Flushed, WritePolicy};
pub(crate) use monitor::{Cancel, Cancelled, Limits, Monitor, Running, Stamp, Stopwatch, Timeouts};
pub(crate) use outbox::Outbox;
pub(crate) use read_ahead::{ReadAhead, ReadPolicy};
pub(crate) use records::Progress;
pub(crate) use stream::{Stream, StreamError, Transfer};
pub(crate) use turns::Settled;
