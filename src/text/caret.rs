//! The two lines of an error report that point into the query:
//!
//! ```text
//! LINE 2: select frm t
//!                ^
//! ```

use std::iter;

use super::encoding::Encoding;
use super::message::render;
use crate::sys::memory::{OutOfMemory, TryGrow};

/// A longer line is cut down to this many columns.
const MAX_COLUMNS: usize = 60;
/// A cut leaves this many columns from the caret on.
const COLUMNS_AFTER: usize = 10;
const ELLIPSIS: &str = "...";

/// Appends the line of `query` that holds its `position`th character, counting from 1, and a
/// caret under that character. Appends nothing if the position is outside the query.
pub(crate) fn point_at(
    out: &mut Vec<u8>,
    query: &[u8],
    position: i32,
    encoding: Encoding,
) -> Result<(), OutOfMemory> {
    let Some(line) = Line::around(query, position, encoding) else {
        return Ok(());
    };
    let (before, after) = line.excerpt();
    let ellipsis = |shown: &[u8], whole: &[u8]| {
        if shown.len() < whole.len() {
            ELLIPSIS
        } else {
            ""
        }
    };

    let start = out.len();
    render(
        format_args!("LINE {}: {}", line.number, ellipsis(before, line.before)),
        out,
    )?;
    let indent = out.len() - start + line.columns(before);
    for character in encoding.chars(before).chain(encoding.chars(after)) {
        out.try_extend(if character == b"\t" { b" " } else { character })?;
    }
    render(
        format_args!("{}\n{:indent$}^\n", ellipsis(after, line.after), ""),
        out,
    )
}

/// A line of the query, split at the caret.
struct Line<'a> {
    number: usize,
    before: &'a [u8],
    after: &'a [u8],
    encoding: Encoding,
}

impl<'a> Line<'a> {
    fn around(query: &'a [u8], position: i32, encoding: Encoding) -> Option<Self> {
        let mut characters = encoding.chars(query);
        let (mut number, mut start, mut caret) = (1, 0, 0);
        let mut previous: &[u8] = b"";
        for _ in 0..usize::try_from(position).ok()?.checked_sub(1)? {
            let character = characters.next()?;
            caret += character.len();
            if ends_line(character) {
                number += usize::from((previous, character) != (b"\r", b"\n"));
                start = caret;
            }
            previous = character;
        }
        let rest = characters.take_while(|character| !ends_line(character));
        Some(Self {
            number,
            before: query.get(start..caret)?,
            after: query.get(caret..caret + rest.map(<[u8]>::len).sum::<usize>())?,
            encoding,
        })
    }

    /// What is shown on each side of the caret. The end of the line is cut before its start.
    fn excerpt(&self) -> (&'a [u8], &'a [u8]) {
        let columns_before = self.columns(self.before);
        let room_after = MAX_COLUMNS.saturating_sub(columns_before);
        let after = self.head(self.after, room_after.max(COLUMNS_AFTER));
        let excess = (columns_before + self.columns(after)).saturating_sub(MAX_COLUMNS);
        (self.skip(self.before, excess), after)
    }

    /// The longest prefix of `text` that fits in `room` columns.
    fn head(&self, text: &'a [u8], room: usize) -> &'a [u8] {
        let fits = |&(_, column): &_| column <= room;
        let last = self.boundaries(text).take_while(fits).last();
        text.split_at(last.map_or(0, |(end, _)| end)).0
    }

    /// What is left of `text` without the characters that start in its first `columns`.
    fn skip(&self, text: &'a [u8], columns: usize) -> &'a [u8] {
        let cut = self.boundaries(text).find(|&(_, column)| column >= columns);
        text.split_at(cut.map_or(text.len(), |(start, _)| start)).1
    }

    fn columns(&self, text: &[u8]) -> usize {
        self.boundaries(text).last().map_or(0, |(_, column)| column)
    }

    /// The offset and column of each character of `text`, and of its end.
    fn boundaries(&self, text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
        let mut characters = self.encoding.chars(text);
        iter::successors(Some((0, 0)), move |(offset, column)| {
            let character = characters.next()?;
            // Control characters and combining marks count as one column too.
            let width = self.encoding.char_width(character).unwrap_or(1).max(1);
            Some((offset + character.len(), column + usize::from(width)))
        })
    }
}

fn ends_line(character: &[u8]) -> bool {
    matches!(character, b"\r" | b"\n")
}
