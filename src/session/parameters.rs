//! The settings that the server reports, in the order in which it last did.

use std::ffi::{CStr, CString};

use crate::sys::memory::{OutOfMemory, TryGrow, try_c_string};

#[derive(Debug, Default)]
pub(super) struct Parameters(Vec<(CString, CString)>);

impl Parameters {
    pub(super) fn iter(&self) -> impl Iterator<Item = (&CStr, &CStr)> {
        self.0.iter().map(|(name, value)| (&**name, &**value))
    }

    pub(super) fn set(&mut self, name: &CStr, value: &CStr) -> Result<(), OutOfMemory> {
        let entry = copy(name, value)?;
        self.0.retain(|(known, _)| **known != *name);
        self.0.try_push(entry)
    }

    pub(super) fn try_clone(&self) -> Result<Self, OutOfMemory> {
        let mut entries = Vec::new();
        entries.try_reserve_exact(self.0.len())?;
        for (name, value) in self.iter() {
            entries.push(copy(name, value)?);
        }
        Ok(Self(entries))
    }
}

fn copy(name: &CStr, value: &CStr) -> Result<(CString, CString), OutOfMemory> {
    Ok((
        try_c_string(name.to_bytes())?,
        try_c_string(value.to_bytes())?,
    ))
}
