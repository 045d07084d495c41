//! Connection options: where they come from, and what they mean.
//!
//! [`Options`] holds the text of each option, gathered from the application, the service files,
//! the environment and the defaults, in that order of precedence. [`Config`] is the checked and
//! typed form that a connection runs on.

mod choices;
mod config;
mod error;
mod hosts;
mod keywords;
mod ldap;
mod options;
mod passfile;
mod require_auth;
mod text_file;
mod service;
mod sources;
mod syntax;
mod table;
mod uri;
mod value;
mod variables;

pub use choices::*;
pub use config::{Config, Rejected, ScramKey};
pub use error::Error;
pub use hosts::{Host, HostKind};
pub use options::Options;
pub use passfile::FilePassword;
pub use require_auth::RequireAuth;
#[cfg(any(test, fuzzing))]
pub use service::read_service;
pub use sources::Login;
pub use table::{DEFAULT_PORT, Key};
pub use value::Value;
