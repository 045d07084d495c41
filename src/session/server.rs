//! What the server has told us about itself, apart from results.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use super::ErrorLog;
use super::events::Sqlstate;
use super::fault::{BadCancelKey, Fault, KeyLength};
use super::notifications::Notifications;
use super::parameters::Parameters;
use super::reports::LastWords;
use super::shortcuts::Doubt;
use super::shortcuts::{Peer, Reuse};
use crate::conninfo::TargetSession;
use crate::protocol::Oid;
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::memory::{OutOfMemory, try_to_vec};
use crate::text::encoding::Encoding;
use crate::text::number::leading_int;
use crate::text::sql::Dialect;

static LAST_ENCODING: AtomicI32 = AtomicI32::new(0);
static LAST_STANDARD_STRINGS: AtomicBool = AtomicBool::new(false);

/// The encoding and `standard_conforming_strings` that any server last reported to this process,
/// for the escape functions that take no connection.
pub(crate) fn last_reported_dialect() -> (Encoding, bool) {
    let encoding = Encoding::from_id(LAST_ENCODING.load(Relaxed));
    (
        encoding.unwrap_or_default(),
        LAST_STANDARD_STRINGS.load(Relaxed),
    )
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Transaction {
    #[default]
    None,
    Open,
    Failed,
    Unknown,
}

#[derive(Debug, Default)]
pub(crate) struct Server {
    /// The minor version of protocol 3 that is in use.
    pub(crate) protocol_minor: u16,
    pub(crate) process_id: c_int,
    /// Empty until the server sends one.
    pub(crate) cancel_key: Vec<u8>,
    pub(crate) encoding: Encoding,
    pub(crate) has_standard_strings: bool,
    /// As `PQserverVersion` gives it.
    pub(crate) version: c_int,
    pub(crate) transaction: Transaction,
    pub(crate) notifications: Notifications,
    /// The code of the last error or notice.
    pub(crate) last_sqlstate: Option<Sqlstate>,
    /// The code of the last error since ReadyForQuery.
    pub(super) last_error: Option<Sqlstate>,
    /// A fatal error that the caller has not been given as a result.
    pub(crate) last_words: Option<Box<LastWords>>,
    /// Set until it is known that the session still meets its target.
    pub(crate) doubt: Option<Doubt>,
    pub(super) peer: Peer,
    /// The OIDs of the server's large-object functions, once they have been looked up.
    pub(crate) large_object_functions: Option<[Option<Oid>; 13]>,
    pub(super) parameters: Parameters,
    /// Only if the backend may be kept.
    pub(super) reuse: Option<Box<Reuse>>,
}

impl Server {
    pub(crate) fn parameter(&self, name: &CStr) -> Option<&CStr> {
        let (_, value) = self.parameters.iter().find(|(known, _)| *known == name)?;
        Some(value)
    }

    /// [`Self::last_sqlstate`], unless it is of class 00 or 01, which come from notices.
    pub(crate) fn error_sqlstate(&self) -> Option<Sqlstate> {
        self.last_sqlstate
            .filter(|code| !matches!(code, [b'0', b'0' | b'1', ..]))
    }

    /// False if the reported parameters show that the session is not of the `target` kind.
    pub(crate) fn may_meet(&self, target: TargetSession) -> bool {
        let is_on = |name| self.parameter(name).map(|value| value == c"on");
        let reported = is_on(c"in_hot_standby").zip(is_on(c"default_transaction_read_only"));
        reported.is_none_or(|(is_standby, is_read_only)| target.accepts(is_standby, is_read_only))
    }

    /// A parameter that changes counts as reported last.
    pub(super) fn was_reported_before(&self, name: &CStr, other: &CStr) -> bool {
        let mut names = self.parameters.iter().map(|(known, _)| known);
        names.any(|known| known == name) && names.any(|known| known == other)
    }

    pub(crate) fn dialect(&self) -> Dialect {
        Dialect {
            encoding: self.encoding,
            standard_conforming_strings: self.has_standard_strings,
        }
    }

    pub(super) fn read_parameter(&mut self, message: &mut Reader<'_>) -> Result<(), Fault> {
        Ok(self.set_parameter(message.c_str()?, message.c_str()?)?)
    }

    pub(super) fn set_parameter(&mut self, name: &CStr, value: &CStr) -> Result<(), OutOfMemory> {
        self.parameters.set(name, value)?;
        let value = value.to_bytes();
        match name.to_bytes() {
            b"client_encoding" => {
                self.encoding = Encoding::from_name(value).unwrap_or_default();
                LAST_ENCODING.store(self.encoding.id(), Relaxed);
            }
            b"standard_conforming_strings" => {
                self.has_standard_strings = value == b"on";
                LAST_STANDARD_STRINGS.store(self.has_standard_strings, Relaxed);
            }
            b"default_transaction_read_only" | b"in_hot_standby" => {
                self.doubt = self.doubt.max(Some(Doubt::ParameterChanged));
            }
            b"server_version" => self.version = version_number(value),
            _ => {}
        }
        Ok(())
    }

    /// Comes after `parameters` has been replaced.
    pub(super) fn follow_parameters(&mut self) {
        let name = self.parameter(c"client_encoding").map(CStr::to_bytes);
        self.encoding = name.and_then(Encoding::from_name).unwrap_or_default();
        self.has_standard_strings = self.parameter(c"standard_conforming_strings") == Some(c"on");
    }

    /// Makes this server's the [`last_reported_dialect`], as a login would.
    pub(crate) fn publish_dialect(&self) {
        LAST_ENCODING.store(self.encoding.id(), Relaxed);
        LAST_STANDARD_STRINGS.store(self.has_standard_strings, Relaxed);
    }

    pub(super) fn read_cancel_key(
        &mut self,
        message: &mut Reader<'_>,
        errors: &mut ErrorLog,
    ) -> Result<(), Fault> {
        self.cancel_key.clear();
        self.process_id = message.i32()?;
        let key = message.take_remaining();
        let problem = match (key.len(), self.protocol_minor) {
            (4, _) | (5..=256, 1..) => {
                self.cancel_key = try_to_vec(key)?;
                return Ok(());
            }
            (_, 0) => KeyLength::NotFour,
            (..4, _) => KeyLength::TooShort,
            _ => KeyLength::TooLong,
        };
        Err(Fault::Logged(errors.push(BadCancelKey(key.len(), problem))))
    }

    pub(super) fn read_transaction(&mut self, message: &mut Reader<'_>) -> Result<(), Malformed> {
        self.last_error = None;
        self.transaction = match message.u8()? {
            b'I' => Transaction::None,
            b'T' => Transaction::Open,
            b'E' => Transaction::Failed,
            _ => Transaction::Unknown,
        };
        Ok(())
    }
}

/// Versions had three parts before 10, and have two since.
fn version_number(text: &[u8]) -> c_int {
    let first = leading_int(text);
    let second = first.and_then(next_part);
    let third = second.and_then(next_part);
    let (major, minor, patch) =
        match [first, second, third].map(|part| part.map(|(number, _)| number)) {
            [Some(major @ 10..), Some(patch), None] => (major, 0, patch),
            parts => parts.map(Option::unwrap_or_default).into(),
        };
    let join = |high: c_int, low| high.wrapping_mul(100).wrapping_add(low);
    join(join(major, minor), patch)
}

fn next_part((_, rest): (i32, &[u8])) -> Option<(i32, &[u8])> {
    leading_int(rest.strip_prefix(b".")?)
}

#[cfg(test)]
mod tests {
    use super::version_number;

    #[test]
    fn versions_of_every_era_are_numbered() {
        for (text, number) in [
            ("18.6 (Debian 18.6-1)", 18_00_06),
            ("19beta1", 19_00_00),
            ("9.6.24", 9_06_24),
            ("9.6devel", 9_06_00),
            ("1.21.0/bouncer", 1_21_00),
            ("unknown", 0),
        ] {
            assert_eq!(version_number(text.as_bytes()), number, "{text}");
        }
    }
}
