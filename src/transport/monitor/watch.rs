//! Judges one connection when a deadline of its own falls due: whether to cancel its command,
//! whether to close it, and when to look again.

use std::mem;

use super::cancel::{self, Cancel, Canceller};
use super::clocks::{Clocks, MILLISECOND, NEVER, Nanos, Run, SECOND, Verdict, Wait, Word, nanos};
use super::timeout::Limits;
use super::watchdog::Place;
use crate::sys::memory::{Arc, OutOfMemory};
use crate::sys::poll::Interest;
use crate::sys::socket_probe::{Delivery, SocketProbe};

/// How long the server has to answer a cancel request.
pub(super) const GRACE: Nanos = 5 * SECOND;
/// The pause between looks at something that is under way.
const TICK: Nanos = 100 * MILLISECOND;
/// One look is no proof. When a stopped process continues, the connection may have just read an old
/// reply, and not yet have said so.
const SECOND_LOOK: Nanos = 40 * MILLISECOND;
/// A cancel gets this long before the connection is closed. A pooler drops the request of a client
/// that has gone, and a program may exit as soon as it has its error.
const HEAD_START: Nanos = 200 * MILLISECOND;

pub(super) struct Watch {
    pub(super) socket: SocketProbe,
    pub(super) limits: Limits,
    pub(super) clocks: Clocks,
    pub(super) canceller: Canceller,
    pub(super) place: Place,
}

/// What the watchdog remembers of a connection between looks.
#[derive(Clone, Copy, Default)]
pub(super) struct Notes {
    stall: Option<Stall>,
    overrun: Option<Overrun>,
    /// The verdict of the last look.
    charge: Option<Charge>,
}

/// A verdict, and the word whose value it rests on.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Charge(Verdict, Word, u64);

enum Finding {
    LookAgainAt(Nanos),
    Close(Charge),
}

/// A wait in which the connection has seen no progress.
#[derive(Clone, Copy)]
struct Stall {
    wait: Wait,
    since: Nanos,
    /// How much of the awaited command the kernel has yet to deliver. Whatever is written behind
    /// it does not count.
    command_left: u64,
    /// As of the last look.
    delivery: Delivery,
}

/// A command that we have tried to cancel.
#[derive(Clone, Copy)]
struct Overrun {
    run: Run,
    first_try: Nanos,
    next_try: Nanos,
    has_had_thread: bool,
}

impl Watch {
    pub(super) fn new(
        socket: SocketProbe,
        limits: Limits,
        cancel: Box<dyn Cancel>,
    ) -> Result<Self, OutOfMemory> {
        Ok(Self {
            socket,
            limits,
            clocks: Clocks::new()?,
            canceller: Canceller::new(cancel),
            place: Place::default(),
        })
    }

    pub(super) fn first_look_at(&self, wait: Wait) -> Nanos {
        match self.limits.reply {
            None => NEVER,
            Some(limit) if wait.is_upload() => wait.since() + nanos(limit).min(TICK),
            Some(limit) => wait.since() + nanos(limit),
        }
    }

    pub(super) fn deadline_of(&self, run: Run) -> Nanos {
        let limit = self.limits.query;
        limit.map_or(NEVER, |limit| run.since() + nanos(limit))
    }

    /// Whether a cancel that was begun for `run` can hit nothing else.
    pub(super) fn is_still_running(&self, run: Run) -> bool {
        // In a pipeline, unread input may hold the end of the command.
        self.clocks.run() == Some(run) && (run.is_alone() || !self.socket.is_ready(Interest::Read))
    }

    /// If the socket is ready, the server has done its part and the application is the slow one.
    fn is_silent(&self, wait: Wait) -> bool {
        !self.socket.is_ready(wait.interest())
    }
}

/// Returns when to look again. Before a deadline it makes no system call.
pub(super) fn look(watch: &Arc<Watch>, notes: &mut Notes, now: Nanos) -> Nanos {
    let clocks = &watch.clocks;
    if clocks.get(Word::ClosesAt) != 0 {
        return close_when_due(watch, now);
    }
    let (wait, run) = (clocks.wait(), clocks.run());
    let wait_due = wait.map_or(NEVER, |wait| watch.first_look_at(wait));
    let run_due = run.map_or(NEVER, |run| watch.deadline_of(run));
    let earlier = notes.charge.take();
    if now < wait_due.min(run_due) {
        return wait_due.min(run_due);
    }
    if !watch.socket.is_current() {
        return NEVER;
    }
    let silence = match wait.zip(watch.limits.reply).filter(|_| wait_due <= now) {
        Some((wait, limit)) => check_silence(watch, notes, wait, nanos(limit), now),
        None => Finding::LookAgainAt(wait_due),
    };
    let overrun = match run.filter(|_| run_due <= now) {
        Some(run) => check_overrun(watch, notes, run, now),
        None => Finding::LookAgainAt(run_due),
    };
    match (silence, overrun) {
        (Finding::LookAgainAt(one), Finding::LookAgainAt(other)) => one.min(other),
        (Finding::Close(charge), _) | (_, Finding::Close(charge)) => {
            if earlier == Some(charge) && pass_verdict(watch, charge, now) {
                return close_when_due(watch, now);
            }
            notes.charge = Some(charge);
            now + SECOND_LOOK
        }
    }
}

