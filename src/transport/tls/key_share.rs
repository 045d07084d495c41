//! Chooses the ClientHello's key share. A wrong guess costs a round trip for a HelloRetryRequest.
//!
//! OpenSSL guesses X25519, but by default PostgreSQL before 18 and Pgpool-II accept only P-256. So
//! a server is offered the group that it chose last time, and at first P-256. No group is ever
//! added to those of the system's policy, or taken from them.

use std::ffi::CString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, Instant};

use super::raw::{Context, GroupId, Session, TrialHello};
use crate::conninfo::{Config, Host};
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::cache::Cache;
use crate::sys::memory::{Arc, TryGrow, try_c_string, try_share};

/// A group's number in TLS.
type Group = u16;

const P256: Group = 23;
const X25519: Group = 29;
/// Before OpenSSL 3.5, only the first group gets a key share.
const SEVERAL_SHARES_SINCE: i64 = 0x3050_0000;
/// OpenSSL sends no more than this.
const MOST_SHARES: usize = 4;
/// A server takes any share that suits it. So only a fresh start shows that it has gained a group
/// which the policy prefers.
const REMEMBERED_FOR: Duration = Duration::from_secs(300);

/// What is known of each server, and since when, by the hash of its host and port.
static SERVERS: Cache<u64, (Knowledge, Instant), 16> = Cache::new();

#[derive(Clone, Copy)]
enum Knowledge {
    /// At the first connect, which does not show whether it would take another group.
    TookP256(GroupId),
    NeedsNoGuess,
    Chose(GroupId),
}

/// What OpenSSL proposes for the key exchange when it is left alone.
#[derive(Default)]
pub(super) struct Groups {
    /// In order of preference.
    allowed: Vec<Group>,
    shares: Vec<Group>,
}

impl Groups {
    /// OpenSSL cannot be asked which groups its configuration allows, so they are read from a
    /// ClientHello that is never sent. A failure is left for the handshake to meet.
    pub(super) fn of(context: &Context) -> Option<Arc<Self>> {
        let trial = TrialHello::new(context).ok()?;
        try_share(Self::read(trial.bytes()).ok()?).ok()
    }

    /// Makes `session` offer the share that `host` is likely to want.
    pub(super) fn predict(&self, session: &mut Session, config: &Config, host: &Host) {
        let wanted = match recall(config, host) {
            Some(Knowledge::Chose(group) | Knowledge::TookP256(group)) => self.find(session, group),
            Some(Knowledge::NeedsNoGuess) => None,
            None => self.first_guess(),
        };
        if let Some(list) = wanted.and_then(|group| self.with_share(session, group)) {
            // After a failure the session still has its own list.
            _ = session.set_groups(&list);
        }
    }

    fn find(&self, session: &Session, id: GroupId) -> Option<Group> {
        let name = session.group_name(id)?;
        let mut groups = self.allowed.iter().copied();
        groups.find(|&group| session.group_name(group.into()) == Some(name))
    }

    /// P-256 may overtake only X25519, which is as strong.
    fn first_guess(&self) -> Option<Group> {
        let is_next = self.allowed.windows(2).any(|pair| pair == [X25519, P256]);
        (is_next && self.shares.contains(&X25519)).then_some(P256)
    }

    /// The groups in OpenSSL's syntax, with a share for `wanted`. `None` if it has one anyway.
    fn with_share(&self, session: &Session, wanted: Group) -> Option<CString> {
        if self.shares.contains(&wanted) || self.shares.len() >= MOST_SHARES {
            return None;
        }
        let takes_several = openssl::version::number() >= SEVERAL_SHARES_SINCE;
        let moved = (!takes_several).then_some(wanted);
        let rest = self.allowed.iter().filter(|&&group| Some(group) != moved);
        let mut list = Vec::new();
        for &group in moved.iter().chain(rest) {
            let is_marked = takes_several && (group == wanted || self.shares.contains(&group));
            let name = session.group_name(group.into())?;
            list.try_extend(if is_marked { b":*" } else { b":" }).ok()?;
            list.try_extend(name.to_bytes()).ok()?;
        }
        try_c_string(list.strip_prefix(b":")?).ok()
    }

    /// The layout is in RFC 8446, section 4.1.2.
    fn read(record: &[u8]) -> Result<Self, Malformed> {
        const HEADERS_VERSION_AND_RANDOM: usize = 5 + 4 + 2 + 32;
        const SUPPORTED_GROUPS: u16 = 10;
        const KEY_SHARE: u16 = 51;
        let mut hello = Reader::new(record);
        hello.bytes(HEADERS_VERSION_AND_RANDOM)?;
        let _session_id = short_vector(&mut hello)?;
        let _cipher_suites = vector(&mut hello)?;
        let _compression_methods = short_vector(&mut hello)?;
        let (mut extensions, mut policy) = (vector(&mut hello)?, Self::default());
        while !extensions.remaining().is_empty() {
            let (kind, mut body) = (extensions.u16()?, vector(&mut extensions)?);
            let groups = match kind {
                SUPPORTED_GROUPS => &mut policy.allowed,
                KEY_SHARE => &mut policy.shares,
                _ => continue,
            };
            let mut entries = vector(&mut body)?;
            while !entries.remaining().is_empty() {
                groups.try_push(entries.u16()?).map_err(|_| Malformed)?;
                if kind == KEY_SHARE {
                    let _public_key = vector(&mut entries)?;
                }
            }
        }
        Ok(policy)
    }
}

pub(super) fn note_choice(session: &Session, config: &Config, host: &Host) {
    let group = session.negotiated_group();
    let knowledge = match recall(config, host) {
        Some(Knowledge::Chose(last) | Knowledge::TookP256(last)) if last == group => return,
        None if session.group_name(group) == session.group_name(P256.into()) => {
            Knowledge::TookP256(group)
        }
        _ => Knowledge::Chose(group),
    };
    remember(config, host, knowledge);
}

/// The server probably takes X25519, which costs less to compute than P-256.
pub(crate) fn expect_x25519(config: &Config, host: &Host) {
    if let Some(Knowledge::TookP256(_)) = recall(config, host) {
        remember(config, host, Knowledge::NeedsNoGuess);
    }
}

fn recall(config: &Config, host: &Host) -> Option<Knowledge> {
    let (knowledge, since) = SERVERS.when(config.settings.caches).get(&key(host))?;
    (since.elapsed() < REMEMBERED_FOR).then_some(knowledge)
}

fn remember(config: &Config, host: &Host, knowledge: Knowledge) {
    let servers = SERVERS.when(config.settings.caches);
    servers.insert(key(host), (knowledge, Instant::now()));
}

fn key(host: &Host) -> u64 {
    let mut hasher = DefaultHasher::new();
    (host.name(), host.port_text()).hash(&mut hasher);
    hasher.finish()
}

fn vector<'a>(reader: &mut Reader<'a>) -> Result<Reader<'a>, Malformed> {
    let len = reader.u16()?;
    reader.bytes(len.into()).map(Reader::new)
}

fn short_vector<'a>(reader: &mut Reader<'a>) -> Result<&'a [u8], Malformed> {
    let len = reader.u8()?;
    reader.bytes(len.into())
}
