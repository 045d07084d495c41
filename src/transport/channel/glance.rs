//! Reading what the server has said, while the caller is only sending.

use super::Channel;
use crate::protocol::inbox::Destination;
use crate::transport::records::Seal;
use crate::transport::{ReadPolicy, Stream, Transfer};

/// More than this is a flood, which a blocked write will read.
const LONGEST_GLANCE: usize = 64 * 1024;

impl Channel {
    /// Reads what has arrived, except for its last `spared` bytes. It never meets the end of the
    /// stream, and any other failure comes again at the next read or write.
    #[cold]
    pub(crate) fn glance(&mut self, spared: usize) {
        let arrived = (self.stream.as_ref()).and_then(|stream| stream.socket().unread_len().ok());
        let len = arrived.unwrap_or(0).saturating_sub(spared);
        if len == 0 || self.claim_turn().is_err() {
            return;
        }
        let received = self.receive_at_most(len.min(LONGEST_GLANCE));
        self.release_turn(received.is_some());
        // With ciphertext at hand, a read leaves the socket alone.
        if self.stream.as_ref().is_some_and(Stream::holds_input) {
            _ = self.read(ReadPolicy::Once);
        }
    }

    fn receive_at_most(&mut self, len: usize) -> Option<usize> {
        let wire = match self.stream.as_mut()? {
            Stream::Tls(tls) => tls.wire(),
            Stream::Gss(gss) => gss.wire(),
            Stream::Plain(socket) => {
                let Destination::Buffer(mut room) = self.inbox.destination(len).ok()? else {
                    return None;
                };
                let count = socket.receive(&mut room).ok()?;
                self.inbox.commit(count);
                self.after_read(count, true, ReadPolicy::Once);
                return Some(count);
            }
        };
        wire.make_room(len).ok()?;
        wire.receive(len).ok()
    }
}
