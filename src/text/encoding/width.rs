//! The columns that a terminal gives a Unicode character, by PostgreSQL 18's rule and Unicode 16.

use unicode_general_category::{GeneralCategory, get_general_category};
use unicode_width::UnicodeWidthChar;

/// `None` for a control character, and beyond the end of Unicode.
pub fn of_code_point(code: u32) -> Option<u8> {
    let Some(character) = char::from_u32(code) else {
        let is_surrogate = code <= u32::from(char::MAX);
        return is_surrogate.then_some(1);
    };
    match get_general_category(character) {
        GeneralCategory::Control => (character == '\0').then_some(0),
        GeneralCategory::NonspacingMark
        | GeneralCategory::EnclosingMark
        | GeneralCategory::Format => Some(0),
        _ => Some(if character.width() == Some(2) { 2 } else { 1 }),
    }
}
