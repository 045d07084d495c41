//! Moves bytes: the stream to the server, and the buffers on either side of it.

mod channel;
pub mod gss;
mod inbox;
mod outbox;
mod records;
mod stream;
pub mod surplus;
pub mod tls;

pub use channel::{Channel, Flushed, Urgency};
pub use inbox::{Appetite, Inbox, Landed};
pub use outbox::Outbox;
pub use stream::{Stream, StreamError, Transfer};
