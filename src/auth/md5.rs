//! The MD5 password hashes: what the server stores, and the answer to its challenge.

use md5::{Digest, Md5};
use zeroize::Zeroizing;

use crate::sys::memory::OutOfMemory;
use crate::text::message::render;

pub(super) const SALT_LEN: usize = 4;
const PREFIX: &str = "md5";

/// What `pg_authid` holds for this user and password.
pub(crate) fn verifier(password: &[u8], user: &[u8]) -> Result<Zeroizing<Vec<u8>>, OutOfMemory> {
    let digest = Md5::new_with_prefix(password).chain_update(user).finalize();
    let number = u128::from_be_bytes(digest.into());
    let mut text = Zeroizing::new(Vec::new());
    // The room is reserved at once, since growing would leave an unwiped copy behind.
    text.try_reserve_exact(PREFIX.len() + 32)?;
    render(format_args!("{PREFIX}{number:032x}"), &mut text)?;
    Ok(text)
}

pub(super) fn response(
    password: &[u8],
    user: &[u8],
    salt: &[u8],
) -> Result<Zeroizing<Vec<u8>>, OutOfMemory> {
    let stored = verifier(password, user)?;
    verifier(stored.get(PREFIX.len()..).unwrap_or_default(), salt)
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
