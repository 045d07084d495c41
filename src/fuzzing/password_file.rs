//! The password file. The first matching line wins, an escaped line gives back its password, and
//! a password is never taken from a line for somebody else.

use super::input::{Input, backslashed, in_utf16, text};
use crate::conninfo::FilePassword;
use crate::sys::search::contains;

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"*:", b"*:*:", b"\n*:*:*:", b"\nhost:5432:db:", b"user:", b"host:", b"HOST:", b"5432:", b"db:",
    b":", b"\\", b"\\:", b"\n", b"\r\n", b"\r", b" ", b"#", b"::1", b"/socket",
    b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF",
];

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let [host, port, dbname, user, password] =
        ["host", "5432", "db", "user", "secret"].map(|matching| {
            let mut field = match input.one_in(4) {
                true => input.c_string(8, WORDS).into_bytes(),
                false => matching.into(),
            };
            field.retain(|byte| !b"\r\n".contains(byte));
            field
        });
    let wanted = [&host[..], &port, &dbname, &user];
    let find = |file: &[u8]| FilePassword::find_in(file, wanted).unwrap();
    let file = text(input.0, WORDS);

    let fields = [&host, &port, &dbname, &user, &password];
    let line = fields.map(|field| backslashed(field, b"\\:#*")).join(&b':');
    let first = find(&[&line[..], b"\n", &file].concat()).unwrap();
    assert_eq!(first.value.to_bytes(), password);
    assert!(!first.is_guess());

    let found = find(&file);
    let last = find(&[&file[..], b"\n", &line].concat()).unwrap();
    let earlier = found.as_ref().filter(|found| !found.is_guess());
    let expected = earlier.map_or(&password[..], |found| found.value.to_bytes());
    assert_eq!(last.value.to_bytes(), expected);

    if let Some(wide) = in_utf16(&file) {
        assert_eq!(find(&wide).is_some(), found.is_some());
    }

    let Some(found) = found else { return };
    assert!(!found.value.to_bytes().contains(&b'\n'));
    assert!(
        found
            .hint()
            .is_none_or(|hint| hint.to_string().contains("line"))
    );
    if !matches!(file[..], [0xFE | 0xFF, ..]) {
        let unescaped = |text: &[u8]| Vec::from_iter(text.iter().copied().filter(|&b| b != b'\\'));
        let has = |field: &[u8]| contains(&unescaped(&file), &unescaped(field));
        assert!(has(b"*:") || [&port, &dbname, &user].iter().all(|field| has(field)));
    }
}