fn check_silence(
    watch: &Watch,
    notes: &mut Notes,
    wait: Wait,
    limit: Nanos,
    now: Nanos,
) -> Finding {
    let known = notes.stall.filter(|stall| stall.wait == wait);
    let stall = notes
        .stall
        .insert(known.unwrap_or_else(|| Stall::new(watch.socket, wait)));
    if !watch.is_silent(wait) {
        stall.since = now;
        return Finding::LookAgainAt(now + limit.max(TICK));
    }
    stall.follow_delivery(watch.socket, now);
    match stall.since + limit {
        end if end <= now => Finding::Close(Charge(Verdict::Silent, Word::Wait, wait.0)),
        // The looks thin out while nothing moves.
        end if stall.command_left > 0 => {
            Finding::LookAgainAt(end.min(now + TICK.max(now.saturating_sub(stall.since) / 4)))
        }
        end => Finding::LookAgainAt(end),
    }
}

impl Stall {
    fn new(socket: SocketProbe, wait: Wait) -> Self {
        let delivery = wait.is_upload().then(|| socket.delivery());
        let delivery = delivery.unwrap_or_default();
        Self {
            wait,
            since: wait.since(),
            command_left: delivery.pending,
            delivery,
        }
    }

    /// The connection does not see the bytes that leave the kernel's send buffer.
    fn follow_delivery(&mut self, socket: SocketProbe, now: Nanos) {
        if self.command_left > 0 {
            let before = mem::replace(&mut self.delivery, socket.delivery());
            let delivered = self.delivery.bytes_since(before).min(self.command_left);
            if delivered > 0 {
                self.since = now;
            }
            self.command_left = (self.command_left - delivered).min(self.delivery.pending);
        }
    }
}

fn check_overrun(watch: &Arc<Watch>, notes: &mut Notes, run: Run, now: Nanos) -> Finding {
    // Input that lies unread may hold the command's end, and an idle application may leave it there.
    let is_unread = watch.socket.is_ready(Interest::Read);
    let much_later = now + TICK.max(now.saturating_sub(watch.deadline_of(run)));
    if is_unread && !run.is_alone() {
        return Finding::LookAgainAt(much_later);
    }
    let Some(overrun) = notes.overrun.as_mut().filter(|known| known.run == run) else {
        notes.overrun = try_cancel(watch, run, now).map(|has_had_thread| Overrun {
            run,
            first_try: now,
            next_try: now + SECOND,
            has_had_thread,
        });
        return Finding::LookAgainAt(now + notes.overrun.map_or(TICK, |_| SECOND));
    };
    if now >= overrun.first_try + GRACE && is_unanswered(watch, overrun, now) {
        let verdict = match overrun.has_had_thread {
            true => Verdict::CancelUnanswered,
            false => Verdict::NoThreadToCancel,
        };
        return Finding::Close(Charge(verdict, Word::Run, run.0));
    }
    // The server drops a cancel that comes between two messages, and a function may catch one.
    if now >= overrun.next_try
        && !is_unread
        && let Some(has_thread) = try_cancel(watch, run, now)
    {
        overrun.has_had_thread |= has_thread;
        overrun.next_try = now + (now - overrun.first_try);
    }
    Finding::LookAgainAt(match overrun.first_try + GRACE {
        end if end > now => end.min(now + SECOND),
        _ if is_unread && !is_moving(watch, now) => much_later,
        _ => now + SECOND,
    })
}

fn is_moving(watch: &Watch, now: Nanos) -> bool {
    let wait = watch.clocks.wait();
    wait.is_some_and(|wait| now < wait.since() + GRACE)
}

fn is_unanswered(watch: &Watch, overrun: &Overrun, now: Nanos) -> bool {
    watch.clocks.wait().is_some_and(|wait| {
        if watch.canceller.has_confirmed(overrun.run) {
            // The error may be behind rows that are still on their way.
            !is_moving(watch, now) && watch.is_silent(wait)
        } else {
            is_moving(watch, now) || watch.is_silent(wait)
        }
    })
}

