//! Certificates and keys that an option holds as PEM text, in place of a file's name.
//!
//! Such text has been through shells, YAML, JSON and web forms, which change its line breaks.
//! OpenSSL needs them right, so the text is taken apart here and written out again.

use std::ffi::CStr;

use base64::Engine;
use memchr::memmem;
use zeroize::Zeroizing;

use super::error::{HandshakeError, Origin};
use super::raw;
use crate::conninfo::Key;
use crate::sys::memory::{OutOfMemory, TryGrow, try_concat, try_to_vec};
use crate::sys::path;
use crate::sys::search::contains;
use crate::text::base64::{BASE64, has_base64, is_base64};

const BEGIN: &[u8] = b"-----BEGIN";
const END: &[u8] = b"-----END";
const DASHES: &[u8] = b"-----";
const KEY_LABEL: &[u8] = b"PRIVATE KEY";
const CERTIFICATE_LABEL: &[u8] = b"CERTIFICATE";
const LIST_LABEL: &[u8] = b"X509 CRL";
/// The object identifier with which a PKCS#7 bundle begins, in DER.
const SIGNED_DATA: &[u8] = b"\x2A\x86\x48\x86\xF7\x0D\x01\x07\x02";
const CIPHER_HEADER: &[u8] = b"DEK-Info:";
const LINE_LEN: usize = 64;

/// What is wrong with the text. No message quotes it, since any of it may be part of a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Damage {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error(
        "it names no file that can be found, and lacks a \"-----BEGIN\" line; if it is PEM text \
         that was encoded in base64, decode it first"
    )]
    NoBegin,
    #[error("a \"-----BEGIN\" line is missing or damaged; the text may have been cut short")]
    BadBegin,
    #[error("a \"-----END\" line is missing or damaged; the text may have been cut short")]
    BadEnd,
    #[error("what is between its BEGIN and END lines is not whole base64")]
    NotBase64,
    #[error(
        "each \"\\n\" in it has lost its backslash; in a connection string, write it as \"\\\\n\""
    )]
    LostBackslashes,
    #[error("the blanks of its \"-----BEGIN\" line have become \"+\"; in a URI, write them as %20")]
    PlusForBlank,
    #[error("it holds no {0}")]
    Lacks(&'static str),
    #[error("it holds no private key in a PEM format that OpenSSL reads")]
    NoKey,
}

/// Whether the option's value is meant as a certificate or a key itself, even a damaged one.
pub(super) fn is_text(option: Key, value: &CStr) -> bool {
    let bytes = value.to_bytes();
    if contains(bytes, BEGIN) || contains(bytes, END) {
        return true;
    }
    // How much base64 in a row no file's name would have.
    let telltale_len = match option {
        // Anything may follow an engine's name. A blank after the colon marks a PEM header instead.
        Key::SslKey if bytes.contains(&b':') && !contains(bytes, b": ") => return false,
        // A key file must exist, so a wrong guess only keeps its name out of an error.
        Key::SslKey if !bytes.contains(&b'.') => 20,
        _ if bytes.starts_with(b"MI") || bytes.trim_ascii().contains(&b'\n') => 60,
        _ => 256,
    };
    has_base64(bytes, telltale_len) && !path::exists(value)
}

/// Whether the option's value holds a private key, or may be a part of one.
pub(crate) fn holds_key(option: Key, value: &CStr) -> bool {
    match option {
        Key::SslKey => is_text(option, value),
        Key::SslCert | Key::SslRootCert | Key::SslCrl if is_text(option, value) => {
            let blocks = blocks(value.to_bytes());
            blocks.map_or(true, |blocks| {
                blocks.iter().any(|block| block.is(KEY_LABEL))
            })
        }
        _ => false,
    }
}

/// Overwrites each private key in the contents of a PEM file with line breaks.
pub(super) fn erase_keys(contents: &mut [u8]) {
    // A CA bundle has thousands of lines and no key. Skipping it pays in the TLS connect benchmark.
    if !contains(contents, KEY_LABEL) {
        return;
    }
    let mut is_in_key = false;
    for line in contents.split_mut(|&byte| byte == b'\n') {
        if contains(line, BEGIN) {
            is_in_key = contains(line, KEY_LABEL);
        }
        if is_in_key {
            is_in_key = !contains(line, END);
            line.fill(b'\n');
        }
    }
}

/// Where the last block of a PEM file ends, or `None` if that block is cut short or there is none.
pub(super) fn end_of_blocks(contents: &[u8]) -> Option<usize> {
    let (blocks, rest) = contents.split_at(memmem::rfind(contents, END)?);
    let last_line_len = memchr::memchr(b'\n', rest).map_or(rest.len(), |at| at + 1);
    (!contains(rest, BEGIN)).then_some(blocks.len() + last_line_len)
}

