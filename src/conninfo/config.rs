//! Checks the options, and gives them their types.
//!
//! The first fault is the one reported, so the order of the checks is part of the interface.

use std::ffi::CStr;
use std::sync::Mutex;
use std::time::Duration;

use base64::Engine;
use zeroize::Zeroizing;

use super::choices::*;
use super::{Error, Host, Key, Options, RequireAuth, Settings, Value, hosts, passfile};
use crate::sys::memory::{OutOfMemory, try_to_vec};
use crate::sys::user;
use crate::text::base64::BASE64;
use crate::text::encoding::Encoding;

pub(crate) type ScramKey = Zeroizing<[u8; 32]>;

/// Options that have passed the checks made before connecting. Names and paths stay in `options`.
#[derive(Debug, Default)]
pub(crate) struct Config {
    /// With `user`, `dbname` and `client_encoding=auto` resolved.
    pub(crate) options: Options,
    /// In the order written; at least one.
    pub(crate) hosts: Vec<Host>,
    pub(crate) require_auth: Option<RequireAuth>,
    pub(crate) channel_binding: ChannelBinding,
    pub(crate) ssl_mode: SslMode,
    pub(crate) ssl_negotiation: SslNegotiation,
    pub(crate) min_tls_version: Option<TlsVersion>,
    pub(crate) max_tls_version: Option<TlsVersion>,
    pub(crate) ssl_cert_mode: SslCertMode,
    pub(crate) gss_enc_mode: GssEncMode,
    pub(crate) target_session: TargetSession,
    pub(crate) scram_client_key: Option<ScramKey>,
    pub(crate) scram_server_key: Option<ScramKey>,
    pub(crate) load_balance: LoadBalance,
    pub(crate) min_protocol: ProtocolVersion,
    pub(crate) max_protocol: ProtocolVersion,
    pub(crate) settings: Settings,
    /// The start-up parameters that `PGTZ` and its kin give, as they are sent. A reset replaces
    /// them. Cancel requests share the config, but never take this lock.
    pub(super) variables: Mutex<Vec<u8>>,
}

