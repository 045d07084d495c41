//! A packet: a four-byte length, followed by a token.

use super::GssError;
use crate::transport::StreamError;
use crate::transport::records::Wire;

pub(crate) const HEADER_LEN: usize = size_of::<u32>();
/// Both ends refuse a longer token, so the limits are part of the protocol.
pub(super) const LONGEST_TOKEN: u32 = 16 * 1024 - HEADER_LEN as u32;
/// A ticket that lists many groups needs more room.
pub(super) const LONGEST_HANDSHAKE_TOKEN: u32 = 64 * 1024 - HEADER_LEN as u32;

/// The token of the first packet, or `None` until all of it has arrived.
pub(super) fn first_token(bytes: &[u8], limit: u32) -> Result<Option<&[u8]>, GssError> {
    let Some((header, body)) = bytes.split_first_chunk() else {
        return Ok(None);
    };
    match u32::from_be_bytes(*header) {
        length if length > limit => Err(GssError::ReceivedOversize { length, limit }),
        length => Ok(body.get(..length as usize)),
    }
}

pub(crate) fn queue(wire: &mut Wire, token: &[u8], limit: u32) -> Result<(), StreamError> {
    let length = token.len();
    if length > limit as usize {
        return Err(GssError::SendingOversize { length, limit }.into());
    }
    let header = (length as u32).to_be_bytes();
    let queued = wire.queue(&header).and_then(|()| wire.queue(token));
    queued.map_err(|_| StreamError::OutboxFull)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_appears_with_its_last_byte() {
        let bytes = b"\0\0\0\x03abc\0\0";
        for arrived in 0..=bytes.len() {
            let expected = (arrived >= 7).then_some(&b"abc"[..]);
            assert_eq!(first_token(&bytes[..arrived], 3), Ok(expected));
        }
    }

    #[test]
    fn the_length_alone_is_enough_to_refuse_a_packet() {
        for length in [4, u32::MAX] {
            let refusal = GssError::ReceivedOversize { length, limit: 3 };
            assert_eq!(first_token(&length.to_be_bytes(), 3), Err(refusal));
        }
    }
}
