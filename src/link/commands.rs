//! Sending queries, and a pipeline's Sync and Flush messages.

use std::ffi::CStr;

use super::Link;
use crate::protocol::frontend::{
    BindAndExecute, Bodyless, Close, Describe, FunctionCall, Parse, Query, Request, Sink, Target,
};
use crate::session::{CommandKind, Logged, Misuse, Pipeline, Sent};
use crate::transport::WritePolicy;

/// A request that the server answers with results.
pub(crate) trait Command<'a>: Request {
    const KIND: CommandKind;

    /// Its SQL, if it carries any.
    fn query(&self) -> Option<&'a CStr> {
        None
    }

    /// Its SQL, if it runs that with no parameters.
    fn plain_query(&self) -> Option<&'a CStr> {
        None
    }

    /// The name of the prepared statement that it makes or uses.
    fn statement(&self) -> Option<&'a CStr> {
        None
    }

    /// The command itself, if it is a lone Parse.
    fn parse(&self) -> Option<Parse<'a>> {
        None
    }
}

impl<'a> Command<'a> for Query<'a> {
    const KIND: CommandKind = CommandKind::Simple;

    fn query(&self) -> Option<&'a CStr> {
        Some(self.0)
    }

    fn plain_query(&self) -> Option<&'a CStr> {
        Some(self.0)
    }
}

impl<'a> Command<'a> for Parse<'a> {
    const KIND: CommandKind = CommandKind::Prepare;

    fn parse(&self) -> Option<Parse<'a>> {
        Some(*self)
    }

    fn query(&self) -> Option<&'a CStr> {
        Some(self.query)
    }

    fn statement(&self) -> Option<&'a CStr> {
        Some(self.statement)
    }
}

impl<'a> Command<'a> for (Parse<'a>, BindAndExecute<'a>) {
    const KIND: CommandKind = CommandKind::Extended;

    fn query(&self) -> Option<&'a CStr> {
        self.0.query()
    }

    fn plain_query(&self) -> Option<&'a CStr> {
        self.query().filter(|_| self.1.values.is_empty())
    }

    fn statement(&self) -> Option<&'a CStr> {
        self.0.statement()
    }
}

impl<'a> Command<'a> for BindAndExecute<'a> {
    const KIND: CommandKind = CommandKind::Extended;

    fn statement(&self) -> Option<&'a CStr> {
        Some(self.statement)
    }
}

impl<'a> Command<'a> for Describe<'a> {
    const KIND: CommandKind = CommandKind::Describe;

    fn statement(&self) -> Option<&'a CStr> {
        matches!(self.0, Target::Statement).then_some(self.1)
    }
}

impl<'a> Command<'a> for Close<'a> {
    const KIND: CommandKind = CommandKind::Close;

    fn statement(&self) -> Option<&'a CStr> {
        matches!(self.0, Target::Statement).then_some(self.1)
    }
}

impl<'a> Command<'a> for FunctionCall<'a> {
    const KIND: CommandKind = CommandKind::Call;
}

/// A pipeline's Sync.
struct Sync;

impl Request for Sync {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        Bodyless::Sync.encode(sink);
    }
}

impl Command<'_> for Sync {
    const KIND: CommandKind = CommandKind::Sync;
}

impl Link {
    /// Sends a command for the application. If both the connection's state and the arguments are
    /// wrong, the error is about the state.
    ///
    /// The arguments are read only once the error log is cleared, because one of them may point into it.
    #[inline]
    pub(crate) fn send_command<'a, C: Command<'a>>(
        &mut self,
        read_arguments: impl FnOnce() -> Result<C, Misuse>,
    ) -> Result<(), Logged> {
        self.clear_old_errors();
        self.check_open()?;
        self.submit(read_arguments)
    }

    /// Like [`Self::send_command`], but possible during start-up, and keeps the error log.
    #[inline]
    pub(crate) fn submit<'a, C: Command<'a>>(
        &mut self,
        read_arguments: impl FnOnce() -> Result<C, Misuse>,
    ) -> Result<(), Logged> {
        let admitted = self.session.admit_command();
        admitted.map_err(|misuse| self.fail(misuse))?;
        let command = read_arguments().map_err(|misuse| self.fail(misuse))?;
        let is_pipelined = self.session.pipeline() != Pipeline::Off;
        if is_pipelined && C::KIND == CommandKind::Simple {
            return Err(self.fail(Misuse::NotInPipeline("PQsendQuery")));
        }
        if is_pipelined || C::KIND == CommandKind::Simple {
            self.send_and_queue(&command, &command, self.write_policy())
        } else {
            self.send_and_queue(&command, &(&command, Bodyless::Sync), WritePolicy::Now)
        }
    }

    /// Sends `request`, which carries an admitted `command`.
    #[inline]
    pub(super) fn send_and_queue<'a, C: Command<'a>>(
        &mut self,
        command: &C,
        request: &impl Request,
        write_policy: WritePolicy,
    ) -> Result<(), Logged> {
        if self.session.server.doubt.is_some() && self.end_if_demoted(command)? {
            return Ok(());
        }
        if self.session.has_shortcuts() || self.observer.is_some() || self.tenancy.is_some() {
            return self.send_with_settings(command, request, write_policy);
        }
        self.send(request, write_policy)?;
        self.session.queue_command(Sent {
            text: command.query().map(CStr::to_bytes),
            ..Sent::of_kind(C::KIND)
        });
        Ok(())
    }

    /// The one routine behind `PQpipelineSync` and `PQsendPipelineSync`. Either writes at most
    /// once, and a Sync whose write fails is not waited for.
    #[inline]
    pub(crate) fn send_sync(&mut self, must_flush: bool) -> Result<(), Logged> {
        self.session
            .admit_sync()
            .map_err(|misuse| self.fail(misuse))?;
        let write_policy = if must_flush {
            WritePolicy::Now
        } else {
            self.write_policy()
        };
        self.send_and_queue(&Sync, &Sync, write_policy)
    }

    pub(crate) fn send_flush_request(&mut self) -> Result<(), Logged> {
        self.check_open()?;
        self.session
            .admit_message()
            .map_err(|misuse| self.fail(misuse))?;
        self.send(&Bodyless::Flush, self.write_policy())?;
        self.session.queue_flush();
        self.observe();
        Ok(())
    }

    pub(crate) fn exit_pipeline(&mut self) -> Result<(), Logged> {
        if self.session.exit_pipeline()? {
            self.flush()?;
        }
        Ok(())
    }

    fn check_open(&mut self) -> Result<(), Logged> {
        if self.is_open() {
            return Ok(());
        }
        Err(self.fail(Misuse::NotConnected))
    }

    /// Only a pipeline delays its writes. An aborted one does not, so that its Sync reaches the
    /// server soon.
    fn write_policy(&self) -> WritePolicy {
        match self.session.pipeline() {
            Pipeline::On => WritePolicy::WhenDue,
            Pipeline::Off | Pipeline::Aborted => WritePolicy::Now,
        }
    }
}
