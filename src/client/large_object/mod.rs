//! Large objects: each operation is a fast-path call to a server function.

mod files;
mod functions;

use std::ffi::c_int;
use std::fmt::Display;

use bytes::BufMut;

pub use files::{export, import};

use self::functions::Function;
use super::Handle;
use super::query::call_function;
use crate::protocol::Oid;
use crate::protocol::frontend::FunctionCall;
use crate::result::Status;
use crate::session::{Logged, Misuse, Refusal};
use crate::sys::errno::Errno;
use crate::text::message::Text;

#[derive(Debug, thiserror::Error)]
enum LargeObjectError {
    #[error("query to initialize large object functions did not return data")]
    Lookup,
    #[error("cannot determine OID of function {0}")]
    MissingFunction(&'static str),
    #[error("argument of {0} exceeds integer range")]
    TooLong(&'static str),
    #[error("could not open file \"{0}\": {1}")]
    Open(Text, Errno),
    #[error("could not read from file \"{0}\": {1}")]
    Read(Text, Errno),
    #[error("could not write to file \"{0}\": {1}")]
    Write(Text, Errno),
}

/// The large objects of one connection.
#[derive(Clone, Copy)]
pub struct LargeObjects<H>(pub H);

impl<H: Handle> LargeObjects<H> {
    /// Makes an object whose id the server chooses.
    pub fn create_any(self, mode: c_int) -> Result<Oid, Logged> {
        self.call(Function::CreateAny, [&mode.to_be_bytes()])
            .map(Oid::from_be_bytes)
    }

    pub fn create(self, id: Oid) -> Result<Oid, Logged> {
        self.call(Function::Create, [&id.to_be_bytes()])
            .map(Oid::from_be_bytes)
    }

    pub fn unlink(self, id: Oid) -> Result<i32, Logged> {
        self.call(Function::Unlink, [&id.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub fn open(self, id: Oid, mode: c_int) -> Result<i32, Logged> {
        self.call(Function::Open, [&id.to_be_bytes(), &mode.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub fn close(self, fd: i32) -> Result<i32, Logged> {
        self.call(Function::Close, [&fd.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub fn seek(self, fd: i32, offset: i32, whence: c_int) -> Result<i32, Logged> {
        let [fd, offset, whence] = [fd, offset, whence].map(i32::to_be_bytes);
        self.call(Function::Seek, [&fd, &offset, &whence])
            .map(i32::from_be_bytes)
    }

    pub fn seek64(self, fd: i32, offset: i64, whence: c_int) -> Result<i64, Logged> {
        let [fd, whence] = [fd, whence].map(i32::to_be_bytes);
        self.call(Function::Seek64, [&fd, &offset.to_be_bytes(), &whence])
            .map(i64::from_be_bytes)
    }

    pub fn tell(self, fd: i32) -> Result<i32, Logged> {
        self.call(Function::Tell, [&fd.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub fn tell64(self, fd: i32) -> Result<i64, Logged> {
        self.call(Function::Tell64, [&fd.to_be_bytes()])
            .map(i64::from_be_bytes)
    }

    pub fn truncate(self, fd: i32, len: usize) -> Result<i32, Logged> {
        let len = self.checked_length("lo_truncate", len)?;
        self.call(Function::Truncate, [&fd.to_be_bytes(), &len.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub fn truncate64(self, fd: i32, len: i64) -> Result<i32, Logged> {
        self.call(
            Function::Truncate64,
            [&fd.to_be_bytes(), &len.to_be_bytes()],
        )
        .map(i32::from_be_bytes)
    }

    /// Reads up to `len` bytes into `room`, and says how many. A longer reply ends the connection.
    pub fn read(self, fd: i32, len: i32, mut room: impl BufMut) -> Result<usize, Logged> {
        let mut count = 0;
        self.call_with(
            Function::Read,
            [&fd.to_be_bytes(), &len.to_be_bytes()],
            |bytes| {
                count += bytes.len();
                let fits = count <= len as usize && bytes.len() <= room.remaining_mut();
                fits.then(|| room.put_slice(bytes)).ok_or(Refusal::TooLong)
            },
        )?;
        Ok(count)
    }

    pub fn write(self, fd: i32, bytes: &[u8]) -> Result<i32, Logged> {
        self.call(Function::Write, [&fd.to_be_bytes(), bytes])
            .map(i32::from_be_bytes)
    }

    /// The protocol's lengths have 32 bits.
    pub fn checked_length(self, caller: &'static str, len: usize) -> Result<i32, Logged> {
        i32::try_from(len).map_err(|_| self.fail_afresh(LargeObjectError::TooLong(caller)))
    }

    pub fn refuse_null(self) -> Logged {
        self.fail_afresh(Misuse::NullData)
    }

    fn fail_afresh(self, error: impl Display) -> Logged {
        self.0.link(|link| {
            link.clear_errors();
            link.fail(error)
        })
    }

    /// Calls a function that returns an integer of `WIDTH` bytes.
    fn call<const N: usize, const WIDTH: usize>(
        self,
        function: Function,
        arguments: [&[u8]; N],
    ) -> Result<[u8; WIDTH], Logged> {
        let mut integer = [0; WIDTH];
        self.call_with(function, arguments, |bytes| {
            integer = bytes.try_into().map_err(|_| {
                if bytes.len() > WIDTH {
                    Refusal::TooLong
                } else {
                    Refusal::NotAnInteger
                }
            })?;
            Ok(())
        })?;
        Ok(integer)
    }

    fn call_with<const N: usize>(
        self,
        function: Function,
        arguments: [&[u8]; N],
        mut accept: impl FnMut(&[u8]) -> Result<(), Refusal>,
    ) -> Result<(), Logged> {
        self.0.link(|link| link.clear_errors());
        let call = FunctionCall {
            function: function.id(self.0)?,
            arguments: &arguments.map(Some),
        };
        let result = call_function(self.0, Ok(call), |value| {
            accept(value.ok_or(Refusal::NotAnInteger)?)
        });
        result
            .filter(|result| result.status == Status::COMMAND_OK)
            .map(drop)
            .ok_or(Logged)
    }
}
