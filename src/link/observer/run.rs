//! Counts the rounds of a loop of queries on one connection, which is how an N+1 shows.

use crate::log::{Fingerprint, Query};

/// With a longer body, one page that is requested again and again would more often pass for a loop.
const LONGEST_BODY: usize = 4;

#[derive(Default)]
pub(super) struct Run {
    /// The shapes of the last calls, newest first.
    recent: [Option<Fingerprint>; LONGEST_BODY],
    /// For each length of body, how many calls in a row have repeated the call that far back.
    repeats: [u64; LONGEST_BODY],
}

impl Run {
    /// Takes in a call, and returns which round of its loop it belongs to.
    pub(super) fn extend(&mut self, query: Option<&Query<'_>>) -> u64 {
        if query.is_some_and(|query| query.digest.is_deallocate) {
            return 1;
        }
        let (shape, mut rounds) = (query.map(|query| query.digest.fingerprint), 1);
        for ((earlier, repeats), body) in self.recent.iter().zip(&mut self.repeats).zip(1..) {
            let is_repeat = shape.is_some() && shape == *earlier;
            *repeats = if is_repeat { *repeats + 1 } else { 0 };
            rounds = rounds.max(1 + repeats.div_ceil(body));
        }
        self.recent.rotate_right(1);
        self.recent[0] = shape;
        rounds
    }
}
