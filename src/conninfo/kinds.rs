//! The kinds of value that our settings take.

use std::ffi::CString;
use std::ops::RangeInclusive;
use std::time::Duration;

use super::syntax::{integer, trim};
use super::units::{BYTES, MICROSECONDS};
use crate::sys::memory::{OutOfMemory, try_c_string};
use crate::text::message::Text;

pub(super) trait Kind {
    type Value;

    /// Returns `None` if `text` is not a value of this kind.
    fn parse(&self, text: &[u8]) -> Result<Option<Self::Value>, OutOfMemory>;

    /// What is valid, to follow the word "use" in an error message.
    fn advice(&self) -> Text;

    /// Gives text that parses to `value`.
    fn show(&self, value: &Self::Value) -> Text;

    /// Whether `text` is valid, but surely not meant in the unit of a bare number.
    fn lacks_unit(&self, _text: &[u8]) -> bool {
        false
    }

    /// Whether the setting has no keyword, and is ignored in a set-user-ID program.
    fn is_variable_only(&self) -> bool {
        false
    }
}

/// A `bool`.
pub(super) struct Switch;

impl Kind for Switch {
    type Value = bool;

    fn parse(&self, text: &[u8]) -> Result<Option<bool>, OutOfMemory> {
        let is_on = is_one_of(text, &["1", "on", "true", "yes"]);
        Ok((is_on || is_one_of(text, &["0", "off", "false", "no"])).then_some(is_on))
    }

    fn show(&self, &is_on: &bool) -> Text {
        if is_on { "on" } else { "off" }.into()
    }

    fn advice(&self) -> Text {
        "0 or 1".into()
    }
}

/// A [`Switch`] for a whole program, which therefore has no keyword.
pub(super) struct ProgramSwitch;

impl Kind for ProgramSwitch {
    type Value = bool;

    fn parse(&self, text: &[u8]) -> Result<Option<bool>, OutOfMemory> {
        Switch.parse(text)
    }

    fn show(&self, is_on: &bool) -> Text {
        Switch.show(is_on)
    }

    fn advice(&self) -> Text {
        Switch.advice()
    }

    fn is_variable_only(&self) -> bool {
        true
    }
}

/// A `usize` with no unit. `off` is 0.
pub(super) struct Count(pub(super) RangeInclusive<usize>);

impl Kind for Count {
    type Value = usize;

    fn parse(&self, text: &[u8]) -> Result<Option<usize>, OutOfMemory> {
        let count = integer(text).or(is_one_of(text, &["off"]).then_some(0));
        Ok(count.filter(|count| self.0.contains(count)))
    }

    fn show(&self, count: &usize) -> Text {
        Text::of(count)
    }

    fn advice(&self) -> Text {
        let (least, most) = (self.0.start(), self.0.end());
        Text::of(format_args!("a whole number from {least} to {most}"))
    }
}

/// A `usize` of bytes.
pub(super) struct Size(pub(super) RangeInclusive<usize>);

impl Kind for Size {
    type Value = usize;

    fn parse(&self, text: &[u8]) -> Result<Option<usize>, OutOfMemory> {
        let size = BYTES.parse(text).and_then(|size| size.try_into().ok());
        Ok(size.filter(|size| self.0.contains(size)))
    }

    fn show(&self, &size: &usize) -> Text {
        Text::of(BYTES.show(size as u128))
    }

    fn advice(&self) -> Text {
        let (least, most) = (self.0.start(), self.0.end());
        Text::of(format_args!(
            "a number of bytes from {least} to {most}; {BYTES}"
        ))
    }
}

/// A `Duration`. A bare number is milliseconds.
pub(super) struct Time(pub(super) RangeInclusive<Duration>);

/// PostgreSQL's own timeouts end just above this. No clock overflows by adding it.
pub(super) const LONGEST_TIME: Duration = Duration::from_secs(24 * 24 * 60 * 60);

impl Kind for Time {
    type Value = Duration;

    fn parse(&self, text: &[u8]) -> Result<Option<Duration>, OutOfMemory> {
        let time = MICROSECONDS.parse(text).map(Duration::from_micros);
        Ok(time.filter(|time| self.0.contains(time)))
    }

    fn show(&self, time: &Duration) -> Text {
        Text::of(MICROSECONDS.show(time.as_micros()))
    }

