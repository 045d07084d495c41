//! Declares each of our own settings once. A setting is a variable, `OXIPQ_NAME`, and a keyword,
//! `oxipq_name`, and a line of the settings file, `name`. `precedence` chooses between them.

use std::ffi::{CStr, CString};
use std::fmt::{self, Display};
use std::time::Duration;

use super::kinds::*;
use super::table::{Declaration, own_option};
use crate::sys::memory::OutOfMemory;
use crate::text::message::Text;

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
            /// Returns whether `text` is valid. An empty one stands for the default.
            pub(super) fn set(&mut self, setting: Setting, text: &[u8]) -> Result<bool, OutOfMemory> {
                Ok(match setting {
                    $(Setting::$name => {
                        let value = if text.is_empty() { Some($default) } else { $kind.parse(text)? };
                        value.map(|value| self.$name = value).is_some()
                    })*
                })
            }

            pub(super) fn show(&self, setting: Setting) -> Text {
                match setting {
                    $(Setting::$name => $kind.show(&self.$name)),*
                }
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

            pub(super) fn name(self) -> &'static str {
                match self {
                    $(Self::$name => stringify!($name)),*
                }
            }

            pub(super) fn advice(self) -> Text {
                match self {
                    $(Self::$name => $kind.advice()),*
                }
            }

            pub(super) fn lacks_unit(self, text: &[u8]) -> bool {
                match self {
                    $(Self::$name => $kind.lacks_unit(text)),*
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
    /// Whether `oxipq-run` and the wheel stand aside.
    disable: bool = false, c"OXIPQ_DISABLE", ProgramSwitch;
    /// The file that holds the password. It ends up in [`Host::password_source`].
    password_file: Option<CString> = None, c"OXIPQ_PASSWORD_FILE", Credential;
    /// The shell command that prints the password. It ends up there too.
    password_command: Option<CString> = None, c"OXIPQ_PASSWORD_COMMAND", Credential;
    /// How long a connect goes round its hosts, while the cause of its failure may pass.
    connect_retry: Option<Duration> = None, c"OXIPQ_CONNECT_RETRY", Timeout(Duration::from_millis(1)..=LONGEST_TIME);
    /// Where the log goes: `stderr`, or a path such as `/dev/stdout`.
    log: Option<CString> = None, c"OXIPQ_LOG", OutputPath;
    /// A command that takes this long is logged.
    log_slow: Option<Duration> = Some(Duration::from_secs(1)), c"OXIPQ_LOG_SLOW", OrOff(Time(Duration::ZERO..=LONGEST_TIME));
    /// How often the log sums up each shape of query.
    log_stats: Option<Duration> = None, c"OXIPQ_LOG_STATS", Timeout(Duration::from_secs(1)..=LONGEST_TIME);
}

impl Setting {
    /// Takes the name in any case, with or without `oxipq_`.
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let is_named = |setting: &Self| {
            name.eq_ignore_ascii_case(setting.name().as_bytes())
                || name.eq_ignore_ascii_case(setting.variable().to_bytes())
        };
        Self::ALL.iter().copied().find(is_named)
    }

    /// Whether `Config::settings` has it. The others are for a whole program, or for one host.
    pub(super) fn is_per_connection(self) -> bool {
        !matches!(
            self,
            Self::disable | Self::password_file | Self::password_command
        )
    }
}

impl Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.name())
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
