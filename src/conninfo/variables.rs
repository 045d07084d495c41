//! Our own environment variables. An empty one counts as unset, and a bad one is an error.

use std::ffi::CStr;
use std::ops::RangeInclusive;

use super::Error;
use super::syntax::integer;
use crate::sys::environment;

pub(super) fn byte_count(
    variable: &CStr,
    range: RangeInclusive<usize>,
) -> Result<Option<usize>, Error> {
    read(variable, |text| match integer(text) {
        Some(count) if range.contains(&count) => Ok(count),
        _ => Err(Error::InvalidByteCount {
            variable: variable.into(),
            value: text.into(),
            range,
        }),
    })
}

pub(super) fn switch(variable: &CStr) -> Result<Option<bool>, Error> {
    read(variable, |text| match text {
        b"0" => Ok(false),
        b"1" => Ok(true),
        _ => Err(Error::InvalidSwitch(variable.into(), text.into())),
    })
}

fn read<T>(
    variable: &CStr,
    parse: impl FnOnce(&[u8]) -> Result<T, Error>,
) -> Result<Option<T>, Error> {
    let parsed = environment::read(variable, |text| (!text.is_empty()).then(|| parse(text)));
    parsed.flatten().transpose()
}