    /// A limit that can be long is never meant to be under 100 ms. A threshold, from zero, may be.
    fn lacks_unit(&self, text: &[u8]) -> bool {
        let is_long_limit = !self.0.start().is_zero() && self.0.end().as_secs() > 0;
        let is_small = |number: f64| 0.0 < number && number < 100.0;
        is_long_limit && integer(text).is_some_and(is_small)
    }

    fn advice(&self) -> Text {
        let show = |time: &Duration| MICROSECONDS.show(time.as_micros());
        let (least, most) = (show(self.0.start()), show(self.0.end()));
        Text::of(format_args!(
            "a time from {least} to {most}; {MICROSECONDS}"
        ))
    }
}

/// An `Option<Duration>`, which `0` turns off as it does PostgreSQL's timeouts. So does `off`.
pub(super) struct Timeout(pub(super) RangeInclusive<Duration>);

impl Kind for Timeout {
    type Value = Option<Duration>;

    fn parse(&self, text: &[u8]) -> Result<Option<Self::Value>, OutOfMemory> {
        match MICROSECONDS.parse(text) {
            Some(0) => Ok(Some(None)),
            _ => OrOff(Time(self.0.clone())).parse(text),
        }
    }

    fn show(&self, time: &Self::Value) -> Text {
        OrOff(Time(self.0.clone())).show(time)
    }

    fn lacks_unit(&self, text: &[u8]) -> bool {
        Time(self.0.clone()).lacks_unit(text)
    }

    fn advice(&self) -> Text {
        OrOff(Time(self.0.clone())).advice()
    }
}

/// An `Option` of another kind, which is `None` for `off`.
pub(super) struct OrOff<K>(pub(super) K);

impl<K: Kind> Kind for OrOff<K> {
    type Value = Option<K::Value>;

    fn parse(&self, text: &[u8]) -> Result<Option<Self::Value>, OutOfMemory> {
        if is_one_of(text, &["off"]) {
            return Ok(Some(None));
        }
        Ok(self.0.parse(text)?.map(Some))
    }

    fn show(&self, value: &Self::Value) -> Text {
        value
            .as_ref()
            .map_or("off".into(), |value| self.0.show(value))
    }

    fn lacks_unit(&self, text: &[u8]) -> bool {
        self.0.lacks_unit(text)
    }

    fn advice(&self) -> Text {
        Text::of(format_args!("\"off\" or {}", self.0.advice()))
    }
}

/// An `Option<CString>` that names a file to write. It is a variable only, because dblink and
/// others pass on connection strings from users who must not choose a file.
pub(super) struct OutputPath;

impl Kind for OutputPath {
    type Value = Option<CString>;

    fn parse(&self, text: &[u8]) -> Result<Option<Self::Value>, OutOfMemory> {
        // A switch's word, or a stray blank, would otherwise become the name of a file.
        Ok(match (Switch.parse(text)?, trim(text)) {
            (Some(false), _) | (_, b"") => Some(None),
            (Some(true), _) => None,
            (None, _) if is_one_of(text, &["stdout"]) => Some(Some(try_c_string(b"/dev/stdout")?)),
            (None, _) if is_one_of(text, &["stderr"]) => Some(Some(try_c_string(b"stderr")?)),
            (None, path) => Some(Some(try_c_string(path)?)),
        })
    }

    fn show(&self, text: &Self::Value) -> Text {
        text.as_deref().unwrap_or(c"off").into()
    }

    fn advice(&self) -> Text {
        "\"stderr\", \"stdout\", a path or \"off\"".into()
    }

    fn is_variable_only(&self) -> bool {
        true
    }
}

/// An `Option<CString>` that says where to get a password. It is a variable only, because whoever
/// supplies a connection string must not run a command, or send a file to a server of their own.
pub(super) struct Credential;

impl Kind for Credential {
    type Value = Option<CString>;

    fn parse(&self, text: &[u8]) -> Result<Option<Self::Value>, OutOfMemory> {
        let is_off = trim(text).is_empty() || is_one_of(text, &["off"]);
        let source = (!is_off).then(|| try_c_string(trim(text)));
        source.transpose().map(Some)
    }

    fn show(&self, text: &Self::Value) -> Text {
        text.as_deref().unwrap_or(c"off").into()
    }

    fn advice(&self) -> Text {
        "any text or \"off\"".into()
    }

    fn is_variable_only(&self) -> bool {
        true
    }
}

fn is_one_of(text: &[u8], words: &[&str]) -> bool {
    words
        .iter()
        .any(|word| trim(text).eq_ignore_ascii_case(word.as_bytes()))
}
