//! A command as the caller gave it.

use std::ffi::CStr;

use crate::protocol::frontend::{
    BindAndExecute, Bodyless, Close, Describe, FunctionCall, Parse, Query, Request, Sink,
};
use crate::session::CommandKind;

#[derive(Clone, Copy)]
pub(crate) enum Shape<'a> {
    Simple(Query<'a>),
    Prepare(Parse<'a>),
    /// `PQexecParams`.
    Parameters(Parse<'a>, BindAndExecute<'a>),
    /// `PQexecPrepared`.
    Execute(BindAndExecute<'a>),
    Describe(Describe<'a>),
    Close(Close<'a>),
    Call(FunctionCall<'a>),
    Sync,
}

impl<'a> Shape<'a> {
    pub(crate) fn kind(self) -> CommandKind {
        match self {
            Self::Simple(_) => CommandKind::Simple,
            Self::Prepare(_) => CommandKind::Prepare,
            Self::Parameters(..) | Self::Execute(_) => CommandKind::Extended,
            Self::Describe(_) => CommandKind::Describe,
            Self::Close(_) => CommandKind::Close,
            Self::Call(_) => CommandKind::Call,
            Self::Sync => CommandKind::Sync,
        }
    }

    pub(crate) fn query(self) -> Option<&'a CStr> {
        match self {
            Self::Simple(Query(query)) => Some(query),
            Self::Prepare(parse) | Self::Parameters(parse, _) => Some(parse.query),
            _ => None,
        }
    }

    /// Whether the server follows the reply with ReadyForQuery, unasked.
    pub(super) fn needs_no_sync(self) -> bool {
        matches!(self, Self::Simple(_) | Self::Call(_) | Self::Sync)
    }
}

impl Request for Shape<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        match self {
            Self::Simple(query) => query.encode(sink),
            Self::Prepare(parse) => parse.encode(sink),
            Self::Parameters(parse, bind) => {
                parse.encode(sink);
                bind.encode(sink);
            }
            Self::Execute(bind) => bind.encode(sink),
            Self::Describe(describe) => describe.encode(sink),
            Self::Close(close) => close.encode(sink),
            Self::Call(call) => call.encode(sink),
            Self::Sync => Bodyless::Sync.encode(sink),
        }
    }
}
