//! The socket options that say when TCP probes an idle peer, and when it gives up on it.

use std::ffi::c_int;

use crate::conninfo::{self, Config, Key};
use crate::sys::dial::SocketOption;
use crate::sys::errno::Errno;
use crate::sys::socket::Socket;

/// Linux's defaults, in seconds and probes.
const KERNEL_IDLE: c_int = 7200;
const KERNEL_INTERVAL: c_int = 75;
const KERNEL_COUNT: c_int = 9;

/// Gateways forget a connection that is idle for about four minutes.
const EARLY_IDLE: c_int = 60;
/// The probes also span the kernel's idle time, so no outage is fatal sooner than with its defaults.
const EARLY_COUNT: c_int = KERNEL_IDLE / KERNEL_INTERVAL + KERNEL_COUNT;

#[derive(Clone, Copy, Default)]
pub(crate) struct Keepalive {
    is_on: bool,
    /// The value for each of [`Self::SETTINGS`], if one was given.
    values: [Option<c_int>; Keepalive::SETTINGS.len()],
}

impl Keepalive {
    const SETTINGS: &[(Key, SocketOption)] = &[
        (Key::KeepalivesIdle, SocketOption::KEEPALIVE_IDLE),
        (Key::KeepalivesInterval, SocketOption::KEEPALIVE_INTERVAL),
        (Key::KeepalivesCount, SocketOption::KEEPALIVE_COUNT),
        (Key::TcpUserTimeout, SocketOption::USER_TIMEOUT),
    ];

    pub(crate) fn read(config: &Config) -> Result<Self, conninfo::Error> {
        let mut keepalive = Self::default();
        if config.keepalives()? {
            keepalive.is_on = true;
            for (value, &(key, _)) in keepalive.values.iter_mut().zip(Self::SETTINGS) {
                *value = config.tcp_setting(key)?;
            }
        }
        Ok(keepalive)
    }

    /// An error names the option that could not be set.
    pub(crate) fn apply(&self, socket: &Socket) -> Result<(), (&'static str, Errno)> {
        let set = |option: SocketOption, value: Option<c_int>| match value {
            Some(value) => socket
                .set_option(option, value)
                .map_err(|errno| (option.name, errno)),
            None => Ok(()),
        };
        set(SocketOption::KEEPALIVE, self.is_on.then_some(1))?;
        let mut settings = Self::SETTINGS.iter().zip(self.values);
        settings.try_for_each(|(&(_, option), value)| set(option, value))
    }

    /// Probes after a minute, unless the user or the system has chosen any of the values. With
    /// their interval, count or `tcp_user_timeout`, early probes would make a short outage fatal.
    pub(super) fn probe_early(&self, socket: &Socket) -> Result<(), Errno> {
        if !self.is_on || !matches!(self.values, [None, None, None, None | Some(0)]) {
            return Ok(());
        }
        // A socket reports the system's value for an option that it has not set.
        for (option, default) in [
            (SocketOption::KEEPALIVE_IDLE, KERNEL_IDLE),
            (SocketOption::KEEPALIVE_INTERVAL, KERNEL_INTERVAL),
            (SocketOption::KEEPALIVE_COUNT, KERNEL_COUNT),
        ] {
            if socket.integer_option(option)? != default {
                return Ok(());
            }
        }
        socket.set_option(SocketOption::KEEPALIVE_COUNT, EARLY_COUNT)?;
        socket.set_option(SocketOption::KEEPALIVE_IDLE, EARLY_IDLE)
    }
}
