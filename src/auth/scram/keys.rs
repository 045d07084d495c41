//! The keys that SCRAM derives from a password (RFC 5802, section 3), and their cache.

use std::time::{Duration, Instant};

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use super::{Error, saslprep};
use crate::sys::cache::Cache;

pub(super) const KEY_LEN: usize = 32;
/// About a millisecond's work.
const ITERATIONS_PER_CLOCK_READ: u32 = 4096;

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

    pub(super) fn xor_with(&mut self, other: &[u8]) {
        for (byte, mask) in self.0.iter_mut().zip(other) {
            *byte ^= mask;
        }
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

static CACHE: Cache<Key, Key, 16> = Cache::expiring(Duration::from_secs(5 * 60));

/// No thread watches the cache, so each connection calls this when it connects or closes.
pub(crate) fn wipe_expired_keys() {
    CACHE.drop_expired();
}

impl SaltedPassword {
    pub(crate) fn derive(
        password: &[u8],
        salt: &[u8],
        iterations: u32,
        uses_cache: bool,
        deadline: Option<Instant>,
    ) -> Result<Self, Error> {
        let password = saslprep::prepare(password)?;
        let inputs =
            Key::new(Sha256::digest(&*password).into()).sign(&[&iterations.to_be_bytes(), salt]);
        let key = CACHE.when(uses_cache).get(&inputs);
        let key = key.map_or_else(|| pbkdf2(&password, salt, iterations, deadline), Ok)?;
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

/// PBKDF2 for one block (RFC 8018). The server chooses the count, so the loop watches the clock.
fn pbkdf2(
    password: &[u8],
    salt: &[u8],
    iterations: u32,
    deadline: Option<Instant>,
) -> Result<Key, Error> {
    let keyed =
        <Hmac<Sha256> as KeyInit>::new_from_slice(password).map_err(|_| Error::KeyLength)?;
    let first = keyed.clone().chain_update(salt);
    let mut link = first
        .chain_update(1u32.to_be_bytes())
        .finalize()
        .into_bytes();
    let mut sum = Key::new(link.into());
    for done in 1..iterations {
        if done % ITERATIONS_PER_CLOCK_READ == 0
            && deadline.is_some_and(|end| end <= Instant::now())
        {
            return Err(Error::Timeout);
        }
        link = keyed.clone().chain_update(link).finalize().into_bytes();
        sum.xor_with(&link);
    }
    Ok(sum)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_cache_answers_only_for_the_same_password_salt_and_count() {
        let marker = Key::new([7; KEY_LEN]);
        let mut planted = SaltedPassword::derive(b"cached", b"salt", 2, true, None).unwrap();
        planted.key = marker.clone();
        planted.remember();

        let hits = |password: &[u8], salt: &[u8], iterations| {
            let derived = SaltedPassword::derive(password, salt, iterations, true, None).unwrap();
            derived.key == marker
        };
        assert!(hits(b"cached", b"salt", 2));
        assert!(!hits(b"Cached", b"salt", 2));
        assert!(!hits(b"cached", b"Salt", 2));
        assert!(!hits(b"cached", b"salt", 3));
        assert!(!hits(b"cacheds", b"alt", 2));
    }
}
