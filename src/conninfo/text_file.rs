//! Reads, line by line, the text files that people edit by hand and that may hold passwords.

use std::ffi::CStr;
use std::io::{self, ErrorKind, Read};
use std::mem;

use encoding_rs_io::{DecodeReaderBytes, DecodeReaderBytesBuilder};
use memchr::memchr;
use zeroize::Zeroizing;

use crate::sys::errno::Errno;
use crate::sys::file::{Metadata, PlainFile};
use crate::sys::memory::OutOfMemory;

const BUFFER_SIZE: usize = 16 * 1024;
const DECODER_BUFFER_SIZE: usize = 1024;

type Buffer = Zeroizing<Vec<u8>>;

/// How closely a file is held to libpq's format. The lenient result counts only where the strict
/// reading fails or finds nothing, so that a file which works with libpq keeps its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Strictness {
    Strict,
    /// Obeys a byte-order mark, and ends lines at CR in a file that has no LF.
    Lenient,
}

/// An open file that can be read several times.
#[derive(Default)]
pub(super) struct TextFile {
    file: Option<PlainFile>,
    pub(super) metadata: Metadata,
    /// All that was read, unless the file is a regular one. A pipe cannot be read twice.
    kept: Buffer,
    /// How many bytes the current reading has taken.
    position: usize,
}

impl TextFile {
    pub(super) fn open(path: &CStr) -> Result<Self, Errno> {
        let file = PlainFile::open(path)?;
        Ok(Self {
            metadata: file.metadata()?,
            file: Some(file),
            ..Self::default()
        })
    }

    #[cfg(any(test, fuzzing))]
    pub(super) fn with_contents(contents: &[u8]) -> Self {
        let kept = contents.to_vec().into();
        Self {
            kept,
            ..Self::default()
        }
    }

    pub(super) fn in_memory(contents: &[u8]) -> Result<Self, OutOfMemory> {
        Ok(Self {
            kept: padded(contents, contents.len())?,
            ..Self::default()
        })
    }

    /// Starts again from the first line.
    pub(super) fn lines(&mut self, strictness: Strictness) -> Result<Lines<'_>, OutOfMemory> {
        if self.metadata.is_regular && self.position > 0 {
            self.file.take_if(|file| file.rewind().is_err());
        }
        self.position = 0;
        let (is_lenient, file_size) = (strictness == Strictness::Lenient, self.metadata.size);
        let text = DecodeReaderBytesBuilder::new()
            .bom_sniffing(is_lenient)
            .strip_bom(is_lenient)
            .utf8_passthru(true)
            .build_with_buffer(self, padded(&[], DECODER_BUFFER_SIZE)?);
        Ok(Lines {
            text: text.map_err(|_| OutOfMemory)?,
            file_size,
            buffer: padded(&[], (file_size + 1).clamp(DECODER_BUFFER_SIZE, BUFFER_SIZE))?,
            start: 0,
            end: 0,
            terminator: b'\n',
            may_end_at_cr: is_lenient,
            number: 0,
        })
    }

    /// As in libpq, an error ends the file.
    fn read_file(&mut self, mut into: &mut [u8]) -> usize {
        match self.file.as_ref().map(|file| file.read(&mut into)) {
            Some(Ok(count @ 1..)) => count,
            _ => {
                // A terminal would be read again after its end.
                self.file.take_if(|_| !self.metadata.is_regular);
                0
            }
        }
    }
}

impl Read for TextFile {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = match self.kept.get(self.position..) {
            Some(mut kept @ [_, ..]) => kept.read(into)?,
            _ if self.metadata.is_regular => self.read_file(into),
            _ => {
                let (count, len) = (self.read_file(into), self.kept.len());
                if self.kept.capacity() < len + count {
                    let larger = padded(&self.kept, 2 * (len + count));
                    self.kept = larger.map_err(|_| ErrorKind::OutOfMemory)?;
                    self.kept.truncate(len);
                }
                self.kept.extend(into.iter().take(count));
                count
            }
        };
        self.position += count;
        Ok(count)
    }
}

/// One reading of a file.
pub(super) struct Lines<'a> {
    text: DecodeReaderBytes<&'a mut TextFile, Buffer>,
    file_size: usize,
    /// From `start` to `end`, it holds the text that no line has had yet.
    buffer: Buffer,
    start: usize,
    end: usize,
    terminator: u8,
    may_end_at_cr: bool,
    number: usize,
}

impl Lines<'_> {
    /// The next line with its terminator, and its number, which counts from 1.
    pub(super) fn next_line(&mut self) -> Result<Option<(&[u8], usize)>, OutOfMemory> {
        let mut len = 0;
        while let Some(unsearched) = self.buffer.get(self.start + len..self.end) {
            let found = memchr(self.terminator, unsearched);
            len += found.map_or(unsearched.len(), |index| index + 1);
            if found.is_none() && self.fill()? {
                continue;
            }
            if !mem::take(&mut self.may_end_at_cr) || found.is_some() {
                break;
            }
            (self.terminator, len) = (b'\r', 0);
        }
        let line = self.buffer.get(self.start..self.start + len);
        self.start += len;
        self.number += 1;
        Ok(line.filter(|_| len > 0).map(|line| (line, self.number)))
    }

    /// Reads more, and returns whether there was any.
    fn fill(&mut self) -> Result<bool, OutOfMemory> {
        self.buffer.copy_within(self.start..self.end, 0);
        self.end -= mem::take(&mut self.start);
        if self.end == self.buffer.len() {
            // Growing to the file's size at once needs no second large buffer, as doubling would.
            self.buffer = padded(&self.buffer, (2 * self.end).max(self.file_size + 1))?;
        }
        let (_, room) = self.buffer.split_at_mut(self.end);
        let count = self.text.read(room).map_err(|_| OutOfMemory)?;
        self.end += count;
        Ok(count > 0)
    }
}

/// A copy of `bytes`, filled up to `len` with zeros. `realloc` would leave the old bytes unwiped.
fn padded(bytes: &[u8], len: usize) -> Result<Buffer, OutOfMemory> {
    let mut buffer = Buffer::default();
    buffer.try_reserve_exact(len)?;
    buffer.extend_from_slice(bytes);
    buffer.resize(len, 0);
    Ok(buffer)
}
