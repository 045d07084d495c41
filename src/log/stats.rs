//! The figures of a `stats` line, in a fixed amount of memory.

use std::time::Duration;

use super::Line;
use crate::sys::memory::OutOfMemory;

/// Each doubling of the microseconds has this many bins, so a bin's middle is within 1/16 of its
/// times.
const BINS_PER_DOUBLING: u64 = 8;
/// Longer times, of 19 hours and more, share the last bin.
const BINS: usize = bin_of(1 << 36) + 1;
/// In milliseconds. OpenTelemetry advises these for `db.client.operation.duration`.
const BUCKET_BOUNDS: [u64; 9] = [1, 5, 10, 50, 100, 500, 1000, 5000, 10_000];

/// What one command adds to its shape.
pub(crate) struct Sample {
    pub(crate) time: Duration,
    /// Otherwise it only prepared, described or closed the statement, and just its time counts.
    pub(crate) is_call: bool,
    pub(crate) has_failed: bool,
    pub(crate) rows: u64,
    /// How many rounds of a loop with this shape its connection has begun.
    pub(crate) run: u64,
}

#[derive(Default)]
pub(super) struct Stats {
    calls: u64,
    errors: u64,
    rows: u64,
    longest_run: u64,
    total: Duration,
    shortest: Duration,
    longest: Duration,
    bins: Vec<u32>,
    /// How many calls took at most each of the [`BUCKET_BOUNDS`].
    buckets: [u64; BUCKET_BOUNDS.len()],
}

impl Stats {
    pub(super) fn new() -> Result<Self, OutOfMemory> {
        let mut bins = Vec::new();
        bins.try_reserve_exact(BINS)?;
        bins.resize(BINS, 0);
        Ok(Self {
            bins,
            shortest: Duration::MAX,
            ..Self::default()
        })
    }

    pub(super) fn add(&mut self, sample: &Sample) {
        self.total = self.total.saturating_add(sample.time);
        self.longest = self.longest.max(sample.time);
        if !sample.is_call {
            return;
        }
        self.calls += 1;
        self.errors += u64::from(sample.has_failed);
        self.rows = self.rows.saturating_add(sample.rows);
        self.longest_run = self.longest_run.max(sample.run);
        self.shortest = self.shortest.min(sample.time);
        let bin = bin_of(sample.time.as_micros() as u64).min(BINS - 1);
        if let Some(count) = self.bins.get_mut(bin) {
            *count = count.saturating_add(1);
        }
        for (count, bound) in self.buckets.iter_mut().zip(BUCKET_BOUNDS) {
            *count += u64::from(sample.time <= Duration::from_millis(bound));
        }
    }

    pub(super) fn describe(&self, line: &mut Line) {
        line.number("calls", self.calls)
            .number("errors", self.errors)
            .number("rows", self.rows)
            .number("longest_run", self.longest_run)
            .duration("total_ms", self.total)
            .duration("p50_ms", self.percentile(50))
            .duration("p99_ms", self.percentile(99))
            .duration("max_ms", self.longest)
            .numbers("buckets", &self.buckets);
    }

    /// Zero if there was no call.
    fn percentile(&self, percent: u64) -> Duration {
        let rank = (self.calls * percent).div_ceil(100);
        let mut seen = 0;
        let bin = self.bins.iter().position(|&count| {
            seen += u64::from(count);
            count > 0 && seen >= rank
        });
        bin.map_or(Duration::ZERO, |bin| {
            let middle = start_of(bin).midpoint(start_of(bin + 1));
            Duration::from_micros(middle).clamp(self.shortest, self.longest)
        })
    }
}

const fn bin_of(micros: u64) -> usize {
    let shift = (micros | BINS_PER_DOUBLING).ilog2() - BINS_PER_DOUBLING.ilog2();
    (shift as u64 * BINS_PER_DOUBLING + (micros >> shift)) as usize
}

/// In microseconds.
fn start_of(bin: usize) -> u64 {
    let shift = (bin as u64 / BINS_PER_DOUBLING).saturating_sub(1);
    (bin as u64 - shift * BINS_PER_DOUBLING) << shift
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_percentile_is_within_a_sixteenth(times in vec((0..1u64 << 36, 0..36), 1..300)) {
            let mut micros: Vec<u64> = times.iter().map(|(time, shift)| time >> shift).collect();
            let mut stats = Stats::new().unwrap();
            for &time in &micros {
                let time = Duration::from_micros(time);
                stats.add(&Sample { time, is_call: true, has_failed: false, rows: 0, run: 1 });
            }
            micros.sort_unstable();
            for percent in [50, 99] {
                let exact = micros[(micros.len() * percent).div_ceil(100) - 1];
                let given = stats.percentile(percent as u64).as_micros() as u64;
                prop_assert!(given.abs_diff(exact) <= exact / 16, "{given} for {exact}");
            }
        }
    }
}
