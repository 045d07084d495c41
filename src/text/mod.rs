//! Encodings, escaping, and the bytes of error messages.

pub mod message;
