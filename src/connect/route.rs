//! The order in which hosts and their addresses are tried.

use std::collections::VecDeque;

use super::Error;
use super::lookup::Lookup;
use super::recent_failures::Endpoint;
use crate::conninfo::{Config, Host, HostKind, LoadBalance, TargetSession};
use crate::sys::address::{self, Addresses, SocketAddress};
use crate::sys::memory::{Arc, OutOfMemory, try_box, try_to_vec};
use crate::sys::random;
use crate::text::message::render;

pub(super) struct Route {
    config: Arc<Config>,
    order: Vec<Stop>,
    /// The one host of a cancel request. It is a copy, because the application can overwrite the
    /// session's host through `PQhost` and `PQport`.
    only_host: Option<Box<Host>>,
    /// How many times each host may be tried: twice with `prefer-standby`.
    passes: usize,
    /// How many hosts have been tried, counting the current one.
    hosts_tried: usize,
    /// The current host's addresses that have not been tried.
    addresses: VecDeque<SocketAddress>,
}

/// A host's place in the order. Hosts are sorted by these fields, the first foremost.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Stop {
    has_just_failed: bool,
    /// A random order is chosen once, so a reset repeats it.
    rank: usize,
    /// An index into `config.hosts`.
    host: usize,
}

impl Stop {
    fn new(host: usize) -> Self {
        Self {
            has_just_failed: false,
            rank: host,
            host,
        }
    }
}

/// A host's addresses, or the lookup that will find them.
pub(super) enum Found {
    Addresses(Vec<SocketAddress>),
    Pending(Lookup),
}

impl Route {
    pub(crate) fn new(config: &Arc<Config>) -> Result<Self, OutOfMemory> {
        let mut order = Vec::new();
        order.try_reserve_exact(config.hosts.len())?;
        order.extend((0..config.hosts.len()).map(Stop::new));
        if config.load_balance == LoadBalance::Random {
            random::shuffle(&mut order);
            for (rank, stop) in order.iter_mut().enumerate() {
                stop.rank = rank;
            }
        }
        let passes = match config.target_session {
            TargetSession::PreferStandby => 2,
            _ => 1,
        };
        Ok(Self::with_order(config, order, passes))
    }

    fn with_order(config: &Arc<Config>, order: Vec<Stop>, passes: usize) -> Self {
        Self {
            config: Arc::clone(config),
            order,
            only_host: None,
            passes,
            hosts_tried: 0,
            addresses: Default::default(),
        }
    }

    /// A route to the current host alone.
    pub(super) fn current_host_only(&self) -> Result<Self, OutOfMemory> {
        Self::to_host(&self.config, self.host())
    }

    /// A route to a copy of `host` alone.
    pub(super) fn to_host(config: &Arc<Config>, host: Option<&Host>) -> Result<Self, OutOfMemory> {
        let order = try_to_vec(host.map(|_| Stop::new(0)).as_slice())?;
        let copy = |host: &Host| try_box(host.copy_without_password()?);
        Ok(Self {
            only_host: host.map(copy).transpose()?,
            ..Self::with_order(config, order, 1)
        })
    }

    pub(crate) fn rewind(&mut self) {
        self.hosts_tried = 0;
        if self.config.settings.failover {
            for stop in &mut self.order {
                let host = self.config.hosts.get(stop.host);
                stop.has_just_failed =
                    host.is_some_and(|host| Endpoint::of(host).has_just_failed(&self.config));
            }
            self.order.sort_unstable();
        }
    }

    /// The host being tried, or last tried, or about to be tried first.
    pub(crate) fn host(&self) -> Option<&Host> {
        let listed = self.config.hosts.get(self.host_index()?);
        self.only_host.as_deref().or(listed)
    }

    /// Makes the host with this index in `config.hosts` the current one.
    pub(super) fn go_to(&mut self, host: usize) {
        let position = self.order.iter().position(|stop| stop.host == host);
        self.hosts_tried = position.map_or(0, |position| position + 1);
    }

    pub(super) fn host_index(&self) -> Option<usize> {
        let position = self
            .hosts_tried
            .saturating_sub(1)
            .checked_rem(self.order.len())?;
        self.order.get(position).map(|stop| stop.host)
    }

    pub(super) fn has_next_host(&self) -> bool {
        self.hosts_tried < self.passes * self.order.len()
    }

