//! Running a command to its end.

use std::ffi::CStr;

use super::Handle;
use crate::link::{Command, Link};
use crate::protocol::frontend::{CopyEnd, FunctionCall, Query};
use crate::result::Status;
use crate::session::{Logged, Misuse, PendingCall, Pipeline, ValueRejected};
use crate::sys::memory::{try_c_string, try_concat};
use crate::text::encoding::Encoding;

/// `PQgetResult`.
#[inline]
pub(crate) fn next_result<H: Handle>(conn: &mut H) -> Option<H::Result> {
    let reply = conn.run(Link::next_reply);
    conn.make_result(reply)
}

/// `PQexec` and the other synchronous calls. Returns the command's last result, or `None` if it
/// could not be sent.
pub(crate) fn execute<'a, H: Handle, C: Command<'a>>(
    conn: &mut H,
    read_arguments: impl FnOnce() -> Result<C, Misuse>,
) -> Option<H::Result> {
    finish_earlier_command(conn).ok()?;
    conn.link().send_command(read_arguments).ok()?;
    last_result(conn)
}

/// [`execute`] for a query of the library's own.
pub(super) fn execute_simple<H: Handle>(conn: &mut H, query: &CStr) -> Option<H::Result> {
    execute(conn, || Ok(Query(query)))
}

fn last_result<H: Handle>(conn: &mut H) -> Option<H::Result> {
    let mut last = None;
    while let Some(result) = next_result(conn) {
        let is_copy =
            result.status.is_copy() || is_out_of_memory_in_copy(conn.link(), result.status);
        if is_copy || conn.link().is_broken() {
            return Some(result);
        }
        if result.status == Status::FATAL_ERROR {
            conn.link().keep_last_words(&result);
        }
        last = Some(result);
    }
    last
}

/// An error result while a COPY is open means that there was no memory for the COPY's own result.
/// A loop over results must stop there, or it might never end.
fn is_out_of_memory_in_copy(link: &Link, status: Status) -> bool {
    status == Status::FATAL_ERROR && link.is_copying()
}

/// Drops the results that the application did not fetch, and ends a COPY that it left open.
fn finish_earlier_command(conn: &mut impl Handle) -> Result<(), Logged> {
    let link = conn.link();
    link.clear_old_errors();
    if link.pipeline() != Pipeline::Off {
        return Err(link.fail(Misuse::SynchronousInPipeline));
    }
    while let Some(status) = next_result(conn).map(|result| result.status) {
        let link = conn.link();
        if is_out_of_memory_in_copy(link, status) {
            return Err(link.fail(Misuse::OutOfMemory));
        }
        match status {
            Status::COPY_IN => {
                link.put_copy_end(CopyEnd::Fail(c"COPY terminated by new PQexec"))?;
            }
            Status::COPY_OUT => link.leave_copy(),
            Status::COPY_BOTH => return Err(link.fail(Misuse::ExecDuringCopyBoth)),
            _ => {}
        }
        if link.is_broken() {
            return Err(link.earlier_failure());
        }
    }
    Ok(())
}

/// `PQfn`: passes the function's value to `accept`, and returns the outcome.
pub(crate) fn call_function<H: Handle>(
    conn: &mut H,
    call: Result<FunctionCall<'_>, Misuse>,
    accept: impl FnMut(Option<&[u8]>) -> Result<(), ValueRejected>,
) -> Option<H::Result> {
    conn.link().send_call(call).ok()?;
    let mut pending = PendingCall::new(accept);
    let reply = conn.run(|link| link.await_call(&mut pending));
    conn.make_result(reply)
}

/// `PQsetClientEncoding`: says whether the server agreed.
pub(crate) fn set_client_encoding(conn: &mut impl Handle, name: &CStr) -> bool {
    const LONGEST_NAME: usize = 100;
    let name = match name.to_bytes() {
        b"auto" => Encoding::from_locale()
            .map_or(c"", Encoding::name)
            .to_bytes(),
        name => name,
    };
    if name.len() > LONGEST_NAME || !conn.link().is_open() {
        return false;
    }
    let query = try_concat(&[b"set client_encoding to '", name, b"'"]);
    query
        .and_then(|query| try_c_string(&query))
        .is_ok_and(|query| {
            let result = execute_simple(conn, &query);
            result.is_some_and(|result| result.status == Status::COMMAND_OK)
        })
}
