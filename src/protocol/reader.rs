//! Reads the fields of one message body, never past its end.

use std::ffi::CStr;

use crate::sys::memory::OutOfMemory;
use crate::sys::search::until_nul;

/// The body's length and its contents disagree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Malformed;

/// Why a body could not be read and stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum BodyError {
    Malformed,
    OutOfMemory,
}

impl From<Malformed> for BodyError {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

impl From<OutOfMemory> for BodyError {
    fn from(_: OutOfMemory) -> Self {
        Self::OutOfMemory
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    #[inline]
    pub(crate) fn new(body: &'a [u8]) -> Self {
        Self(body)
    }

    /// Runs `read` on `body`, and then checks that it has read all of it.
    #[inline]
    pub(crate) fn read_all<T, E: From<Malformed>>(
        body: &'a [u8],
        read: impl FnOnce(&mut Self) -> Result<T, E>,
    ) -> Result<T, E> {
        let mut reader = Self(body);
        let value = read(&mut reader)?;
        reader.finish()?;
        Ok(value)
    }

    /// What has not been read yet.
    #[inline]
    pub(crate) fn remaining(&self) -> &'a [u8] {
        self.0
    }

    /// Takes all that is left.
    #[inline]
    pub(crate) fn take_remaining(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Checks that the whole body was read.
    #[inline]
    pub(crate) fn finish(&self) -> Result<(), Malformed> {
        self.0.is_empty().then_some(()).ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    #[inline]
    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    #[inline]
    pub(crate) fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub(crate) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    #[inline]
    pub(crate) fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    #[inline]
    pub(crate) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub(crate) fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub(crate) fn c_str(&mut self) -> Result<&'a CStr, Malformed> {
        let text = until_nul(self.0).ok_or(Malformed)?;
        self.bytes(text.count_bytes() + 1)?;
        Ok(text)
    }

    /// Like [`Self::c_str`], as bytes with their NUL.
    ///
    /// A command tag ends its message and usually has 8 to 16 bytes, so testing two 64-bit words
    /// shows that it has no other NUL. That pays in the pipeline benchmarks.
    #[inline]
    pub(crate) fn command_tag(&mut self) -> Result<&'a [u8], Malformed> {
        if let [text @ .., 0] = self.0
            && let (Some(start), Some(end)) = (text.first_chunk(), text.last_chunk())
            && text.len() <= 16
            && nul_marks(*start) | nul_marks(*end) == 0
        {
            return Ok(self.take_remaining());
        }
        self.c_str().map(CStr::to_bytes_with_nul)
    }

    /// A value with its length before it. A negative length means SQL's NULL.
    #[inline]
    pub(crate) fn value(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match usize::try_from(self.i32()?) {
            Ok(length) => self.bytes(length).map(Some),
            Err(_) => Ok(None),
        }
    }

    /// Takes the next [value](Self::value) if it has fewer than 16 bytes, and 16 can be read from
    /// its start. Returns those, and its length.
    #[inline]
    pub(crate) fn short_value(&mut self) -> Option<(&'a [u8; 16], usize)> {
        let &[a, b, c, d, ref padded @ ..] = self.0.first_chunk::<20>()?;
        let length = u32::from_be_bytes([a, b, c, d]) as usize;
        if length >= padded.len() {
            return None;
        }
        self.bytes(4 + length).ok()?;
        Some((padded, length))
    }
}

/// Zero unless there is a NUL. Subtracting one sets the top bit of a byte that was zero.
#[inline]
fn nul_marks(bytes: [u8; 8]) -> u64 {
    const ONES: u64 = u64::from_ne_bytes([1; 8]);
    let word = u64::from_ne_bytes(bytes);
    word.wrapping_sub(ONES) & !word & (ONES << 7)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_tag_ends_at_its_first_nul() {
        for filler in [1, b'A', 0x80, 0xff] {
            for (len, nul) in (0..24).flat_map(|len| (0..=len).map(move |nul| (len, nul))) {
                let mut body = vec![filler; len + 1];
                assert_eq!(Reader::new(&body).command_tag(), Err(Malformed));
                (body[nul], body[len]) = (0, 0);
                let mut reader = Reader::new(&body);
                assert_eq!(reader.command_tag(), Ok(&body[..=nul]));
                assert_eq!(reader.remaining(), &body[nul + 1..]);
            }
        }
    }
}