    /// Moves to the next host, if there is one.
    pub(super) fn next_host(&mut self) -> Option<&Host> {
        if !self.has_next_host() {
            return None;
        }
        self.hosts_tried += 1;
        self.addresses = Default::default();
        self.host()
    }

    /// The kind of server to accept. On its second pass, `prefer-standby` accepts any.
    pub(crate) fn target(&self) -> TargetSession {
        match self.config.target_session {
            TargetSession::PreferStandby if self.hosts_tried > self.order.len() => {
                TargetSession::Any
            }
            target => target,
        }
    }

    pub(super) fn set_addresses(&mut self, mut addresses: Vec<SocketAddress>) {
        if self.config.load_balance == LoadBalance::Random {
            random::shuffle(&mut addresses);
        }
        if self.config.settings.failover {
            alternate_families(&mut addresses);
            move_failed_last(&mut addresses, &self.config);
        }
        self.addresses = addresses.into();
    }

    pub(super) fn has_next_address(&self) -> bool {
        !self.addresses.is_empty()
    }

    /// Whether the next address or host, if there is one, has not just failed.
    pub(super) fn has_hopeful_next(&self) -> bool {
        let is_hopeful = |address| !Endpoint::at(address).has_just_failed(&self.config);
        let next_host = self.order.get(self.hosts_tried);
        self.addresses.front().is_some_and(is_hopeful)
            || next_host.is_some_and(|stop| !stop.has_just_failed)
    }

    /// Makes `address` the next to be tried.
    pub(super) fn put_back(&mut self, address: SocketAddress) -> Result<(), OutOfMemory> {
        self.addresses.try_reserve(1)?;
        self.addresses.push_front(address);
        Ok(())
    }

    pub(super) fn next_address(&mut self) -> Option<SocketAddress> {
        self.addresses.pop_front()
    }
}

/// Interleaves IPv4 and IPv6 addresses, as RFC 8305 asks.
fn alternate_families(mut addresses: &mut [SocketAddress]) {
    while let Some((previous, rest)) = addresses.split_first_mut() {
        let other = rest
            .iter()
            .position(|address| address.family() != previous.family());
        if let Some(up_to_other) = other.and_then(|other| rest.get_mut(..=other)) {
            up_to_other.rotate_right(1);
        }
        addresses = rest;
    }
}

/// A stable partition. The library's stable sort would abort if memory ran out.
fn move_failed_last(addresses: &mut [SocketAddress], config: &Config) {
    let has_just_failed = |address: &_| Endpoint::at(address).has_just_failed(config);
    let mut healthy = 0;
    for _ in 0..addresses.len() {
        match addresses.get_mut(healthy..) {
            Some(rest @ [_, ..]) if rest.first().is_some_and(has_just_failed) => {
                rest.rotate_left(1)
            }
            _ => healthy += 1,
        }
    }
}

pub(super) fn find_addresses(host: &Host, port: u16, may_block: bool) -> Result<Found, Error> {
    let addresses = match host.kind() {
        HostKind::UnixSocket => {
            let path = socket_path(host, port)?;
            let address = SocketAddress::unix(&path);
            try_to_vec(&[address.ok_or_else(|| Error::PathTooLong(path.into()))?])?
        }
        HostKind::Address => address::parse(&host.hostaddr, port)
            .map_err(|error| Error::InvalidAddress((&*host.hostaddr).into(), error))?,
        HostKind::Name if may_block => resolved(host, address::resolve(&host.host, port))?,
        HostKind::Name => match address::parse(&host.host, port) {
            Ok(addresses) => addresses,
            Err(_) => {
                return Lookup::new(&host.host, port)
                    .map(Found::Pending)
                    .map_err(|errno| Error::LookupNotStarted(host.name().into(), errno));
            }
        },
    };
    Ok(Found::Addresses(addresses))
}

pub(super) fn resolved(host: &Host, answer: Addresses) -> Result<Vec<SocketAddress>, Error> {
    answer.map_err(|error| Error::UnknownHost(host.name().into(), error))
}

fn socket_path(host: &Host, port: u16) -> Result<Vec<u8>, OutOfMemory> {
    let mut path = try_to_vec(host.host.to_bytes())?;
    render(format_args!("/.s.PGSQL.{port}"), &mut path).map(|()| path)
}
