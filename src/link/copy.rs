//! Sending and receiving the rows of a COPY.

use bytes::BufMut;

use super::{Link, Resumable, SendError};
use crate::protocol::frontend::{Bodyless, CopyData, CopyEnd, MAX_MESSAGE_LEN, Request};
use crate::session::{CopyOut, Logged, Misuse, Session};
use crate::sys::clock::coarse_nanos;
use crate::sys::memory::MallocBytes;
use crate::transport::{Flushed, StreamError, WritePolicy};

/// Whether the caller's COPY data was accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Queued {
    Yes,
    /// In non-blocking mode: the outbox is full, so the caller must wait and try again.
    NotYet,
}

impl Link {
    pub(crate) fn put_copy_data(
        &mut self,
        data: Result<&[u8], Misuse>,
    ) -> Resumable<Result<Queued, Logged>> {
        let data = match self.session.check_copy_in().and(data) {
            Ok(data) => data,
            Err(misuse) => return Ok(Err(self.fail(misuse))),
        };
        // Notices that a long COPY raises must not pile up until its end.
        self.parse()?;
        if data.is_empty() {
            return Ok(Ok(Queued::Yes));
        }
        // In COPY BOTH, each message is a unit with a meaning of its own.
        let may_merge = self.session.awaits_rows();
        let row = CopyData { data, may_merge };
        if !self.channel.inbox.is_empty() && self.may_discard(&row) {
            return Ok(self.discard(&row).map(|()| Queued::Yes));
        }
        if self.session.is_glance_due(data) {
            self.glance();
        }
        let sent = self.try_send(&row, WritePolicy::WhenDue);
        if self.observer.is_some() && sent.is_ok() {
            let saving = self.channel.outbox.take_saving();
            self.session.count_copied(row.size().total - saving);
            self.observe();
        }
        Ok(match sent {
            Ok(Flushed::Partly) => Ok(Queued::Yes),
            Ok(Flushed::All) => self.check_copy_write().map(|()| Queued::Yes),
            Err(SendError::NoRoom(_)) if self.channel.is_nonblocking => Ok(Queued::NotYet),
            Err(error) => Err(error.into()),
        })
    }

    /// Reads what the server has said. Some callers wait for the socket before they ask for the
    /// result, so a byte is left there unless the end of the COPY will bring a reply.
    #[cold]
    fn glance(&mut self) {
        let spared = usize::from(!self.session.copy_needs_sync());
        self.channel.glance(spared);
    }

    /// Whether the server would ignore `row`, and sending it would not fail.
    #[cold]
    fn may_discard(&self, row: &CopyData<'_>) -> bool {
        self.session.is_copy_refused(&self.channel.inbox)
            && self.is_open()
            && self.channel.write_failure().is_none()
            && row.size().total <= MAX_MESSAGE_LEN
    }

    /// Traces `row` as if it were sent. An empty message goes in its place now and then, so that
    /// idle timeouts do not end the session, and a lost connection is noticed.
    #[cold]
    fn discard(&mut self, row: &CopyData<'_>) -> Result<(), Logged> {
        if let Some(trace) = &mut self.session.trace {
            trace.sent(row);
            self.flush_trace();
        }
        if !self.session.is_sign_of_life_due(coarse_nanos()) {
            return Ok(());
        }
        let empty = CopyData::alone(&[]);
        let sent = self.channel.send(&empty, empty.size(), WritePolicy::Now);
        sent.map_err(|error| self.on_stream_error(error))?;
        self.session.count_copied(empty.size().total);
        self.observe();
        self.check_copy_write()
    }

    pub(crate) fn put_copy_end(&mut self, end: CopyEnd<'_>) -> Result<Flushed, Logged> {
        self.session
            .check_copy_in()
            .map_err(|misuse| self.fail(misuse))?;
        let sync = self.session.copy_needs_sync().then_some(Bodyless::Sync);
        let request = (end, sync);
        let sent = self.try_send(&request, WritePolicy::Now);
        // Only a message that was refused leaves the COPY open, for another try.
        if matches!(sent, Ok(_) | Err(SendError::Stream(_))) {
            self.session.count_copied(request.size().total);
            self.session.end_copy_in();
            self.channel.end_copy();
            self.observe();
        }
        let flushed = sent?;
        self.is_copy_end_unsent = flushed == Flushed::Partly;
        self.check_copy_write().map(|()| flushed)
    }

    /// Follows a write that has left nothing behind. One that failed on our side is reported at once,
    /// because the server's error about an unexpected end of file would hide the cause.
    pub(super) fn check_copy_write(&mut self) -> Result<(), Logged> {
        if self.channel.local_write_failure().is_none() {
            self.settle();
            return Ok(());
        }
        Err(self.on_stream_error(StreamError::Closed))
    }

    /// The next row, with a NUL after it.
    #[inline]
    pub(crate) fn get_copy_data(
        &mut self,
        may_wait: bool,
    ) -> Resumable<Result<CopyOut<MallocBytes>, Logged>> {
        if let Err(misuse) = self.session.check_copy_out() {
            return Ok(Err(self.fail(misuse)));
        }
        loop {
            if let Some(row) = self.session.take_copy_row(&mut self.channel.inbox) {
                self.write_trace();
                self.observe_handout();
                return Ok(row.map(CopyOut::Row).map_err(|error| self.fail(error)));
            }
            match self.find_copy_row(may_wait)? {
                Ok(CopyOut::Row(())) => {}
                Ok(CopyOut::NeedInput) => return Ok(Ok(CopyOut::NeedInput)),
                Ok(CopyOut::Ended) => return Ok(Ok(CopyOut::Ended)),
                Err(logged) => return Ok(Err(logged)),
            }
        }
    }

    /// Appends as much of the next row as fits to `into`.
    pub(crate) fn read_copy_data(
        &mut self,
        into: &mut impl BufMut,
        may_wait: bool,
    ) -> Resumable<Result<CopyOut<usize>, Logged>> {
        Ok(self.find_copy_row(may_wait)?.map(|found| match found {
            CopyOut::Row(()) => {
                let count = self.session.read_copy_row(&mut self.channel.inbox, into);
                count.map_or(CopyOut::NeedInput, CopyOut::Row)
            }
            CopyOut::NeedInput => CopyOut::NeedInput,
            CopyOut::Ended => CopyOut::Ended,
        }))
    }

    /// Parses, and reads if it may, until a row is at the front of the inbox or the COPY ends.
    fn find_copy_row(&mut self, may_wait: bool) -> Resumable<Result<CopyOut<()>, Logged>> {
        loop {
            match self.step(Session::parse_to_copy_row)? {
                Ok(CopyOut::NeedInput) if may_wait => {}
                outcome => return Ok(outcome),
            }
            // In COPY BOTH the server may be waiting for rows that are still in our outbox.
            let moved = match self.session.check_copy_in() {
                Ok(()) => self.flush_or_await_input(),
                Err(_) => self.await_input(),
            };
            if let Err(logged) = moved {
                return Ok(Err(logged));
            }
        }
    }
}
