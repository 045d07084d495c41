//! Where a password that rotates comes from, and how its text is read.

use std::ffi::{CStr, CString};

use super::Value;
use super::syntax::{trim, trim_end};
use super::text_file::{Strictness, TextFile};
use crate::sys::errno::Errno;
use crate::sys::memory::{Arc, OutOfMemory, try_share};
use crate::sys::{path, shell};

/// A server refuses a password of this many bytes.
pub(crate) const SECRET_LIMIT: usize = 64 * 1024;

/// Is wiped when its last user drops it.
pub(crate) type Secret = Arc<Value>;

#[derive(Debug)]
pub(crate) enum PasswordSource {
    File(CString),
    Command(CString),
}

impl PasswordSource {
    /// The setting's name and value. Logins that agree in these have the same credentials.
    pub(crate) fn parts(&self) -> (&'static str, &CStr) {
        match self {
            Self::File(path) => ("OXIPQ_PASSWORD_FILE", path),
            Self::Command(command) => ("OXIPQ_PASSWORD_COMMAND", command),
        }
    }
}

/// Follows the name of the source in a message. None of these quotes the text.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum SecretError {
    #[error("could not be read: {0}")]
    Unreadable(Errno),
    #[error("is not a plain file")]
    NotPlain,
    #[error(transparent)]
    Command(#[from] shell::Failure),
    #[error("gave no password")]
    Empty,
    #[error("gave more than one line")]
    SeveralLines,
    #[error("gave a zero byte")]
    Nul,
    #[error("gave {}kB or more", SECRET_LIMIT / 1024)]
    TooLong,
    #[error("could not be read: {0}")]
    OutOfMemory(#[from] OutOfMemory),
}

/// The file may be readable by all, as Kubernetes mounts a secret by default.
pub(crate) fn secret_in_file(path: &CStr) -> Result<Secret, SecretError> {
    // Opening a pipe could block.
    let status = path::status(path).map_err(SecretError::Unreadable)?;
    if !status.is_regular {
        return Err(SecretError::NotPlain);
    }
    if status.size >= SECRET_LIMIT {
        return Err(SecretError::TooLong);
    }
    only_line(TextFile::open(path).map_err(SecretError::Unreadable)?)
}

pub(crate) fn secret_in_output(output: &[u8]) -> Result<Secret, SecretError> {
    if output.len() >= SECRET_LIMIT {
        return Err(SecretError::TooLong);
    }
    only_line(TextFile::in_memory(output)?)
}

/// Blank lines are passed over, but blanks around the secret are part of it.
fn only_line(mut file: TextFile) -> Result<Secret, SecretError> {
    let (mut lines, mut secret) = (file.lines(Strictness::Lenient)?, None);
    while let Some((line, _)) = lines.next_line()? {
        let line = trim_end(line, |byte| matches!(byte, b'\r' | b'\n'));
        if line.contains(&0) {
            return Err(SecretError::Nul);
        }
        if !trim(line).is_empty() && secret.replace(Value::new(line)?).is_some() {
            return Err(SecretError::SeveralLines);
        }
    }
    Ok(try_share(secret.ok_or(SecretError::Empty)?)?)
}
