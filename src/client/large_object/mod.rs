//! Large objects: each operation is a fast-path call to a server function.

mod files;
mod functions;

use std::ffi::c_int;
use std::fmt::Display;

use bytes::BufMut;

pub(crate) use files::{export, import};

use self::functions::Function;
use super::Handle;
use super::query::call_function;
use crate::protocol::Oid;
use crate::protocol::frontend::FunctionCall;
use crate::result::Status;
use crate::session::{Logged, Misuse, ValueRejected};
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
    #[error("the server did not write all of the data to the large object")]
    ShortWrite,
    #[error("could not open file \"{0}\": {1}")]
    Open(Text, Errno),
    #[error("could not read from file \"{0}\": {1}")]
    Read(Text, Errno),
    #[error("could not write to file \"{0}\": {1}")]
    Write(Text, Errno),
}

/// The large objects of one connection.
pub(crate) struct LargeObjects<'a, H>(pub &'a mut H);

impl<H: Handle> LargeObjects<'_, H> {
    /// Makes an object whose id the server chooses.
    pub(crate) fn create_any(&mut self, mode: c_int) -> Result<Oid, Logged> {
        self.call(Function::CreateAny, [&mode.to_be_bytes()])
            .map(Oid::from_be_bytes)
    }

    pub(crate) fn create(&mut self, id: Oid) -> Result<Oid, Logged> {
        self.call(Function::Create, [&id.to_be_bytes()])
            .map(Oid::from_be_bytes)
    }

    pub(crate) fn unlink(&mut self, id: Oid) -> Result<i32, Logged> {
        self.call(Function::Unlink, [&id.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn open(&mut self, id: Oid, mode: c_int) -> Result<i32, Logged> {
        self.call(Function::Open, [&id.to_be_bytes(), &mode.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn close(&mut self, fd: i32) -> Result<i32, Logged> {
        self.call(Function::Close, [&fd.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn seek(&mut self, fd: i32, offset: i32, whence: c_int) -> Result<i32, Logged> {
        let [fd, offset, whence] = [fd, offset, whence].map(i32::to_be_bytes);
        self.call(Function::Seek, [&fd, &offset, &whence])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn seek64(&mut self, fd: i32, offset: i64, whence: c_int) -> Result<i64, Logged> {
        let [fd, whence] = [fd, whence].map(i32::to_be_bytes);
        self.call(Function::Seek64, [&fd, &offset.to_be_bytes(), &whence])
            .map(i64::from_be_bytes)
    }

    pub(crate) fn tell(&mut self, fd: i32) -> Result<i32, Logged> {
        self.call(Function::Tell, [&fd.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn tell64(&mut self, fd: i32) -> Result<i64, Logged> {
        self.call(Function::Tell64, [&fd.to_be_bytes()])
            .map(i64::from_be_bytes)
    }

    pub(crate) fn truncate(&mut self, fd: i32, len: usize) -> Result<i32, Logged> {
        let len = self.checked_length("lo_truncate", len)?;
        self.call(Function::Truncate, [&fd.to_be_bytes(), &len.to_be_bytes()])
            .map(i32::from_be_bytes)
    }

    pub(crate) fn truncate64(&mut self, fd: i32, len: i64) -> Result<i32, Logged> {
        self.call(
            Function::Truncate64,
            [&fd.to_be_bytes(), &len.to_be_bytes()],
        )
        .map(i32::from_be_bytes)
    }

    /// Reads up to `len` bytes into `buffer`, and says how many. More would end the connection.
    pub(crate) fn read(
        &mut self,
        fd: i32,
        len: i32,
        mut buffer: impl BufMut,
    ) -> Result<usize, Logged> {
        let mut count = 0;
        self.call_with(
            Function::Read,
            [&fd.to_be_bytes(), &len.to_be_bytes()],
            |bytes| {
                count += bytes.len();
                let fits = count <= len as usize && bytes.len() <= buffer.remaining_mut();
                fits.then(|| buffer.put_slice(bytes))
                    .ok_or(ValueRejected::TooLong)
            },
        )?;
        Ok(count)
    }

    pub(crate) fn write(&mut self, fd: i32, bytes: &[u8]) -> Result<i32, Logged> {
        self.call(Function::Write, [&fd.to_be_bytes(), bytes])
            .map(i32::from_be_bytes)
    }

    /// Fails, naming `caller`, unless `len` fits the protocol's 32 bits.
    pub(crate) fn checked_length(
        &mut self,
        caller: &'static str,
        len: usize,
    ) -> Result<i32, Logged> {
        i32::try_from(len).map_err(|_| self.clear_and_fail(LargeObjectError::TooLong(caller)))
    }

    pub(crate) fn fail_for_null(&mut self) -> Logged {
        self.clear_and_fail(Misuse::NullData)
    }

    /// Makes `error` the only one in the log.
    fn clear_and_fail(&mut self, error: impl Display) -> Logged {
        let link = self.0.link();
        link.clear_errors();
        link.fail(error)
    }

    /// Calls a function that returns an integer of `WIDTH` bytes.
    fn call<const N: usize, const WIDTH: usize>(
        &mut self,
        function: Function,
        arguments: [&[u8]; N],
    ) -> Result<[u8; WIDTH], Logged> {
        let mut integer = [0; WIDTH];
        self.call_with(function, arguments, |bytes| {
            integer = bytes.try_into().map_err(|_| {
                if bytes.len() > WIDTH {
                    ValueRejected::TooLong
                } else {
                    ValueRejected::NotAnInteger
                }
            })?;
            Ok(())
        })?;
        Ok(integer)
    }

    fn call_with<const N: usize>(
        &mut self,
        function: Function,
        arguments: [&[u8]; N],
        mut accept: impl FnMut(&[u8]) -> Result<(), ValueRejected>,
    ) -> Result<(), Logged> {
        self.0.link().clear_errors();
        let call = FunctionCall {
            function: function.id(self.0)?,
            arguments: &arguments.map(Some),
        };
        let result = call_function(self.0, Ok(call), |value| {
            accept(value.ok_or(ValueRejected::NotAnInteger)?)
        });
        result
            .filter(|result| result.status == Status::COMMAND_OK)
            .map(drop)
            .ok_or_else(|| self.0.link().earlier_failure())
    }
}
