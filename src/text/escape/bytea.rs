//! The two text formats of `bytea`: `\x6869`, and the older `hi\000`.

use bytes::BufMut;

use super::{Backslash, EscapeError, hex};
use crate::sys::memory::{MallocBytes, OutOfMemory};
use crate::sys::search::find_byte;

/// The inside of a string literal in the hex format, ending in NUL.
pub(crate) fn to_hex(bytes: &[u8], backslash: Backslash) -> Result<MallocBytes, EscapeError> {
    let backslash = backslash.in_literal();
    // The caller may claim any length, and must get an error for an absurd one.
    let size = (2 * bytes.len()).checked_add(backslash.len() + 2);
    let mut out = MallocBytes::with_capacity(size.ok_or(EscapeError::ByteaTooLong)?)?;
    out.put_slice(backslash);
    out.put_u8(b'x');
    hex::encode(&mut out, bytes);
    out.put_u8(0);
    Ok(out)
}

/// The inside of a string literal in the older format, ending in NUL.
pub(crate) fn to_octal(bytes: &[u8], backslash: Backslash) -> Result<MallocBytes, EscapeError> {
    static TABLES: [[EscapedByte; 256]; 2] = [
        escape_table(Backslash::Ordinary),
        escape_table(Backslash::Escapes),
    ];
    let table = match (backslash, &TABLES) {
        (Backslash::Ordinary, [table, _]) | (Backslash::Escapes, [_, table]) => table,
    };
    #[expect(clippy::indexing_slicing, reason = "the table has every byte")]
    let escape = |byte: u8| table[usize::from(byte)];

    let size: usize = bytes.iter().map(|&byte| usize::from(escape(byte).1)).sum();
    let mut out = MallocBytes::with_capacity(size + 1)?;
    let mut scratch = [0; 128 * MAX_ESCAPED_LEN];
    for block in bytes.chunks(scratch.len() / MAX_ESCAPED_LEN) {
        let mut filled = 0;
        for &byte in block {
            let (escaped, length) = escape(byte);
            if let Some(place) = scratch.get_mut(filled..filled + MAX_ESCAPED_LEN) {
                place.copy_from_slice(&escaped);
            }
            filled += usize::from(length);
        }
        out.put_slice(scratch.split_at(filled).0);
    }
    out.put_u8(0);
    Ok(out)
}

const MAX_ESCAPED_LEN: usize = 5;

/// One byte in the older format, and how many bytes of the array are used.
type EscapedByte = ([u8; MAX_ESCAPED_LEN], u8);

const fn escape_table(backslash: Backslash) -> [EscapedByte; 256] {
    let mut table = [([0; MAX_ESCAPED_LEN], 0); 256];
    let (mut rest, mut byte): (&mut [EscapedByte], u8) = (&mut table, 0);
    while let [escaped, others @ ..] = rest {
        let (high, middle, low) = (b'0' + byte / 64, b'0' + byte / 8 % 8, b'0' + byte % 8);
        *escaped = match (byte, backslash) {
            (b'\\', Backslash::Escapes) => ([byte; MAX_ESCAPED_LEN], 4),
            (b'\\' | b'\'', _) => ([byte; MAX_ESCAPED_LEN], 2),
            (b' '..=b'~', _) => ([byte; MAX_ESCAPED_LEN], 1),
            (_, Backslash::Ordinary) => ([b'\\', high, middle, low, 0], 4),
            (_, Backslash::Escapes) => ([b'\\', b'\\', high, middle, low], 5),
        };
        (rest, byte) = (others, byte.wrapping_add(1));
    }
    table
}

/// The bytes that `text` stands for in either format, and a NUL. Invalid input is skipped.
pub(crate) fn decode(text: &[u8]) -> Result<MallocBytes, OutOfMemory> {
    let digits = text.strip_prefix(br"\x");
    let mut out =
        MallocBytes::with_capacity(digits.map_or(text.len(), |digits| digits.len() / 2) + 1)?;
    match digits {
        Some(digits) => hex::decode(&mut out, digits),
        None => decode_octal(&mut out, text),
    }
    out.put_u8(0);
    Ok(out)
}

fn decode_octal(out: &mut impl BufMut, mut text: &[u8]) {
    // Binary data has only short runs of plain bytes, and a search for each would cost more.
    const LONG_RUN: usize = 8;
    let mut run = 0;
    while let Some(&byte) = text.split_off_first() {
        if byte == b'\\' {
            run = 0;
            text = decode_escape(out, text);
            continue;
        }
        out.put_u8(byte);
        run += 1;
        if run == LONG_RUN {
            let (plain, rest) = text.split_at(find_byte(b'\\', text).unwrap_or(text.len()));
            out.put_slice(plain);
            text = rest;
        }
    }
}

/// Decodes what follows a backslash, and returns the rest.
fn decode_escape<'a>(out: &mut impl BufMut, text: &'a [u8]) -> &'a [u8] {
    let (byte, rest) = match text {
        [
            high @ b'0'..=b'3',
            middle @ b'0'..=b'7',
            low @ b'0'..=b'7',
            rest @ ..,
        ] => ((high & 7) << 6 | (middle & 7) << 3 | low & 7, rest),
        [b'\\', rest @ ..] => (b'\\', rest),
        _ => return text,
    };
    out.put_u8(byte);
    rest
}
