//! Gathers options from the application's arguments, and fills the gaps from everywhere else.

use std::ffi::CStr;

use super::options::known;
use super::{Error, Key, Options, keywords, service, uri};
use crate::sys::memory::OutOfMemory;
use crate::sys::{environment, user};

/// The arguments of `PQsetdbLogin`.
pub(crate) struct Login<'a> {
    pub(crate) host: Option<&'a CStr>,
    pub(crate) port: Option<&'a CStr>,
    pub(crate) options: Option<&'a CStr>,
    pub(crate) dbname: Option<&'a CStr>,
    pub(crate) user: Option<&'a CStr>,
    pub(crate) password: Option<&'a CStr>,
}

impl Options {
    /// Parses a keyword string or a URI, and adds no defaults.
    pub(crate) fn parse(text: &[u8]) -> Result<Self, Error> {
        let mut options = Self::default();
        match uri::in_text(text) {
            Some(uri) => uri::parse(uri, &mut options),
            None => keywords::parse(text, &mut options),
        }?;
        // Some drivers look up the host by themselves, after `PQconninfoParse`.
        options.refuse_secret_in_address()?;
        Ok(options)
    }

    /// The options of an empty connection string. An error in the service file is ignored.
    pub(crate) fn defaults() -> Result<Self, OutOfMemory> {
        let mut options = Self::default();
        if let Err(Error::OutOfMemory(error)) = service::apply(&mut options) {
            return Err(error);
        }
        // Programs check their users' options against this list, so it stays stock's.
        for key in Key::all().skip(Key::STOCK.len()) {
            options.unset(key);
        }
        options.fill_from_environment()?;
        Ok(options)
    }

    /// The options of `PQconnectdb`.
    pub(crate) fn from_string(text: &[u8]) -> Result<Self, Error> {
        Self::parse(text)?.completed()
    }

    /// The options of `PQconnectdbParams`. Later pairs override earlier ones. With `expand_dbname`,
    /// the first `dbname` may be a connection string, whose options then stand in its place.
    pub(crate) fn from_pairs<'a>(
        pairs: impl Iterator<Item = (&'a CStr, Option<&'a CStr>)> + Clone,
        expand_dbname: bool,
    ) -> Result<Self, Error> {
        let pairs = pairs.filter_map(|(keyword, value)| Some((keyword, value?.to_bytes())));
        let dbname = pairs.clone().find(|&(keyword, _)| keyword == c"dbname");
        let mut expansion = dbname
            .filter(|(_, value)| expand_dbname && is_connection_string(value))
            .map(|(_, value)| Self::parse(value))
            .transpose()?;

        let mut options = Self::default();
        for (keyword, value) in pairs.filter(|(_, value)| !value.is_empty()) {
            if options.put_foreign(keyword.to_bytes(), value)? {
                continue;
            }
            let key = known(keyword.to_bytes())?;
            match expansion.take_if(|_| key == Key::DbName) {
                Some(expansion) => options.override_with(expansion),
                None => options.set(key, value)?,
            }
        }
        options.completed()
    }

    /// The options of `PQsetdbLogin`, whose `dbname` may be a connection string.
    pub(crate) fn from_login(login: &Login) -> Result<Self, Error> {
        let (string, dbname) = match login.dbname {
            Some(text) if is_connection_string(text.to_bytes()) => (text, None),
            name => (c"", name),
        };
        let mut options = Self::from_string(string.to_bytes())?;
        for (key, argument) in [
            (Key::DbName, dbname),
            (Key::Host, login.host),
            (Key::Port, login.port),
            (Key::Options, login.options),
            (Key::User, login.user),
            (Key::Password, login.password),
        ] {
            if let Some(text) = argument.filter(|text| !text.is_empty()) {
                options.set(key, text.to_bytes())?;
            }
        }
        Ok(options)
    }

    fn completed(mut self) -> Result<Self, Error> {
        service::apply(&mut self).map_err(|error| self.explain(error))?;
        self.fill_from_environment()?;
        Ok(self)
    }

    /// Gives each unset option its variable's value or, failing that, its default.
    fn fill_from_environment(&mut self) -> Result<(), OutOfMemory> {
        for &key in Key::STOCK {
            if let (None, Some(name)) = (self.get(key), key.declaration().variable) {
                environment::read(name, |value| self.set(key, value)).transpose()?;
            }
        }
        self.fill_computed_defaults()?;
        for &key in Key::STOCK {
            if let Some(default) = key.default_value() {
                self.fill(key, default.to_bytes())?;
            }
        }
        Ok(())
    }

    fn fill_computed_defaults(&mut self) -> Result<(), OutOfMemory> {
        if environment::read(c"PGREQUIRESSL", |flag| flag.starts_with(b"1")) == Some(true) {
            self.fill(Key::SslMode, b"require")?;
        }
        if self.trusts_system_roots() {
            self.fill(Key::SslMode, b"verify-full")?;
        }
        // A failed lookup is not an error yet: `PQsetdbLogin` may still supply the user.
        if self.get(Key::User).is_none()
            && let Ok(name) = user::name(user::effective_id())
        {
            self.set(Key::User, name.to_bytes())?;
        }
        Ok(())
    }
}

fn is_connection_string(dbname: &[u8]) -> bool {
    uri::in_text(dbname).is_some() || dbname.contains(&b'=')
}
