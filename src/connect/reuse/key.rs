//! The pool's key: everything that reaches the server, or decides whether either side trusts the
//! other.

use std::ffi::CStr;
use std::fmt::{self, Write};

use sha2::{Digest, Sha256};

use crate::conninfo::{ChangedPasswords, Config, Key, PasswordSource, SslMode};
use crate::link::{PoolKey, Reason};
use crate::sys::{path, user};
use crate::transport::tls;

pub(super) fn of(config: &Config, passwords: &ChangedPasswords) -> Result<PoolKey, Reason> {
    let mut key = Hasher(Sha256::new());
    for option in Key::all() {
        key.add(config.options.get(option).map(CStr::to_bytes));
    }
    key.add(Some(&config.variables()));
    for host in &config.hosts {
        key.add(passwords.latest(host).map(|it| it.value.to_bytes()));
        match &host.password_source {
            Some(PasswordSource::File(file)) => key.add_file(file),
            Some(PasswordSource::Command(command)) => key.add(Some(command.to_bytes())),
            None => key.add(None),
        }
    }
    // Peer authentication goes by the user's id.
    _ = write!(key, "{:?} {}", config.settings, user::effective_id());
    if config.ssl_mode != SslMode::Disable {
        if tls::has_key_in_token(&config.options) {
            return Err(Reason::Credentials);
        }
        tls::visit_files(&config.options, |file| key.add_file(file))?;
    }
    Ok(key.0.finalize().into())
}

struct Hasher(Sha256);

impl Hasher {
    fn add(&mut self, part: Option<&[u8]>) {
        self.0
            .update(part.map_or(usize::MAX, <[u8]>::len).to_ne_bytes());
        self.0.update(part.unwrap_or_default());
    }

    fn add_file(&mut self, file: &CStr) {
        self.add(Some(file.to_bytes()));
        _ = write!(self, "{:?}", path::version(file));
    }
}

impl Write for Hasher {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.update(text);
        Ok(())
    }
}
