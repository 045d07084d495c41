//! Sending queries, and a pipeline's Sync and Flush messages.

use super::Link;
use crate::protocol::frontend::{BindAndExecute, Bodyless, Close, Describe, Parse, Query, Request};
use crate::session::{CommandKind, Logged, Misuse, Pipeline, Shape};
use crate::transport::WritePolicy;

/// A request that the server answers with results.
pub(crate) trait Command<'a>: Request {
    const KIND: CommandKind;

    fn shape(&self) -> Shape<'a>;

    /// Its SQL, if it carries any.
    fn query(&self) -> Option<&'a [u8]> {
        None
    }
}

impl<'a> Command<'a> for Query<'a> {
    const KIND: CommandKind = CommandKind::Simple;

    fn shape(&self) -> Shape<'a> {
        Shape::Simple(*self)
    }

    fn query(&self) -> Option<&'a [u8]> {
        Some(self.0.to_bytes())
    }
}

impl<'a> Command<'a> for Parse<'a> {
    const KIND: CommandKind = CommandKind::Prepare;

    fn shape(&self) -> Shape<'a> {
        Shape::Prepare(*self)
    }

    fn query(&self) -> Option<&'a [u8]> {
        Some(self.query.to_bytes())
    }
}

impl<'a> Command<'a> for (Parse<'a>, BindAndExecute<'a>) {
    const KIND: CommandKind = CommandKind::Extended;

    fn shape(&self) -> Shape<'a> {
        Shape::Parameters(self.0, self.1)
    }

    fn query(&self) -> Option<&'a [u8]> {
        self.0.query()
    }
}

impl<'a> Command<'a> for BindAndExecute<'a> {
    const KIND: CommandKind = CommandKind::Extended;

    fn shape(&self) -> Shape<'a> {
        Shape::Execute(*self)
    }
}

impl<'a> Command<'a> for Describe<'a> {
    const KIND: CommandKind = CommandKind::Describe;

    fn shape(&self) -> Shape<'a> {
        Shape::Describe(*self)
    }
}

impl<'a> Command<'a> for Close<'a> {
    const KIND: CommandKind = CommandKind::Close;

    fn shape(&self) -> Shape<'a> {
        Shape::Close(*self)
    }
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
        if self.session.has_shortcuts() {
            return self.send_with_shortcuts(command.shape(), self.write_policy());
        }
        if is_pipelined || C::KIND == CommandKind::Simple {
            self.send(&command, self.write_policy())?;
        } else {
            self.send(&(&command, Bodyless::Sync), WritePolicy::Now)?;
        }
        self.session.queue_command(C::KIND, command.query());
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
        if self.session.has_shortcuts() {
            return self.send_with_shortcuts(Shape::Sync, write_policy);
        }
        self.send(&Bodyless::Sync, write_policy)?;
        self.session.queue_command(CommandKind::Sync, None);
        Ok(())
    }

    pub(crate) fn send_flush_request(&mut self) -> Result<(), Logged> {
        self.check_open()?;
        self.session
            .admit_message()
            .map_err(|misuse| self.fail(misuse))?;
        self.send(&Bodyless::Flush, self.write_policy()).map(drop)
    }

    pub(crate) fn exit_pipeline(&mut self) -> Result<(), Logged> {
        if self.session.exit_pipeline()? {
            self.flush()?;
        }
        Ok(())
    }

    #[inline]
    fn check_open(&mut self) -> Result<(), Logged> {
        if self.is_open() {
            return Ok(());
        }
        Err(self.fail(Misuse::NotConnected))
    }

    /// Only a pipeline delays its writes. An aborted one does not, so that its Sync reaches the
    /// server soon.
    #[inline]
    fn write_policy(&self) -> WritePolicy {
        match self.session.pipeline() {
            Pipeline::On => WritePolicy::WhenDue,
            Pipeline::Off | Pipeline::Aborted => WritePolicy::Now,
        }
    }
}
