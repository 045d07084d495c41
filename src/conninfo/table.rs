//! Declares each connection option once, in the order that `PQconndefaults` reports them.

use std::ffi::CStr;
use std::fmt;

use super::settings::Setting;

pub(crate) const DEFAULT_PORT: &CStr = c"5432";

/// What is fixed about an option: its names, its default, and how a dialog should show it.
#[derive(Clone, Copy)]
pub(crate) struct Declaration {
    pub(crate) keyword: &'static CStr,
    pub(crate) variable: Option<&'static CStr>,
    pub(crate) default: Option<&'static CStr>,
    pub(crate) label: &'static CStr,
    pub(crate) display_flag: &'static CStr,
    pub(crate) display_size: u8,
}

const fn option(keyword: &'static CStr, label: &'static CStr, display_size: u8) -> Declaration {
    Declaration {
        keyword,
        variable: None,
        default: None,
        label,
        display_flag: c"",
        display_size,
    }
}

/// One of our own settings. `keyword` ends with a NUL.
pub(super) const fn own_option(keyword: &'static str, variable: &'static CStr) -> Declaration {
    let keyword = match CStr::from_bytes_with_nul(keyword.as_bytes()) {
        Ok(keyword) => keyword,
        Err(_) => c"",
    };
    option(keyword, keyword, 20).variable(variable)
}

impl Declaration {
    const fn variable(mut self, name: &'static CStr) -> Self {
        self.variable = Some(name);
        self
    }

    const fn default(mut self, value: &'static CStr) -> Self {
        self.default = Some(value);
        self
    }

    const fn secret(mut self) -> Self {
        self.display_flag = c"*";
        self
    }

    const fn debug(mut self) -> Self {
        self.display_flag = c"D";
        self
    }
}

macro_rules! options {
    ($($key:ident = $declaration:expr;)*) => {
        /// Names a connection option.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(clippy::enum_variant_names, reason = "each is named after its keyword")]
        pub(crate) enum Key {
            $($key,)*
            Setting(Setting),
        }

        impl Key {
            /// The options that stock libpq has too.
            pub(crate) const STOCK: &[Self] = &[$(Self::$key),*];

            /// The key's position in [`Self::all`].
            pub(super) const fn index(self) -> usize {
                enum Position {
                    $($key),*
                }
                match self {
                    $(Self::$key => Position::$key as usize,)*
                    Self::Setting(setting) => Self::STOCK.len() + setting as usize,
                }
            }

            pub(crate) const fn declaration(self) -> &'static Declaration {
                match self {
                    $(Self::$key => const { &$declaration },)*
                    Self::Setting(setting) => setting.declaration(),
                }
            }
        }
    };
}

