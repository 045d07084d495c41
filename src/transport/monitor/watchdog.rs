//! The thread that looks at each watched connection when its next deadline falls due.
//!
//! The connections are in a heap, by deadline. A connection takes the lock only to move its place
//! forward, which a busy one does at most once in each period of its limit. An idle one costs nothing.

use std::ffi::CStr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Condvar, MutexGuard, PoisonError};
use std::time::Duration;

use super::clocks::{MILLISECOND, NEVER, Nanos};
use super::watch::{self, Notes, Watch};
use crate::sys::clock;
use crate::sys::dynamic::stay_loaded;
use crate::sys::errno::Errno;
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_share};
use crate::sys::per_process::PerProcess;
use crate::sys::process::Process;
use crate::sys::thread::{self, Job};

/// Deadlines are rounded up to a multiple of this, so that many share one wake-up.
const GRAIN: Nanos = 10 * MILLISECOND;
/// The thread outlasts its last connection by this long, for a program that connects often.
const LINGER: Nanos = 100 * MILLISECOND;

/// A forked child has none of its parent's.
static SCHEDULE: PerProcess<Schedule> = PerProcess::new();
static CHANGED: Condvar = Condvar::new();

/// Where a watch is in the schedule. It changes only under the lock.
#[derive(Default)]
pub(super) struct Place {
    /// The number of the process whose schedule it is in, or 0.
    process: AtomicU32,
    index: AtomicUsize,
    due: AtomicU64,
}

impl Place {
    fn is_here(&self) -> bool {
        self.process.load(SeqCst) == Process::current().number()
    }
}

struct Entry {
    watch: Arc<Watch>,
    notes: Notes,
}

/// A binary heap whose entries know their places. The standard one cannot remove or move an entry.
#[derive(Default)]
struct Schedule {
    heap: Vec<Entry>,
    has_thread: bool,
}

impl Schedule {
    fn push(&mut self, watch: &Arc<Watch>) -> Result<(), OutOfMemory> {
        self.heap.try_push(Entry {
            watch: watch.clone(),
            notes: Notes::default(),
        })?;
        let place = &watch.place;
        place.index.store(self.heap.len() - 1, Relaxed);
        place.due.store(NEVER, SeqCst);
        place.process.store(Process::current().number(), SeqCst);
        Ok(())
    }

    fn remove(&mut self, place: &Place) {
        place.process.store(0, SeqCst);
        let index = place.index.load(Relaxed);
        self.heap.swap_remove(index);
        self.sift(index);
    }

    fn due_at(&self, index: usize) -> Nanos {
        let entry = self.heap.get(index);
        entry.map_or(NEVER, |entry| entry.watch.place.due.load(Relaxed))
    }

    fn set_due(&mut self, place: &Place, due: Nanos) {
        place.due.store(due, SeqCst);
        self.sift(place.index.load(Relaxed));
    }

    /// Moves the entry at `index` up or down to where it belongs.
    fn sift(&mut self, mut index: usize) {
        while index < self.heap.len() {
            let (parent, left) = (index.saturating_sub(1) / 2, 2 * index + 1);
            let child = left + usize::from(self.due_at(left + 1) < self.due_at(left));
            let next = match self.due_at(index) {
                due if due < self.due_at(parent) => parent,
                due if due > self.due_at(child) => child,
                _ => index,
            };
            self.heap.swap(index, next);
            if let Some(entry) = self.heap.get(index) {
                entry.watch.place.index.store(index, Relaxed);
            }
            if next == index {
                return;
            }
            index = next;
        }
    }

    fn bring_forward(&mut self, place: &Place, due: Nanos) {
        if place.is_here() && due < place.due.load(Relaxed) {
            self.set_due(place, due);
        }
    }
}

fn round_up(due: Nanos) -> Nanos {
    due.checked_next_multiple_of(GRAIN).unwrap_or(NEVER)
}

/// Has `watch` looked after in this process, if it is not already.
pub(super) fn add(watch: &Arc<Watch>) -> Result<(), Errno> {
    match watch.place.is_here() {
        true => Ok(()),
        false => insert(watch),
    }
}

