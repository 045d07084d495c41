//! Reads the small text files that people edit by hand, and that may hold passwords.

use std::fs::File;
use std::io::{ErrorKind, Read};

use zeroize::Zeroizing;

use crate::sys::memory::{OutOfMemory, try_to_vec};

pub type Contents = Zeroizing<Vec<u8>>;

/// How closely a file is held to libpq's format. A generous reading only ever follows a strict one
/// that came to nothing, so that a file which works with libpq keeps its meaning.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reading {
    Strict,
    Generous,
}

/// Everything up to the end of the file or the first error. Grows by copying, because `realloc`
/// would leave the old bytes unwiped.
pub fn read(mut file: File) -> Result<Contents, OutOfMemory> {
    let mut contents = Contents::default();
    let mut block = Zeroizing::new([0; 1024]);
    loop {
        let arrived = match file.read(block.as_mut_slice()) {
            Err(error) if error.kind() == ErrorKind::Interrupted => continue,
            Ok(0) | Err(_) => return Ok(contents),
            Ok(count) => block.get(..count).unwrap_or_default(),
        };
        if contents.spare_capacity_mut().len() < arrived.len() {
            let mut larger = with_capacity(contents.len().saturating_mul(2) + arrived.len())?;
            larger.extend_from_slice(&contents);
            contents = larger;
        }
        contents.extend_from_slice(arrived);
    }
}

/// The text without its byte-order mark, in UTF-8 if it was UTF-16, and with LF for a lone CR.
pub fn normalized(contents: &[u8]) -> Result<Contents, OutOfMemory> {
    let mut text = match contents {
        [0xFF, 0xFE, units @ ..] => from_utf16(units, u16::from_le_bytes)?,
        [0xFE, 0xFF, units @ ..] => from_utf16(units, u16::from_be_bytes)?,
        [0xEF, 0xBB, 0xBF, text @ ..] | text => try_to_vec(text)?.into(),
    };
    if !text.contains(&b'\n') {
        let returns = text.iter_mut().filter(|byte| **byte == b'\r');
        returns.for_each(|byte| *byte = b'\n');
    }
    Ok(text)
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Contents, OutOfMemory> {
    let (units, _) = bytes.as_chunks();
    let mut text = with_capacity(units.len().saturating_mul(3))?;
    for decoded in char::decode_utf16(units.iter().copied().map(unit)) {
        let character = decoded.unwrap_or(char::REPLACEMENT_CHARACTER);
        text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(text)
}

fn with_capacity(capacity: usize) -> Result<Contents, OutOfMemory> {
    let mut contents = Contents::default();
    contents.try_reserve_exact(capacity)?;
    Ok(contents)
}
