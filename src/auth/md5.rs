//! The MD5 password hashes: what the server stores, and the answer to its challenge.

use md5::{Digest, Md5};
use zeroize::Zeroizing;

pub(super) const SALT_LEN: usize = 4;
const PREFIX: &str = "md5";

/// What `pg_authid` holds for this user and password.
pub fn verifier(password: &[u8], user: &[u8]) -> Zeroizing<String> {
    let digest = Md5::new_with_prefix(password).chain_update(user).finalize();
    let number = u128::from_be_bytes(digest.into());
    let mut text = Zeroizing::new(String::with_capacity(PREFIX.len() + 32));
    text.push_str(PREFIX);
    text.push_str(&Zeroizing::new(format!("{number:032x}")));
    text
}

pub(super) fn response(password: &[u8], user: &[u8], salt: &[u8]) -> Zeroizing<String> {
    let stored = verifier(password, user);
    verifier(stored.trim_start_matches(PREFIX).as_bytes(), salt)
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_verifier_is_the_hash_of_password_then_user() {
        // RFC 1321's digest of "abc".
        let expected = "md5900150983cd24fb0d6963f7d28e17f72";
        assert_eq!(*super::verifier(b"ab", b"c"), expected);
    }
}
