//! Declares each of our own settings once. A setting is a variable, `OXIPQ_NAME`, and a keyword,
//! `oxipq_name`, which wins. An empty value stands for the default.

use std::ffi::{CStr, CString};
use std::time::Duration;

use super::kinds::*;
use super::table::{Declaration, own_option};
use super::{Error, Key, Options, PasswordSource};
use crate::sys::environment;
use crate::sys::memory::try_c_string;

/// A write is this buffer plus one request, and must fit the kernel's largest TCP packet of just
/// under 64 kB. A second, tiny packet would wake the server again.
pub(crate) const DEFAULT_SEND_BUFFER: usize = 56 * 1024;

macro_rules! settings {
    ($($(#[$note:meta])* $name:ident: $type:ty = $default:expr, $variable:literal, $kind:expr;)*) => {
        /// The settings of one connection.
        #[derive(Debug)]
        pub(crate) struct Settings {
            $($(#[$note])* pub(crate) $name: $type),*
        }

        impl Default for Settings {
            fn default() -> Self {
                Self { $($name: $default),* }
            }
        }

        impl Settings {
            pub(super) fn read(&mut self, options: &Options) -> Result<(), Error> {
                $(Setting::$name.read(options, &$kind, &mut self.$name)?;)*
                Ok(())
            }
        }

        /// Names a setting.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[expect(non_camel_case_types, reason = "each is named after its field")]
        pub(crate) enum Setting {
            $($name),*
        }

        impl Setting {
            pub(super) const ALL: &[Self] = &[$(Self::$name),*];

            pub(super) const fn declaration(self) -> &'static Declaration {
                match self {
                    $(Self::$name => const {
                        &own_option(concat!("oxipq_", stringify!($name), "\0"), $variable)
                    }),*
                }
            }

            pub(super) fn variable(self) -> &'static CStr {
                match self {
                    $(Self::$name => $variable),*
                }
            }

            pub(super) fn is_variable_only(self) -> bool {
                match self {
                    $(Self::$name => $kind.is_variable_only()),*
                }
            }
        }
    };
}

// Each line is `name: type = default, variable, kind;`. The kinds are in `kinds.rs`.
settings! {
    /// How many bytes of small messages gather before they are sent.
    send_buffer: usize = DEFAULT_SEND_BUFFER, c"OXIPQ_SEND_BUFFER", Size(0..=i32::MAX as usize);
    /// Whether a large payload may be sent from the caller's memory, without a copy.
    direct_send: bool = true, c"OXIPQ_DIRECT_SEND", Switch;
    /// The most memory that one result may take.
    max_result_bytes: Option<usize> = None, c"OXIPQ_MAX_RESULT_BYTES", OrOff(Size(1..=usize::MAX));
    /// Whether a polling connect looks names up on a thread, and keeps to `connect_timeout`.
    async_connect: bool = false, c"OXIPQ_ASYNC_CONNECT", Switch;
    /// Whether the connection uses and fills the process's caches of certificates and keys.
    caches: bool = true, c"OXIPQ_CACHES", Switch;
    /// How long a command may wait with no byte moving.
    reply_timeout: Option<Duration> = None, c"OXIPQ_REPLY_TIMEOUT", Timeout(Duration::from_millis(1)..=LONGEST_TIME);
    /// How long a command may run before it is cancelled.
    query_timeout: Option<Duration> = None, c"OXIPQ_QUERY_TIMEOUT", Timeout(Duration::from_millis(1)..=LONGEST_TIME);
    /// How many texts to remember as having parsed, so that their next Parse is not waited for.
    statement_cache: usize = 0, c"OXIPQ_STATEMENT_CACHE", Count(0..=10_000);
    /// How many idle backends `PQfinish` may keep for the process.
    pool: usize = 0, c"OXIPQ_POOL", Count(0..=1_000);
    /// How long a kept backend may stay idle.
    pool_idle: Duration = Duration::from_secs(2), c"OXIPQ_POOL_IDLE", Time(Duration::from_millis(1)..=Duration::from_secs(60));
    /// Whether a lone BEGIN is sent without waiting for its reply.
    pipeline_begin: bool = false, c"OXIPQ_PIPELINE_BEGIN", Switch;
    /// How long to poll for a reply before sleeping.
    busy_poll: Option<Duration> = None, c"OXIPQ_BUSY_POLL", Timeout(Duration::from_micros(1)..=Duration::from_millis(10));
    /// Whether to move on from a host that is full or hangs up, and to race a host's addresses.
    failover: bool = false, c"OXIPQ_FAILOVER", Switch;
    /// The file that holds the password. It ends up in [`Host::password_source`].
    password_file: Option<CString> = None, c"OXIPQ_PASSWORD_FILE", Credential;
    /// The shell command that prints the password. It ends up there too.
    password_command: Option<CString> = None, c"OXIPQ_PASSWORD_COMMAND", Credential;
    /// How long a connect goes round its hosts, while the cause of its failure may pass.
    connect_retry: Option<Duration> = None, c"OXIPQ_CONNECT_RETRY", Timeout(Duration::from_millis(1)..=LONGEST_TIME);
    /// Where the log goes: `stderr`, or a path.
    log: Option<CString> = None, c"OXIPQ_LOG", OutputPath;
    /// A command that takes this long is logged.
    log_slow: Option<Duration> = Some(Duration::from_secs(1)), c"OXIPQ_LOG_SLOW", OrOff(Time(Duration::ZERO..=LONGEST_TIME));
    /// How often the log sums up each shape of query.
    log_stats: Option<Duration> = None, c"OXIPQ_LOG_STATS", Timeout(Duration::from_secs(1)..=LONGEST_TIME);
}

impl Settings {
    pub(super) fn password_source(&self) -> Result<Option<PasswordSource>, Error> {
        let copy = |text: &CString| try_c_string(text.to_bytes());
        Ok(match (&self.password_file, &self.password_command) {
            (None, None) => None,
            _ if environment::is_server() => None,
            (Some(path), None) => Some(PasswordSource::File(copy(path)?)),
            (None, Some(command)) => Some(PasswordSource::Command(copy(command)?)),
            (Some(_), Some(_)) => return Err(Error::TwoPasswordSources),
        })
    }
}

impl Setting {
    /// Leaves `field` alone if neither the keyword nor the variable has a value.
    fn read<K: Kind>(self, options: &Options, kind: &K, field: &mut K::Value) -> Result<(), Error> {
        let mut store = |name: &CStr, text: &[u8]| {
            if !text.is_empty() {
                *field = kind.parse(text)?.ok_or_else(|| Error::InvalidSetting {
                    name: name.into(),
                    value: text.into(),
                    advice: kind.advice(),
                })?;
            }
            Ok(())
        };
        let variable = self.variable();
        match options.get(Key::Setting(self)) {
            Some(text) => store(self.declaration().keyword, text.to_bytes()),
            None if kind.is_variable_only() && environment::is_untrusted() => Ok(()),
            None => environment::read(variable, |text| store(variable, text)).unwrap_or(Ok(())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_variable_is_its_keyword_in_capitals() {
        for setting in Setting::ALL {
            let keyword = setting.declaration().keyword.to_bytes();
            assert_eq!(setting.variable().to_bytes(), keyword.to_ascii_uppercase());
        }
    }
}
