//! `PGOAUTHDEBUG`: aids for testing a flow, of which some turn protections off.

use std::fmt::Display;

use crate::sys::{environment, stdio};
use crate::text::message::{Text, try_format};

const ALL_ITEMS: &[u8] = b"http,trace,dos-endpoint,call-count,plugin-errors";

#[derive(Clone, Copy, Default)]
pub(super) struct DebugOptions {
    /// `http`, which is unsafe.
    pub(super) allows_plain_http: bool,
    /// `trace`, which is unsafe because the traffic holds secrets.
    pub(super) traces: bool,
    /// `dos-endpoint`, which is unsafe.
    pub(super) allows_zero_interval: bool,
    /// `call-count`.
    pub(super) counts_polls: bool,
    /// `plugin-errors`.
    pub(super) shows_load_errors: bool,
}

impl DebugOptions {
    /// Each call warns again about the items that it ignores.
    pub(super) fn from_environment() -> Self {
        environment::read(c"PGOAUTHDEBUG", Self::parse).unwrap_or_default()
    }

    fn parse(value: &[u8]) -> Self {
        let (list, allows_unsafe) = match value.strip_prefix(b"UNSAFE") {
            Some([]) => (ALL_ITEMS, true),
            Some([b':', list @ ..]) => (list, true),
            _ => (value, false),
        };
        let mut options = Self::default();
        for item in list.split(|&byte| byte == b',') {
            match item {
                b"" => {}
                b"call-count" => options.counts_polls = true,
                b"plugin-errors" => options.shows_load_errors = true,
                b"http" | b"trace" | b"dos-endpoint" if !allows_unsafe => print(format_args!(
                    "WARNING: PGOAUTHDEBUG option \"{}\" is unsafe (ignored)",
                    Text::from(item)
                )),
                b"http" => options.allows_plain_http = true,
                b"trace" => options.traces = true,
                b"dos-endpoint" => options.allows_zero_interval = true,
                _ => print(format_args!(
                    "WARNING: unrecognized PGOAUTHDEBUG option \"{}\" (ignored)",
                    Text::from(item)
                )),
            }
        }
        options
    }
}

/// Writes a line to stderr. Without memory the line is dropped, since the login does not need it.
pub(super) fn print(line: impl Display) {
    if let Ok(line) = try_format(format_args!("{line}\n")) {
        stdio::warn(&line);
    }
}
