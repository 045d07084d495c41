//! PostgreSQL's character encodings: their numbers, their names, and the shape of their characters.

mod scheme;
mod width;

use std::ffi::{CStr, c_int};

use smallvec::SmallVec;

use crate::sys::locale;
use scheme::Scheme::{self, *};

/// Each encoding's name and scheme, in the order of their numbers.
const ENCODINGS: [(&CStr, Scheme); 42] = [
    (c"SQL_ASCII", SingleByte),
    (c"EUC_JP", EucJp),
    (c"EUC_CN", EucCn),
    (c"EUC_KR", EucKr),
    (c"EUC_TW", EucTw),
    (c"EUC_JIS_2004", EucJp),
    (c"UTF8", Utf8),
    // PostgreSQL 19 has dropped this one, but older servers still offer it.
    (c"MULE_INTERNAL", Mule),
    (c"LATIN1", SingleByte),
    (c"LATIN2", SingleByte),
    (c"LATIN3", SingleByte),
    (c"LATIN4", SingleByte),
    (c"LATIN5", SingleByte),
    (c"LATIN6", SingleByte),
    (c"LATIN7", SingleByte),
    (c"LATIN8", SingleByte),
    (c"LATIN9", SingleByte),
    (c"LATIN10", SingleByte),
    (c"WIN1256", SingleByte),
    (c"WIN1258", SingleByte),
    (c"WIN866", SingleByte),
    (c"WIN874", SingleByte),
    (c"KOI8R", SingleByte),
    (c"WIN1251", SingleByte),
    (c"WIN1252", SingleByte),
    (c"ISO_8859_5", SingleByte),
    (c"ISO_8859_6", SingleByte),
    (c"ISO_8859_7", SingleByte),
    (c"ISO_8859_8", SingleByte),
    (c"WIN1250", SingleByte),
    (c"WIN1253", SingleByte),
    (c"WIN1254", SingleByte),
    (c"WIN1255", SingleByte),
    (c"WIN1257", SingleByte),
    (c"KOI8U", SingleByte),
    (c"SJIS", ShiftJis),
    (c"BIG5", DoubleByte),
    (c"GBK", DoubleByte),
    (c"UHC", DoubleByte),
    (c"GB18030", Gb18030),
    (c"JOHAB", Johab),
    (c"SHIFT_JIS_2004", ShiftJis),
];

/// From this number on, a character's later bytes can look like ASCII, which no server allows.
const FIRST_CLIENT_ONLY: u8 = 35;

/// Like every PostgreSQL name, an encoding's is at most this long.
const LONGEST_NAME: usize = 63;

/// A name's letters and digits in lower case, stored without allocating.
type Key = SmallVec<[u8; LONGEST_NAME + 1]>;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Encoding(u8);

impl Encoding {
    pub(crate) const SQL_ASCII: Self = Self(0);
    pub(crate) const UTF8: Self = Self(6);

    pub(crate) fn from_id(id: c_int) -> Option<Self> {
        let id = u8::try_from(id).ok()?;
        (usize::from(id) < ENCODINGS.len()).then_some(Self(id))
    }

    /// Looks up a name or an alias, ignoring case and punctuation.
    pub(crate) fn from_name(name: &[u8]) -> Option<Self> {
        if name.len() > LONGEST_NAME {
            return None;
        }
        let key: Key = significant(name).collect();
        match key.strip_prefix(b"windows") {
            Some(page @ [b'0'..=b'9', ..]) => Self::from_code_page(page),
            _ => Self::from_key(&key),
        }
    }

    /// The encoding of the application's locale, if PostgreSQL has it.
    pub(crate) fn from_locale() -> Option<Self> {
        locale::with_codeset(Self::from_codeset)
    }

    fn from_codeset(codeset: &[u8]) -> Option<Self> {
        match codeset {
            b"ANSI_X3.4-1968" | b"ASCII" | b"US-ASCII" => Some(Self::SQL_ASCII),
            b"GB2312" => Self::from_key(b"euccn"),
            b"BIG5-HKSCS" => Self::from_key(b"big5"),
            [b'C', b'P', page @ ..] => Self::from_code_page(page),
            _ => Self::from_name(codeset),
        }
    }

    fn from_code_page(page: &[u8]) -> Option<Self> {
        let key: Key = b"win".iter().chain(page).copied().collect();
        Self::from_key(&key)
    }

    fn from_key(key: &[u8]) -> Option<Self> {
        let key = resolve_alias(key);
        (0..)
            .zip(&ENCODINGS)
            .find(|(_, (name, _))| significant(name.to_bytes()).eq(key.iter().copied()))
            .map(|(id, _)| Self(id))
    }

    pub(crate) fn id(self) -> c_int {
        self.0.into()
    }

