//! Turns the arguments that the synchronous and asynchronous query calls share into a command.

use std::ffi::{CStr, c_char, c_int};

use smallvec::SmallVec;

use super::boundary::{Oid, c_array, c_str};

use crate::protocol::frontend::{Close, Describe, Parse, Query, Run, Target};
use crate::session::Misuse;

pub type Converted<Command> = Result<Command, Misuse>;

/// Most calls have few parameters, and then need no allocation.
pub type Values<'a> = SmallVec<[Option<&'a [u8]>; 16]>;

/// # Safety
/// The contract.
pub unsafe fn simple<'a>(query: *const c_char) -> Converted<Query<'a>> {
    // SAFETY: the caller's promise.
    let query = unsafe { c_str(query) }.ok_or(Misuse::NullCommand)?;
    Ok(Query(query))
}

/// # Safety
/// The contract.
pub unsafe fn prepare<'a>(
    name: *const c_char,
    query: *const c_char,
    count: c_int,
    types: *const Oid,
) -> Converted<Parse<'a>> {
    // SAFETY: the caller's promise.
    unsafe {
        let statement = c_str(name).ok_or(Misuse::NullStatementName)?;
        parse(statement, query, count, types)
    }
}

/// # Safety
/// The contract.
pub unsafe fn describe<'a>(target: Target, name: *const c_char) -> Converted<Describe<'a>> {
    // SAFETY: the caller's promise.
    let name = unsafe { c_str(name) }.unwrap_or_default();
    Ok(Describe(target, name))
}

/// # Safety
/// The contract.
pub unsafe fn close<'a>(target: Target, name: *const c_char) -> Converted<Close<'a>> {
    // SAFETY: the caller's promise.
    let name = unsafe { c_str(name) }.unwrap_or_default();
    Ok(Close(target, name))
}

#[inline]
unsafe fn parse<'a>(
    statement: &'a CStr,
    query: *const c_char,
    count: c_int,
    types: *const Oid,
) -> Result<Parse<'a>, Misuse> {
    // SAFETY: the caller's promise.
    unsafe {
        Ok(Parse {
            statement,
            query: c_str(query).ok_or(Misuse::NullCommand)?,
            types: c_array(types, parameter_count(count)?).unwrap_or_default(),
        })
    }
}

#[inline]
pub fn parameter_count(count: c_int) -> Result<usize, Misuse> {
    u16::try_from(count)
        .map(usize::from)
        .map_err(|_| Misuse::ParameterCount)
}

/// The parallel arrays that hold a query's parameters.
pub struct Parameters {
    pub count: c_int,
    pub values: *const *const c_char,
    pub lengths: *const c_int,
    pub formats: *const c_int,
    pub result_format: c_int,
}

impl Parameters {
    /// # Safety
    /// The contract.
    #[inline]
    pub unsafe fn for_query<'a, 'b: 'a>(
        &self,
        query: *const c_char,
        types: *const Oid,
        values: &'a mut Values<'b>,
    ) -> Converted<(Parse<'a>, Run<'a>)> {
        // SAFETY: the caller's promise.
        unsafe {
            let parse = parse(c"", query, self.count, types)?;
            Ok((parse, self.run(c"", values)?))
        }
    }

    /// # Safety
    /// The contract.
    #[inline]
    pub unsafe fn for_statement<'a, 'b: 'a>(
        &self,
        name: *const c_char,
        values: &'a mut Values<'b>,
    ) -> Converted<Run<'a>> {
        // SAFETY: the caller's promise.
        unsafe {
            let statement = c_str(name).ok_or(Misuse::NullStatementName)?;
            self.run(statement, values)
        }
    }

    #[inline]
    unsafe fn run<'a, 'b: 'a>(
        &self,
        statement: &'a CStr,
        values: &'a mut Values<'b>,
    ) -> Result<Run<'a>, Misuse> {
        let count = parameter_count(self.count)?;
        // SAFETY: the caller's promise.
        let (pointers, lengths, formats) = unsafe {
            (
                c_array(self.values, count).unwrap_or_default(),
                c_array(self.lengths, count).unwrap_or_default(),
                c_array(self.formats, count).unwrap_or_default(),
            )
        };
        if count > values.inline_size() {
            values
                .try_reserve_exact(count)
                .map_err(|_| Misuse::OutOfMemory)?;
        }
        for index in 0..count {
            let pointer = pointers.get(index).copied().unwrap_or_default();
            let is_binary = formats.get(index).is_some_and(|&format| format != 0);
            values.push(if is_binary && !pointer.is_null() {
                let length = *lengths.get(index).ok_or(Misuse::MissingLength)?;
                let length = length
                    .try_into()
                    .map_err(|_| Misuse::ParameterLength(index + 1))?;
                // SAFETY: the caller's promise.
                unsafe { c_array(pointer.cast(), length) }
            } else {
                // SAFETY: the caller's promise.
                unsafe { c_str(pointer) }.map(CStr::to_bytes)
            });
        }
        Ok(Run {
            statement,
            formats,
            values,
            result_format: self.result_format,
        })
    }
}
