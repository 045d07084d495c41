//! Encodings, escaping, and the bytes of error messages.

pub(crate) mod base64;
pub(crate) mod caret;
pub(crate) mod effects;
pub(crate) mod encoding;
pub(crate) mod escape;
pub(crate) mod message;
pub(crate) mod number;
pub(crate) mod printf;
pub(crate) mod sql;