    pub(crate) fn name(self) -> &'static CStr {
        ENCODINGS.get(usize::from(self.0)).map_or(c"", |row| row.0)
    }

    fn scheme(self) -> Scheme {
        ENCODINGS
            .get(usize::from(self.0))
            .map_or(SingleByte, |row| row.1)
    }

    /// Whether a database can be stored in it.
    pub(crate) fn suits_server(self) -> bool {
        self.0 < FIRST_CLIENT_ONLY
    }

    /// How many bytes the character that starts `text` claims, which may be more than there are.
    pub(crate) fn char_len(self, text: &[u8]) -> usize {
        self.scheme().char_len(text)
    }

    /// Whether [`Self::char_len`] looks beyond the first byte of a character that starts with
    /// `lead`.
    pub(crate) fn length_needs_second_byte(self, lead: u8) -> bool {
        self.scheme() == Gb18030 && !lead.is_ascii()
    }

    /// The columns taken by the character that starts `text`; `None` for a control character.
    pub(crate) fn char_width(self, text: &[u8]) -> Option<u8> {
        self.scheme().char_width(text)
    }

    /// The length of the character that starts `text`, if it is whole and valid.
    pub(crate) fn valid_char_len(self, text: &[u8]) -> Option<usize> {
        self.scheme().valid_char_len(text)
    }

    /// The length of the longest valid prefix of `text`.
    #[inline]
    pub(super) fn valid_len(self, text: &[u8]) -> usize {
        match self.scheme() {
            SingleByte => text.len(),
            // For short text, choosing a vector routine takes longer than the check itself.
            _ if text.len() <= 64 && text.is_ascii() => text.len(),
            Utf8 => {
                simdutf8::compat::from_utf8(text).map_or_else(|error| error.valid_up_to(), str::len)
            }
            _ => text.len() - self.skip_valid(text).len(),
        }
    }

    fn skip_valid(self, mut text: &[u8]) -> &[u8] {
        loop {
            text = match text.split_first_chunk::<16>() {
                Some((block, rest)) if block.is_ascii() => rest,
                _ => match self.valid_char_len(text).and_then(|len| text.get(len..)) {
                    Some(rest) => rest,
                    None => return text,
                },
            };
        }
    }

    /// Splits `text` by [`Self::char_len`]. The last character may be cut short.
    pub(crate) fn chars(self, mut text: &[u8]) -> impl Iterator<Item = &[u8]> + Clone {
        std::iter::from_fn(move || {
            let len = self.char_len(text).min(text.len());
            text.split_off(..len)
                .filter(|character| !character.is_empty())
        })
    }

    /// Two bytes that the server is sure to reject in this multibyte encoding.
    pub(super) fn invalid_pair(self) -> [u8; 2] {
        match self.scheme() {
            Utf8 => [0xC0, b' '],
            _ => scheme::RESERVED_PAIR,
        }
    }
}

fn significant(name: &[u8]) -> impl Iterator<Item = u8> {
    name.iter()
        .filter(|byte| byte.is_ascii_alphanumeric())
        .map(u8::to_ascii_lowercase)
}

fn resolve_alias(key: &[u8]) -> &[u8] {
    match key {
        b"unicode" => b"utf8",
        b"iso88591" => b"latin1",
        b"iso88592" => b"latin2",
        b"iso88593" => b"latin3",
        b"iso88594" => b"latin4",
        b"iso88599" => b"latin5",
        b"iso885910" => b"latin6",
        b"iso885913" => b"latin7",
        b"iso885914" => b"latin8",
        b"iso885915" => b"latin9",
        b"iso885916" => b"latin10",
        b"koi8" => b"koi8r",
        b"alt" => b"win866",
        b"win" => b"win1251",
        b"abc" | b"tcvn" | b"tcvn5712" | b"vscii" => b"win1258",
        b"win932" | b"mskanji" | b"shiftjis" => b"sjis",
        b"win936" => b"gbk",
        b"win949" => b"uhc",
        b"win950" => b"big5",
        _ => key,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_codesets_of_locales_are_recognised() {
        for (codeset, name) in [
            ("ANSI_X3.4-1968", Some(c"SQL_ASCII")),
            ("UTF-8", Some(c"UTF8")),
            ("ISO-8859-5", Some(c"ISO_8859_5")),
            ("ISO-8859-15", Some(c"LATIN9")),
            ("CP1251", Some(c"WIN1251")),
            ("CP949", Some(c"UHC")),
            ("GB2312", Some(c"EUC_CN")),
            ("BIG5-HKSCS", Some(c"BIG5")),
            ("KOI8-T", None),
            ("TIS-620", None),
        ] {
            let found = Encoding::from_codeset(codeset.as_bytes());
            assert_eq!(found.map(Encoding::name), name, "{codeset}");
        }
    }
}
