//! Service files. A section yields only what is written in the files, whatever their encoding,
//! and nothing after a section's end can change it.

use super::conninfo::settings;
use super::input::{Input, in_utf16, text};
use crate::conninfo::{Error, Key, Options, read_service};
use crate::sys::search::contains;

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"db", b"[db]\n", b"\n[db]\n", b"[DB]", b"[other]\n", b"[", b"]", b"\n", b"\r\n", b"\r", b"\t",
    b" ", b"=", b"#", b";", b"\nhost=", b"\nport=", b"\nuser=", b"\nHost = ", b"\nservice=",
    b"\xEF\xBB\xBF", b"\xFF\xFE", b"\xFE\xFF", &[b'x'; 510],
];

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let name = match input.one_in(4) {
        true => input.c_string(6, WORDS).into_bytes(),
        false => b"db".to_vec(),
    };
    let system = text(input.bytes(16), WORDS);
    let personal = text(input.0, WORDS);
    if may_name_directory(&personal) || may_name_directory(&system) {
        return;
    }

    match read(&name, [&personal, &system]) {
        Err(error) => assert!(!error.to_string().is_empty()),
        Ok(options) => {
            assert_eq!(options.get(Key::Service), None);
            for (_, value) in settings(&options) {
                let is_in = |file: &[u8]| contains(file, value.to_bytes());
                let is_utf16 = |file: &[u8]| matches!(file, [0xFE | 0xFF, ..]);
                assert!(!value.to_bytes().contains(&b'\n'));
                assert!(
                    [&personal, &system]
                        .iter()
                        .any(|file| is_in(file) || is_utf16(file))
                );
            }
        }
    }

    if let (Ok(plain), Some(wide)) = (read(&name, [&personal, b""]), in_utf16(&personal)) {
        assert_eq!(
            trimmed(&read(&name, [&wide, b""]).unwrap()),
            trimmed(&plain)
        );
    }

    let preceded = [b"[first]\nhost=a\nhost=b\n[next]\n", &personal[..]].concat();
    let options = read(b"first", [&preceded, &system]).unwrap();
    assert_eq!(settings(&options), [(c"host", c"a")]);
}

/// An LDAP line would be looked up over the network. In UTF-16 it has NULs between its letters.
fn may_name_directory(file: &[u8]) -> bool {
    let letters: Vec<u8> = file.iter().copied().filter(|&byte| byte != 0).collect();
    contains(&letters, b"ldap")
}

fn read(name: &[u8], files: [&[u8]; 2]) -> Result<Options, Error> {
    assert!(!files.into_iter().any(may_name_directory));
    read_service(name, files)
}

/// The lenient reading, which UTF-16 needs, drops the blanks before a value.
fn trimmed(options: &Options) -> Vec<(&[u8], &[u8])> {
    let is_blank = |byte: &&u8| byte.is_ascii_whitespace() || **byte == 0x0B;
    let mut trimmed = Vec::new();
    for (keyword, value) in settings(options) {
        let blanks = value.to_bytes().iter().take_while(is_blank).count();
        trimmed.push((keyword.to_bytes(), &value.to_bytes()[blanks..]));
    }
    trimmed
}

#[test]
fn ldap_lines_are_recognised_in_every_encoding() {
    let line = b"[db]\nldap://";
    let little_endian = in_utf16(line).unwrap();
    let big_endian: Vec<u8> = little_endian
        .chunks(2)
        .flat_map(|unit| [unit[1], unit[0]])
        .collect();
    assert!(
        [&line[..], &little_endian, &big_endian]
            .into_iter()
            .all(may_name_directory)
    );
}