#[cold]
fn insert(watch: &Arc<Watch>) -> Result<(), Errno> {
    let mut schedule = SCHEDULE.lock();
    if !schedule.has_thread {
        // The thread may outlive `dlclose`, so its code must. `dlopen` may wait for a thread that
        // wants the lock.
        drop(schedule);
        stay_loaded();
        schedule = SCHEDULE.lock();
    }
    if !schedule.has_thread {
        thread::start(try_share(Watchdog)?)?;
        schedule.has_thread = true;
    }
    if !watch.place.is_here() {
        schedule.push(watch)?;
        drop(schedule);
        // A forked child may have inherited a command.
        if watch.clocks.wait().is_some() || watch.clocks.run().is_some() {
            look_by(watch, 0);
        }
    }
    Ok(())
}

pub(super) fn remove(watch: &Watch) {
    if !watch.place.is_here() {
        return;
    }
    let mut schedule = SCHEDULE.lock();
    schedule.remove(&watch.place);
    if schedule.heap.is_empty() {
        schedule.heap = Vec::new();
        CHANGED.notify_one();
    }
}

/// Has `watch` looked at no later than `due`. The caller has updated its clocks.
pub(super) fn look_by(watch: &Watch, due: Nanos) {
    let due = round_up(due);
    if due < watch.place.due.load(SeqCst) {
        let mut schedule = SCHEDULE.lock();
        if due < schedule.due_at(0) {
            CHANGED.notify_one();
        }
        schedule.bring_forward(&watch.place, due);
    }
}

struct Watchdog;

impl Job for Watchdog {
    const THREAD_NAME: &CStr = c"oxipq-timeout";
    const STACK_SIZE: usize = 256 * 1024;

    fn run(_: Arc<Self>) {
        let mut schedule = SCHEDULE.lock();
        loop {
            let (due, now) = (schedule.due_at(0), clock::nanos());
            match schedule.heap.first() {
                None => {
                    schedule = sleep(schedule, LINGER);
                    if schedule.heap.is_empty() && clock::nanos() >= now + LINGER {
                        schedule.has_thread = false;
                        return;
                    }
                }
                Some(_) if now < due => schedule = sleep(schedule, due - now),
                Some(first) => {
                    let (watch, mut notes) = (first.watch.clone(), first.notes);
                    schedule.set_due(&watch.place, NEVER);
                    // No connection waits for the lock while the kernel is asked.
                    drop(schedule);
                    let next = watch::look(&watch, &mut notes, now);
                    schedule = SCHEDULE.lock();
                    let index = watch.place.index.load(Relaxed);
                    if let (true, Some(entry)) =
                        (watch.place.is_here(), schedule.heap.get_mut(index))
                    {
                        entry.notes = notes;
                    }
                    schedule.bring_forward(&watch.place, round_up(next));
                }
            }
        }
    }
}

fn sleep(schedule: MutexGuard<'_, Schedule>, span: Nanos) -> MutexGuard<'_, Schedule> {
    let woken = CHANGED.wait_timeout(schedule, Duration::from_nanos(span));
    woken.unwrap_or_else(PoisonError::into_inner).0
}

#[cfg(test)]
mod tests {
    use std::os::unix::net::UnixStream;

    use proptest::collection::vec;
    use proptest::option;
    use proptest::prelude::*;

    use super::watch::tests::watch_of;
    use super::*;

    proptest! {
        #[test]
        fn the_earliest_deadline_is_first(steps in vec((0..20usize, option::of(0..50u64)), 0..200)) {
            let (socket, _server) = UnixStream::pair().unwrap();
            let watches: Vec<_> = (0..20).map(|_| watch_of(&socket)).collect();
            let (mut schedule, mut model) = (Schedule::default(), [NEVER; 20]);
            for (which, due) in steps {
                let watch = &watches[which];
                if !watch.place.is_here() {
                    schedule.push(watch).unwrap();
                }
                match due {
                    Some(due) => schedule.set_due(&watch.place, due),
                    None => schedule.remove(&watch.place),
                }
                model[which] = due.unwrap_or(NEVER);
                prop_assert_eq!(Some(schedule.due_at(0)), model.into_iter().min());
            }
        }
    }
}
