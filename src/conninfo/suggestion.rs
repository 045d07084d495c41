//! Finds the option that an unknown keyword was meant to be.

use super::Key;
use super::options::allowed;
use super::settings::Setting;

/// In a shorter word, one wrong letter makes a different word.
const SHORTEST_WORD: usize = 4;
/// No keyword is this long, even with a typing error.
const LONGEST_WORD: usize = 32;

/// What other tools call our options.
const SYNONYMS: &[(&str, Key)] = &[
    ("connectiontimeout", Key::ConnectTimeout),
    ("database", Key::DbName),
    ("hostname", Key::Host),
    ("pass", Key::Password),
    ("passwd", Key::Password),
    ("server", Key::Host),
    ("sslca", Key::SslRootCert),
    ("username", Key::User),
];

/// The option that `word` names, ignoring case, punctuation and one typing error.
pub(super) fn meant_by(word: &[u8]) -> Option<Key> {
    let mut buffer = [0; LONGEST_WORD];
    let word = letters(word, &mut buffer).filter(|word| word.len() >= SHORTEST_WORD)?;
    match SYNONYMS.iter().find(|(name, _)| name.as_bytes() == word) {
        Some(&(_, key)) => Some(key),
        None => nearest(word, |key| allowed(key).is_ok()),
    }
}

/// Like [`meant_by`], among our settings, and also those that have no keyword.
pub(super) fn setting_meant_by(word: &[u8]) -> Option<Setting> {
    let mut buffer = [0; LONGEST_WORD];
    match nearest(letters(word, &mut buffer)?, |key| {
        matches!(key, Key::Setting(_))
    }) {
        Some(Key::Setting(setting)) => Some(setting),
        _ => None,
    }
}

fn nearest(word: &[u8], is_candidate: fn(Key) -> bool) -> Option<Key> {
    let find = |matches: fn(&[u8], &[u8]) -> bool| {
        Key::all().filter(|&key| is_candidate(key)).find(|key| {
            let mut buffer = [0; LONGEST_WORD];
            letters(key.declaration().keyword.to_bytes(), &mut buffer).is_some_and(|name| {
                matches(name, word) || matches(name.strip_prefix(b"oxipq").unwrap_or(name), word)
            })
        })
    };
    find(<[u8]>::eq).or_else(|| find(is_one_slip))
}

/// A word in lower case, without `_` and `-`.
fn letters<'a>(word: &[u8], buffer: &'a mut [u8; LONGEST_WORD]) -> Option<&'a [u8]> {
    let mut len = 0;
    for byte in word.iter().filter(|byte| !b"_-".contains(byte)) {
        *buffer.get_mut(len)? = byte.to_ascii_lowercase();
        len += 1;
    }
    buffer.get(..len)
}

/// Whether the words differ by one letter that is wrong, missing or extra, or by a swapped pair.
fn is_one_slip(left: &[u8], right: &[u8]) -> bool {
    match (left, right) {
        ([a, left @ ..], [b, right @ ..]) | ([left @ .., a], [right @ .., b]) if a == b => {
            is_one_slip(left, right)
        }
        ([a, b], [c, d]) => (a, b) == (d, c),
        _ => left.len() <= 1 && right.len() <= 1,
    }
}
