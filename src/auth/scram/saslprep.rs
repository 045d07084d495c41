//! SASLprep (RFC 4013) as the server applies it, since both sides must derive the same key.
//!
//! It departs from the RFC twice: characters are judged before normalisation instead of after,
//! and a password that fails any check is used as it is instead of being refused.

use stringprep::tables;
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use crate::sys::memory::{OutOfMemory, try_to_vec};

pub(crate) fn prepare(password: &[u8]) -> Result<Zeroizing<Vec<u8>>, OutOfMemory> {
    let text = match str::from_utf8(password) {
        Ok(text) if !text.is_ascii() && is_acceptable(mapped(text)) => text,
        _ => return try_to_vec(password).map(Zeroizing::new),
    };
    // The size is counted first, because a buffer that grows leaves unwiped copies behind.
    let mut prepared = String::new();
    prepared.try_reserve_exact(mapped(text).nfkc().map(char::len_utf8).sum())?;
    prepared.extend(mapped(text).nfkc());
    Ok(Zeroizing::new(prepared.into_bytes()))
}

fn mapped(text: &str) -> impl DoubleEndedIterator<Item = char> + Clone {
    text.chars().filter_map(|c| {
        if tables::non_ascii_space_character(c) {
            Some(' ')
        } else {
            (!tables::commonly_mapped_to_nothing(c)).then_some(c)
        }
    })
}

fn is_acceptable(mut text: impl DoubleEndedIterator<Item = char> + Clone) -> bool {
    let (Some(first), Some(last)) = (text.clone().next(), text.clone().next_back()) else {
        return false;
    };
    if text.clone().any(is_prohibited) {
        return false;
    }
    let right_to_left = tables::bidi_r_or_al;
    !text.clone().any(right_to_left)
        || (right_to_left(first) && right_to_left(last) && !text.any(is_left_to_right))
}

fn is_prohibited(c: char) -> bool {
    tables::unassigned_code_point(c)
        || tables::ascii_control_character(c)
        || tables::non_ascii_control_character(c)
        || tables::private_use(c)
        || tables::non_character_code_point(c)
        || tables::inappropriate_for_plain_text(c)
        || tables::inappropriate_for_canonical_representation(c)
        || tables::change_display_properties_or_deprecated(c)
        || tables::tagging_character(c)
}

/// RFC 3454's table D.2 is frozen at Unicode 3.2, while the crate follows today's Unicode. These
/// are the characters that have changed direction since.
fn is_left_to_right(c: char) -> bool {
    match u32::from(c) {
        0x17B4 | 0x17B5 | 0x1885 | 0x1886 => true,
        0x1D6C1 | 0x1D6FB | 0x1D735 | 0x1D76F | 0x1D7A9 => true,
        0x1D6DB | 0x1D715 | 0x1D74F | 0x1D789 | 0x1D7C3 => true,
        0x0CBF | 0x0CC6 | 0x1734 | 0x2132 | 0x2800..=0x28FF | 0x302E | 0x302F => false,
        _ => tables::bidi_l(c),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn prepared(password: &str) -> String {
        String::from_utf8(prepare(password.as_bytes()).unwrap().to_vec()).unwrap()
    }

    #[test]
    fn passwords_are_mapped_and_normalised() {
        assert_eq!(prepared("I\u{AD}X"), "IX");
        assert_eq!(prepared("\u{2168}"), "IX");
        assert_eq!(prepared("a\u{200B}b"), "a b");
        assert_eq!(prepared("e\u{301}"), "\u{E9}");
    }

    #[test]
    fn unacceptable_passwords_are_left_alone() {
        for password in ["\u{AD}", "\u{FA7D}", "\u{AA}\u{7}", "\u{627}\u{A0}1"] {
            assert_eq!(prepared(password), password);
        }
        assert_eq!(*prepare(b"\xC2\xAA\xFF").unwrap(), b"\xC2\xAA\xFF");
    }
}
