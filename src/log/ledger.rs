//! What the process has counted and not yet written: its statistics, and the errors of a flood.
//!
//! The counts outlive connections, because many programs close their only one after each request.
//! Under `OXIPQ_LOG_STATS` a thread writes them, so no query does, and an idle process is not late.

use std::ffi::CStr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;
use std::{iter, thread};

use super::Query;
use super::shapes::{Full, Shapes};
use super::source::Source;
use super::stats::{Sample, Stats};
use crate::sys::clock::coarse_nanos;
use crate::sys::dynamic::stay_loaded;
use crate::sys::memory::{Arc, try_share};
use crate::sys::per_process::PerProcess;
use crate::sys::thread::{Job, start};

const MOST_SHAPES: usize = 1000;
/// A process writes this many errors in a [`FLOOD_WINDOW`], and counts the rest.
const MOST_ERROR_LINES: u32 = 100;
const FLOOD_WINDOW: Duration = Duration::from_secs(10);
const MOST_FLOOD_SHAPES: usize = 50;
const TICK: Duration = Duration::from_secs(1);
/// A process that has had no connection for this long may be about to be killed, as a worker is.
const LONGEST_IDLE: Duration = Duration::from_secs(2);

/// A forked child starts with an empty one, so nothing is counted twice.
static LEDGER: PerProcess<Ledger> = PerProcess::new();
/// Held while entries are between the ledger and the log, so that `exit` waits for them.
static WRITING: PerProcess<()> = PerProcess::new();
static IS_USED: AtomicBool = AtomicBool::new(false);
/// In nanoseconds: when a connection must write what is due, because there is no timer.
static UNTIMED_DUE: AtomicU64 = AtomicU64::new(u64::MAX);

#[derive(Default)]
struct Ledger {
    /// The detail is the period.
    stats: Shapes<Duration, Stats, MOST_SHAPES>,
    /// The detail is the SQLSTATE.
    floods: Shapes<Option<[u8; 5]>, u64, MOST_FLOOD_SHAPES>,
    window_end: Duration,
    errors_in_window: u32,
    /// The open connections that keep statistics.
    connections: usize,
    /// When the last of those was closed.
    last_emptied: Option<Duration>,
    has_timer: bool,
}

impl Ledger {
    fn first_due(&self) -> Option<Duration> {
        let dues = [self.stats.first_due(), self.floods.first_due()];
        dues.into_iter().flatten().min()
    }

    fn is_idle(&self) -> bool {
        let is_long_ago = |emptied| now() >= emptied + LONGEST_IDLE;
        self.connections == 0 && self.last_emptied.is_some_and(is_long_ago)
    }
}

fn now() -> Duration {
    Duration::from_nanos(coarse_nanos())
}

/// The next multiple of `period`. So the processes of a machine end their periods together.
fn end_of(period: Duration) -> Duration {
    let nanos = (coarse_nanos() + 1).next_multiple_of(period.as_nanos() as u64);
    Duration::from_nanos(nanos)
}

fn note_due(due: Duration, has_timer: bool) -> Duration {
    if !has_timer {
        UNTIMED_DUE.fetch_min(due.as_nanos() as u64, Relaxed);
    }
    due
}

/// A connection that keeps statistics is open, until it calls [`leave`].
pub(super) fn join() {
    IS_USED.store(true, Relaxed);
    // `dlopen` may wait for a thread that wants the lock.
    if !LEDGER.lock().has_timer {
        stay_loaded();
    }
    let mut ledger = LEDGER.lock();
    ledger.connections += 1;
    if !ledger.has_timer {
        ledger.has_timer = try_share(Timer).is_ok_and(|timer| start(timer).is_ok());
    }
}

