//! PostgreSQL's wire protocol as pure code: framing, encoding and the trace format.

pub mod backend;
pub mod frontend;
pub mod inbox;
mod over_limit;
pub mod reader;
pub mod trace;

/// Identifies a database object.
pub type Oid = u32;
