//! Which connection a line is about, and where it goes.

use std::ffi::{CStr, CString};

use super::Line;
use super::digest::Fingerprint;
use crate::sys::memory::{OutOfMemory, try_c_string};

pub(super) struct Source {
    /// The same for connections whose lines have one destination and one identity.
    pub(super) id: Fingerprint,
    destination: CString,
    /// The fields that name the connection, as JSON.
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
