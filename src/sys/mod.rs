//! Safe wrappers over libc, malloc-owned memory, and libraries loaded on demand.
//!
//! rustix makes the calls that return at once. A call that a thread may be cancelled in is declared
//! here instead, as `extern "C-unwind"`.

#[cfg(not(target_pointer_width = "64"))]
compile_error!("oxipq needs a 64-bit platform");

pub(crate) mod address;
pub(crate) mod append;
mod bell;
pub(crate) mod buffer_pool;
#[forbid(unsafe_code)]
pub(crate) mod fifo;
pub(crate) mod cache;
pub(crate) mod cancellation;
pub(crate) mod clock;
pub(crate) mod curl;
pub(crate) mod dial;
pub(crate) mod dynamic;
pub(crate) mod environment;
pub(crate) mod epoll_sets;
pub(crate) mod errno;
pub(crate) mod events;
pub(crate) mod file;
pub(crate) mod gss;
pub(crate) mod inet;
pub(crate) mod inherited;
pub(crate) mod ldap;
pub(crate) mod lifecycle;
pub(crate) mod locale;
pub(crate) mod log_file;
pub(crate) mod memory;
pub(crate) mod path;
pub(crate) mod per_process;
pub(crate) mod poll;
pub(crate) mod process;
pub(crate) mod random;
pub(crate) mod search;
pub(crate) mod shared_words;
pub(crate) mod shell;
pub(crate) mod socket;
pub(crate) mod socket_probe;
pub(crate) mod stdio;
pub(crate) mod thread;
pub(crate) mod thread_lock;
pub(crate) mod user;
pub(crate) mod waker;
