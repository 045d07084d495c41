//! Encodings by name and number, and the length and width of their characters.

use std::ffi::{c_char, c_int};

use super::boundary::{c_str, c_str_within, entry};
use crate::sys::environment;
use crate::text::encoding::Encoding;

/// The length in bytes that the character at `s` claims, even if the string ends sooner.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQmblen(s: *const c_char, encoding: c_int) -> c_int {
    // SAFETY: `s` is NULL, or points to a whole character or a C string.
    entry(|| unsafe { claimed_length(s, numbered(encoding)) } as c_int)
}

/// The length in bytes of the character at `s`, but no further than the end of the string.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQmblenBounded(s: *const c_char, encoding: c_int) -> c_int {
    // SAFETY: `s` is NULL, or points to a whole character or a C string.
    entry(|| unsafe { character_at(s, numbered(encoding)) }.len() as c_int)
}

/// The columns that the character at `s` takes on a terminal; -1 for a control character.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQdsplen(s: *const c_char, encoding: c_int) -> c_int {
    entry(|| {
        // SAFETY: `s` is NULL, or points to a whole character or a C string.
        if let Some(b' '..=b'~') = unsafe { s.cast::<u8>().as_ref() } {
            return 1;
        }
        let encoding = numbered(encoding);
        // SAFETY: `s` is NULL, or points to a whole character or a C string.
        let character = unsafe { character_at(s, encoding) };
        encoding.char_width(character).map_or(-1, c_int::from)
    })
}

/// The number of the encoding that PGCLIENTENCODING names, or else that of SQL_ASCII.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn PQenv2encoding() -> c_int {
    entry(|| {
        environment::read(c"PGCLIENTENCODING", Encoding::from_name)
            .flatten()
            .unwrap_or_default()
            .id()
    })
}

/// The number of the encoding with this name or alias, or -1. Case and punctuation are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pg_char_to_encoding(name: *const c_char) -> c_int {
    // SAFETY: `name` is NULL or a C string.
    entry(|| unsafe { named(name) }.map_or(-1, Encoding::id))
}

/// The name of the encoding with this number, or "".
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pg_encoding_to_char(encoding: c_int) -> *const c_char {
    entry(|| {
        Encoding::from_id(encoding)
            .map_or(c"", Encoding::name)
            .as_ptr()
    })
}

/// 1 if a database can be stored in the encoding with this number, otherwise 0.
#[unsafe(no_mangle)]
pub extern "C-unwind" fn pg_valid_server_encoding_id(encoding: c_int) -> c_int {
    entry(|| {
        Encoding::from_id(encoding)
            .is_some_and(Encoding::suits_server)
            .into()
    })
}

/// The number of the named encoding if a database can be stored in it, otherwise -1.
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pg_valid_server_encoding(name: *const c_char) -> c_int {
    entry(|| {
        // SAFETY: `name` is NULL or a C string.
        unsafe { named(name) }
            .filter(|found| found.suits_server())
            .map_or(-1, Encoding::id)
    })
}

/// PQmblen() for UTF-8.
/// cbindgen:ignore
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn pg_utf_mblen(s: *const c_char) -> c_int {
    // SAFETY: `s` is NULL, or points to a whole character or a C string.
    entry(|| unsafe { claimed_length(s, Encoding::UTF8) } as c_int)
}

fn numbered(encoding: c_int) -> Encoding {
    Encoding::from_id(encoding).unwrap_or_default()
}

/// # Safety
/// `name` is NULL or a C string.
unsafe fn named(name: *const c_char) -> Option<Encoding> {
    // SAFETY: `name` is NULL or a C string.
    Encoding::from_name(unsafe { c_str(name) }?.to_bytes())
}

/// The length that the first bytes of a character announce. It reads a second byte only if it must,
/// because callers pass characters that no NUL follows.
///
/// # Safety
/// `text` is NULL, or points to a whole character or a C string.
unsafe fn claimed_length(text: *const c_char, encoding: Encoding) -> usize {
    // SAFETY: `text` is NULL or has at least one byte.
    let Some(&lead) = (unsafe { text.cast::<u8>().as_ref() }) else {
        return 1;
    };
    if lead.is_ascii() {
        1
    } else if encoding.length_needs_second_byte(lead) {
        // SAFETY: the character has a second byte, or the string its NUL.
        encoding.char_len(&[lead, unsafe { text.cast::<u8>().add(1).read() }])
    } else {
        encoding.char_len(&[lead])
    }
}

/// # Safety
/// `text` is NULL, or points to a whole character or a C string that lives for `'a`.
unsafe fn character_at<'a>(text: *const c_char, encoding: Encoding) -> &'a [u8] {
    // SAFETY: `text` is NULL, or has a NUL or all the bytes that its first character claims.
    unsafe { c_str_within(text, claimed_length(text, encoding)) }.unwrap_or_default()
}
