//! Which connection a line is about, and where it goes.

use std::ffi::{CStr, CString};

use super::Line;
use super::digest::Fingerprint;
use crate::conninfo::{Config, Host, Key};
use crate::sys::memory::{OutOfMemory, try_c_string};

/// Adds the fields that name a connection, unless a secret may have strayed into them.
pub(crate) fn identify(line: &mut Line, config: &Config, host: Option<&Host>) {
    let options = &config.options;
    if options.has_secret_in_destination() {
        return;
    }
    if let Some(host) = host {
        line.text("host", host.name().to_bytes());
        if let Ok(port) = host.port() {
            line.number("port", port);
        }
    }
    line.text("database", options.bytes(Key::DbName))
        .text("user", options.bytes(Key::User));
    // The server's own value is not used: a `SET application_name` would get its literal logged.
    if !config.has_secret_in_application_name() {
        let name = config.application_name().unwrap_or(c"");
        line.text("application_name", name.to_bytes());
    }
}

pub(super) struct Source {
    /// The same for connections whose lines have one destination and one identity.
    pub(super) id: Fingerprint,
    destination: CString,
    /// The fields of [`identify`], as JSON.
    identity: Vec<u8>,
}

impl Source {
    pub(super) fn new(
        destination: &CStr,
        identify: &dyn Fn(&mut Line),
    ) -> Result<Self, OutOfMemory> {
        let identity = Line::render(identify)?;
        let mut id = Fingerprint::EMPTY;
        id.add(destination.to_bytes_with_nul().iter().copied());
        id.add(identity.iter().copied());
        Ok(Self {
            id,
            destination: try_c_string(destination.to_bytes())?,
            identity,
        })
    }

    pub(super) fn write(&self, event: &str, backend_pid: i32, add_fields: impl FnOnce(&mut Line)) {
        super::write(&self.destination, event, backend_pid, |line| {
            add_fields(line.rendered(&self.identity));
        });
    }
}
