//! Connects to one address that a driver has picked from its own list, as psycopg 3's are.
//!
//! Waiting at such an address keeps the driver from its next one. A connect does not carry the list, so
//! it is inferred: a connect that follows a failed one at once, on the same thread and with the
//! same login, belongs to the same list. This only decides how long to wait. No connect ever goes
//! to an address that its own options do not name.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rustix::thread::{Pid, gettid};

use super::finding::Finding;
use super::recent_failures::{self, Endpoint, FRESH};
use super::{Connector, Mode};
use crate::conninfo::{self, Config, Host, HostKind, LoadBalance, Options, TargetSession};
use crate::sys::environment;
use crate::sys::memory::TryGrow;
use crate::sys::per_process::{self, PerProcess};

/// How soon a driver's next attempt follows a failed one.
const FOLLOW_TIME: Duration = Duration::from_secs(1);
const LIFETIME: Duration = Duration::from_secs(600);
const MOST_MEMBERS: usize = 64;

/// The addresses that have failed, and those that were tried next.
static MEMBERS: PerProcess<Vec<Member>> = PerProcess::new();

static HAS_PARSED_LIST: AtomicBool = AtomicBool::new(false);

/// A driver parses a connection string before it splits it.
pub(crate) fn note_parsed(options: &Options) {
    let lists = [conninfo::Key::Host, conninfo::Key::HostAddr].map(|key| options.bytes(key));
    if lists.iter().any(|list| list.contains(&b',')) {
        HAS_PARSED_LIST.store(true, Relaxed);
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
struct Key {
    login: u32,
    host: Endpoint,
}

struct Member {
    key: Key,
    /// The same for all members of one list.
    list: Key,
    /// The driver has gone on from here to another address.
    is_followed: bool,
    /// Of the last connect that has ended.
    finding: Option<Finding>,
    time: Instant,
    thread: Pid,
}

/// How likely an address is to take a session soon.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Hope {
    Down,
    Unfit,
    Standby,
    Full,
    /// It served last time, or has not been tried lately.
    Good,
}

impl Hope {
    fn of(finding: Option<Finding>) -> Self {
        match finding {
            Some(Finding::Silent | Finding::StillSilent | Finding::Down) => Self::Down,
            Some(Finding::WrongKind { is_standby: true }) => Self::Standby,
            Some(Finding::NotReady | Finding::WrongKind { .. } | Finding::Refused) => Self::Unfit,
            Some(Finding::Full) => Self::Full,
            Some(Finding::Served) | None => Self::Good,
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Lone {
    key: Key,
    /// Whether to wait here if no other address is known.
    seems_alone: bool,
    /// The driver may come back with lower demands, so waiting is never best.
    has_second_pass: bool,
    pub(super) finding: Option<Finding>,
}

impl Connector {
    pub(super) fn new_lone(&self) -> Option<Lone> {
        let [host] = self.config.hosts.as_slice() else {
            return None;
        };
        let is_lone = self.mode == Mode::Polling && host.kind() == HostKind::Address;
        (is_lone && self.keeps_findings()).then(|| Lone::begin(host, &self.config))
    }
}

impl Lone {
    fn begin(host: &Host, config: &Config) -> Self {
        let key = Key {
            login: recent_failures::hash(recent_failures::login(config)),
            host: Endpoint::of(host),
        };
        let mut members = MEMBERS.lock();
        per_process::remove(&mut members, |member| member.time.elapsed() > LIFETIME);
        let has_failed_before = members.iter().any(|member| member.key == key);
        let previous = (members.iter_mut())
            .filter(|member| member.key.login == key.login && member.thread == gettid())
            .max_by_key(|member| member.time)
            .filter(|member| member.key != key && member.has_just_ended_in_failure());
        if let Some(previous) = previous {
            previous.is_followed = true;
            let list = previous.list;
            if let Some(member) = enrol(&mut members, key) {
                member.list = list;
            }
        }
        Self {
            key,
            seems_alone: has_failed_before || !suggests_list(host, config),
            // For `prefer-standby`, psycopg asks each address for a standby and then for any server.
            has_second_pass: config.target_session == TargetSession::Standby,
            finding: None,
        }
    }

    pub(super) fn end(self) {
        let mut members = MEMBERS.lock();
        let is_known = members.iter().any(|member| member.key == self.key);
        if let Some(finding) = self.finding
            && (is_known || finding.may_pass())
            && let Some(member) = enrol(&mut members, self.key)
        {
            (member.finding, member.time, member.thread) = (self.finding, Instant::now(), gettid());
        }
    }

    /// An old failure counts too. Otherwise rare connects would always cut a slow primary short for
    /// its standby.
    pub(super) fn has_hopeful_other(self) -> bool {
        self.best_other(|other| Hope::of(other.finding))
            .is_some_and(|(hope, _)| hope == Hope::Good)
    }

    /// Whether waiting here is better than the driver's going on. Among equals the last one waits,
    /// unless they are standbys: then a primary may well be further down the list.
    pub(super) fn is_best_hope(self) -> bool {
        let own = Hope::of(self.finding);
        match self.best_other(Member::hope) {
            _ if self.has_second_pass => false,
            None => self.seems_alone,
            Some((other, is_followed)) => {
                own > other || own == other && own != Hope::Standby && !is_followed
            }
        }
    }

    /// The best hope among the rest of the list, and whether this address is followed.
    fn best_other(self, hope: fn(&Member) -> Hope) -> Option<(Hope, bool)> {
        let members = MEMBERS.lock();
        let own = members.iter().find(|member| member.key == self.key)?;
        let others =
            (members.iter()).filter(|other| other.list == own.list && other.key != own.key);
        Some((others.map(hope).max()?, own.is_followed))
    }
}

impl Member {
    fn hope(&self) -> Hope {
        Hope::of(self.finding.filter(|_| self.time.elapsed() < FRESH))
    }

    fn has_just_ended_in_failure(&self) -> bool {
        self.finding.is_some_and(Finding::may_pass) && self.time.elapsed() < FOLLOW_TIME
    }
}

/// Finds or adds a member. The one that was tried longest ago makes room.
fn enrol(members: &mut Vec<Member>, key: Key) -> Option<&mut Member> {
    if !members.iter().any(|member| member.key == key) {
        let oldest = members.iter().map(|member| member.time).min();
        if members.len() == MOST_MEMBERS {
            members.retain(|member| Some(member.time) != oldest);
        }
        let member = Member {
            key,
            list: key,
            is_followed: false,
            finding: None,
            time: Instant::now(),
            thread: gettid(),
        };
        members.try_push(member).ok()?;
    }
    members.iter_mut().find(|member| member.key == key)
}

/// Whether the program has a list, or options that make sense mostly with one. A name's IPv6 address
/// usually comes before an IPv4 one.
fn suggests_list(host: &Host, config: &Config) -> bool {
    let is_ipv6_of_name =
        host.hostaddr.to_bytes().contains(&b':') && host.name() != &*host.hostaddr;
    is_ipv6_of_name
        || HAS_PARSED_LIST.load(Relaxed)
        || environment::read(c"PGHOST", |hosts| hosts.contains(&b',')) == Some(true)
        || config.target_session != TargetSession::Any
        || config.load_balance == LoadBalance::Random
}
