//! Holds the vectorised paths equal to ones that take a character at a time.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::*;
use crate::text::encoding::Encoding;

fn encodings() -> impl Strategy<Value = Encoding> {
    select((0..).map_while(Encoding::from_id).collect::<Vec<_>>())
}

/// Plain runs of every alignment, with awkward bytes between them.
fn awkward_text() -> impl Strategy<Value = Vec<u8>> {
    let piece = prop_oneof![
        (0..70usize).prop_map(|length| vec![b'a'; length]),
        vec(select(&b"'\\\"0\x81\x8d\x8e\x8f\xa1\xe0"[..]), 1..4),
        any::<char>().prop_map(|character| character.to_string().into_bytes()),
    ];
    vec(piece, 0..20).prop_map(|pieces| pieces.concat())
}

fn backslashes() -> impl Strategy<Value = Backslash> {
    any::<bool>().prop_map(Backslash::under)
}

fn scalar_contents(mut text: &[u8], encoding: Encoding, backslash: Backslash) -> (Vec<u8>, bool) {
    let (mut out, mut valid) = (Vec::new(), true);
    while !text.is_empty() {
        let length = encoding.valid_char_len(text);
        match length.map(|length| &text[..length]) {
            Some(b"'") => out.extend(b"''"),
            Some(b"\\") => out.extend(backslash.in_literal()),
            Some(character) => out.extend(character),
            None => out.extend(encoding.invalid_pair()),
        }
        valid &= length.is_some();
        text = &text[length.unwrap_or(1)..];
    }
    (out, valid)
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(500))]

    #[test]
    fn strings_match_the_scalar_path(text in awkward_text(), encoding in encodings(), backslash in backslashes()) {
        let mut out = Vec::new();
        let valid = string::contents(&mut out, &text, encoding, backslash).is_ok();
        prop_assert!(out.len() <= 2 * text.len());
        prop_assert_eq!((out, valid), scalar_contents(&text, encoding, backslash));
    }

    #[test]
    fn literals_match_the_scalar_path(text in awkward_text(), encoding in encodings()) {
        let (inside, valid) = scalar_contents(&text, encoding, Backslash::Escapes);
        let has_backslash = encoding.chars(&text).any(|character| character == b"\\");
        let opening: &[u8] = if has_backslash { b" E'" } else { b"'" };
        let literal = string::literal(&text, encoding).ok().map(|literal| literal.to_vec());
        prop_assert_eq!(literal, valid.then(|| [opening, &inside, b"'\0"].concat()));
    }

    #[test]
    fn hex_encoding_matches_the_scalar_path(bytes in vec(any::<u8>(), 0..2500)) {
        let mut digits = Vec::new();
        hex::encode(&mut digits, &bytes);
        let expected: String = bytes.iter().map(|byte| format!("{byte:02x}")).collect();
        prop_assert_eq!(digits, expected.as_bytes());
    }

    #[test]
    fn hex_decoding_matches_the_scalar_path(
        mut text in vec(select(&b"0123456789abcdefABCDEF"[..]), 1..5000),
        flaws in vec(any::<(usize, u8)>(), 0..3),
        prefix in select(&["", "0x", "0X"][..]),
    ) {
        for (at, byte) in flaws {
            text.insert(at % text.len(), byte);
        }
        let text = [prefix.as_bytes(), &text].concat();
        let (mut fast, mut scalar) = (Vec::new(), Vec::new());
        hex::decode(&mut fast, &text);
        hex::decode_leniently(&mut scalar, &text);
        prop_assert_eq!(fast, scalar);
    }

    #[test]
    fn both_bytea_formats_round_trip(mut bytes in vec(any::<u8>(), 0..600)) {
        // The server, not `decode`, undoes the doubling of quotes.
        bytes.retain(|&byte| byte != b'\'');
        for encode in [bytea::to_hex, bytea::to_octal] {
            let text = encode(&bytes, Backslash::Ordinary).unwrap();
            let decoded = bytea::decode(text.strip_suffix(b"\0").unwrap()).unwrap();
            prop_assert_eq!(decoded.strip_suffix(b"\0").unwrap(), &bytes[..]);
        }
    }
}
