//! The channel's part in the timeouts: it reads nothing once they have ended the connection, and
//! writes nothing that a cancel could hit.

use std::time::Duration;

use super::{Channel, Wait};
use crate::sys::poll;
use crate::transport::StreamError;
use crate::transport::monitor::Timeouts;

/// The cancel may be another process's, so there is nothing to wait on.
const PAUSE: Duration = Duration::from_millis(1);

impl<S: Wait> Channel<S> {
    pub(crate) fn timeouts(&self) -> Option<&Timeouts> {
        self.monitor.as_ref()?.timeouts.as_ref()
    }

    /// The error of a timeout, if that has ended the connection.
    pub(super) fn expiry(&self) -> Option<StreamError> {
        self.timeouts()?.expiry().map(StreamError::Timeout)
    }

    /// False if a cancel is outstanding, or a timeout has fired.
    pub(crate) fn stop_timeouts(&mut self) -> bool {
        let is_clean = self.timeouts().is_none_or(Timeouts::stop);
        if let (true, Some(monitor)) = (is_clean, &mut self.monitor) {
            monitor.timeouts = None;
        }
        is_clean
    }

    /// False if the read must find nothing.
    #[cold]
    pub(super) fn may_read(&self) -> Result<bool, StreamError> {
        let may_read = self.timeouts().map_or(Ok(true), Timeouts::may_read)?;
        if !may_read {
            poll::pause(PAUSE);
        }
        Ok(may_read)
    }

    /// Waits for an outstanding cancel. False if the caller has to flush again later.
    #[cold]
    pub(super) fn await_cancel(&self) -> Result<bool, StreamError> {
        while let Some(timeouts) = self.timeouts()
            && !timeouts.may_write()?
        {
            poll::pause(PAUSE);
            // The end of a cancel is no event on the socket. Unless a reply is due, a caller that
            // waits for an edge would never come back.
            if self.is_nonblocking && timeouts.is_waiting() {
                return Ok(false);
            }
        }
        Ok(true)
    }
}
