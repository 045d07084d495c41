//! Hex digits, a block at a time with the widest vector instructions that the processor has.

use std::ops::DerefMut;

use bytes::BufMut;

/// Bytes converted at once: enough to amortise a call, few enough to stay in the nearest cache.
const BLOCK: usize = 1024;
/// Decoding goes through a buffer on the stack, of which a thread may have little.
const DECODED_BLOCK: usize = 640;

/// Writes two digits for each byte.
pub(crate) fn encode(out: &mut (impl BufMut + DerefMut<Target = [u8]>), bytes: &[u8]) {
    for block in bytes.chunks(BLOCK) {
        let start = out.len();
        out.put_bytes(0, 2 * block.len());
        // The only possible error is a wrong length.
        _ = const_hex::encode_to_slice(block, out.split_at_mut(start).1);
    }
}

/// Writes a byte for each pair of digits, and skips anything else.
pub(crate) fn decode(out: &mut impl BufMut, mut text: &[u8]) {
    let mut scratch = [0; DECODED_BLOCK];
    while !text.is_empty() {
        let (bytes, _) = scratch.split_at_mut(DECODED_BLOCK.min(text.len().div_ceil(2)));
        match text.split_at_checked(2 * bytes.len()) {
            // The crate would drop a leading "0x", and then object to the length.
            Some((digits, rest)) if const_hex::decode_to_slice(digits, bytes).is_ok() => {
                out.put_slice(bytes);
                text = rest;
            }
            _ => return decode_leniently(out, text),
        }
    }
}

/// Decodes a byte at a time. Where a pair should start, a non-digit is skipped. Where a pair should
/// end, a non-digit is skipped together with the digit before it.
pub(crate) fn decode_leniently(out: &mut impl BufMut, text: &[u8]) {
    let mut digits = text.iter().map(|&byte| char::from(byte).to_digit(16));
    while let Some(first) = digits.next() {
        if let Some(high) = first
            && let Some(Some(low)) = digits.next()
        {
            out.put_u8((high << 4 | low) as u8);
        }
    }
}
