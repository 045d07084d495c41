//! The C entry points, a file per topic of the libpq manual. They convert pointers, call down,
//! and run the application's callbacks. Their doc comments become the comments of the header.
//!
//! # The pointer contract
//!
//! Every entry point trusts its caller as C's libpq does. This is the `# Safety` section of them
//! all, and it defines the words that their `SAFETY` comments use.
//!
//! - Each pointer is NULL, or is as the following rules say.
//! - A handle, such as a `PGconn *` or a `PGresult *`, is **live**: it came from this library, has
//!   not been freed, and no other thread changes it during the call.
//! - A handle that the call changes is also **exclusive**: no other thread even reads it.
//! - A string ends in NUL. An array or a buffer is as long as its count says, and an output
//!   argument is writable. None of them changes during the call, except through the call.
//! - A callback stays callable, with the argument that came with it, while it is installed.
#![allow(non_snake_case, non_camel_case_types, clippy::missing_safety_doc)]

// What the entry points share.
/// cbindgen:ignore
mod arguments;
/// cbindgen:ignore
mod boundary;
/// cbindgen:ignore
mod connection;
/// cbindgen:ignore
mod launchers;
/// cbindgen:ignore
mod result;

// Exported, but not declared in libpq-fe.h.
/// cbindgen:ignore
mod events;
/// cbindgen:ignore
mod expbuffer;
/// cbindgen:ignore
mod signal;
#[cfg(feature = "portable")]
/// cbindgen:ignore
mod wheel;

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
