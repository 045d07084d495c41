//! Safe wrappers over libc, malloc-owned memory, and libraries loaded on demand.

pub mod address;
pub mod append;
pub mod cache;
pub mod cancellation;
pub mod curl;
pub mod dial;
pub mod dynamic;
pub mod environment;
pub mod errno;
pub mod events;
pub mod file;
pub mod gss;
pub mod inet;
pub mod ldap;
pub mod locale;
pub mod lookup;
pub mod memory;
pub mod pages;
pub mod path;
pub mod poll;
pub mod random;
pub mod socket;
pub mod spare;
pub mod stdio;
pub mod thread_lock;
pub mod user;
