//! The MD5 password hashes: what the server stores, and the answer to its challenge.
//!
//! OpenSSL computes them, so that a system whose policy forbids MD5 refuses them.

use zeroize::Zeroizing;

use crate::sys::memory::{OutOfMemory, try_concat};
use crate::transport::tls::{self, HandshakeError};

pub(super) const SALT_LEN: usize = 4;
const PREFIX: &[u8] = b"md5";

type Secret = Zeroizing<Vec<u8>>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    OpenSsl(#[from] HandshakeError),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// What `pg_authid` holds for this user and password.
pub(crate) fn verifier(password: &[u8], user: &[u8]) -> Result<Secret, Error> {
    Ok(try_concat(&[PREFIX, &*hex_digest(password, user)?])?.into())
}

pub(super) fn response(password: &[u8], user: &[u8], salt: &[u8]) -> Result<Secret, Error> {
    verifier(&*hex_digest(password, user)?, salt)
}

fn hex_digest(secret: &[u8], salt: &[u8]) -> Result<Zeroizing<[u8; 32]>, Error> {
    let input = Zeroizing::new(try_concat(&[secret, salt])?);
    let digest = tls::md5(&input)?;
    let hex = const_hex::Buffer::<16>::new().const_format(&digest);
    Ok(Zeroizing::new(*hex.as_byte_array()))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_verifier_is_the_hash_of_password_then_user() {
        // RFC 1321's digest of "abc".
        let expected = b"md5900150983cd24fb0d6963f7d28e17f72";
        assert_eq!(*super::verifier(b"ab", b"c").unwrap(), expected);
    }
}
