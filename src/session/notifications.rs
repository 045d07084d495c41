//! The notifications that the application has yet to take, oldest first.

use std::ffi::{CStr, c_int};

use super::fault::Fault;
use crate::protocol::reader::{Malformed, Reader};
use crate::sys::fifo::Fifo;

/// An empty queue keeps a buffer only up to this size.
const IDLE_CAPACITY: usize = 4096;

pub(crate) struct Notification<'a> {
    pub(crate) process_id: c_int,
    pub(crate) channel: &'a CStr,
    pub(crate) payload: &'a CStr,
}

impl<'a> Notification<'a> {
    /// Also returns the bytes that it was read from.
    fn parse(message: &mut Reader<'a>) -> Result<(Self, &'a [u8]), Malformed> {
        let mut start = message.clone();
        let notification = Self {
            process_id: message.i32()?,
            channel: message.c_str()?,
            payload: message.c_str()?,
        };
        Ok((
            notification,
            start.bytes(start.remaining().len() - message.remaining().len())?,
        ))
    }
}

/// Holds the bodies of the NotificationResponse messages, back to back.
#[derive(Debug, Default)]
pub(crate) struct Notifications(Fifo<u8>);

impl Notifications {
    pub(super) fn push(&mut self, message: &mut Reader<'_>) -> Result<(), Fault> {
        let (_, bytes) = Notification::parse(message)?;
        Ok(self.0.push(bytes)?)
    }

    /// Removes the oldest notification, if there is one and `convert` succeeds with it.
    pub(crate) fn pop_with<T>(
        &mut self,
        convert: impl FnOnce(Notification<'_>) -> Option<T>,
    ) -> Option<T> {
        let (oldest, bytes) = Notification::parse(&mut Reader::new(self.0.as_slice())).ok()?;
        let converted = convert(oldest)?;
        self.0.advance(bytes.len());
        self.0.shrink_if_larger(IDLE_CAPACITY);
        Some(converted)
    }
}
