//! The fast-path interface.

use std::ffi::c_int;
use std::ptr;

use super::arguments::parameter_count;
use super::boundary::{c_array, store};
use super::connection::{PGconn, on_conn};
use super::result::{PGresult, into_raw_result};
use crate::client::query::call_function;
use crate::protocol::frontend::FunctionCall;
use crate::session::{Misuse, ValueRejected};
use crate::sys::memory::TryGrow;

#[repr(C)]
pub union PQArgValue {
    /// The bytes, in the server's binary format.
    pub ptr: *mut c_int,
    pub integer: c_int,
}

/// An argument for PQfn(). `build/libpq-fe.h.in` declares it for C.
#[repr(C)]
pub struct PQArgBlock {
    /// The size in bytes, which is 2 or 4 for an integer; -1 for NULL.
    pub len: c_int,
    /// Nonzero if the value is `u.integer`.
    pub isint: c_int,
    pub u: PQArgValue,
}

/// Obsolete. Calls the server function `fnid`, and stores its value in `result_buf`, which must be
/// large enough, and its length in `*result_len` (-1 for NULL).
#[unsafe(no_mangle)]
pub unsafe extern "C-unwind" fn PQfn(
    conn: *mut PGconn,
    fnid: c_int,
    result_buf: *mut c_int,
    result_len: *mut c_int,
    result_is_int: c_int,
    args: *const PQArgBlock,
    nargs: c_int,
) -> *mut PGresult {
    // SAFETY: `conn` is NULL or live and exclusive, `args` is NULL or has `nargs` valid items, and
    // `result_len` and `result_buf` are NULL or writable, the latter for the whole value.
    unsafe {
        store(result_len, 0);
        let accept = |value: Option<&[u8]>| {
            store(result_len, value.map_or(-1, |bytes| bytes.len() as c_int));
            match value {
                None => {}
                Some(bytes) if result_is_int != 0 => store(result_buf, integer_from(bytes)?),
                Some([]) => {}
                Some(_) if result_buf.is_null() => return Err(ValueRejected::TooLong),
                Some(bytes) => {
                    ptr::copy_nonoverlapping(bytes.as_ptr(), result_buf.cast(), bytes.len())
                }
            }
            Ok(())
        };
        on_conn(conn, ptr::null_mut(), |conn| {
            let mut integers = Vec::new();
            let arguments = arguments(args, nargs, &mut integers);
            let call = arguments
                .as_deref()
                .map_err(|misuse| *misuse)
                .map(|arguments| FunctionCall {
                    function: fnid.cast_unsigned(),
                    arguments,
                });
            into_raw_result(call_function(conn, call, accept))
        })
    }
}

fn integer_from(bytes: &[u8]) -> Result<c_int, ValueRejected> {
    match *bytes {
        [high, low] => Ok(u16::from_be_bytes([high, low]).into()),
        _ => bytes
            .try_into()
            .map(c_int::from_be_bytes)
            .map_err(|_| ValueRejected::NotAnInteger),
    }
}

/// Converts each argument to bytes. `integers` holds the bytes of the integer arguments.
///
/// # Safety
/// `args` is NULL or has `count` items, in each of which `isint` says which field of `u` is set.
/// A `u.ptr` is NULL or has `len` bytes, which outlive the result.
unsafe fn arguments(
    args: *const PQArgBlock,
    count: c_int,
    integers: &mut Vec<[u8; 4]>,
) -> Result<Vec<Option<&[u8]>>, Misuse> {
    let count = parameter_count(count)?;
    // SAFETY: `args` is NULL or has `count` items.
    let blocks = unsafe { c_array(args, count) }.unwrap_or_default();
    if blocks.len() < count {
        return Err(Misuse::NullData);
    }
    for block in blocks {
        let is_integer = block.isint != 0 && block.len != -1;
        let integer = if is_integer {
            // SAFETY: `isint` is not 0, so `integer` is the field that was set.
            unsafe { block.u.integer }
        } else {
            0
        };
        integers.try_push(integer.to_be_bytes())?;
    }
    let mut values = Vec::new();
    for (number, (block, integer)) in (1..).zip(blocks.iter().zip(&*integers)) {
        values.try_push(match (block.len, block.isint != 0) {
            (-1, _) => None,
            (2, true) => integer.get(2..),
            (4, true) => Some(integer.as_slice()),
            (0, false) => Some([].as_slice()),
            (len @ 1.., false) => {
                // SAFETY: `isint` is 0, so `ptr` is the field that was set, and is NULL or has
                // `len` bytes.
                Some(unsafe { c_array(block.u.ptr.cast(), len as usize) }.ok_or(Misuse::NullData)?)
            }
            _ => return Err(Misuse::ParameterLength(number)),
        })?;
    }
    Ok(values)
}
