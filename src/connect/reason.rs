//! Why a connect failed, in words that are safe to log. An error message is not: it may quote an
//! option that holds a key, or a peer that repeats what it was sent.

use super::record::Phase;
use crate::sys::memory::{OutOfMemory, try_concat};

/// Stands in for the server's own text.
pub(super) fn for_server_error(sqlstate: Option<[u8; 5]>) -> &'static str {
    match sqlstate.as_ref() {
        Some(b"28P01") => "the server refused the password",
        Some(b"28000") => "the server refused the login",
        Some(b"3D000") => "the database does not exist",
        Some(b"42501") => "the user lacks a privilege",
        Some(b"53300") => "the server has too many connections",
        Some(b"57P03") => "the server is not accepting connections now",
        _ => "the server sent an error",
    }
}

/// The first line of one of our own errors, without what it quotes.
pub(super) fn summarize(error: &[u8], phase: Phase) -> Result<Vec<u8>, OutOfMemory> {
    let error = error.strip_prefix(b"fe_sendauth: ").unwrap_or(error);
    let is_quote = |&byte: &u8| byte == b'"';
    // A quoted value may hold quotes and newlines of its own.
    let mut summary = match error.iter().position(is_quote) {
        Some(first) => {
            let before = error.get(..first).unwrap_or_default();
            let after = error.rsplit(is_quote).next().unwrap_or_default();
            try_concat(&[before, b"\"?\"", after])?
        }
        None => try_concat(&[error])?,
    };
    // During a login, what follows a colon may come from the server or from an OAuth issuer.
    let is_login = matches!(phase, Phase::Auth | Phase::Startup);
    let end = (summary.iter()).position(|&byte| byte == b'\n' || byte == b':' && is_login);
    summary.truncate(end.unwrap_or(usize::MAX));
    Ok(summary)
}
