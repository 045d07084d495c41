//! Finds the messages in a stream of bytes that is seen once, in pieces of any size.

use super::backend::{HEADER_LEN, Header};

/// Serves either direction, since both frame their messages alike after the start-up.
#[derive(Debug, Default)]
pub(crate) struct Scanner {
    header: [u8; HEADER_LEN],
    /// How many bytes of the current message have been seen.
    seen: usize,
}

impl Scanner {
    /// Consumes `bytes` up to the end of a message, and returns its type. `None` once all of them
    /// are consumed.
    pub(crate) fn next(&mut self, bytes: &mut &[u8]) -> Option<u8> {
        while let Some(place) = self.header.get_mut(self.seen) {
            *place = *bytes.split_off_first()?;
            self.seen += 1;
        }
        let (Header { tag, length }, _) = Header::split(&self.header)?;
        // The parser rejects an impossible length, and closes the connection.
        let len = HEADER_LEN + usize::try_from(length).unwrap_or(0).saturating_sub(4);
        let body = bytes.split_off(..bytes.len().min(len - self.seen))?;
        self.seen += body.len();
        if self.seen < len {
            return None;
        }
        self.seen = 0;
        Some(tag)
    }
}
