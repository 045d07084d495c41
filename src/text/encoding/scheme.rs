//! How each family of encodings builds characters from bytes.

use super::width;

/// Stands for "invalid" in the encodings whose trailing bytes are otherwise unchecked.
pub(super) const RESERVED_PAIR: [u8; 2] = [0x8D, b' '];

/// EUC's single shifts, which select another character set for one character.
const SHIFT_2: u8 = 0x8E;
const SHIFT_3: u8 = 0x8F;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scheme {
    SingleByte,
    Utf8,
    EucJp,
    EucCn,
    EucKr,
    EucTw,
    Johab,
    Mule,
    ShiftJis,
    /// Big5, GBK and UHC: any byte outside ASCII starts a pair.
    DoubleByte,
    Gb18030,
}

use Scheme::*;

impl Scheme {
    pub(crate) fn char_len(self, text: &[u8]) -> usize {
        match (self, text) {
            (SingleByte, _) | (_, [] | [..=0x7F, ..]) => 1,
            (Utf8, [0xC0..=0xDF, ..]) => 2,
            (Utf8, [0xE0..=0xEF, ..]) => 3,
            (Utf8, [0xF0..=0xF7, ..]) => 4,
            (Mule, [0x81..=0x8D, ..]) => 2,
            (Mule, [0x90..=0x9B, ..]) => 3,
            (Mule, [0x9C | 0x9D, ..]) => 4,
            (Utf8 | Mule, _) | (ShiftJis, [0xA1..=0xDF, ..]) => 1,
            (EucJp | EucCn | EucKr | EucTw | Johab, [SHIFT_3, ..]) | (EucCn, [SHIFT_2, ..]) => 3,
            (EucTw, [SHIFT_2, ..]) | (Gb18030, [_, b'0'..=b'9', ..]) => 4,
            _ => 2,
        }
    }

    pub(crate) fn char_width(self, text: &[u8]) -> Option<u8> {
        match (self, text) {
            (Mule, [0x90..=0x99 | 0x9C | 0x9D, ..]) => Some(2),
            (Mule, _) => Some(1),
            (_, [] | [0, ..]) => Some(0),
            (_, [..=0x1F | 0x7F, ..]) => None,
            (SingleByte, _) | (_, [..=0x7F, ..]) => Some(1),
            // Half-width katakana.
            (EucJp, [SHIFT_2, ..]) | (ShiftJis, [0xA1..=0xDF, ..]) => Some(1),
            (Utf8, _) => width::of_code_point(decode_leniently(text)?),
            _ => Some(2),
        }
    }

    pub(crate) fn valid_char_len(self, text: &[u8]) -> Option<usize> {
        let character = text.get(..self.char_len(text))?;
        self.is_valid(character).then_some(character.len())
    }

    /// `character` is as long as its first bytes claim.
    fn is_valid(self, character: &[u8]) -> bool {
        let graphic = |bytes: &[u8]| bytes.iter().all(|byte| matches!(byte, 0xA1..=0xFE));
        match (self, character) {
            (Utf8, _) => str::from_utf8(character).is_ok(),
            (_, [_]) => true,
            (EucJp, [SHIFT_2, kana]) => matches!(kana, 0xA1..=0xDF),
            (EucJp, [SHIFT_3, rest @ ..]) => graphic(rest),
            (EucJp | EucCn | EucKr, _) => graphic(character),
            (EucTw, [SHIFT_2, plane, rest @ ..]) => matches!(plane, 0xA1..=0xA7) && graphic(rest),
            (EucTw, [SHIFT_3, ..]) => false,
            (EucTw | Johab, [_, rest @ ..]) => graphic(rest),
            (Mule, _) => !character.iter().any(u8::is_ascii),
            (ShiftJis, [0x81..=0x9F | 0xE0..=0xFC, 0x40..=0x7E | 0x80..=0xFC]) => true,
            (DoubleByte, [_, 1..=0xFF]) => character != RESERVED_PAIR,
            (Gb18030, [0x81..=0xFE, 0x40..=0x7E | 0x80..=0xFE]) => true,
            (Gb18030, [0x81..=0xFE, _, 0x81..=0xFE, b'0'..=b'9']) => true,
            _ => false,
        }
    }
}

/// The code point of a multibyte UTF-8 sequence, even if it is overlong, truncated or malformed.
fn decode_leniently(text: &[u8]) -> Option<u32> {
    let len = Some(Utf8.char_len(text)).filter(|&len| len > 1)?;
    let (lead, rest) = text.split_first()?;
    let following = rest.iter().chain(&[0; 3]).take(len - 1);
    Some(
        following.fold(u32::from(lead & (0x7F >> len)), |code, byte| {
            code << 6 | u32::from(byte & 0x3F)
        }),
    )
}