options! {
    Service = option(c"service", c"Database-Service", 20).variable(c"PGSERVICE");
    User = option(c"user", c"Database-User", 20).variable(c"PGUSER");
    Password = option(c"password", c"Database-Password", 20).variable(c"PGPASSWORD").secret();
    PassFile = option(c"passfile", c"Database-Password-File", 64).variable(c"PGPASSFILE");
    ChannelBinding = option(c"channel_binding", c"Channel-Binding", 8)
        .variable(c"PGCHANNELBINDING").default(c"prefer");
    ConnectTimeout = option(c"connect_timeout", c"Connect-timeout", 10)
        .variable(c"PGCONNECT_TIMEOUT");
    DbName = option(c"dbname", c"Database-Name", 20).variable(c"PGDATABASE");
    Host = option(c"host", c"Database-Host", 40).variable(c"PGHOST");
    HostAddr = option(c"hostaddr", c"Database-Host-IP-Address", 45).variable(c"PGHOSTADDR");
    Port = option(c"port", c"Database-Port", 6).variable(c"PGPORT").default(DEFAULT_PORT);
    ClientEncoding = option(c"client_encoding", c"Client-Encoding", 10)
        .variable(c"PGCLIENTENCODING");
    Options = option(c"options", c"Backend-Options", 40).variable(c"PGOPTIONS").default(c"");
    ApplicationName = option(c"application_name", c"Application-Name", 64).variable(c"PGAPPNAME");
    FallbackApplicationName =
        option(c"fallback_application_name", c"Fallback-Application-Name", 64);
    Keepalives = option(c"keepalives", c"TCP-Keepalives", 1);
    KeepalivesIdle = option(c"keepalives_idle", c"TCP-Keepalives-Idle", 10);
    KeepalivesInterval = option(c"keepalives_interval", c"TCP-Keepalives-Interval", 10);
    KeepalivesCount = option(c"keepalives_count", c"TCP-Keepalives-Count", 10);
    TcpUserTimeout = option(c"tcp_user_timeout", c"TCP-User-Timeout", 10);
    SslMode = option(c"sslmode", c"SSL-Mode", 12).variable(c"PGSSLMODE").default(c"prefer");
    SslNegotiation = option(c"sslnegotiation", c"SSL-Negotiation", 9)
        .variable(c"PGSSLNEGOTIATION").default(c"postgres");
    SslCompression = option(c"sslcompression", c"SSL-Compression", 1)
        .variable(c"PGSSLCOMPRESSION").default(c"0");
    SslCert = option(c"sslcert", c"SSL-Client-Cert", 64).variable(c"PGSSLCERT");
    SslKey = option(c"sslkey", c"SSL-Client-Key", 64).variable(c"PGSSLKEY");
    SslCertMode = option(c"sslcertmode", c"SSL-Client-Cert-Mode", 8).variable(c"PGSSLCERTMODE");
    SslPassword = option(c"sslpassword", c"SSL-Client-Key-Password", 20).secret();
    SslRootCert = option(c"sslrootcert", c"SSL-Root-Certificate", 64).variable(c"PGSSLROOTCERT");
    SslCrl = option(c"sslcrl", c"SSL-Revocation-List", 64).variable(c"PGSSLCRL");
    SslCrlDir = option(c"sslcrldir", c"SSL-Revocation-List-Dir", 64).variable(c"PGSSLCRLDIR");
    SslSni = option(c"sslsni", c"SSL-SNI", 1).variable(c"PGSSLSNI").default(c"1");
    RequirePeer = option(c"requirepeer", c"Require-Peer", 10).variable(c"PGREQUIREPEER");
    RequireAuth = option(c"require_auth", c"Require-Auth", 14).variable(c"PGREQUIREAUTH");
    MinProtocolVersion = option(c"min_protocol_version", c"Min-Protocol-Version", 6)
        .variable(c"PGMINPROTOCOLVERSION");
    MaxProtocolVersion = option(c"max_protocol_version", c"Max-Protocol-Version", 6)
        .variable(c"PGMAXPROTOCOLVERSION");
    SslMinProtocolVersion = option(c"ssl_min_protocol_version", c"SSL-Minimum-Protocol-Version", 8)
        .variable(c"PGSSLMINPROTOCOLVERSION").default(c"TLSv1.2");
    SslMaxProtocolVersion = option(c"ssl_max_protocol_version", c"SSL-Maximum-Protocol-Version", 8)
        .variable(c"PGSSLMAXPROTOCOLVERSION");
    GssEncMode = option(c"gssencmode", c"GSSENC-Mode", 8)
        .variable(c"PGGSSENCMODE").default(c"prefer");
    KrbSrvName = option(c"krbsrvname", c"Kerberos-service-name", 20)
        .variable(c"PGKRBSRVNAME").default(c"postgres");
    GssLib = option(c"gsslib", c"GSS-library", 7).variable(c"PGGSSLIB");
    GssDelegation = option(c"gssdelegation", c"GSS-delegation", 1)
        .variable(c"PGGSSDELEGATION").default(c"0");
    Replication = option(c"replication", c"Replication", 5).debug();
    TargetSessionAttrs = option(c"target_session_attrs", c"Target-Session-Attrs", 15)
        .variable(c"PGTARGETSESSIONATTRS").default(c"any");
    LoadBalanceHosts = option(c"load_balance_hosts", c"Load-Balance-Hosts", 8)
        .variable(c"PGLOADBALANCEHOSTS").default(c"disable");
    ScramClientKey = option(c"scram_client_key", c"SCRAM-Client-Key", 64).debug();
    ScramServerKey = option(c"scram_server_key", c"SCRAM-Server-Key", 64).debug();
    OauthIssuer = option(c"oauth_issuer", c"OAuth-Issuer", 40);
    OauthClientId = option(c"oauth_client_id", c"OAuth-Client-ID", 40);
    OauthClientSecret = option(c"oauth_client_secret", c"OAuth-Client-Secret", 40).secret();
    OauthScope = option(c"oauth_scope", c"OAuth-Scope", 15);
    OauthCaFile = option(c"oauth_ca_file", c"OAuth-CA-File", 64).variable(c"PGOAUTHCAFILE");
    SslKeyLogFile = option(c"sslkeylogfile", c"SSL-Key-Log-File", 64).debug();
}

impl Key {
    pub(super) const COUNT: usize = Self::STOCK.len() + Setting::ALL.len();

    /// Stock's options, and then our settings.
    pub(crate) fn all() -> impl Iterator<Item = Self> + Clone {
        let settings = Setting::ALL.iter().copied().map(Self::Setting);
        Self::STOCK.iter().copied().chain(settings)
    }

    pub(crate) fn named(keyword: &[u8]) -> Option<Self> {
        Self::all().find(|key| key.declaration().keyword.to_bytes() == keyword)
    }

    pub(super) fn named_in_any_case(keyword: &[u8]) -> Option<Self> {
        Self::all().find(|key| keyword.eq_ignore_ascii_case(key.declaration().keyword.to_bytes()))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.declaration().keyword.to_string_lossy())
    }
}
