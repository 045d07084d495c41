//! Reads, line by line, the text files that people edit by hand and that may hold passwords.

use std::ffi::CStr;
use std::mem;

use memchr::memchr;
use zeroize::Zeroizing;

use crate::sys::errno::Errno;
use crate::sys::file::{Metadata, PlainFile};
use crate::sys::memory::OutOfMemory;

const BUFFER_SIZE: usize = 16 * 1024;

type Buffer = Zeroizing<Vec<u8>>;

/// How closely a file is held to libpq's format. The lenient result counts only where the strict
/// reading fails or finds nothing, so that a file which works with libpq keeps its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strictness {
    Strict,
    /// Skips a byte-order mark, decodes UTF-16, and ends lines at CR in a file that has no LF.
    Lenient,
}

/// An open file that can be read several times. A regular file passes through a small buffer.
/// Any other, such as a pipe, cannot be read twice, so all that was read from it is kept.
pub(super) struct TextFile {
    /// `None` once the whole file is in the buffer.
    file: Option<PlainFile>,
    metadata: Metadata,
    buffer: Buffer,
    /// How many bytes of the buffer the current reading has passed.
    position: usize,
    /// Whether the buffer no longer starts at the start of the file.
    has_discarded: bool,
}

impl TextFile {
    pub(crate) fn open(path: &CStr) -> Result<Self, Errno> {
        let file = PlainFile::open(path)?;
        Ok(Self {
            metadata: file.metadata()?,
            file: Some(file),
            buffer: Buffer::default(),
            position: 0,
            has_discarded: false,
        })
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn with_contents(contents: &[u8]) -> Self {
        Self {
            file: None,
            metadata: Metadata::default(),
            buffer: contents.to_vec().into(),
            position: 0,
            has_discarded: false,
        }
    }

    pub(crate) fn metadata(&self) -> Metadata {
        self.metadata
    }

    /// Starts again from the first line.
    pub(crate) fn lines(&mut self, strictness: Strictness) -> Result<Lines<'_>, OutOfMemory> {
        self.rewind();
        let (mut encoding, mut terminator) = (Encoding::Bytes, b'\n');
        if strictness == Strictness::Lenient {
            let mark_len;
            (encoding, mark_len) = Encoding::from_mark(self.take_line(encoding, terminator)?);
            self.rewind();
            if encoding
                .line_len(self.take_line(encoding, terminator)?, terminator)
                .is_none()
            {
                terminator = b'\r';
            }
            self.rewind();
            while self.buffer.len() < mark_len && self.fill()? {}
            self.position = mark_len.min(self.buffer.len());
        }
        Ok(Lines {
            text: self,
            encoding,
            terminator,
            decoded: Buffer::default(),
            number: 0,
        })
    }

    fn rewind(&mut self) {
        self.position = 0;
        if mem::take(&mut self.has_discarded) {
            self.buffer.clear();
            self.file.take_if(|file| file.rewind().is_err());
        }
    }

    /// The next line with its terminator, still encoded. It is empty at the end of the file.
    fn take_line(&mut self, encoding: Encoding, terminator: u8) -> Result<&[u8], OutOfMemory> {
        let len = loop {
            if let Some(len) = encoding.line_len(self.unread(), terminator) {
                break len;
            }
            if !self.fill()? {
                break self.unread().len();
            }
        };
        let start = self.position;
        self.position += len;
        Ok(self.buffer.get(start..self.position).unwrap_or_default())
    }

    fn unread(&self) -> &[u8] {
        self.buffer.get(self.position..).unwrap_or_default()
    }

    /// Reads more, and returns whether there was any. As in libpq, an error ends the file.
    fn fill(&mut self) -> Result<bool, OutOfMemory> {
        if self.file.is_some() && self.buffer.len() == self.buffer.capacity() {
            self.make_room()?;
        }
        let count = self.file.as_ref().map(|file| file.read(&mut *self.buffer));
        let has_more = matches!(count, Some(Ok(1..)));
        if !has_more && !self.has_discarded {
            self.file = None;
        }
        Ok(has_more)
    }

    fn make_room(&mut self) -> Result<(), OutOfMemory> {
        if self.metadata.is_regular && self.position > 0 {
            self.buffer.drain(..mem::take(&mut self.position));
            self.has_discarded = true;
            return Ok(());
        }
        // One line fills the buffer. Growing to the file's size at once needs no second large
        // buffer, as doubling would.
        let capacity = match self.buffer.len() {
            0 => BUFFER_SIZE,
            len => (2 * len).max(self.metadata.size.saturating_add(1)),
        };
        // `realloc` would leave the old bytes unwiped.
        let mut larger = with_capacity(capacity)?;
        larger.extend_from_slice(&self.buffer);
        self.buffer = larger;
        Ok(())
    }
}

/// One reading of a file.
pub(super) struct Lines<'a> {
    text: &'a mut TextFile,
    encoding: Encoding,
    terminator: u8,
    /// The current line in UTF-8, if the file is in UTF-16.
    decoded: Buffer,
    number: usize,
}

impl Lines<'_> {
    /// The next line with its terminator, and its number, which counts from 1.
    pub(super) fn next_line(&mut self) -> Result<Option<(&[u8], usize)>, OutOfMemory> {
        self.number += 1;
        let line = match (
            self.text.take_line(self.encoding, self.terminator)?,
            self.encoding,
        ) {
            ([], _) => return Ok(None),
            (line, Encoding::Bytes) => line,
            (line, Encoding::Utf16(unit)) => {
                self.decoded = from_utf16(line, unit)?;
                &self.decoded
            }
        };
        Ok(Some((line, self.number)))
    }
}

#[derive(Clone, Copy)]
enum Encoding {
    Bytes,
    /// Carries the byte order, as the function that reads a code unit.
    Utf16(fn([u8; 2]) -> u16),
}

impl Encoding {
    /// The encoding that a byte-order mark announces, and the length of the mark.
    fn from_mark(start: &[u8]) -> (Self, usize) {
        match start {
            [0xFF, 0xFE, ..] => (Self::Utf16(u16::from_le_bytes), 2),
            [0xFE, 0xFF, ..] => (Self::Utf16(u16::from_be_bytes), 2),
            [0xEF, 0xBB, 0xBF, ..] => (Self::Bytes, 3),
            _ => (Self::Bytes, 0),
        }
    }

    /// The number of bytes up to and including the first `terminator`.
    fn line_len(self, text: &[u8], terminator: u8) -> Option<usize> {
        match self {
            Self::Bytes => Some(memchr(terminator, text)? + 1),
            Self::Utf16(unit) => {
                let (units, _) = text.as_chunks();
                let index = units
                    .iter()
                    .position(|&pair| unit(pair) == u16::from(terminator))?;
                Some(2 * (index + 1))
            }
        }
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Buffer, OutOfMemory> {
    let (units, _) = bytes.as_chunks();
    let mut text = with_capacity(units.len().saturating_mul(3))?;
    for decoded in char::decode_utf16(units.iter().copied().map(unit)) {
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(text)
}

fn with_capacity(capacity: usize) -> Result<Buffer, OutOfMemory> {
    let mut buffer = Buffer::default();
    buffer.try_reserve_exact(capacity)?;
    Ok(buffer)
}