/// The text's certificates and revocation lists as clean PEM. Any key is left out.
pub(super) fn public_parts(option: Key, text: &[u8]) -> Result<Vec<u8>, HandshakeError> {
    let (label, name) = match option {
        Key::SslCrl => (LIST_LABEL, "certificate revocation list"),
        _ => (CERTIFICATE_LABEL, "certificate"),
    };
    let damaged = |damage| HandshakeError::DamagedText(option, damage);
    let mut pem = Vec::new();
    for block in blocks(text).map_err(damaged)? {
        if option == Key::SslRootCert && block.is_pkcs7() {
            let certificates = raw::certificates_as_pem(&block.to_der().map_err(damaged)?);
            pem.try_extend(
                &certificates.map_err(|reason| HandshakeError::Roots(Origin::Text, reason))?,
            )?;
        } else if block.is(CERTIFICATE_LABEL) || block.is(LIST_LABEL) {
            pem.try_extend(&block.to_pem()?)?;
        }
    }
    match contains(&pem, &try_concat(&[label, DASHES])?) {
        true => Ok(pem),
        false => Err(damaged(Damage::Lacks(name))),
    }
}

/// The text's first private key as clean PEM.
pub(super) fn private_key(text: &CStr) -> Result<Zeroizing<Vec<u8>>, Damage> {
    let blocks = blocks(text.to_bytes())?;
    let is_usable =
        |block: &&Block<'_>| block.is(KEY_LABEL) && !block.label.starts_with(b"OPENSSH");
    Ok(blocks
        .iter()
        .find(is_usable)
        .ok_or(Damage::NoKey)?
        .to_pem()?)
}

struct Block<'a> {
    label: &'a [u8],
    /// The cipher and its IV, for a key that is encrypted in the traditional way.
    cipher: Option<&'a [u8]>,
    base64: Zeroizing<Vec<u8>>,
}

/// As in a file, whatever lies outside the blocks is ignored.
fn blocks(mut text: &[u8]) -> Result<Vec<Block<'_>>, Damage> {
    let mut blocks = Vec::new();
    if !contains(text, BEGIN) && !contains(text, END) {
        return Err(Damage::NoBegin);
    }
    while let Some((before, rest)) = split_at(text, BEGIN) {
        if contains(before, END) {
            return Err(Damage::BadBegin);
        }
        let (label, rest) = split_at(rest, DASHES).ok_or(Damage::BadEnd)?;
        let (body, rest) = split_at(rest, END).ok_or(Damage::BadEnd)?;
        let (end_label, rest) = split_at(rest, DASHES).ok_or(Damage::BadEnd)?;
        if label != end_label || contains(body, BEGIN) {
            return Err(Damage::BadEnd);
        }
        blocks.try_push(Block::new(label, body)?)?;
        text = rest;
    }
    if contains(text, END) {
        return Err(Damage::BadBegin);
    }
    Ok(blocks)
}

/// What comes before and after the first `marker`.
fn split_at<'a>(text: &'a [u8], marker: &[u8]) -> Option<(&'a [u8], &'a [u8])> {
    let (before, rest) = text.split_at(memmem::find(text, marker)?);
    Some((before, rest.strip_prefix(marker)?))
}

impl<'a> Block<'a> {
    fn new(label: &'a [u8], body: &'a [u8]) -> Result<Self, Damage> {
        if label.contains(&b'+') {
            return Err(Damage::PlusForBlank);
        }
        // A connection string turns `\n` into `n`. No certificate or key starts with these letters.
        if body.starts_with(b"n") || body.starts_with(b"rn") {
            return Err(Damage::LostBackslashes);
        }
        let (cipher, body) = split_cipher(body);
        let mut base64 = Zeroizing::new(Vec::new());
        // Allocating once leaves no stray copy of a key behind.
        base64
            .try_reserve_exact(body.len())
            .map_err(OutOfMemory::from)?;
        base64.extend(without_line_breaks(body));
        if base64.is_empty() || base64.len() % 4 != 0 || !base64.iter().all(is_base64) {
            return Err(Damage::NotBase64);
        }
        Ok(Self {
            label: label.trim_ascii(),
            cipher,
            base64,
        })
    }

    /// Also true of a variant, such as `TRUSTED CERTIFICATE` or `RSA PRIVATE KEY`.
    fn is(&self, label: &[u8]) -> bool {
        self.label.ends_with(label)
    }

    /// The label cannot tell: Windows calls a bundle a `CERTIFICATE`.
    fn is_pkcs7(&self) -> bool {
        let (head, mut der) = (self.base64.get(..24).unwrap_or_default(), [0; 18]);
        BASE64.decode_slice(head, &mut der).is_ok() && contains(&der, SIGNED_DATA)
    }

