//! The parameters of the start-up packet, which are all that a new session is told.

use std::ffi::CStr;

use super::{Config, Key, Value};
use crate::sys::environment;
use crate::sys::memory::{OutOfMemory, TryGrow};

/// The parameters that have a variable but no option.
const VARIABLES: [(&CStr, &CStr); 3] = [
    (c"datestyle", c"PGDATESTYLE"),
    (c"timezone", c"PGTZ"),
    (c"geqo", c"PGGEQO"),
];

impl Config {
    /// Each name and value, in the order that stock sends them.
    pub(crate) fn startup_parameters(&self) -> impl Iterator<Item = (&CStr, &CStr)> {
        let from_options = [
            (c"user", Key::User),
            (c"database", Key::DbName),
            (c"replication", Key::Replication),
            (c"options", Key::Options),
            (c"application_name", Key::ApplicationName),
            (c"client_encoding", Key::ClientEncoding),
        ];
        let from_options = from_options.into_iter().filter_map(|(name, key)| {
            let value = match key {
                Key::ApplicationName => self.application_name(),
                _ => self.options.get(key),
            };
            Some((name, value.filter(|value| !value.is_empty())?))
        });
        from_options.chain(self.variables.iter().map(|(name, value)| (*name, &**value)))
    }

    pub(crate) fn application_name(&self) -> Option<&CStr> {
        let fallback = self.options.get(Key::FallbackApplicationName);
        self.options.get(Key::ApplicationName).or(fallback)
    }

    pub(super) fn read_variables(&mut self) -> Result<(), OutOfMemory> {
        for (name, variable) in VARIABLES {
            if let Some(value) = environment::read(variable, Value::new).transpose()?
                && !value.to_bytes().eq_ignore_ascii_case(b"default")
            {
                self.variables.try_push((name, value))?;
            }
        }
        Ok(())
    }
}
