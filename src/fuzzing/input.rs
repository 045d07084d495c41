//! Turns a fuzzer's bytes into choices and texts.

use std::ffi::CString;

/// In a text, this byte and those above it stand for words.
pub(super) const FIRST_WORD: u8 = 0x80;
/// In a text, the byte after this one stands for itself.
const LITERAL: u8 = 0xFF;

/// Gives zeroes and empty texts once it is used up.
#[derive(Clone)]
pub(crate) struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or(0)
    }

    pub(super) fn below(&mut self, bound: usize) -> usize {
        usize::from(self.byte()) % bound
    }

    /// False once the input is used up.
    pub(super) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(super) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    /// Fewer than `bound` bytes.
    pub(crate) fn bytes(&mut self, bound: usize) -> &'a [u8] {
        let count = self.below(bound).min(self.0.len());
        self.0.split_off(..count).unwrap()
    }

    /// A short [`text`] without NULs.
    pub(super) fn c_string(&mut self, bound: usize, words: &[&[u8]]) -> CString {
        c_string(text(self.bytes(bound), words))
    }
}

/// Any bytes can be spelled this way, but `words` come up far more often than by chance.
pub(crate) fn text(mut spelling: &[u8], words: &[&[u8]]) -> Vec<u8> {
    let mut text = Vec::new();
    while let Some(&byte) = spelling.split_off_first() {
        match byte {
            ..FIRST_WORD => text.push(byte),
            LITERAL => text.extend(spelling.split_off_first()),
            _ => text.extend(words[usize::from(byte - FIRST_WORD) % words.len()]),
        }
    }
    text
}

pub(super) fn c_string(mut bytes: Vec<u8>) -> CString {
    bytes.retain(|&byte| byte != 0);
    CString::new(bytes).unwrap()
}

/// `text` with a backslash before each of the `special` bytes.
pub(super) fn backslashed(text: &[u8], special: &[u8]) -> Vec<u8> {
    let escape = |byte| special.contains(&byte).then_some(b'\\');
    let escaped = |&byte| escape(byte).into_iter().chain([byte]);
    text.iter().flat_map(escaped).collect()
}

/// An ASCII file as an editor on Windows might save it. `None` if that would change its meaning.
pub(super) fn in_utf16(file: &[u8]) -> Option<Vec<u8>> {
    let is_plain = file.is_ascii() && !file.contains(&0) && !file.contains(&b'\r');
    let units = file.iter().flat_map(|&byte| [byte, 0]);
    is_plain.then(|| [0xFF, 0xFE].into_iter().chain(units).collect())
}
