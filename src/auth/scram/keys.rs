//! The keys that SCRAM derives from a password (RFC 5802, section 3), and their cache.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::saslprep;
use crate::sys::cache::Cache;
use crate::sys::memory::OutOfMemory;

pub(super) const KEY_LEN: usize = 32;

/// A secret that is wiped when dropped and compared in constant time.
#[derive(Clone)]
pub(crate) struct Key(Zeroizing<[u8; KEY_LEN]>);

impl Key {
    pub(crate) fn new(bytes: [u8; KEY_LEN]) -> Self {
        Self(Zeroizing::new(bytes))
    }

    pub(crate) fn as_bytes(&self) -> &[u8] {
        &*self.0
    }

    pub(crate) fn digest(&self) -> Self {
        Self::new(Sha256::digest(self.as_bytes()).into())
    }

    /// The HMAC of the concatenated `parts`.
    pub(crate) fn sign(&self, parts: &[&[u8]]) -> Self {
        let mut block = Zeroizing::new([0; 2 * KEY_LEN]);
        block.split_at_mut(KEY_LEN).0.copy_from_slice(&*self.0);
        let mut mac = Hmac::<Sha256>::new((&*block).into());
        parts.iter().for_each(|part| mac.update(part));
        Self::new(mac.finalize().into_bytes().into())
    }

    pub(super) fn xor(mut self, other: &Self) -> Self {
        for (byte, mask) in self.0.iter_mut().zip(other.as_bytes()) {
            *byte ^= mask;
        }
        self
    }
}

impl PartialEq for Key {
    fn eq(&self, other: &Self) -> bool {
        openssl::memcmp::eq(self.as_bytes(), other.as_bytes())
    }
}

/// A password after PBKDF2: the costly step, and the source of both keys.
#[derive(Clone)]
pub(super) struct SaltedPassword {
    key: Key,
    /// The cache's key: a hash of the password, the salt and the iteration count.
    inputs: Key,
    uses_cache: bool,
}

static CACHE: Cache<Key, Key, 16> = Cache::new();

impl SaltedPassword {
    pub(crate) fn derive(
        password: &[u8],
        salt: &[u8],
        iterations: u32,
        uses_cache: bool,
    ) -> Result<Self, OutOfMemory> {
        let password = saslprep::prepare(password)?;
        let inputs =
            Key::new(Sha256::digest(&*password).into()).sign(&[&iterations.to_be_bytes(), salt]);
        let key = CACHE.when(uses_cache).get(&inputs).unwrap_or_else(|| {
            let mut key = Key::new([0; KEY_LEN]);
            pbkdf2::pbkdf2_hmac::<Sha256>(&password, salt, iterations, &mut *key.0);
            key
        });
        Ok(Self {
            key,
            inputs,
            uses_cache,
        })
    }

    /// Caches the key for the next connection. Call this only once a server has proved that it
    /// knows the password, so that wrong guesses cannot evict right ones.
    pub(super) fn remember(self) {
        CACHE.when(self.uses_cache).insert(self.inputs, self.key);
    }

    pub(crate) fn client_key(&self) -> Key {
        self.key.sign(&[b"Client Key"])
    }

    pub(crate) fn server_key(&self) -> Key {
        self.key.sign(&[b"Server Key"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_answers_only_for_the_same_password_salt_and_count() {
        let marker = Key::new([7; KEY_LEN]);
        let mut planted = SaltedPassword::derive(b"cached", b"salt", 2, true).unwrap();
        planted.key = marker.clone();
        planted.remember();

        let hits = |password: &[u8], salt: &[u8], iterations| {
            let derived = SaltedPassword::derive(password, salt, iterations, true).unwrap();
            derived.key == marker
        };
        assert!(hits(b"cached", b"salt", 2));
        assert!(!hits(b"Cached", b"salt", 2));
        assert!(!hits(b"cached", b"Salt", 2));
        assert!(!hits(b"cached", b"salt", 3));
        assert!(!hits(b"cacheds", b"alt", 2));
    }
}
