//! What the layers above may read of a link.

use std::os::fd::{AsRawFd, RawFd};

use super::{Link, State};
use crate::result::{ResultBox, Status};
use crate::session::{ErrorLog, Pipeline, Server};
use crate::sys::memory::OutOfMemory;
use crate::transport::Stream;
use crate::transport::tls::TlsStream;

impl Link {
    /// Whether queries may be sent.
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    /// Whether the status is `CONNECTION_BAD`.
    pub(crate) fn is_broken(&self) -> bool {
        matches!(self.state, State::Lost(_) | State::Closed)
    }

    /// Whether no command is in progress.
    pub(crate) fn is_idle(&self) -> bool {
        self.session.is_idle()
    }

    pub(crate) fn is_nonblocking(&self) -> bool {
        self.channel.is_nonblocking
    }

    pub(crate) fn pipeline(&self) -> Pipeline {
        self.session.pipeline()
    }

    pub(crate) fn is_copying(&self) -> bool {
        self.session.is_copying()
    }

    pub(crate) fn can_put_copy_data(&self) -> bool {
        self.session.check_copy_in().is_ok()
    }

    pub(crate) fn can_get_copy_data(&self) -> bool {
        self.session.check_copy_out().is_ok()
    }

    pub(crate) fn is_text_copy_out(&self) -> bool {
        self.session.is_text_copy_out()
    }

    /// What the server has reported about itself and the session.
    pub(crate) fn server(&self) -> &Server {
        &self.session.server
    }

    pub(crate) fn errors(&self) -> &ErrorLog {
        &self.session.errors
    }

    pub(crate) fn stream(&self) -> Option<&Stream> {
        self.channel.stream.as_ref()
    }

    pub(crate) fn socket(&self) -> Option<RawFd> {
        self.stream().map(AsRawFd::as_raw_fd)
    }

    pub(crate) fn tls(&self) -> Option<&TlsStream> {
        self.stream()?.tls()
    }

    /// A result as `PQmakeEmptyPGresult` makes it.
    pub(crate) fn empty_result(&self, status: Status) -> Result<ResultBox, OutOfMemory> {
        self.session.empty_result(status)
    }
}
