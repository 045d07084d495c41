//! Moves bytes: the stream to the server, and the buffers on either side of it.

mod channel;
pub mod gss;
mod outbox;
mod read_ahead;
mod records;
mod stream;
pub mod tls;

pub use channel::{Channel, Flushed, Urgency};
pub use outbox::Outbox;
pub use read_ahead::{ReadAhead, ReadPolicy};
pub use stream::{Stream, StreamError, Transfer};
