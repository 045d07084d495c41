//! Finds the option that an unknown keyword was meant to be.

use super::Key;
use super::options::allowed;

/// In a word any shorter than this, one wrong letter makes a different word.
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

/// The option that `word` names, if its case and punctuation and one typing error are overlooked.
pub(super) fn meant_by(word: &[u8]) -> Option<Key> {
    let word = Letters::of(word).filter(|word| word.len >= SHORTEST_WORD)?;
    let keywords = Key::all()
        .filter(|&key| allowed(key).is_ok())
        .flat_map(|key| {
            let keyword = key.declaration().keyword.to_bytes();
            [Some(keyword), keyword.strip_prefix(b"oxipq_")].map(|name| Some((name?, key)))
        });
    let mut names = (keywords.flatten()).filter_map(|(name, key)| Some((Letters::of(name)?, key)));
    let is_same = |name: &[u8]| name == word.as_bytes();
    let synonym = SYNONYMS.iter().find(|(name, _)| is_same(name.as_bytes()));
    synonym.map(|&(_, key)| key).or_else(|| {
        let same = names.clone().find(|(name, _)| is_same(name.as_bytes()));
        same.or_else(|| names.find(|(name, _)| is_one_slip(name.as_bytes(), word.as_bytes())))
            .map(|(_, key)| key)
    })
}

/// A word's letters and digits in lower case. They are on the stack, so no allocation can fail.
struct Letters {
    bytes: [u8; LONGEST_WORD],
    len: usize,
}

impl Letters {
    fn of(word: &[u8]) -> Option<Self> {
        let (mut bytes, mut len) = ([0; LONGEST_WORD], 0);
        for byte in word.iter().filter(|byte| !b"_-".contains(byte)) {
            *bytes.get_mut(len)? = byte.to_ascii_lowercase();
            len += 1;
        }
        Some(Self { bytes, len })
    }

    fn as_bytes(&self) -> &[u8] {
        self.bytes.get(..self.len).unwrap_or_default()
    }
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
