//! The parameters of the start-up packet, which are all that a new session is told.

use std::ffi::CStr;
use std::sync::{MutexGuard, PoisonError};

use super::{Config, Key};
use crate::sys::environment;
use crate::sys::memory::{OutOfMemory, TryGrow};

/// The parameters that have a variable but no option.
pub(super) const VARIABLES: [(&CStr, &CStr); 3] = [
    (c"datestyle", c"PGDATESTYLE"),
    (c"timezone", c"PGTZ"),
    (c"geqo", c"PGGEQO"),
];

impl Config {
    /// Appends each name and value, in the order that stock sends them.
    pub(crate) fn write_startup_parameters(
        &self,
        with_name: bool,
        out: &mut Vec<u8>,
    ) -> Result<(), OutOfMemory> {
        let application_name = self.application_name().filter(|_| with_name);
        for (name, value) in [
            (c"user", self.options.get(Key::User)),
            (c"database", self.options.get(Key::DbName)),
            (c"replication", self.options.get(Key::Replication)),
            (c"options", self.options.get(Key::Options)),
            (c"application_name", application_name),
            (c"client_encoding", self.options.get(Key::ClientEncoding)),
        ] {
            if let Some(value) = value.filter(|value| !value.is_empty()) {
                write_parameter(name, value.to_bytes(), out)?;
            }
        }
        out.try_extend(&self.variables())
    }

    pub(crate) fn application_name(&self) -> Option<&CStr> {
        let fallback = self.options.get(Key::FallbackApplicationName);
        self.options.get(Key::ApplicationName).or(fallback)
    }

    pub(crate) fn has_secret_in_application_name(&self) -> bool {
        let keys = [Key::ApplicationName, Key::FallbackApplicationName];
        keys.into_iter()
            .any(|key| self.options.may_hold_secret(key))
    }

    /// As in stock, these variables are read for each connect, and so again at a reset.
    pub(crate) fn read_variables(&self) -> Result<(), OutOfMemory> {
        let mut encoded = self.variables();
        encoded.clear();
        for (name, variable) in VARIABLES {
            let write = |value: &[u8]| match value.eq_ignore_ascii_case(b"default") {
                true => Ok(()),
                false => write_parameter(name, value, &mut encoded),
            };
            environment::read(variable, write).transpose()?;
        }
        Ok(())
    }

    pub(crate) fn variables(&self) -> MutexGuard<'_, Vec<u8>> {
        self.variables
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }
}

fn write_parameter(name: &CStr, value: &[u8], out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
    out.try_extend(name.to_bytes_with_nul())?;
    out.try_extend(value)?;
    out.try_push(0)
}
