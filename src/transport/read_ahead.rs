//! How much to read: enough to make system calls cheap, but not so much that many connections, or
//! a caller that falls behind, fill the memory.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use bytes::BufMut;

use super::stream::{StreamError, Transfer};
use crate::protocol::backend::HEADER_LEN;
use crate::protocol::inbox::{Destination, IDLE_CAPACITY, Inbox};

/// A read may always ask for this much, as in stock libpq.
const SMALLEST_READ: usize = 8 * 1024;
/// Reads start at this size, and double while they come back full.
const FIRST_READ: usize = IDLE_CAPACITY;
/// Large enough to make system calls cheap. Larger reads made COPY out slower than stock.
const LARGEST_READ: usize = 64 * 1024;
/// The most that one connection reads ahead of its parser.
pub(super) const CONNECTION_BUDGET: usize = 1024 * 1024;
/// The most that all connections together read ahead, beyond a first read each.
const PROCESS_BUDGET: usize = 4 * CONNECTION_BUDGET;

static UNRESERVED: AtomicUsize = AtomicUsize::new(PROCESS_BUDGET);

/// When one call to [`ReadAhead::fill`] stops reading. It always stops at an empty socket. The
/// allowance is how far the connection may read ahead of its parser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ReadPolicy {
    /// After one read. The caller parses next.
    Once,
    /// When the unparsed bytes reach the connection's allowance.
    UntilBacklogIsFull,
    /// When this call has read the allowance, however much was unparsed before. For blocked writes,
    /// where the server may not read until we do.
    IgnoringBacklog,
}

#[derive(Debug)]
pub(crate) struct ReadAhead {
    read_size: usize,
    /// The largest read since the connection was last idle.
    largest_read: usize,
    reservation: Reservation,
    /// The size that stock's buffer would have grown to. Stock fills that in one call, and
    /// edge-triggered loops rely on it.
    stock_buffer_size: usize,
    may_have_more: bool,
    /// A failure that followed some data. The next call returns it, so that the server's last
    /// message is parsed first.
    failure: Option<StreamError>,
}

impl Default for ReadAhead {
    fn default() -> Self {
        Self {
            read_size: FIRST_READ,
            largest_read: 0,
            reservation: Reservation::default(),
            stock_buffer_size: FIRST_READ,
            may_have_more: false,
            failure: None,
        }
    }
}

impl ReadAhead {
    /// Makes this ready for another stream. Stock keeps its buffer across a reset.
    pub(crate) fn reset(&mut self) {
        *self = Self {
            stock_buffer_size: self.stock_buffer_size,
            ..Self::default()
        };
    }

    /// Whether the next [`Self::fill`] fails, whatever the socket says.
    pub(crate) fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Whether a read is likely to find bytes, so that polling first would be a wasted call.
    pub(super) fn may_have_more(&self) -> bool {
        self.may_have_more
    }

    /// Reads what has arrived into `inbox`, and says how many bytes that was.
    pub(crate) fn fill(
        &mut self,
        inbox: &mut Inbox,
        stream: &mut impl Transfer,
        policy: ReadPolicy,
    ) -> Result<usize, StreamError> {
        if let Some(failure) = self.failure.take() {
            return Err(failure);
        }
        self.follow_stock_buffer(inbox);
        let mut total = 0;
        loop {
            let used = match policy {
                ReadPolicy::Once => 0,
                ReadPolicy::UntilBacklogIsFull => total.max(inbox.unparsed().len()),
                ReadPolicy::IgnoringBacklog => total,
            };
            let allowed = self.allowance(used + self.read_size).saturating_sub(used);
            let size = allowed.clamp(SMALLEST_READ, self.read_size);
            let count = match self.read(inbox, stream, size) {
                Ok(count) => count,
                Err(failure) if total == 0 => return Err(failure),
                Err(failure) => {
                    self.failure = Some(failure);
                    return Ok(total);
                }
            };
            total += count;
            let wants_more = policy != ReadPolicy::Once
                && self.may_have_more
                && self.allowance(used + count + 1) > used + count;
            // Callers poll the descriptor next, and `poll` cannot see bytes that TLS or GSSAPI
            // holds.
            if !(wants_more || count > 0 && stream.holds_input()) {
                return Ok(total);
            }
        }
    }

    /// Stock doubles its buffer until the message that is arriving fits, with room for one more read.
    fn follow_stock_buffer(&mut self, inbox: &Inbox) {
        let needed = HEADER_LEN + inbox.largest_body() + SMALLEST_READ;
        self.stock_buffer_size = self.stock_buffer_size.max(needed.next_power_of_two());
    }

    /// How far the connection may read ahead, after reserving what it can of `wanted`.
    fn allowance(&mut self, wanted: usize) -> usize {
        let extra = wanted.min(CONNECTION_BUDGET).saturating_sub(FIRST_READ);
        (FIRST_READ + self.reservation.grow_to(extra)).max(self.stock_buffer_size)
    }

    fn read(
        &mut self,
        inbox: &mut Inbox,
        stream: &mut impl Transfer,
        size: usize,
    ) -> Result<usize, StreamError> {
        self.may_have_more = false;
        let destination = inbox.destination(size);
        let (count, is_full) = match destination.map_err(|_| StreamError::InboxFull)? {
            Destination::Buffer(mut room) => {
                let count = stream.read(&mut room)?;
                self.largest_read = self.largest_read.max(count);
                if !room.has_remaining_mut() {
                    self.read_size = LARGEST_READ.min(2 * self.read_size);
                }
                (count, !room.has_remaining_mut())
            }
            Destination::Direct(mut room) => {
                // The next message may be large too. A small read leaves less of it to be copied
                // out of the buffer.
                self.read_size = FIRST_READ;
                let count = stream.read(&mut room)?;
                (count, !room.has_remaining_mut())
            }
        };
        inbox.commit(count);
        self.may_have_more = is_full || stream.was_socket_read_full();
        Ok(count)
    }

    /// Returns the connection's share of the budget. The read size is reset only after a small
    /// reply, so that a run of large replies does not start with small reads each time.
    pub(crate) fn shrink_when_idle(&mut self) {
        self.reservation = Reservation::default();
        if (1..FIRST_READ).contains(&self.largest_read) {
            self.read_size = FIRST_READ;
        }
        self.largest_read = 0;
    }
}

/// A connection's share of [`PROCESS_BUDGET`].
#[derive(Debug, Default)]
struct Reservation(usize);

impl Reservation {
    /// Grows as far towards `wanted` as the budget allows, and returns the new size.
    fn grow_to(&mut self, wanted: usize) -> usize {
        let more = wanted.saturating_sub(self.0);
        let take = |left: usize| (more > 0 && left > 0).then(|| left.saturating_sub(more));
        if let Ok(left) = UNRESERVED.fetch_update(Relaxed, Relaxed, take) {
            self.0 += more.min(left);
        }
        self.0
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        if self.0 > 0 {
            UNRESERVED.fetch_add(self.0, Relaxed);
        }
    }
}