/// Begins a cancel, and says whether it has a thread. `None` if this is not the time for one.
fn try_cancel(watch: &Arc<Watch>, run: Run, now: Nanos) -> Option<bool> {
    let clocks = &watch.clocks;
    // A cancel hits whatever runs when it arrives, so all that has been sent must be overdue.
    let limit = watch.limits.query.map(nanos)?;
    let is_all_overdue = || clocks.get(Word::WrittenAt) + limit <= now;
    if !watch.is_still_running(run) {
        return None;
    }
    if !is_all_overdue() {
        clocks.set(Word::HeldUntil, now + 2 * TICK);
        return None;
    }
    if !clocks.claim(Word::CancelEndsAt, now + GRACE) {
        // An earlier request is still outstanding, and serves for this command too.
        return Some(true);
    }
    clocks.set(Word::HeldUntil, 0);
    if clocks.run() != Some(run) || !is_all_overdue() {
        clocks.set(Word::CancelEndsAt, 0);
        return None;
    }
    clocks.set(Word::Cancels, clocks.get(Word::Cancels) + 1);
    Some(cancel::begin(watch, Some(run)))
}

/// False if the connection has gone on meanwhile, or another process's watchdog came first.
fn pass_verdict(watch: &Arc<Watch>, Charge(verdict, word, value): Charge, now: Nanos) -> bool {
    let clocks = &watch.clocks;
    if !clocks.claim(Word::Verdict, verdict as u64) {
        return false;
    }
    if clocks.get(word) != value {
        clocks.set(Word::Verdict, 0);
        return false;
    }
    let is_silent = verdict == Verdict::Silent;
    clocks.set(Word::ClosesAt, now + u64::from(is_silent) * HEAD_START);
    if is_silent && clocks.claim(Word::CancelEndsAt, now + GRACE) && !cancel::begin(watch, None) {
        clocks.set(Word::ClosesAt, now);
    }
    true
}

/// Shutting the socket down wakes the library's own `poll` and the application's alike.
fn close_when_due(watch: &Watch, now: Nanos) -> Nanos {
    let due = watch.clocks.get(Word::ClosesAt);
    if now < due {
        return due;
    }
    // Only a full shutdown wakes a caller that waits to write. The peer learns of it behind the
    // bytes that it has not read.
    let is_write_blocked = watch.clocks.wait().is_some_and(Wait::is_write_blocked);
    if watch.canceller.needs_session() && !is_write_blocked {
        watch.socket.shut_down_input();
    } else {
        watch.socket.shut_down();
    }
    NEVER
}

#[cfg(test)]
pub(super) mod tests {
    use std::io::Write;
    use std::iter;
    use std::os::fd::AsRawFd;
    use std::os::unix::net::UnixStream;
    use std::time::{Duration, Instant};

    use super::*;
    use crate::sys::address::SocketAddress;
    use crate::sys::memory::try_share;
    use crate::transport::Cancelled;

    struct NoCancel(SocketAddress);

    impl Cancel for NoCancel {
        fn address(&self) -> &SocketAddress {
            &self.0
        }

        fn needs_session(&self) -> bool {
            false
        }

        fn send(&self, _: Instant, _: &dyn Fn() -> bool) -> Cancelled {
            Cancelled::NotSent
        }
    }

    /// Both limits are one second.
    pub(in super::super) fn watch_of(socket: &UnixStream) -> Arc<Watch> {
        let limits = Limits {
            reply: Some(Duration::from_secs(1)),
            query: Some(Duration::from_secs(1)),
        };
        let cancel = Box::new(NoCancel(SocketAddress::unix(b"").unwrap()));
        let socket = SocketProbe::new(socket.as_raw_fd()).unwrap();
        try_share(Watch::new(socket, limits, cancel).unwrap()).unwrap()
    }

    #[test]
    fn a_reply_that_lies_unread_for_a_day_costs_few_looks() {
        let (socket, mut server) = UnixStream::pair().unwrap();
        server.write_all(b"Z").unwrap();
        for is_alone in [true, false] {
            let (watch, notes) = (watch_of(&socket), &mut Notes::default());
            watch.clocks.set(Word::Run, Run::new(SECOND, is_alone).0);
            let looks = iter::successors(Some(SECOND), |&now| Some(look(&watch, notes, now)));
            assert!(looks.take_while(|&now| now < 86_400 * SECOND).count() < 30);
        }
    }

    #[test]
    fn a_reply_that_is_being_read_as_the_limit_passes_is_not_silence() {
        for has_read_reply in [true, false] {
            let (socket, _server) = UnixStream::pair().unwrap();
            let (watch, notes) = (watch_of(&socket), &mut Notes::default());
            watch
                .clocks
                .set(Word::Wait, Wait::new(SECOND, false, false, true).0);
            assert_eq!(look(&watch, notes, SECOND), 2 * SECOND);
            // This stands for a long stop.
            let second_look = look(&watch, notes, 60 * SECOND);
            if has_read_reply {
                watch.clocks.set(Word::Wait, 0);
            }
            look(&watch, notes, second_look);
            assert_eq!(watch.clocks.get(Word::ClosesAt) == 0, has_read_reply);
        }
    }
}
