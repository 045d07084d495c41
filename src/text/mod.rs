//! Encodings, escaping, and the bytes of error messages.

pub mod caret;
pub mod encoding;
pub mod escape;
pub mod message;
pub mod number;
pub mod printf;