impl Config {
    /// Checks the options. It takes a `Result`, so that a parse error is also a [`Rejected`].
    #[expect(
        clippy::result_large_err,
        reason = "a box is one more allocation to fail"
    )]
    pub(crate) fn new(options: Result<Options, Error>) -> Result<Self, Rejected> {
        let mut config = Self::default();
        let checked = options.and_then(|options| {
            config.options = options;
            config.check()
        });
        match checked {
            Ok(()) => Ok(config),
            Err(error) => Err(Rejected { error, config }),
        }
    }

    fn check(&mut self) -> Result<(), Error> {
        hosts::list(&self.options, &mut self.hosts)?;
        self.options.refuse_secret_in_address()?;
        self.resolve_identity()?;
        passfile::find_passwords(&mut self.options, &mut self.hosts)?;
        let list = self.options.get(Key::RequireAuth).map(CStr::to_bytes);
        self.require_auth = list.map(RequireAuth::parse).transpose()?;
        self.channel_binding = self.choice(Key::ChannelBinding)?;
        self.check_tls()?;
        self.gss_enc_mode = self.choice(Key::GssEncMode)?;
        self.target_session = self.choice(Key::TargetSessionAttrs)?;
        self.scram_client_key = self.scram_key(Key::ScramClientKey, "client")?;
        self.scram_server_key = self.scram_key(Key::ScramServerKey, "server")?;
        self.load_balance = self.choice(Key::LoadBalanceHosts)?;
        self.check_protocol()?;
        self.resolve_encoding()?;
        self.read_settings()
    }

    fn choice<C: Choice + Default>(&self, key: Key) -> Result<C, Error> {
        Ok(self.options.choice(key)?.unwrap_or_default())
    }

    fn resolve_identity(&mut self) -> Result<(), Error> {
        if self.options.non_empty(Key::User).is_none() {
            self.options.unset(Key::User);
            let name = user::name(user::effective_id())?;
            self.options.set(Key::User, name.to_bytes())?;
        }
        if self.options.non_empty(Key::DbName).is_none() {
            let user = Value::new(self.options.bytes(Key::User))?;
            self.options.put(Key::DbName, user)?;
        }
        Ok(())
    }

    fn check_tls(&mut self) -> Result<(), Error> {
        self.ssl_mode = self.choice(Key::SslMode)?;
        self.ssl_negotiation = self.choice(Key::SslNegotiation)?;
        if self.ssl_negotiation == SslNegotiation::Direct && self.ssl_mode < SslMode::Require {
            return Err(Error::WeakForDirectTls(self.ssl_mode));
        }
        if self.options.trusts_system_roots() && self.ssl_mode != SslMode::VerifyFull {
            return Err(Error::WeakForSystemRoots(self.ssl_mode));
        }
        self.min_tls_version = self.tls_version(Key::SslMinProtocolVersion)?;
        self.max_tls_version = self.tls_version(Key::SslMaxProtocolVersion)?;
        if self.max_tls_version.is_some() && self.min_tls_version > self.max_tls_version {
            return Err(Error::EmptyTlsRange);
        }
        // This default is not in the table, yet `PQconninfo` shows it from here on.
        self.options.fill(Key::SslCertMode, b"allow")?;
        self.ssl_cert_mode = self.choice(Key::SslCertMode)?;
        Ok(())
    }

    fn tls_version(&self, key: Key) -> Result<Option<TlsVersion>, Error> {
        let parse = |text: &CStr| {
            TlsVersion::spelled_in_any_case(text.to_bytes())
                .ok_or_else(|| Error::InvalidTlsVersion(key, text.into()))
        };
        self.options.non_empty(key).map(parse).transpose()
    }

    fn scram_key(&self, key: Key, side: &'static str) -> Result<Option<ScramKey>, Error> {
        let Some(text) = self.options.get(key).map(CStr::to_bytes) else {
            return Ok(None);
        };
        let mut scratch = Zeroizing::new(try_to_vec(text)?);
        let decoded = BASE64.decode_slice(text, &mut scratch);
        scratch.truncate(decoded.map_err(|_| Error::ScramKeyEncoding(side))?);
        match scratch.as_slice().try_into() {
            Ok(key) => Ok(Some(Zeroizing::new(key))),
            Err(_) => Err(Error::ScramKeyLength(side, scratch.len())),
        }
    }

    fn check_protocol(&mut self) -> Result<(), Error> {
        self.min_protocol = self.choice(Key::MinProtocolVersion)?;
        let max = self.options.choice(Key::MaxProtocolVersion)?;
        self.max_protocol = max.unwrap_or(self.min_protocol);
        if self.min_protocol > self.max_protocol {
            return Err(Error::EmptyProtocolRange);
        }
        Ok(())
    }

    fn resolve_encoding(&mut self) -> Result<(), OutOfMemory> {
        if self.options.get(Key::ClientEncoding) != Some(c"auto") {
            return Ok(());
        }
        let name = Encoding::from_locale().map_or(c"", Encoding::name);
        self.options.set(Key::ClientEncoding, name.to_bytes())
    }
}

/// Options that cannot be connected with.
#[derive(Debug)]
pub(crate) struct Rejected {
    pub(crate) error: Error,
    /// Its `options` and `hosts` hold what was read before the error, for `PQdb` and the like.
    /// Both are empty if the options could not even be gathered.
    pub(crate) config: Config,
}

/// Options that are checked only when a connection gets as far as needing them.
impl Config {
    /// How long a blocking call may spend on each address; `None` is for ever.
    pub(crate) fn connect_timeout(&self) -> Result<Option<Duration>, Error> {
        let seconds = self
            .options
            .integer(Key::ConnectTimeout)?
            .filter(|&s| s > 0);
        Ok(seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs().into())))
    }

    /// What the program asks for, or else that of its locale.
    pub(super) fn client_encoding(&self) -> Option<Encoding> {
        match self.options.bytes(Key::ClientEncoding) {
            [] => Encoding::from_locale(),
            name => Encoding::from_name(name),
        }
    }

    pub(crate) fn keepalives(&self) -> Result<bool, Error> {
        Ok(self.options.integer(Key::Keepalives)? != Some(0))
    }

    /// The value for `setsockopt` of a `keepalives_*` option or of `tcp_user_timeout`, if set.
    pub(crate) fn tcp_setting(&self, key: Key) -> Result<Option<i32>, Error> {
        Ok(self.options.integer(key)?.map(|value| value.max(0)))
    }
}

/// On-or-off options, of which only the first character counts.
impl Config {
    pub(crate) fn ssl_sni(&self) -> bool {
        self.options.bytes(Key::SslSni).starts_with(b"1")
    }

    pub(crate) fn ssl_compression(&self) -> bool {
        !self.options.bytes(Key::SslCompression).starts_with(b"0")
    }

    pub(crate) fn gss_delegation(&self) -> bool {
        self.options.bytes(Key::GssDelegation).starts_with(b"1")
    }
}
