//! Parameters of other drivers, which cloud consoles put in the URIs that they hand out.

use super::choices::Choice;
use super::{Key, Options, SslMode};
use crate::sys::memory::OutOfMemory;

/// These size another driver's pool or cache, or label the URI. None of them protects anything.
const IGNORED: &[&[u8]] = &[
    b"connection_limit",
    b"pgbouncer",
    b"pool_max_conns",
    b"pool_min_conns",
    b"pool_timeout",
    b"prepareThreshold",
    b"prepared_statement_cache_size",
    b"statement_cache_size",
    b"supa",
    b"uselibpqcompat",
    b"workaround",
];

/// Ignoring one of these would send queries to another schema's tables.
pub(super) fn names_schema(keyword: &[u8]) -> bool {
    matches!(keyword, b"schema" | b"currentSchema" | b"search_path")
}

impl Options {
    /// Takes a pair if it is another driver's, and says whether it was.
    pub(super) fn put_foreign(
        &mut self,
        keyword: &[u8],
        value: &[u8],
    ) -> Result<bool, OutOfMemory> {
        let word: &[u8] = match (keyword, value) {
            (b"ssl", b"true") => b"require",
            (b"ssl", word) => word,
            _ => return Ok(IGNORED.contains(&keyword)),
        };
        let Some(mode) = SslMode::spelled(word) else {
            return Ok(false);
        };
        // An earlier `sslmode` is never weakened, and a bad one stays to be reported.
        let is_stricter = |earlier| SslMode::spelled(earlier).is_some_and(|earlier| mode > earlier);
        if self.get(Key::SslMode).is_none() || is_stricter(self.bytes(Key::SslMode)) {
            self.set(Key::SslMode, word)?;
        }
        Ok(true)
    }
}
