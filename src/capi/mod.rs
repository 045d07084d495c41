//! The C entry points, a file per topic of the libpq manual. They convert pointers, call down,
//! and run the application's callbacks. Their doc comments become the comments of the header.
//!
//! # The pointer contract
//!
//! Every entry point trusts its caller as C's libpq does, and each `SAFETY: the contract` comment
//! refers to this list:
//!
//! - A handle is NULL, or came from this library and has not been freed.
//! - One thread at a time changes a connection or a result.
//! - A string is NULL or ends in NUL. An array or buffer is NULL or as long as its count says.
//! - None of them changes during the call, except through the call.
#![allow(non_snake_case, non_camel_case_types, clippy::missing_safety_doc)]

// What the entry points share.
/// cbindgen:ignore
mod arguments;
/// cbindgen:ignore
mod boundary;
/// cbindgen:ignore
mod connection;
/// cbindgen:ignore
mod result;

// Exported, but not declared in libpq-fe.h.
/// cbindgen:ignore
mod events;
/// cbindgen:ignore
mod expbuffer;
/// cbindgen:ignore
mod signal;

// The topics of libpq-fe.h, in its order. A module's first paragraph is its heading there.
mod connect;
mod conninfo;
mod status;
mod control;

mod exec;
mod outcome;
mod rows;
mod escape;

mod send;
mod receive;
mod io;
mod pipeline;
mod cancel;

mod copy;
mod notice;
mod large_object;
mod fast_path;

mod password;
mod ssl;
mod gss;
mod oauth;

mod make_result;
mod print;
mod encoding;
mod library;
