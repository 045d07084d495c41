//! Finds the messages in a stream of bytes that is seen once, in pieces of any size.

use super::backend::{HEADER_LEN, Header};
use crate::sys::memory::TryGrow;

/// Serves either direction, since both frame their messages alike after the start-up.
#[derive(Debug, Default)]
pub(crate) struct Scanner {
    header: [u8; HEADER_LEN],
    /// How many bytes of the current message have been seen.
    seen: usize,
    head: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Scanned<'a> {
    pub(crate) tag: u8,
    /// Counts the header too.
    pub(crate) len: usize,
    /// As much of the body's start as was wanted, or less if memory is short.
    pub(crate) head: &'a [u8],
}

impl Scanner {
    pub(crate) fn is_within_message(&self) -> bool {
        self.seen > 0
    }

    /// Consumes `bytes` up to the end of a message, and returns that. `None` once all of them are
    /// consumed. `wanted` says how much to keep of a body with a given tag.
    pub(crate) fn next(
        &mut self,
        bytes: &mut &[u8],
        wanted: impl Fn(u8) -> usize,
    ) -> Option<Scanned<'_>> {
        while let Some(place) = self.header.get_mut(self.seen) {
            *place = *bytes.split_off_first()?;
            self.seen += 1;
            self.head.clear();
        }
        let (Header { tag, length }, _) = Header::split(&self.header)?;
        // The parser rejects an impossible length, and closes the connection.
        let len = HEADER_LEN + usize::try_from(length).unwrap_or(0).saturating_sub(4);
        let piece = bytes.split_off(..bytes.len().min(len - self.seen))?;
        let offset = self.seen - HEADER_LEN;
        if offset == self.head.len() && offset < wanted(tag) {
            _ = (self.head).try_extend(piece.get(..wanted(tag) - offset).unwrap_or(piece));
        }
        self.seen += piece.len();
        if self.seen < len {
            return None;
        }
        self.seen = 0;
        let head = &self.head;
        Some(Scanned { tag, len, head })
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn messages_are_found_however_the_bytes_are_cut(
            messages in vec((0..30u8, vec(any::<u8>(), 0..40)), 0..8),
            piece_len in 1..100usize,
        ) {
            let (mut stream, mut expected, mut found) = (vec![], vec![], vec![]);
            for (tag, body) in messages {
                stream.push(tag);
                stream.extend((body.len() as u32 + 4).to_be_bytes());
                stream.extend(&body);
                let head = body[..body.len().min(tag.into())].to_vec();
                expected.push((tag, HEADER_LEN + body.len(), head));
            }
            let mut scanner = Scanner::default();
            for mut piece in stream.chunks(piece_len) {
                while let Some(Scanned { tag, len, head }) = scanner.next(&mut piece, usize::from) {
                    found.push((tag, len, head.to_vec()));
                }
            }
            prop_assert_eq!(found, expected);
            prop_assert!(!scanner.is_within_message());
        }
    }
}
