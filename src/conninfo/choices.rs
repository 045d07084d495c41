//! Options that take one word from a fixed list.

use std::ffi::CStr;
use std::fmt;

use super::{Error, Key, Options};

pub(super) trait Choice: Copy + 'static {
    const WORDS: &[(&str, Self)];

    fn spelled(word: &[u8]) -> Option<Self> {
        let found = Self::WORDS.iter().find(|(own, _)| own.as_bytes() == word);
        found.map(|&(_, choice)| choice)
    }

    fn spelled_in_any_case(word: &[u8]) -> Option<Self> {
        let mut words = Self::WORDS.iter();
        let found = words.find(|(own, _)| own.as_bytes().eq_ignore_ascii_case(word));
        found.map(|&(_, choice)| choice)
    }
}

impl Options {
    pub(super) fn choice<C: Choice>(&self, key: Key) -> Result<Option<C>, Error> {
        let parse = |word: &CStr| {
            C::spelled(word.to_bytes()).ok_or_else(|| Error::InvalidChoice(key, word.into()))
        };
        self.get(key).map(parse).transpose()
    }
}

macro_rules! choices {
    ($(
        $(#[$doc:meta])*
        $name:ident { $($(#[$mark:meta])* $choice:ident = $($word:literal)|+),* }
    )*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub(crate) enum $name {
            $($(#[$mark])* $choice),*
        }

        impl Choice for $name {
            const WORDS: &[(&str, Self)] = &[$($(($word, Self::$choice)),+),*];
        }
    )*};
}

choices! {
    /// Ordered from the weakest to the strictest.
    #[derive(Default)]
    SslMode {
        Disable = "disable", Allow = "allow", #[default] Prefer = "prefer", Require = "require" | "no-verify",
        VerifyCa = "verify-ca", VerifyFull = "verify-full"
    }

    #[derive(Default)]
    SslNegotiation { #[default] Postgres = "postgres", Direct = "direct" }

    #[derive(Default)]
    SslCertMode { Disable = "disable", #[default] Allow = "allow", Require = "require" }

    TlsVersion { V1_0 = "TLSv1", V1_1 = "TLSv1.1", V1_2 = "TLSv1.2", V1_3 = "TLSv1.3" }

    #[derive(Default)]
    GssEncMode { Disable = "disable", #[default] Prefer = "prefer", Require = "require" }

    #[derive(Default)]
    ChannelBinding { Disable = "disable", #[default] Prefer = "prefer", Require = "require" }

    #[derive(Default)]
    TargetSession {
        #[default] Any = "any", ReadWrite = "read-write", ReadOnly = "read-only",
        Primary = "primary", Standby = "standby", PreferStandby = "prefer-standby"
    }

    #[derive(Default)]
    LoadBalance { #[default] Disable = "disable", Random = "random" }

    #[derive(Default)]
    ProtocolVersion { #[default] V3_0 = "3.0", V3_2 = "3.2" | "latest" }

    /// A way to log in that `require_auth` can name. `None` means no authentication at all.
    AuthMethod {
        None = "none", Password = "password", Md5 = "md5", Gss = "gss", Sspi = "sspi",
        Scram = "scram-sha-256", Oauth = "oauth"
    }
}

impl fmt::Display for SslMode {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let own = Self::WORDS.iter().find(|(_, mode)| mode == self);
        out.write_str(own.ok_or(fmt::Error)?.0)
    }
}

impl ProtocolVersion {
    /// The number after "3.".
    pub(crate) fn minor(self) -> u16 {
        match self {
            Self::V3_0 => 0,
            Self::V3_2 => 2,
        }
    }
}

impl TargetSession {
    /// Whether an open session is of this kind. `prefer-standby` may have settled for any.
    pub(crate) fn accepts(self, is_standby: bool, is_read_only_by_default: bool) -> bool {
        let is_read_only = is_standby || is_read_only_by_default;
        match self {
            Self::Any | Self::PreferStandby => true,
            Self::ReadWrite => !is_read_only,
            Self::ReadOnly => is_read_only,
            Self::Primary => !is_standby,
            Self::Standby => is_standby,
        }
    }
}
