//! How the log names a connection.

use super::{Config, Host, Key};
use crate::log::Line;

impl Config {
    /// Adds the fields that name a connection, unless a secret may have strayed into them.
    pub(crate) fn identify(&self, line: &mut Line, host: Option<&Host>) {
        let options = &self.options;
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
        if !self.has_secret_in_application_name() {
            let name = self.application_name().unwrap_or(c"");
            line.text("application_name", name.to_bytes());
        }
    }
}
