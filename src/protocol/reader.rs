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
    pub(crate) fn new(body: &'a [u8]) -> Self {
        Self(body)
    }

    /// Runs `read` on `body`, and then checks that it has read all of it.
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
    pub(crate) fn remaining(&self) -> &'a [u8] {
        self.0
    }

    /// Takes all that is left.
    pub(crate) fn take_remaining(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    /// Checks that the whole body was read.
    pub(crate) fn finish(&self) -> Result<(), Malformed> {
        self.0.is_empty().then_some(()).ok_or(Malformed)
    }

    pub(crate) fn bytes(&mut self, count: usize) -> Result<&'a [u8], Malformed> {
        self.0.split_off(..count).ok_or(Malformed)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Malformed> {
        let (array, rest) = self.0.split_first_chunk().ok_or(Malformed)?;
        self.0 = rest;
        Ok(*array)
    }

    pub(crate) fn u8(&mut self) -> Result<u8, Malformed> {
        self.array().map(u8::from_be_bytes)
    }

    pub(crate) fn u16(&mut self) -> Result<u16, Malformed> {
        self.array().map(u16::from_be_bytes)
    }

    pub(crate) fn i16(&mut self) -> Result<i16, Malformed> {
        self.array().map(i16::from_be_bytes)
    }

    pub(crate) fn u32(&mut self) -> Result<u32, Malformed> {
        self.array().map(u32::from_be_bytes)
    }

    pub(crate) fn i32(&mut self) -> Result<i32, Malformed> {
        self.array().map(i32::from_be_bytes)
    }

    pub(crate) fn c_str(&mut self) -> Result<&'a CStr, Malformed> {
        let text = until_nul(self.0).ok_or(Malformed)?;
        self.bytes(text.count_bytes() + 1)?;
        Ok(text)
    }

    /// A value with its length before it. A negative length means SQL's NULL.
    pub(crate) fn value(&mut self) -> Result<Option<&'a [u8]>, Malformed> {
        match usize::try_from(self.i32()?) {
            Ok(length) => self.bytes(length).map(Some),
            Err(_) => Ok(None),
        }
    }

    /// Takes the next [value](Self::value) if it has fewer than 16 bytes, and 16 can be read from
    /// its start. Returns those, and its length.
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
