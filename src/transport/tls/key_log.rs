//! `sslkeylogfile`: session secrets for a packet analyser.

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::sys::errno::Errno;
use crate::sys::stdio;
use crate::text::message::{Text, render};

/// A failure is a warning on standard error, since the connection itself goes on.
pub fn append(path: &Path, line: &[u8]) {
    let mut options = OpenOptions::new();
    let outcome = match options.append(true).create(true).mode(0o600).open(path) {
        Ok(mut file) => (file.write_all(&[line, b"\n"].concat())).map_err(|e| ("write to", e)),
        Err(error) => Err(("open", error)),
    };
    if let Err((action, error)) = outcome {
        let (path, errno) = (Text::from(path), Errno::from(error));
        let mut warning = Vec::new();
        _ = render(
            format_args!("WARNING: could not {action} SSL key logging file \"{path}\": {errno}\n"),
            &mut warning,
        );
        stdio::warn(&warning);
    }
}
