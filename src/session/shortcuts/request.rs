//! A command as the caller gave it, and the messages that are sent in its place.

use std::ffi::CStr;
use std::io::Write;

use sha2::{Digest, Sha256};

use crate::protocol::frontend::{
    BindAndExecute, Bodyless, Close, Describe, FunctionCall, Parse, Query, Request, Sink, Target,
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

/// Identifies a statement by a strong hash, so that behind a pooler its name cannot mean another.
#[derive(Clone, Copy, Debug, Hash, PartialEq, Eq)]
pub(super) struct Key([u8; 16]);

pub(super) const NAME_PREFIX: &str = "oxipq_";

impl Key {
    pub(super) fn new(parse: &Parse<'_>, value_count: usize) -> Self {
        let mut hash = Sha256::new_with_prefix(parse.query.to_bytes_with_nul());
        hash.update((value_count as u32).to_be_bytes());
        for oid in parse.types {
            hash.update(oid.to_be_bytes());
        }
        Self(hash.finalize().first_chunk().copied().unwrap_or_default())
    }
}

/// A cached statement's name on the server.
pub(super) struct Name([u8; NAME_PREFIX.len() + 2 * size_of::<Key>() + 1]);

impl From<Key> for Name {
    fn from(key: Key) -> Self {
        let mut name = Self([0; _]);
        let mut unfilled = name.0.as_mut_slice();
        _ = unfilled.write(NAME_PREFIX.as_bytes());
        _ = unfilled.write(const_hex::Buffer::<16>::new().format(&key.0).as_bytes());
        name
    }
}

impl Name {
    fn as_c_str(&self) -> &CStr {
        CStr::from_bytes_with_nul(&self.0).unwrap_or_default()
    }
}

/// How a command differs on the wire from what the caller gave.
#[derive(Default)]
pub(super) struct Rewrite {
    /// An evicted statement, to be closed first.
    pub(super) closing: Option<Name>,
    /// Takes the place of the unnamed statement.
    pub(super) statement: Option<Name>,
    /// The server has `statement` already.
    pub(super) is_prepared: bool,
}

/// The messages of one command: up to two Closes, the command, and a Sync.
pub(crate) type Planned<'a> = (
    (Option<Close<'a>>, Option<Close<'a>>),
    (Shape<'a>, Option<Bodyless>),
);

impl Rewrite {
    pub(super) fn apply<'a>(&'a self, shape: Shape<'a>, adds_sync: bool) -> Planned<'a> {
        let close = |name: &'a Name| Close(Target::Statement, name.as_c_str());
        let mut replaced = None;
        let shape = match (shape, self.statement.as_ref().map(Name::as_c_str)) {
            (Shape::Parameters(parse, bind), Some(statement)) if !self.is_prepared => {
                // The name may be in use from before a change, or by another client of a pooler.
                replaced = self.statement.as_ref().map(close);
                Shape::Parameters(
                    Parse { statement, ..parse },
                    BindAndExecute { statement, ..bind },
                )
            }
            (Shape::Parameters(_, bind) | Shape::Execute(bind), Some(statement)) => {
                Shape::Execute(BindAndExecute { statement, ..bind })
            }
            (Shape::Describe(_), Some(statement)) => {
                Shape::Describe(Describe(Target::Statement, statement))
            }
            _ => shape,
        };
        let closes = (self.closing.as_ref().map(close), replaced);
        (closes, (shape, adds_sync.then_some(Bodyless::Sync)))
    }
}