/// The last connection writes everything, in case the process ends without `exit`. It does not if
/// that also happened within the last period, or each request would write its own lines. The timer
/// then writes them as soon as the requests pause.
pub(super) fn leave(period: Duration) {
    let mut ledger = LEDGER.lock();
    ledger.connections -= 1;
    if ledger.connections == 0 {
        let previous = ledger.last_emptied.replace(now());
        drop(ledger);
        if previous.is_none_or(|previous| now() >= previous + period) {
            write_until(Duration::MAX);
        }
    }
}

pub(super) fn add_sample(
    source: &Arc<Source>,
    period: Duration,
    query: Option<&Query<'_>>,
    sample: &Sample,
) {
    update(|ledger| {
        let begin = || Ok((Stats::new()?, note_due(end_of(period), ledger.has_timer)));
        (ledger.stats.counts(source, query, period, begin)).map(|stats| stats.add(sample))
    });
}

/// Says whether the error may have a line of its own. If not, it is counted.
pub(super) fn admit_error(
    source: &Arc<Source>,
    query: Option<&Query<'_>>,
    sqlstate: Option<[u8; 5]>,
) -> bool {
    IS_USED.store(true, Relaxed);
    let mut is_admitted = false;
    update(|ledger| {
        if now() >= ledger.window_end {
            (ledger.window_end, ledger.errors_in_window) = (now() + FLOOD_WINDOW, 0);
        }
        is_admitted = ledger.errors_in_window < MOST_ERROR_LINES;
        if is_admitted {
            ledger.errors_in_window += 1;
        } else {
            let begin = || Ok((0, note_due(ledger.window_end, ledger.has_timer)));
            *ledger.floods.counts(source, query, sqlstate, begin)? += 1;
        }
        Ok(())
    });
    is_admitted
}

/// A full table is written early, so that no count is lost.
fn update(mut change: impl FnMut(&mut Ledger) -> Result<(), Full>) {
    if change(&mut LEDGER.lock()).is_err() {
        write_until(Duration::MAX);
        _ = change(&mut LEDGER.lock());
    }
}

/// Writes what is due, if no timer will.
pub(super) fn write_overdue() {
    let due = UNTIMED_DUE.load(Relaxed);
    if due != u64::MAX && coarse_nanos() >= due {
        write_until(now());
    }
}

/// Writes what is due by `time`. The ledger is not locked while a line is written.
#[cold]
fn write_until(time: Duration) {
    let _writing = WRITING.lock();
    let mut end = usize::MAX;
    for entry in iter::from_fn(|| LEDGER.lock().floods.take(&mut end, time)) {
        entry.write("error", |line, sqlstate, &count| {
            if let Some(sqlstate) = sqlstate {
                line.text("sqlstate", &sqlstate);
            }
            line.number("count", count);
        });
    }
    let mut end = usize::MAX;
    for entry in iter::from_fn(|| LEDGER.lock().stats.take(&mut end, time)) {
        entry.write("stats", |line, _, stats| stats.describe(line));
    }
    let ledger = LEDGER.lock();
    UNTIMED_DUE.store(u64::MAX, Relaxed);
    if let Some(due) = ledger.first_due() {
        note_due(due, ledger.has_timer);
    }
}

struct Timer;

impl Job for Timer {
    const THREAD_NAME: &CStr = c"oxipq-stats";
    const STACK_SIZE: usize = 256 * 1024;

    fn run(_: Arc<Self>) {
        loop {
            thread::sleep(end_of(TICK).saturating_sub(now()));
            let is_idle = LEDGER.lock().is_idle();
            write_until(if is_idle { Duration::MAX } else { now() });
            let mut ledger = LEDGER.lock();
            if ledger.connections == 0 && ledger.first_due().is_none() {
                ledger.has_timer = false;
                return;
            }
        }
    }
}

/// For the end of the process.
pub(crate) fn write_the_rest() {
    // A signal handler may have called `exit` while this very thread held a lock.
    if IS_USED.load(Relaxed) && LEDGER.comes_free() && WRITING.comes_free() {
        write_until(Duration::MAX);
    }
}
