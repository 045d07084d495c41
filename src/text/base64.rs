//! Base64: its dialect, and telling a key without its PEM lines from a file's name.

use base64::alphabet;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};

pub(crate) const BASE64: GeneralPurpose = GeneralPurpose::new(
    &alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(crate) fn is_base64(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"+/=".contains(byte)
}

/// Whether `len` bytes in a row look like lines of base64. Paths have more slashes, and fewer capitals.
pub(crate) fn has_base64(text: &[u8], len: usize) -> bool {
    text.windows(len).any(|run| {
        let count = |is_wanted: fn(&u8) -> bool| run.iter().filter(|b| is_wanted(b)).count();
        run.iter().all(|b| is_base64(b) || b" \r\n\\".contains(b))
            && count(u8::is_ascii_uppercase) >= len / 5
            && count(|&b| b == b'/') <= len / 10
    })
}
