//! The text of every option, before any of it is checked.

use std::ffi::{CStr, CString};

use super::malformed::Fault;
use super::syntax::integer;
use super::{Error, Key, Value};
use crate::sys::memory::{OutOfMemory, try_c_string};
use crate::sys::user;

/// An option may be unset, which is not the same as empty: only an unset one takes a default.
///
/// The table is indexed by [`Key`]. It is too large to pass around on the stack, so it is allocated
/// when the first option is set.
#[derive(Debug, Default)]
pub(crate) struct Options {
    values: Vec<Option<Value>>,
    /// Whether a URI's password may have run on into the host, port or database.
    pub(super) has_ambiguous_uri: bool,
}

impl Options {
    pub(crate) fn get(&self, key: Key) -> Option<&CStr> {
        self.value(key).map(|value| &**value)
    }

    /// The option's text, unless it is unset or empty.
    pub(crate) fn non_empty(&self, key: Key) -> Option<&CStr> {
        self.get(key).filter(|text| !text.is_empty())
    }

    /// What `PQconninfo` lists: all of stock's options, and those of our settings that were given.
    pub(crate) fn listed(&self) -> impl Iterator<Item = Key> + Clone {
        Key::all().filter(|&key| !matches!(key, Key::Setting(_)) || self.value(key).is_some())
    }

    /// The file that the option names, or else `default` in the home directory.
    pub(crate) fn path_or_in_home(
        &self,
        key: Key,
        default: &str,
    ) -> Result<Option<CString>, OutOfMemory> {
        match self.non_empty(key) {
            Some(path) => try_c_string(path.to_bytes()).map(Some),
            None => user::in_home(default),
        }
    }

    /// Whether `sslrootcert` is the word `system` rather than a file.
    pub(crate) fn trusts_system_roots(&self) -> bool {
        self.bytes(Key::SslRootCert) == b"system"
    }

    /// The option's text, or nothing if it is unset.
    pub(crate) fn bytes(&self, key: Key) -> &[u8] {
        self.get(key).map_or(b"", CStr::to_bytes)
    }

    pub(super) fn integer(&self, key: Key) -> Result<Option<i32>, Error> {
        let parse = |text: &CStr| {
            integer(text.to_bytes()).ok_or_else(|| Error::InvalidInteger(key, text.into()))
        };
        self.get(key).map(parse).transpose()
    }

    pub(super) fn put(&mut self, key: Key, value: Value) -> Result<(), OutOfMemory> {
        if self.values.is_empty() {
            self.values.try_reserve_exact(Key::COUNT)?;
            self.values.resize_with(Key::COUNT, || None);
        }
        self.store(key, Some(value));
        Ok(())
    }

    pub(super) fn unset(&mut self, key: Key) {
        self.store(key, None);
    }

    pub(super) fn set(&mut self, key: Key, text: &[u8]) -> Result<(), OutOfMemory> {
        self.put(key, Value::new(text)?)
    }

    /// Sets the option unless it is set already.
    pub(super) fn fill(&mut self, key: Key, text: &[u8]) -> Result<(), OutOfMemory> {
        match self.value(key) {
            Some(_) => Ok(()),
            None => self.set(key, text),
        }
    }

    /// Stores a pair from a connection string, which may use the obsolete `requiressl`.
    pub(super) fn put_named(&mut self, keyword: &[u8], value: Value) -> Result<(), Error> {
        match (keyword, value.to_bytes()) {
            (b"requiressl", [b'1', ..]) => self.set(Key::SslMode, b"require")?,
            (b"requiressl", _) => self.set(Key::SslMode, b"prefer")?,
            (_, text) if self.put_foreign(keyword, text)? => {}
            _ => self.put(known(keyword)?, value)?,
        }
        Ok(())
    }

    /// Takes over every option that `stronger` sets.
    pub(super) fn override_with(&mut self, stronger: Self) {
        if self.values.is_empty() {
            *self = stronger;
            return;
        }
        self.has_ambiguous_uri |= stronger.has_ambiguous_uri;
        for (slot, value) in self.values.iter_mut().zip(stronger.values) {
            *slot = value.or(slot.take());
        }
    }

    fn value(&self, key: Key) -> Option<&Value> {
        self.values.get(key.index())?.as_ref()
    }

    fn store(&mut self, key: Key, value: Option<Value>) {
        if let Some(slot) = self.values.get_mut(key.index()) {
            *slot = value;
        }
    }
}

pub(super) fn known(keyword: &[u8]) -> Result<Key, Error> {
    allowed(Key::named(keyword).ok_or_else(|| Fault::UnknownOption.at(keyword))?)
}

pub(super) fn allowed(key: Key) -> Result<Key, Error> {
    match key {
        Key::Setting(setting) if setting.is_variable_only() => {
            Err(Error::VariableOnly(key, setting.variable().into()))
        }
        _ => Ok(key),
    }
}
