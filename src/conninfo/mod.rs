//! Connection options: where they come from, and what they mean.
//!
//! [`Options`] holds the text of each option, gathered from the application, the service files,
//! the environment and the defaults, in that order of precedence. [`Config`] is the checked and
//! typed form that a connection runs on.

mod choices;
mod config;
pub(crate) mod directories;
mod displaced;
mod error;
mod foreign;
mod hints;
mod hosts;
mod identity;
mod keywords;
mod kinds;
mod ldap;
mod malformed;
mod masking;
mod options;
mod passfile;
mod password_source;
mod platforms;
mod precedence;
mod redactor;
mod require_auth;
mod secrets;
mod service;
mod settings;
mod settings_file;
mod settings_report;
mod sources;
mod startup;
mod suggestion;
mod syntax;
mod table;
mod text_file;
mod units;
mod uri;
mod value;

pub(crate) use choices::*;
pub(crate) use config::{Config, Rejected, ScramKey};
#[cfg(feature = "portable")]
pub(crate) use displaced::Displaced;
pub(crate) use error::Error;
pub(crate) use hints::{Slip, has_comment, unquoted};
pub(crate) use hosts::{Host, HostKind};
pub(crate) use options::Options;
pub(crate) use passfile::{ChangedPasswords, FilePassword};
pub(crate) use password_source::*;
pub(crate) use redactor::Redactor;
pub(crate) use require_auth::RequireAuth;
#[cfg(any(test, fuzzing))]
pub(crate) use service::read_service;
pub(crate) use settings::{DEFAULT_SEND_BUFFER, Settings};
pub(crate) use settings_report::{Report, is_disabled};
pub(crate) use sources::Login;
pub(crate) use table::{DEFAULT_PORT, Key};
pub(crate) use value::Value;
