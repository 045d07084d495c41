//! Safe wrappers over libc, malloc-owned memory, and libraries loaded on demand.

pub mod cache;
pub mod dynamic;
pub mod environment;
pub mod errno;
pub mod ldap;
pub mod locale;
pub mod memory;
pub mod pages;
pub mod poll;
pub mod socket;
pub mod user;
