//! A replacement for libpq, PostgreSQL's C client library.
//!
//! The modules form layers, and each uses only those below it: see `docs/architecture.md`.

#![deny(unsafe_code)]

#[cfg(not(target_pointer_width = "64"))]
compile_error!("oxipq needs a 64-bit target");

#[allow(unsafe_code)]
#[allow(unreachable_pub, reason = "cbindgen declares only what is `pub`")]
mod capi;

mod client;

mod auth;
mod connect;

mod link;

mod session;

mod result;
mod transport;

mod conninfo;
mod log;
mod protocol;
mod text;

#[allow(unsafe_code)]
mod sys;

#[cfg(test)]
#[allow(unreachable_pub, reason = "the crate in fuzz/ exports these")]
mod fuzzing;
