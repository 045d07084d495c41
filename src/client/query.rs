//! Running a command to its end.

use std::ffi::CStr;

use super::Handle;
use crate::link::{Command, Link};
use crate::protocol::frontend::{CopyEnd, FunctionCall, Query};
use crate::result::Status;
use crate::session::{Logged, Misuse, PendingCall, Pipeline, Refusal};
use crate::sys::memory::{try_c_string, try_concat};
use crate::text::encoding::Encoding;

/// `PQgetResult`.
#[inline]
pub fn next_result<H: Handle>(conn: H) -> Option<H::Result> {
    conn.publish(conn.run(Link::next_reply))
}

/// `PQexec` and its kin: the command's last result, or `None` if it could not be sent.
pub fn execute<'a, H: Handle, C: Command<'a>>(
    conn: H,
    read_arguments: impl FnOnce() -> Result<C, Misuse>,
) -> Option<H::Result> {
    finish_earlier_command(conn).ok()?;
    conn.link(|link| link.send_command(read_arguments)).ok()?;
    last_result(conn)
}

/// [`execute`] for a query of the library's own.
pub fn execute_simple<H: Handle>(conn: H, query: &CStr) -> Option<H::Result> {
    execute(conn, || Ok(Query(query)))
}

fn last_result<H: Handle>(conn: H) -> Option<H::Result> {
    let mut last = None;
    while let Some(result) = next_result(conn) {
        let is_copy = result.status.is_copy() || stands_in_for_copy(conn, result.status);
        last = Some(result);
        if is_copy || conn.link(|link| link.is_broken()) {
            break;
        }
    }
    last
}

/// Whether there was no memory for an open COPY's result, so that asking again might never end.
fn stands_in_for_copy(conn: impl Handle, status: Status) -> bool {
    status == Status::FATAL_ERROR && conn.link(|link| link.is_copying())
}

/// Drops the results that the application did not fetch, and ends a COPY that it left open.
fn finish_earlier_command(conn: impl Handle) -> Result<(), Logged> {
    conn.link(|link| {
        link.clear_old_errors();
        match link.pipeline() {
            Pipeline::Off => Ok(()),
            Pipeline::On | Pipeline::Aborted => Err(link.fail(Misuse::SynchronousInPipeline)),
        }
    })?;
    while let Some(status) = next_result(conn).map(|result| result.status) {
        if stands_in_for_copy(conn, status) {
            return Err(conn.link(|link| link.fail(Misuse::OutOfMemory)));
        }
        conn.link(|link| {
            match status {
                Status::COPY_IN => {
                    link.put_copy_end(CopyEnd::Fail(c"COPY terminated by new PQexec"))?;
                }
                Status::COPY_OUT => link.leave_copy(),
                Status::COPY_BOTH => return Err(link.fail(Misuse::ExecDuringCopyBoth)),
                _ => {}
            }
            if link.is_broken() {
                Err(Logged)
            } else {
                Ok(())
            }
        })?;
    }
    Ok(())
}

/// `PQfn`: hands the function's value to `accept`, and returns the outcome.
pub fn call_function<H: Handle>(
    conn: H,
    call: Result<FunctionCall<'_>, Misuse>,
    accept: impl FnMut(Option<&[u8]>) -> Result<(), Refusal>,
) -> Option<H::Result> {
    conn.link(|link| link.send_call(call)).ok()?;
    let mut pending = PendingCall::new(accept);
    conn.publish(conn.run(|link| link.await_call(&mut pending)))
}

/// `PQsetClientEncoding`: says whether the server agreed.
pub fn set_client_encoding(conn: impl Handle, name: &CStr) -> bool {
    const LONGEST_NAME: usize = 100;
    let name = match name.to_bytes() {
        b"auto" => Encoding::from_locale()
            .map_or(c"", Encoding::name)
            .to_bytes(),
        name => name,
    };
    if name.len() > LONGEST_NAME || !conn.link(|link| link.is_open()) {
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
