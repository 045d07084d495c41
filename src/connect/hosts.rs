//! Moving on to the next host, and to its next address.

use std::time::Instant;

use super::attempt::{Attempt, LoginState};
use super::encryption::Plan;
use super::route::{self, Found};
use super::stage::{Stage, Step, Wait};
use super::{Connector, Error, Mode, Purpose};
use crate::conninfo;
use crate::link::Link;
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::memory::try_to_vec;

impl Connector {
    /// Fails when no host is left. The error log then says what went wrong with each.
    pub(super) fn next_host(&mut self, link: &mut Link) -> Result<Step, Logged> {
        self.restart_clock();
        let Some(host) = self.route.next_host() else {
            // Each host has had its event.
            self.record = None;
            return self
                .pause()
                .map(Step::Enter)
                .ok_or_else(|| link.earlier_failure());
        };
        let found = match (&self.purpose, host.port()) {
            (Purpose::Cancel { address, .. }, _) => try_to_vec(&[*address])
                .map(Found::Addresses)
                .map_err(Error::from),
            (_, Ok(port)) => route::find_addresses(host, port, !self.config.settings.async_connect),
            (_, Err(error @ conninfo::Error::PortOutOfRange(_))) => {
                link.fail(error);
                return Ok(Step::Enter(Stage::NextHost));
            }
            (_, Err(error)) => return Err(link.fail(error)),
        };
        Ok(self.on_found(found, link))
    }

    pub(super) fn on_found(&mut self, found: Result<Found, Error>, link: &mut Link) -> Step {
        match found {
            Ok(Found::Addresses(addresses)) => {
                self.route.set_addresses(addresses);
                Step::Enter(Stage::NextAddress)
            }
            Ok(Found::Pending(lookup)) => Step::EnterAfter(Wait::Yield, Stage::Resolving(lookup)),
            Err(error) => {
                link.fail(error);
                Step::Enter(Stage::NextHost)
            }
        }
    }

    pub(super) fn next_address(&mut self, link: &mut Link) -> Step {
        link.reset();
        self.restart_clock();
        if let Some(attempt) = &mut self.attempt {
            attempt.login = LoginState::default();
        }
        let Some(address) = self.route.next_address() else {
            return Step::Enter(Stage::NextHost);
        };
        // Unless it has asked otherwise, a polling caller sees the server's own socket.
        let may_wake = self.mode != Mode::Polling || self.config.settings.async_connect;
        let may_race = self.has_failover() && self.route.has_next_address() && may_wake;
        self.begin_attempt(address).may_race_since = may_race.then(Instant::now);
        self.expect_answer();
        Step::redial()
    }

    pub(super) fn begin_attempt(&mut self, address: SocketAddress) -> &mut Attempt {
        let haste = self.haste_at(&address);
        let attempt = self.attempt.insert(Attempt::new(address, &self.config));
        attempt.haste = haste;
        if let Purpose::Cancel {
            encryption: Some(method),
            ..
        } = self.purpose
        {
            attempt.encryption = Plan::only(method);
        }
        attempt
    }
}
