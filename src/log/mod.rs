//! `OXIPQ_LOG`: one JSON object a line. Logging never fails, and leaves `errno` alone. A line that
//! cannot be written is counted in the next one that can.
//!
//! ```text
//! log::write(destination, "close", backend_pid, |line| {
//!     line.number("commands", 3).duration("age_ms", age);
//! });
//! ```

mod digest;
mod ledger;
mod line;
mod mask;
mod reporter;
mod shapes;
mod source;
mod stats;
mod trace;

use std::ffi::CStr;
use std::process;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};
use std::time::{Duration, Instant, SystemTime};

use rustix::stdio::{stderr, stdout};

pub(crate) use digest::{Digest, Fingerprint};
pub(crate) use ledger::write_the_rest;
pub(crate) use line::{Line, Query, kept};
pub(crate) use reporter::Reporter;
pub(crate) use stats::Sample;

use crate::sys::errno::Errno;
use crate::sys::log_file;
use crate::sys::process::Process;

/// How long a line waits for room in a pipe. Once one is dropped, none waits until one is written.
const LONGEST_WAIT: Duration = Duration::from_millis(250);

pub(crate) const STDERR: &CStr = c"stderr";

/// The lines that were lost since the last that was written.
static DROPPED: AtomicU64 = AtomicU64::new(0);
/// The process that counted [`DROPPED`], which a forked child must not report again.
static COUNTING_PROCESS: AtomicU32 = AtomicU32::new(0);
/// The disk filled up in the middle of a line, so the next must begin with a newline.
static IS_LINE_TORN: AtomicBool = AtomicBool::new(false);
static HAS_WARNED: AtomicBool = AtomicBool::new(false);

/// Writes an event to `destination`, which is the `log` setting. `backend_pid` is 0 while it
/// is not known.
pub(crate) fn write(
    destination: &CStr,
    event: &str,
    backend_pid: i32,
    add_fields: impl FnOnce(&mut Line),
) {
    let errno = Errno::last();
    let mut line = begin(event, backend_pid);
    add_fields(&mut line);
    deliver(destination, line);
    errno.set();
}

fn begin(event: &str, backend_pid: i32) -> Line {
    let mut line = Line::new();
    line.time("time", SystemTime::now())
        .text("event", event.as_bytes())
        .number("pid", process::id());
    match backend_pid {
        0 => line.null("backend_pid"),
        pid => line.number("backend_pid", pid),
    };
    line
}

fn deliver(destination: &CStr, mut line: Line) {
    let process = Process::current().number();
    if COUNTING_PROCESS.swap(process, Relaxed) != process {
        DROPPED.store(0, Relaxed);
    }
    let dropped = DROPPED.swap(0, Relaxed);
    let mut deadline = Instant::now();
    match dropped {
        0 => deadline += LONGEST_WAIT,
        _ => line.note_dropped(dropped),
    }
    if let Err(errno) = send(destination, line, deadline) {
        DROPPED.fetch_add(dropped + 1, Relaxed);
        if destination != STDERR && !HAS_WARNED.swap(true, Relaxed) {
            let mut warning = begin("log_error", 0);
            warning.text("path", destination.to_bytes());
            warning.message("error", errno);
            if let Some(warning) = warning.finish(false) {
                _ = log_file::print(stderr(), &warning, Instant::now());
            }
        }
    }
}

fn send(destination: &CStr, line: Line, deadline: Instant) -> Result<(), Errno> {
    let line = line.finish(IS_LINE_TORN.load(Relaxed));
    let line = line.ok_or(Errno(libc::ENOMEM))?;
    // The names in `/dev` cannot be opened if the stream is a socket, or another user's pipe.
    let written = match destination.to_bytes() {
        b"stderr" | b"/dev/stderr" => log_file::print(stderr(), &line, deadline),
        b"/dev/stdout" => log_file::print(stdout(), &line, deadline),
        _ => log_file::append(destination, &line, deadline),
    }?;
    let is_torn = written < line.len();
    IS_LINE_TORN.store(is_torn, Relaxed);
    (!is_torn).then_some(()).ok_or(Errno(libc::ENOSPC))
}
