//! Sending queries and the pipeline's markers.

use super::Link;
use crate::protocol::frontend::{Close, Describe, Parse, Query, Request, Run, Signal, Sink};
use crate::session::{CommandKind, Logged, Misuse, Pipeline, QueryText};
use crate::transport::Urgency;

/// A request that the server answers with results.
pub enum Command<'a> {
    Simple(Query<'a>),
    Prepare(Parse<'a>),
    /// Runs a statement, which is parsed first unless it is a prepared one.
    Run(Option<Parse<'a>>, Run<'a>),
    Describe(Describe<'a>),
    Close(Close<'a>),
}

impl<'a> Command<'a> {
    #[inline]
    fn kind(&self) -> CommandKind {
        match self {
            Self::Simple(_) => CommandKind::Simple,
            Self::Prepare(_) => CommandKind::Prepare,
            Self::Run(..) => CommandKind::Extended,
            Self::Describe(_) => CommandKind::Describe,
            Self::Close(_) => CommandKind::Close,
        }
    }

    #[inline]
    pub fn query(&self) -> Option<&'a [u8]> {
        match self {
            Self::Simple(Query(query))
            | Self::Prepare(Parse { query, .. })
            | Self::Run(Some(Parse { query, .. }), _) => Some(query.to_bytes()),
            Self::Run(None, _) | Self::Describe(_) | Self::Close(_) => None,
        }
    }
}

impl Request for Command<'_> {
    #[inline(always)]
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        match self {
            Self::Simple(query) => query.encode(sink),
            Self::Prepare(parse) => parse.encode(sink),
            Self::Run(parse, run) => {
                parse.encode(sink);
                run.encode(sink);
            }
            Self::Describe(describe) => describe.encode(sink),
            Self::Close(close) => close.encode(sink),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Caller {
    Returns,
    /// It stays for the results, and lends the query's text to each parse.
    Waits,
}

impl Link {
    /// Sends a command for the application, and gives back the text that it lent. A complaint
    /// about its arguments yields to one about the connection's state.
    ///
    /// They are read only once the error log is cleared, because one of them may point into it.
    #[inline(always)]
    pub fn send_command<'a>(
        &mut self,
        read_arguments: impl FnOnce() -> Result<Command<'a>, Misuse>,
        caller: Caller,
    ) -> Result<Option<&'a [u8]>, Logged> {
        self.clear_old_errors();
        self.check_open()?;
        let command = read_arguments();
        let command = command.as_ref().map_err(|misuse| *misuse);
        self.submit(command, caller)?;
        let lender = command.ok().filter(|_| caller == Caller::Waits);
        Ok(lender.and_then(Command::query))
    }

    /// Like [`Self::send_command`], but possible during start-up, and keeps the error log.
    #[inline(always)]
    pub fn submit(
        &mut self,
        command: Result<&Command<'_>, Misuse>,
        caller: Caller,
    ) -> Result<(), Logged> {
        let admitted = self.session.admit_command().and(command);
        let command = admitted.map_err(|misuse| self.fail(misuse))?;
        let kind = command.kind();
        let is_pipelined = self.session.pipeline() != Pipeline::Off;
        if is_pipelined && kind == CommandKind::Simple {
            return Err(self.fail(Misuse::NotInPipeline("PQsendQuery")));
        }
        let text = match (command.query(), caller) {
            (None, _) => QueryText::None,
            (Some(query), Caller::Returns) => QueryText::Keep(query),
            (Some(_), Caller::Waits) => QueryText::Lent,
        };
        let sync = (!is_pipelined && kind != CommandKind::Simple).then_some(Signal::Sync);
        self.send(&(command, sync), self.urgency())?;
        self.session.queue_command(kind, text);
        Ok(())
    }

    /// The one routine behind `PQpipelineSync` and `PQsendPipelineSync`. Either writes at most
    /// once, and a Sync whose write fails is not waited for.
    #[inline(always)]
    pub fn send_sync(&mut self, must_flush: bool) -> Result<(), Logged> {
        self.session
            .admit_sync()
            .map_err(|misuse| self.fail(misuse))?;
        let urgency = if must_flush {
            Urgency::Now
        } else {
            self.urgency()
        };
        self.send(&Signal::Sync, urgency)?;
        self.session
            .queue_command(CommandKind::Sync, QueryText::None);
        Ok(())
    }

    pub fn send_flush_request(&mut self) -> Result<(), Logged> {
        self.check_open()?;
        self.session
            .admit_message()
            .map_err(|misuse| self.fail(misuse))?;
        self.send(&Signal::Flush, self.urgency()).map(drop)
    }

    pub fn exit_pipeline(&mut self) -> Result<(), Logged> {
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

    /// Only a healthy pipeline gathers. An aborted one wants its Sync to reach the server soon.
    #[inline]
    fn urgency(&self) -> Urgency {
        match self.session.pipeline() {
            Pipeline::On => Urgency::Later,
            Pipeline::Off | Pipeline::Aborted => Urgency::Now,
        }
    }
}
