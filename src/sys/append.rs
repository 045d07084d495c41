//! Copying into memory that is not initialised yet, tuned for short values.

use std::mem::MaybeUninit;

use bytes::BufMut;

use super::memory::LONGEST_COPY;

/// Copies `from` to `to`, which has the same length.
///
/// Up to 16 bytes take two overlapping moves, not a call to `memcpy`. That pays in the single-row
/// benchmark.
#[inline]
pub(crate) fn copy_bytes(from: &[u8], mut to: &mut [MaybeUninit<u8>]) {
    match from.len() {
        17.. => to.put_slice(from),
        8.. => copy_ends::<8>(from, to),
        4.. => copy_ends::<4>(from, to),
        2.. => copy_ends::<2>(from, to),
        _ => copy_ends::<1>(from, to),
    }
}

/// Copies the first `N` bytes and the last `N`.
#[inline]
fn copy_ends<const N: usize>(from: &[u8], to: &mut [MaybeUninit<u8>]) {
    if let (Some(from), Some(to)) = (from.first_chunk::<N>(), to.first_chunk_mut()) {
        *to = from.map(MaybeUninit::new);
    }
    if let (Some(from), Some(to)) = (from.last_chunk::<N>(), to.last_chunk_mut()) {
        *to = from.map(MaybeUninit::new);
    }
}

/// Fills the room that a vector has reserved, and never grows it.
///
/// Its position stays in a register, whereas a vector would store its length after every write.
/// That pays in the pipeline benchmarks.
pub(crate) struct Appender<'a> {
    /// What is left of the room. All before it is initialised.
    room: &'a mut [MaybeUninit<u8>],
}

/// Runs `write` on the spare capacity of `vec`, and keeps what it appended.
#[inline]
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
    #[inline]
    pub(crate) fn append(&mut self, bytes: &[u8]) {
        self.fill_next(bytes);
    }

    /// Appends in copies of at most [`LONGEST_COPY`].
    #[inline]
    pub(crate) fn append_in_pieces(&mut self, bytes: &[u8]) {
        let place = self.take(bytes.len());
        if bytes.len() <= LONGEST_COPY {
            copy_bytes(bytes, place);
        } else {
            copy_in_pieces(bytes, place);
        }
    }

    /// Appends a big-endian length that counts itself, and then the `body` that it counts.
    #[inline]
    pub(crate) fn append_sized(&mut self, body: impl FnOnce(&mut Self)) {
        let before = self.room.len();
        let length = self.fill_next(&[0; 4]);
        body(self);
        copy_bytes(&((before - self.room.len()) as u32).to_be_bytes(), length);
    }

    #[inline]
    fn fill_next(&mut self, bytes: &[u8]) -> &'a mut [MaybeUninit<u8>] {
        let place = self.take(bytes.len());
        copy_bytes(bytes, place);
        place
    }

    /// The next `len` bytes of the room, which the caller must fill.
    #[inline]
    #[expect(clippy::expect_used, reason = "callers reserve the room first")]
    fn take(&mut self, len: usize) -> &'a mut [MaybeUninit<u8>] {
        self.room.split_off_mut(..len).expect("reserved")
    }
}

/// Keeping this loop out of line pays in the pipeline and COPY-in benchmarks.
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
    fn every_length_is_copied_whole() {
        for len in 0..40 {
            let bytes: Vec<u8> = (1..=len).collect();
            let mut vec = vec![0xff; 64];
            vec.truncate(1);
            append_to(&mut vec, |appender| appender.append(&bytes));
            assert_eq!(vec.split_first(), Some((&0xff, &bytes[..])));
        }
    }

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
