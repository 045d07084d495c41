//! What is known of the attempt at one address.

use std::ffi::{CStr, CString};
use std::fmt::Display;

use super::Purpose;
use super::encryption::Plan;
use super::stage::{Stage, Step};
use crate::auth::Authenticator;
use crate::auth::oauth::Oauth;
use crate::conninfo::{Config, Host, Key, TargetSession};
use crate::link::Link;
use crate::protocol::frontend::AuthenticationReply;
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::memory::{OutOfMemory, try_c_string};
use crate::text::message::try_format;
use crate::transport::Urgency;
use crate::transport::tls::Passphrase;

pub struct Attempt {
    pub address: SocketAddress,
    ip: Option<CString>,
    pub(super) encryption: Plan,
    pub(super) sends_application_name: bool,
    pub login: LoginState,
}

/// What happened on the current socket.
#[derive(Default)]
pub struct LoginState {
    pub authenticator: Authenticator,
    pub has_heard_request: bool,
    pub is_gss_encrypted: bool,
    /// The server refused a password that stock libpq would not have found.
    pub was_guess_refused: bool,
    /// What the application gave for the client's TLS key.
    pub(super) passphrase: Option<Passphrase>,
}

impl Attempt {
    pub(super) fn new(address: SocketAddress, config: &Config) -> Self {
        Self {
            address,
            ip: None,
            encryption: Plan::new(&address, config),
            sends_application_name: true,
            login: LoginState::default(),
        }
    }

    /// The numeric address, once it has been dialled; empty for a Unix-domain socket.
    pub fn ip(&self) -> &CStr {
        self.ip.as_deref().unwrap_or_default()
    }

    pub(super) fn format_ip(&mut self) -> Result<(), OutOfMemory> {
        if let Some(ip) = self.address.ip() {
            self.ip = Some(try_c_string(&try_format(ip)?)?);
        }
        Ok(())
    }

    pub(super) fn forget_login(&mut self) {
        self.login = LoginState::default();
    }
}

/// All that a step at one address works with.
pub(super) struct Context<'a> {
    pub link: &'a mut Link,
    pub config: &'a Config,
    pub purpose: &'a Purpose,
    pub host: &'a Host,
    pub target: TargetSession,
    pub attempt: &'a mut Attempt,
    pub oauth: &'a mut Oauth,
}

impl Context<'_> {
    /// Answers an authentication request, and keeps no copy of the password or token.
    pub fn send_reply(&mut self, body: &[u8]) -> Result<(), Logged> {
        let sent = self.link.send(&AuthenticationReply(body), Urgency::Now);
        self.link.channel.outbox.wipe();
        sent.map(drop)
    }

    pub fn give_up_address(&mut self, reason: impl Display) -> Step {
        self.link.fail(reason);
        Step::Enter(Stage::NextAddress)
    }
}

pub(super) fn password<'a>(config: &'a Config, host: Option<&'a Host>) -> &'a CStr {
    let from_file = host.and_then(|host| Some(&*host.password.as_ref()?.value));
    (from_file.or_else(|| config.options.get(Key::Password))).unwrap_or_default()
}
