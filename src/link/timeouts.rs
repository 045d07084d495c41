//! The link's part in the reply timeout and the query timeout.

use std::sync::atomic::Ordering::Relaxed;

use super::Link;
use crate::sys::errno::Errno;
use crate::transport::{Cancel, Limits, Timeouts};

impl Link {
    /// Follows [`Self::open`].
    pub(crate) fn start_timeouts(
        &mut self,
        limits: Limits,
        cancel: Box<dyn Cancel>,
    ) -> Result<(), Errno> {
        let monitor = self.channel.monitor.as_mut();
        monitor.map_or(Ok(()), |monitor| monitor.start_timeouts(limits, cancel))
    }

    /// Ends the timeouts. False if a cancel is outstanding, or one of them has fired: the backend
    /// must then get no further command, from anybody. After true, no cancel begins.
    pub(crate) fn stop_timeouts(&mut self) -> bool {
        self.channel.stop_timeouts()
    }

    /// The caller may be about to wait on the socket, perhaps as a forked child. If that can have no
    /// watchdog, its next call that can fail says so.
    pub(crate) fn on_socket_asked(&self, is_pooled: bool) {
        if is_pooled {
            self.is_socket_known.store(true, Relaxed);
        }
        _ = self.channel.timeouts().map(Timeouts::follow_fork);
    }

    /// Tells the session which commands a cancel of ours may have hit. Comes between a read and the
    /// parse of what it brought.
    pub(super) fn note_cancel(&mut self) {
        if let (Some(observer), Some(monitor)) = (&self.observer, &mut self.channel.monitor)
            && let Some(limit) = monitor.timeouts.as_mut().and_then(Timeouts::take_cancel)
        {
            let entries = observer.in_flight(&self.session);
            self.session.expect_cancel(entries, limit);
        }
    }
}
