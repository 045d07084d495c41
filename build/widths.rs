//! Derives the table of display widths from Unicode 17's data, by PostgreSQL 19's rule: marks take
//! no column, East Asian Wide and Fullwidth characters take two, and all others one.

use unicode_properties::GeneralCategory::{EnclosingMark, Format, NonspacingMark, Unassigned};
use unicode_properties::UnicodeGeneralCategory;
use unicode_width::UnicodeWidthChar;

/// A Rust array of `(first code point, columns)`, an item for each run of equal width.
pub(crate) fn table() -> String {
    let mut runs: Vec<(u32, u8)> = Vec::new();
    // Where the latest run of marks is in `runs`, while only unassigned code points have followed.
    let mut open_marks = None;
    // The planes in between, and those after, hold nothing but unassigned and private characters.
    for character in ('\0'..='\u{3FFFF}').chain('\u{E0000}'..='\u{E0FFF}') {
        let category = character.general_category();
        let is_mark = matches!(category, NonspacingMark | EnclosingMark | Format);
        if let (true, Some(run)) = (is_mark, open_marks) {
            // A gap between two marks counts as marks.
            runs.truncate(run + 1);
        }
        let columns = if is_mark {
            0
        } else {
            1 + u8::from(is_wide(character))
        };
        if runs.last().is_none_or(|&(_, last)| last != columns) {
            runs.push((character.into(), columns));
        }
        if category != Unassigned {
            open_marks = is_mark.then(|| runs.len() - 1);
        }
    }
    format!("{runs:?}")
}

fn is_wide(character: char) -> bool {
    // For these few the crate gives the width of their glyph, and not their East Asian Width.
    match character {
        '\u{17A4}' => false,
        '\u{302E}' | '\u{302F}' | '\u{3164}' | '\u{16FF0}' | '\u{16FF1}' => true,
        _ => character.width() == Some(2),
    }
}
