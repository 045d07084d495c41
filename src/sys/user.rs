//! The operating system's user accounts.

use std::ffi::{CString, c_char, c_int};
use std::mem::MaybeUninit;
use std::ptr;

use libc::{passwd, uid_t};

use super::environment;
use super::errno::Errno;
use super::memory::{OutOfMemory, c_str, try_c_string, try_path};

/// The room for the strings of one account.
const ACCOUNT_TEXT_LIMIT: usize = 4096;

// The lookup may wait on a network service, and the thread may be cancelled there.
unsafe extern "C-unwind" {
    fn getpwuid_r(
        id: uid_t,
        entry: *mut passwd,
        strings: *mut c_char,
        size: usize,
        found: *mut *mut passwd,
    ) -> c_int;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum UserError {
    #[error("could not look up local user ID {0}: {1}")]
    Lookup(uid_t, Errno),
    #[error("local user with ID {0} does not exist")]
    Unknown(uid_t),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

pub(crate) fn effective_id() -> uid_t {
    rustix::process::geteuid().as_raw()
}

pub(crate) fn name(id: uid_t) -> Result<CString, UserError> {
    account_field(id, Field::Name)
}

/// The path of `file` in `$HOME` or, failing that, in the account's home directory.
pub(crate) fn in_home(file: &str) -> Result<Option<CString>, OutOfMemory> {
    let under = |home: &[u8]| (!home.is_empty()).then(|| try_path(&[home, b"/", file.as_bytes()]));
    if let Some(path) = environment::read(c"HOME", under).flatten() {
        return path.map(Some);
    }
    match account_field(effective_id(), Field::Home) {
        Ok(home) => try_path(&[home.as_bytes(), b"/", file.as_bytes()]).map(Some),
        Err(UserError::OutOfMemory(_) | UserError::Lookup(_, Errno(libc::ENOMEM))) => {
            Err(OutOfMemory)
        }
        Err(_) => Ok(None),
    }
}

#[derive(Clone, Copy)]
enum Field {
    Name,
    Home,
}

fn account_field(id: uid_t, field: Field) -> Result<CString, UserError> {
    let mut account = MaybeUninit::uninit();
    let mut strings = Vec::new();
    strings
        .try_reserve_exact(ACCOUNT_TEXT_LIMIT)
        .map_err(OutOfMemory::from)?;
    let mut found = ptr::null_mut();
    let (room, size) = (strings.as_mut_ptr(), strings.capacity());
    // SAFETY: each pointer is writable for the size that goes with it.
    let code = unsafe { getpwuid_r(id, account.as_mut_ptr(), room, size, &raw mut found) };
    if code != 0 {
        return Err(UserError::Lookup(id, Errno(code)));
    }
    // SAFETY: `found` is NULL or points to `account`, which the call has filled in.
    let account = unsafe { found.as_ref() }.ok_or(UserError::Unknown(id))?;
    let text = match field {
        Field::Name => account.pw_name,
        Field::Home => account.pw_dir,
    };
    // SAFETY: a field that is not NULL is a C string in `strings`.
    let text = unsafe { c_str(text) }.ok_or(UserError::Unknown(id))?;
    Ok(try_c_string(text.to_bytes())?)
}