    fn to_der(&self) -> Result<Vec<u8>, Damage> {
        let mut der = try_to_vec(&self.base64)?;
        let len = BASE64.decode_slice(&self.base64, &mut der);
        der.truncate(len.map_err(|_| Damage::NotBase64)?);
        Ok(der)
    }

    fn to_pem(&self) -> Result<Zeroizing<Vec<u8>>, OutOfMemory> {
        let mut parts = Vec::<&[u8]>::new();
        parts.try_extend(&[BEGIN, b" ", self.label, DASHES, b"\n"])?;
        if let Some(cipher) = self.cipher {
            let headers = b"Proc-Type: 4,ENCRYPTED\nDEK-Info: ";
            parts.try_extend(&[headers, cipher, b"\n\n"])?;
        }
        for line in self.base64.chunks(LINE_LEN) {
            parts.try_extend(&[line, b"\n"])?;
        }
        parts.try_extend(&[END, b" ", self.label, DASHES, b"\n"])?;
        try_concat(&parts).map(Zeroizing::new)
    }
}

/// Takes the headers off an encrypted key. The last one reads `DEK-Info: CIPHER,HEXADECIMAL`.
fn split_cipher(body: &[u8]) -> (Option<&[u8]>, &[u8]) {
    let Some((_, rest)) = split_at(body, CIPHER_HEADER) else {
        return (None, body);
    };
    let rest = rest.trim_ascii_start();
    let name_len = memchr::memchr(b',', rest).map_or(0, |comma| comma + 1);
    // If the line breaks were dropped, only the length of the IV says where it ends.
    let longest_iv = if rest.starts_with(b"DES") { 16 } else { 32 };
    let iv = rest.iter().skip(name_len).take(longest_iv);
    let (cipher, rest) = rest.split_at(name_len + iv.take_while(|b| b.is_ascii_hexdigit()).count());
    (Some(cipher), rest)
}

/// Also drops the escapes `\n` and `\r`, and other backslashes, such as JSON may put before a slash.
fn without_line_breaks(body: &[u8]) -> impl Iterator<Item = u8> {
    let previous = [&0].into_iter().chain(body);
    body.iter().zip(previous).filter_map(|pair| match pair {
        (b'\\', _) | (b'n' | b'r', b'\\') => None,
        (byte, _) => (!byte.is_ascii_whitespace()).then_some(*byte),
    })
}

#[cfg(test)]
mod tests {
    use std::ffi::CString;

    use base64::prelude::*;
    use proptest::prelude::*;

    use super::*;

    fn pem_of(bytes: &[u8]) -> String {
        let base64 = BASE64_STANDARD.encode([&[0x30], bytes].concat());
        let lines = base64.as_bytes().chunks(LINE_LEN);
        let lines: String = lines
            .map(|l| str::from_utf8(l).unwrap().to_owned() + "\n")
            .collect();
        format!("-----BEGIN PRIVATE KEY-----\n{lines}-----END PRIVATE KEY-----\n")
    }

    proptest! {
        #[test]
        fn any_line_break_gives_the_same_key(
            bytes in prop::collection::vec(any::<u8>(), 0..300),
            line_break in prop::sample::select(
                &["\n", "\r\n", "\r", " ", "", "\n\t ", "\\n", "\\r\\n", "\\\\n", "\\\n"]
            ),
        ) {
            let clean = pem_of(&bytes);
            let pasted = CString::new(clean.replace('\n', line_break)).unwrap();
            prop_assert_eq!(&**private_key(&pasted).unwrap(), clean.as_bytes());
        }

        #[test]
        fn a_key_that_is_cut_short_is_an_error(
            bytes in prop::collection::vec(any::<u8>(), 0..300),
            cut: prop::sample::Index,
        ) {
            let clean = pem_of(&bytes);
            let (start, end) = clean.split_at(1 + cut.index(clean.len() - 2));
            for part in [start, end] {
                prop_assert!(private_key(&CString::new(part).unwrap()).is_err());
            }
        }
    }

    #[test]
    fn names_of_files_and_engine_keys_are_not_text() {
        for name in [
            c"client.key",
            c"/Users/Ann/MyProjects/MyApp/Certificates/Production/ClientKey2024/PostgreSQL/key.pem",
            c"/var/run/secrets/9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08/key",
            c"/tmp/tmp.Xk3ZpQ9aLm/BEGIN-END.key",
        ] {
            assert!(!is_text(Key::SslKey, name) && !is_text(Key::SslRootCert, name), "{name:?}");
        }
        let id = c"tpm:token=My Card;id=MC4CAQAwBQYDK2VwBCIEIKd8ZpQ9aLmXk3ZpQ9aLmXk3ZpQ9aLmXk3ZpQ9aLmXk3";
        assert!(!is_text(Key::SslKey, id));
    }
}
