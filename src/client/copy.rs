//! The line-based COPY calls that predate `PQgetCopyData`.

use bytes::BufMut;

use super::Handle;
use super::query::next_result;
use crate::link::Link;
use crate::protocol::frontend::CopyEnd;
use crate::result::Status;
use crate::session::{CopyOut, Logged, Misuse};
use crate::text::message::Text;
use crate::transport::Flushed;

/// `PQgetline`: waits for the next row of a text COPY, and appends as much as fits to `into`.
/// `None` after the last row.
pub(crate) fn read_line(
    conn: &mut impl Handle,
    into: &mut impl BufMut,
) -> Result<Option<usize>, Logged> {
    // The state is checked again after each notice, because its receiver may have ended the COPY.
    let read = |link: &mut Link| {
        if link.socket().is_none() || !link.is_text_copy_out() {
            return Ok(Err(link.fail(Misuse::NoTextCopyOut)));
        }
        link.read_copy_data(into, true)
    };
    Ok(match conn.run(read)? {
        CopyOut::Row(len) => Some(len),
        CopyOut::NeedInput | CopyOut::Ended => None,
    })
}

/// `PQendcopy`: says whether the COPY has succeeded. A failure is also delivered as a notice,
/// since the callers of this function never see the result.
pub(crate) fn end_copy(conn: &mut impl Handle) -> bool {
    let is_nonblocking = conn.link().is_nonblocking();
    match send_end(conn.link()) {
        Ok(flushed) if flushed == Flushed::All || !is_nonblocking => {}
        _ => return false,
    }
    conn.link().leave_copy();
    if is_nonblocking && conn.run(Link::is_busy) {
        return false;
    }
    let result = next_result(conn);
    if matches!(&result, Some(result) if result.status == Status::COMMAND_OK) {
        return true;
    }
    let errors = conn.link().errors().text();
    if !errors.is_empty() {
        let message = Text::from(errors.strip_suffix(b"\n").unwrap_or(errors));
        conn.warn(message);
    }
    false
}

/// Sends CopyDone for a COPY FROM STDIN, and flushes. A failed flush counts as a partial one.
fn send_end(link: &mut Link) -> Result<Flushed, Logged> {
    if !link.is_copying() {
        return Err(link.fail(Misuse::NoCopy));
    }
    let flushed = if link.can_put_copy_data() {
        link.put_copy_end(CopyEnd::Done)
    } else {
        link.flush()
    };
    Ok(flushed.unwrap_or(Flushed::Partly))
}
