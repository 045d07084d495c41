//! The state of the attempt to connect to one address.

use std::ffi::CStr;
use std::io::Write;
use std::time::Instant;

use super::encryption::Plan;
use super::failover::Haste;
use super::finding::Finding;
use super::stage::{Stage, Step};
use super::{Error, Purpose};
use crate::auth::Authenticator;
use crate::auth::oauth::Oauth;
use crate::conninfo::{Config, FilePassword, Host, Key, Secret, TargetSession};
use crate::link::{Link, Login};
use crate::sys::address::SocketAddress;
use crate::sys::memory::Arc;
use crate::sys::search::until_nul;
use crate::sys::socket::Socket;
use crate::transport::tls::Passphrase;

pub(crate) struct Attempt {
    pub(crate) address: SocketAddress,
    pub(super) encryption: Plan,
    pub(super) sends_application_name: bool,
    /// When the socket was opened. Set only while it is connecting and may be raced.
    pub(super) may_race_since: Option<Instant>,
    /// The socket that won a race, until it is used.
    pub(super) connected_socket: Option<Socket>,
    /// The server has refused a login on one of this attempt's sockets.
    pub(super) was_login_refused: bool,
    pub(super) has_gss_failed: bool,
    /// What the host's password source gave, until the connect ends.
    pub(super) secret: Option<Secret>,
    pub(super) has_asked_source_again: bool,
    /// Set only while the attempt is limited to a short wait.
    pub(super) haste: Option<Haste>,
    /// When the last step ended.
    pub(super) waiting_since: Instant,
    /// Set if the attempt has timed out, or could not be dialled.
    pub(super) finding: Option<Finding>,
    pub(crate) login: LoginState,
}

/// What happened on the current socket.
#[derive(Default)]
pub(crate) struct LoginState {
    pub(crate) authenticator: Authenticator,
    /// The server has sent an authentication request.
    pub(crate) has_received_request: bool,
    pub(super) has_received_error: bool,
    pub(super) has_hung_up: bool,
    pub(crate) is_gss_encrypted: bool,
    /// The server refused a password from a password-file line that stock libpq would not have
    /// matched. With stock, the application would have prompted.
    pub(crate) was_guessed_password_refused: bool,
    /// The passphrase that the application gave for the client's TLS key.
    pub(super) passphrase: Option<Passphrase>,
}

impl Attempt {
    pub(super) fn new(address: SocketAddress, config: &Config) -> Self {
        Self {
            address,
            encryption: Plan::new(&address, config),
            sends_application_name: true,
            may_race_since: None,
            connected_socket: None,
            was_login_refused: false,
            has_gss_failed: false,
            secret: None,
            has_asked_source_again: false,
            haste: None,
            waiting_since: Instant::now(),
            finding: None,
            login: LoginState::default(),
        }
    }
}

impl From<Attempt> for Login {
    fn from(Attempt { address, login, .. }: Attempt) -> Self {
        Self {
            address,
            used_password: login.authenticator.was_asked_for_password(),
            is_gss_encrypted: login.is_gss_encrypted,
            gss_context: login.authenticator.into_gss_context(),
            passphrase: login.passphrase,
        }
    }
}

/// The numeric address that was last dialled, or nothing for a Unix-domain socket. It is
/// overwritten in place, so the pointer from `PQhostaddr` lasts as long as the connection.
pub(super) struct IpText([u8; IpText::LONGEST + 1]);

impl IpText {
    const LONGEST: usize = "ffff:ffff:ffff:ffff:ffff:ffff:255.255.255.255".len();
    pub(crate) const EMPTY: Self = Self([0; Self::LONGEST + 1]);

    pub(crate) fn set(&mut self, address: &SocketAddress) {
        *self = Self::EMPTY;
        if let Some(ip) = address.ip() {
            // There is room for any address.
            _ = write!(self.0.as_mut_slice(), "{ip}");
        }
    }

    pub(crate) fn as_c_str(&self) -> &CStr {
        until_nul(&self.0).unwrap_or_default()
    }
}

/// Everything that a step of an attempt reads and changes.
pub(super) struct Context<'a> {
    pub(crate) link: &'a mut Link,
    pub(crate) config: &'a Arc<Config>,
    pub(super) purpose: &'a Purpose,
    pub(crate) host: &'a Host,
    pub(crate) file_password: Option<&'a FilePassword>,
    pub(crate) target: TargetSession,
    pub(crate) attempt: &'a mut Attempt,
    pub(crate) ip: &'a mut IpText,
    pub(crate) oauth: &'a mut Oauth,
    pub(super) was_secret_refused: &'a mut bool,
    /// When `connect_timeout` ends this attempt, if it is enforced.
    pub(super) deadline: Option<Instant>,
}

impl Context<'_> {
    /// Logs `reason`, and moves on to the next address.
    pub(super) fn fail_address(&mut self, reason: Error) -> Step {
        self.attempt.finding = Some(Finding::of(&reason));
        self.link.fail(reason);
        Step::Enter(Stage::NextAddress)
    }
}

pub(super) fn password<'a>(config: &'a Config, from_file: Option<&'a FilePassword>) -> &'a CStr {
    let given = config.options.get(Key::Password).unwrap_or(c"");
    from_file.map_or(given, |password| &password.value)
}
