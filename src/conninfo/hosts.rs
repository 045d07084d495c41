//! Pairs up the `host`, `hostaddr` and `port` lists.

use std::ffi::CStr;

use super::syntax::{comma_separated, integer};
use super::{DEFAULT_PORT, Error, FilePassword, Key, Options, PasswordSource, Value, directories};
use crate::sys::memory::{OutOfMemory, TryGrow};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum HostKind {
    /// `host` is to be looked up.
    Name,
    /// `hostaddr` is a numeric address; `host`, if given, serves authentication only.
    Address,
    /// `host` is a socket's directory or, after `@`, its place in the abstract namespace.
    UnixSocket,
}

/// One server to try. A part that was not given is empty.
#[derive(Debug, Default)]
pub(crate) struct Host {
    pub(crate) host: Value,
    pub(crate) hostaddr: Value,
    port: Value,
    /// The password file's entry, which is looked up only if the `password` option is empty.
    pub(super) password: Option<FilePassword>,
    /// Wins over every other password.
    pub(crate) password_source: Option<PasswordSource>,
    /// The host's position in `Config::hosts`, or `None` in a copy.
    pub(super) index: Option<usize>,
}

impl Host {
    pub(crate) fn copy_without_password(&self) -> Result<Self, OutOfMemory> {
        Ok(Self {
            host: Value::new(self.host.to_bytes())?,
            hostaddr: Value::new(self.hostaddr.to_bytes())?,
            port: Value::new(self.port.to_bytes())?,
            password: None,
            password_source: None,
            index: None,
        })
    }

    pub(crate) fn kind(&self) -> HostKind {
        if !self.hostaddr.is_empty() {
            HostKind::Address
        } else if is_socket_path(self.host.to_bytes()) {
            HostKind::UnixSocket
        } else {
            HostKind::Name
        }
    }

    /// What `PQhost` shows: the name, or failing that the address.
    pub(crate) fn name(&self) -> &CStr {
        if self.host.is_empty() {
            &self.hostaddr
        } else {
            &self.host
        }
    }

    /// The port as written, or the default: what `PQport` and error messages show.
    pub(crate) fn port_text(&self) -> &CStr {
        if self.port.is_empty() {
            DEFAULT_PORT
        } else {
            &self.port
        }
    }

    /// Parses the port. Stock does this only when it tries the host, and so do we.
    pub(crate) fn port(&self) -> Result<u16, Error> {
        let text = self.port_text();
        let number: i32 = integer(text.to_bytes())
            .ok_or_else(|| Error::InvalidInteger(Key::Port, text.into()))?;
        let port = u16::try_from(number).ok().filter(|&port| port != 0);
        port.ok_or_else(|| Error::PortOutOfRange(text.into()))
    }
}

pub(super) fn is_socket_path(host: &[u8]) -> bool {
    matches!(host, [b'/' | b'@', ..])
}

/// Fills `hosts` as far as the lists agree: `PQhost` and `PQport` show that much after an error.
pub(super) fn list(options: &Options, hosts: &mut Vec<Host>) -> Result<(), Error> {
    let count = |key| {
        let list = options.non_empty(key);
        list.map(|list| comma_separated(list.to_bytes()).count())
    };
    let total = count(Key::HostAddr).or(count(Key::Host)).unwrap_or(1);
    (0..total).try_for_each(|index| {
        hosts.try_push(Host {
            index: Some(index),
            ..Host::default()
        })
    })?;

    let items = |key| comma_separated(options.bytes(key));
    assign(items(Key::HostAddr), hosts, |host| &mut host.hostaddr)?;
    assign(items(Key::Host), hosts, |host| &mut host.host)?;
    if let Some(names) = count(Key::Host).filter(|&names| names != total) {
        return Err(Error::HostCount {
            names,
            addresses: total,
        });
    }
    for unnamed in hosts.iter_mut().filter(|host| host.name().is_empty()) {
        unnamed.host = Value::new(match directories::sockets() {
            [] => b"localhost",
            directory => directory,
        })?;
    }

    // A single port serves every host.
    let ports = (0..total).flat_map(|_| items(Key::Port));
    assign(ports, hosts, |host| &mut host.port)?;
    match count(Key::Port) {
        Some(ports) if ports != 1 && ports != total => Err(Error::PortCount {
            ports,
            hosts: total,
        }),
        _ => Ok(()),
    }
}

fn assign<'a>(
    items: impl Iterator<Item = &'a [u8]>,
    hosts: &mut [Host],
    part: fn(&mut Host) -> &mut Value,
) -> Result<(), OutOfMemory> {
    for (host, item) in hosts.iter_mut().zip(items) {
        *part(host) = Value::new(item)?;
    }
    Ok(())
}
