//! PostgreSQL's wire protocol as pure code: framing, encoding and the trace format.

pub(crate) mod backend;
pub(crate) mod frontend;
pub(crate) mod inbox;
mod over_limit;
pub(crate) mod reader;
pub(crate) mod trace;
mod turn;

pub(crate) use turn::Turn;

/// Identifies a database object.
pub(crate) type Oid = u32;
