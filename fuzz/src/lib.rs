//! The library below its C entry points, compiled from its own sources. Depending on it instead
//! would need it to be an rlib as well, and cargo does no link-time optimisation for one of those.

#![allow(dead_code, unused_imports)]

#[path = "../../src"]
mod library {
    pub mod auth;
    pub mod connect;
    pub mod conninfo;
    pub mod fuzzing;
    pub mod link;
    pub mod log;
    pub mod protocol;
    pub mod result;
    pub mod session;
    pub mod sys;
    pub mod text;
    pub mod transport;
}

pub use library::fuzzing;
use library::*;
