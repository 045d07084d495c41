//! Turns the arguments that the synchronous and asynchronous query calls share into a command.

use std::ffi::{CStr, c_char, c_int};

use smallvec::SmallVec;

use super::boundary::{Oid, c_array, c_str};

use crate::protocol::frontend::{BindAndExecute, Close, Describe, Parse, Query, Target};
use crate::session::Misuse;

pub(super) type Converted<Command> = Result<Command, Misuse>;

/// Most calls have few parameters, and then need no allocation.
pub(super) type Values<'a> = SmallVec<[Option<&'a [u8]>; 16]>;

/// # Safety
/// `query` is NULL or a C string that lives for `'a`.
pub(super) unsafe fn simple<'a>(query: *const c_char) -> Converted<Query<'a>> {
    // SAFETY: `query` is NULL or a C string.
    let query = unsafe { c_str(query) }.ok_or(Misuse::NullCommand)?;
    Ok(Query(query))
}

/// # Safety
/// `name` and `query` are NULL or C strings, and `types` is NULL or has `count` items. All live
/// for `'a`.
pub(super) unsafe fn prepare<'a>(
    name: *const c_char,
    query: *const c_char,
    count: c_int,
    types: *const Oid,
) -> Converted<Parse<'a>> {
    // SAFETY: the strings are NULL or C strings, and `types` is NULL or has `count` items.
    unsafe {
        let statement = c_str(name).ok_or(Misuse::NullStatementName)?;
        parse(statement, query, count, types)
    }
}

/// # Safety
/// `name` is NULL or a C string that lives for `'a`.
pub(super) unsafe fn describe<'a>(target: Target, name: *const c_char) -> Converted<Describe<'a>> {
    // SAFETY: `name` is NULL or a C string.
    let name = unsafe { c_str(name) }.unwrap_or_default();
    Ok(Describe(target, name))
}

/// # Safety
/// `name` is NULL or a C string that lives for `'a`.
pub(super) unsafe fn close<'a>(target: Target, name: *const c_char) -> Converted<Close<'a>> {
    // SAFETY: `name` is NULL or a C string.
    let name = unsafe { c_str(name) }.unwrap_or_default();
    Ok(Close(target, name))
}

/// # Safety
/// `query` is NULL or a C string, and `types` is NULL or has `count` items. Both live for `'a`.
unsafe fn parse<'a>(
    statement: &'a CStr,
    query: *const c_char,
    count: c_int,
    types: *const Oid,
) -> Result<Parse<'a>, Misuse> {
    // SAFETY: `query` is NULL or a C string, and `types` is NULL or has `count` items.
    unsafe {
        Ok(Parse {
            statement,
            query: c_str(query).ok_or(Misuse::NullCommand)?,
            types: c_array(types, parameter_count(count)?).unwrap_or_default(),
        })
    }
}

pub(super) fn parameter_count(count: c_int) -> Result<usize, Misuse> {
    u16::try_from(count)
        .map(usize::from)
        .map_err(|_| Misuse::ParameterCount)
}

/// The parallel arrays that hold a query's parameters.
///
/// They are valid if each is NULL or has `count` items, and each value is NULL, a C string in text
/// format, or as long as its length says in binary format.
pub(super) struct Parameters {
    pub(super) count: c_int,
    pub(super) values: *const *const c_char,
    pub(super) lengths: *const c_int,
    pub(super) formats: *const c_int,
    pub(super) result_format: c_int,
}

impl Parameters {
    /// # Safety
    /// The arrays are [valid](Parameters) for `'b`. `query` is NULL or a C string, and `types` is
    /// NULL or has `count` items; both live for `'a`.
    pub(super) unsafe fn for_query<'a, 'b: 'a>(
        &self,
        query: *const c_char,
        types: *const Oid,
        values: &'a mut Values<'b>,
    ) -> Converted<(Parse<'a>, BindAndExecute<'a>)> {
        // SAFETY: `query` is NULL or a C string, and each array is NULL or has `count` valid items.
        unsafe {
            let parse = parse(c"", query, self.count, types)?;
            Ok((parse, self.run(c"", values)?))
        }
    }

    /// # Safety
    /// The arrays are [valid](Parameters) for `'b`. `name` is NULL or a C string for `'a`.
    #[inline]
    pub(super) unsafe fn for_statement<'a, 'b: 'a>(
        &self,
        name: *const c_char,
        values: &'a mut Values<'b>,
    ) -> Converted<BindAndExecute<'a>> {
        // SAFETY: `name` is NULL or a C string, and each array is NULL or has `count` valid items.
        unsafe {
            let statement = c_str(name).ok_or(Misuse::NullStatementName)?;
            self.run(statement, values)
        }
    }

    /// # Safety
    /// The arrays are [valid](Parameters) for `'b`.
    #[inline]
    unsafe fn run<'a, 'b: 'a>(
        &self,
        statement: &'a CStr,
        values: &'a mut Values<'b>,
    ) -> Result<BindAndExecute<'a>, Misuse> {
        let count = parameter_count(self.count)?;
        // SAFETY: each array is NULL or has `count` items.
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
                // SAFETY: a binary value has as many bytes as its length says.
                unsafe { c_array(pointer.cast(), length) }
            } else {
                // SAFETY: a text value is NULL or a C string.
                unsafe { c_str(pointer) }.map(CStr::to_bytes)
            });
        }
        Ok(BindAndExecute {
            statement,
            formats,
            values,
            result_format: self.result_format,
        })
    }
}
