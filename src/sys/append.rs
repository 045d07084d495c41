//! Appending to the room that a vector has reserved.

use std::mem::MaybeUninit;

use bytes::BufMut;

use super::memory::LONGEST_COPY;

/// Fills the room that a vector has reserved, and never grows it.
///
/// A vector would check its capacity and store its length at every write, which shows in the COPY-in
/// benchmarks.
pub(crate) struct Appender<'a> {
    /// What is left of the room.
    room: &'a mut [MaybeUninit<u8>],
}

/// Runs `write` on the spare capacity of `vec`, and keeps what it appended.
pub(crate) fn append_to(vec: &mut Vec<u8>, write: impl FnOnce(&mut Appender<'_>)) {
    let room = vec.spare_capacity_mut();
    let mut appender = Appender { room };
    write(&mut appender);
    let unused = appender.room.len();
    // SAFETY: the appender initialised the capacity up to there. `write` cannot have swapped it
    // for another, because no two appenders have the same lifetime parameter.
    unsafe { vec.set_len(vec.capacity() - unused) };
}

impl<'a> Appender<'a> {
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.take(bytes.len()).put_slice(bytes);
    }

    /// Appends in copies of at most [`LONGEST_COPY`].
    pub(crate) fn append_in_pieces(&mut self, bytes: &[u8]) {
        let mut place = self.take(bytes.len());
        if bytes.len() <= LONGEST_COPY {
            place.put_slice(bytes);
        } else {
            copy_in_pieces(bytes, place);
        }
    }

    /// Appends a big-endian length that counts itself, and then the `body` that it counts.
    pub(crate) fn append_sized(&mut self, body: impl FnOnce(&mut Self)) {
        let before = self.room.len();
        let mut length = self.take(4);
        body(self);
        length.put_slice(&((before - self.room.len()) as u32).to_be_bytes());
    }

    /// The next `len` bytes of the room, which the caller must fill.
    #[expect(clippy::expect_used, reason = "callers reserve the room first")]
    fn take(&mut self, len: usize) -> &'a mut [MaybeUninit<u8>] {
        self.room.split_off_mut(..len).expect("reserved")
    }
}

#[cold]
fn copy_in_pieces(from: &[u8], mut to: &mut [MaybeUninit<u8>]) {
    for piece in from.chunks(LONGEST_COPY) {
        to.put_slice(piece);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_copied_whole_and_in_order() {
        for pieces in 1..=3 {
            for len in pieces * LONGEST_COPY - 1..=pieces * LONGEST_COPY + 1 {
                let bytes: Vec<u8> = (0..251).cycle().take(len).collect();
                let mut vec = Vec::with_capacity(len + 1);
                append_to(&mut vec, |appender| appender.append_in_pieces(&bytes));
                assert_eq!(vec, bytes);
            }
        }
    }
}
