//! Parses the server's two SCRAM messages. Extensions after the known attributes are ignored.

use std::fmt::Display;

use base64::Engine;
use base64::display::Base64Display;

use super::Error;
use super::keys::{KEY_LEN, Key};
use crate::sys::memory::OutOfMemory;
use crate::text::base64::BASE64;

pub(crate) fn base64(bytes: &[u8]) -> impl Display {
    Base64Display::new(bytes, &BASE64)
}

/// `None` if `text` is not base64.
fn decode(text: &[u8]) -> Result<Option<Vec<u8>>, OutOfMemory> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(base64::decoded_len_estimate(text.len()))?;
    Ok(BASE64.decode_vec(text, &mut bytes).ok().map(|()| bytes))
}

pub(super) struct ServerFirst<'a> {
    pub(super) nonce: &'a [u8],
    pub(crate) salt: Vec<u8>,
    pub(crate) iterations: u32,
}

impl<'a> ServerFirst<'a> {
    pub(crate) fn parse(message: &'a [u8], client_nonce: &[u8]) -> Result<Self, Error> {
        let mut attributes = Attributes(message);
        let nonce = attributes.expect(b'r')?;
        let echo = nonce.get(..client_nonce.len());
        if !echo.is_some_and(|echo| openssl::memcmp::eq(echo, client_nonce)) {
            return Err(Error::NonceMismatch);
        }
        let salt = decode(attributes.expect(b's')?)?;
        let salt = salt.ok_or(Error::Malformed("invalid salt"))?;
        let iterations = positive_integer(attributes.expect(b'i')?);
        let iterations = iterations.ok_or(Error::Malformed("invalid iteration count"))?;
        Ok(Self {
            nonce,
            salt,
            iterations,
        })
    }
}

/// The signature in the server's final message.
pub(super) fn server_signature(message: &[u8]) -> Result<Key, Error> {
    let mut attributes = Attributes(message);
    if message.starts_with(b"e") {
        return Err(Error::FromServer(attributes.expect(b'e')?.into()));
    }
    let signature = decode(attributes.expect(b'v')?)?;
    let signature = signature.and_then(|bytes| <[u8; KEY_LEN]>::try_from(bytes).ok());
    let signature = signature.ok_or(Error::Malformed("invalid server signature"))?;
    Ok(Key::new(signature))
}

fn positive_integer(text: &[u8]) -> Option<u32> {
    let number: i32 = str::from_utf8(text.trim_ascii_start()).ok()?.parse().ok()?;
    (number > 0).then_some(number.unsigned_abs())
}

/// What is left of a list like `a=1,b=2`.
struct Attributes<'a>(&'a [u8]);

impl<'a> Attributes<'a> {
    fn expect(&mut self, name: u8) -> Result<&'a [u8], Error> {
        let rest = match self.0 {
            [first, b'=', rest @ ..] if *first == name => rest,
            [first, ..] if *first == name => return Err(Error::NoEquals(name.into())),
            _ => return Err(Error::NoAttribute(name.into())),
        };
        let (value, rest) = rest.split_at(memchr::memchr(b',', rest).unwrap_or(rest.len()));
        self.0 = rest.strip_prefix(b",").unwrap_or(rest);
        Ok(value)
    }
}
