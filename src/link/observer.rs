//! Gives the channel an observer, and tells that what the bytes on the wire do not show.

use super::Link;
use crate::conninfo::Settings;
use crate::session::Logged;
use crate::sys::errno::Errno;
use crate::sys::memory::{OutOfMemory, try_box, try_c_string};
use crate::text::message::Text;
use crate::transport::{LogSettings, Observer};

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("could not set up OXIPQ_REPLY_TIMEOUT: {0}")]
    Watchdog(#[from] Errno),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

impl Link {
    /// Starts the reply timeout and the log, if they are set, on a link that has just connected.
    pub(crate) fn observe(&mut self, settings: &Settings) -> Result<(), Logged> {
        self.channel
            .watch_for_forks()
            .map_err(|error| self.fail(error))?;
        if settings.reply_timeout.is_none() && settings.log.is_none() {
            return Ok(());
        }
        self.add_observer(settings)
            .map_err(|error| self.fail(error))
    }

    // Not inlined, so that a connect without an observer has no room for one on its stack.
    #[inline(never)]
    fn add_observer(&mut self, settings: &Settings) -> Result<(), Error> {
        // A cancel request has no socket by now.
        let Some(socket) = self.socket() else {
            return Ok(());
        };
        let destination = (settings.log.as_ref()).map(|log| try_c_string(log.to_bytes()));
        let log = destination.transpose()?.map(|destination| LogSettings {
            destination,
            slow: settings.log_slow,
            backend_pid: self.session.server.process_id,
            dialect: self.session.server.dialect(),
        });
        let unparsed = self.channel.inbox.unparsed();
        let observer = Observer::new(socket, unparsed, settings.reply_timeout, log)?;
        self.channel.observer = Some(try_box(observer)?);
        Ok(())
    }

    /// The application is about to get a result, or the end of its results.
    #[inline]
    pub(super) fn observe_result(&mut self) {
        if let Some(observer) = &mut self.channel.observer {
            observer.on_result(self.channel.inbox.unparsed().len(), self.session.is_idle());
        }
    }

    /// The link gives the connection up, for the reason that it has just logged. The lines before
    /// that may be the server's, and quote the application's data.
    pub(super) fn observe_loss(&mut self) {
        if let Some(observer) = &mut self.channel.observer {
            let errors = self.session.errors.text().trim_ascii_end();
            let cause = errors.rsplit(|&byte| byte == b'\n').next();
            observer.on_loss(&Text::from(cause.unwrap_or_default()));
        }
    }
}
