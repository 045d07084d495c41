//! Counts a connection's calls in a row of one shape of query, which is how an N+1 shows.

use crate::log::{Fingerprint, Query};

#[derive(Default)]
pub(super) struct Run {
    shape: Option<Fingerprint>,
    length: u64,
}

impl Run {
    /// Takes in a call, and returns the length of its run.
    pub(super) fn extend(&mut self, query: Option<&Query<'_>>) -> u64 {
        if query.is_some_and(|query| query.digest.is_deallocate) {
            return 1;
        }
        let shape = query.map(|query| query.digest.fingerprint);
        if shape.is_none() || shape != self.shape {
            *self = Self { shape, length: 0 };
        }
        self.length += 1;
        self.length
    }
}
