//! What can be wrong with connection options.

use std::ffi::CStr;
use std::fmt::Display;

use super::hints::Hints;
use super::malformed::Malformed;
use super::masking::Hint;
use super::secrets::Span;
use super::settings::Setting;
use super::settings_file::{Mistake, Refusal};
use super::{Key, Options, SslMode, ldap, service};
use crate::sys::memory::{OutOfMemory, try_box};
use crate::sys::user::UserError;
use crate::text::message::{Text, try_format};

/// The large ones are boxed, since each frame of a parser holds several: see test_stack.py.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
    #[error(transparent)]
    Malformed(Box<Malformed>),
    #[error(transparent)]
    Service(#[from] service::Problem),
    #[error(transparent)]
    Ldap(#[from] ldap::Problem),
    #[error(transparent)]
    User(#[from] UserError),

    #[error("connection string is a null pointer")]
    NullString,
    #[error("unterminated quoted string in connection info string")]
    UnterminatedQuote,
    #[error("invalid {0} value: \"***\"\n{1}")]
    SecretInAddress(Key, Hint),
    /// Another error and its hints, with what may be a secret taken out.
    #[error("{0}")]
    Explained(Text),
    /// Only [`super::Options::explain`] shows the hint.
    #[error("{0}")]
    Hinted(Box<Error>, Text),

    #[error("could not match {names} host names to {addresses} hostaddr values")]
    HostCount { names: usize, addresses: usize },
    #[error("could not match {ports} port numbers to {hosts} hosts")]
    PortCount { ports: usize, hosts: usize },
    /// Rules out one host; the others are still tried.
    #[error("invalid port number: \"{0}\"")]
    PortOutOfRange(Text),
    #[error("invalid integer value \"{1}\" for connection option \"{0}\"")]
    InvalidInteger(Key, Text),
    #[error("invalid {0} value: \"{1}\"")]
    InvalidChoice(Key, Text),

    #[error("negative require_auth method \"{0}\" cannot be mixed with non-negative methods")]
    NegativeAmongPositive(Text),
    #[error("require_auth method \"{0}\" cannot be mixed with negative methods")]
    PositiveAmongNegative(Text),
    #[error("require_auth method \"{0}\" is specified more than once")]
    RepeatedMethod(Text),

    #[error(
        "weak sslmode \"{0}\" may not be used with sslnegotiation=direct \
         (use \"require\", \"verify-ca\", or \"verify-full\")"
    )]
    WeakForDirectTls(SslMode),
    #[error("weak sslmode \"{0}\" may not be used with sslrootcert=system (use \"verify-full\")")]
    WeakForSystemRoots(SslMode),
    #[error("invalid \"{0}\" value: \"{1}\"")]
    InvalidTlsVersion(Key, Text),
    #[error("invalid SSL protocol version range")]
    EmptyTlsRange,
    #[error("invalid SCRAM {0} key")]
    ScramKeyEncoding(&'static str),
    #[error("invalid SCRAM {0} key length: {1}")]
    ScramKeyLength(&'static str, usize),
    #[error("\"min_protocol_version\" is greater than \"max_protocol_version\"")]
    EmptyProtocolRange,
    /// Has the keyword or the variable, and then its value.
    #[error("invalid {name} value: \"{2}\" (use {advice})", name = Text::from(*.1), advice = .0.advice())]
    InvalidSetting(Setting, &'static CStr, Text),
    #[error("settings file \"{0}\" {1}")]
    SettingsFile(Text, Refusal),
    #[error("settings file \"{0}\", line {1}: {2}")]
    SettingsLine(Text, usize, Box<Mistake>),
    #[error("\"{0}\" cannot be a connection option: set the environment variable {1} instead")]
    VariableOnly(Key, Text),
    #[error("OXIPQ_PASSWORD_FILE and OXIPQ_PASSWORD_COMMAND cannot both be set")]
    TwoPasswordSources,
}

#[derive(Debug, thiserror::Error)]
#[error("Did you mean \"{0}\"?")]
pub(super) struct Suggestion(pub(super) Key);

impl Error {
    /// Such a mistake never fails a connect.
    pub(super) fn is_about_the_log(&self) -> bool {
        let setting = match self {
            Self::InvalidSetting(setting, ..) => Some(*setting),
            Self::SettingsLine(_, _, mistake) => mistake.setting(),
            _ => None,
        };
        setting.is_some_and(|setting| setting.name().starts_with("log"))
    }

    pub(super) fn with_hint(self, hint: impl Display) -> Self {
        match (try_box(self), try_format(hint)) {
            (Ok(error), Ok(hint)) => Self::Hinted(error, hint.into()),
            _ => OutOfMemory.into(),
        }
    }

    /// `PQconninfoParse` leaves these out, because programs compare its message with stock's.
    pub(super) fn add_hints(
        &self,
        hints: &mut Hints,
        options: &Options,
    ) -> Result<(), OutOfMemory> {
        match self {
            Self::Malformed(malformed) => match malformed.meant() {
                Some(key) => hints.add(&Suggestion(key), options),
                None => Ok(()),
            },
            Self::Hinted(error, hint) => {
                error.add_hints(hints, options)?;
                hints.add(hint, options)
            }
            _ => Ok(()),
        }
    }

    /// Masks the secret that this error quotes of `string`: see [`Malformed::mask`].
    pub(super) fn mask_in(
        &mut self,
        string: &[u8],
        find_secret: impl FnOnce(Span) -> Option<Span>,
    ) {
        if let Self::Malformed(malformed) = self
            && let Err(no_memory) = malformed.mask(string, find_secret)
        {
            *self = no_memory.into();
        }
    }
}
