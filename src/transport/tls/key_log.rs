//! `sslkeylogfile`: session secrets for a packet analyser.

use std::ffi::CStr;
use std::io::{IoSlice, Write};

use crate::sys::errno::Errno;
use crate::sys::{path, stdio};
use crate::text::message::{Text, try_format};

/// A failure is a warning on standard error, since the connection itself goes on.
pub(crate) fn append(path: &CStr, line: &[u8]) {
    // One write, so that the lines of several connections do not mix.
    let parts = [IoSlice::new(line), IoSlice::new(b"\n")];
    let outcome = match path::open_to_append(path) {
        Ok(mut file) => file
            .write_vectored(&parts)
            .map_err(|e| ("write to", Errno::from(e))),
        Err(errno) => Err(("open", errno)),
    };
    if let Err((action, errno)) = outcome {
        let path = Text::from(path);
        let warning = try_format(format_args!(
            "WARNING: could not {action} SSL key logging file \"{path}\": {errno}\n"
        ));
        if let Ok(warning) = warning {
            stdio::warn(&warning);
        }
    }
}
