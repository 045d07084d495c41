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
pub fn read_line(conn: impl Handle, into: &mut impl BufMut) -> Result<Option<usize>, Logged> {
    // Checked anew after each notice, whose receiver may have ended the COPY.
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
/// since callers of this age do not look at results.
pub fn end_copy(conn: impl Handle) -> bool {
    let is_nonblocking = conn.link(|link| link.is_nonblocking());
    match conn.link(send_end) {
        Ok(flushed) if flushed == Flushed::All || !is_nonblocking => {}
        _ => return false,
    }
    conn.link(|link| link.leave_copy());
    if is_nonblocking && conn.run(Link::is_busy) {
        return false;
    }
    let result = next_result(conn);
    if (result.as_ref()).is_some_and(|result| result.status == Status::COMMAND_OK) {
        return true;
    }
    let complaint = conn.link(|link| match link.errors().text() {
        [] => None,
        text => Some(Text::from(text.strip_suffix(b"\n").unwrap_or(text))),
    });
    if let Some(complaint) = complaint {
        conn.warn(complaint);
    }
    false
}

/// A flush that fails counts as one that is unfinished.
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
