//! Writing the protocol trace to the application's file.

use std::ffi::c_int;
use std::io::Write;

use super::Link;
use crate::session::Trace;
use crate::sys::memory::try_box;
use crate::sys::stdio::CFile;

impl Link {
    /// Traces to `file` from now on, with no flags; or stops tracing.
    pub(crate) fn trace_to(&mut self, file: Option<CFile>) {
        self.flush_trace();
        self.trace_file = file;
        self.session.trace = file.and_then(|_| try_box(Trace::default()).ok());
    }

    pub(crate) fn set_trace_flags(&mut self, flags: c_int) {
        if let Some(trace) = &mut self.session.trace {
            trace.tracer.flags = flags;
        }
    }

    /// Writes out the lines that the session has traced so far.
    pub(crate) fn write_trace(&mut self) {
        if let Some(trace) = &mut self.session.trace {
            trace.write_to(self.trace_file.as_mut());
        }
    }

    pub(super) fn flush_trace(&mut self) {
        self.write_trace();
        if let Some(file) = &mut self.trace_file {
            _ = file.flush();
        }
    }
}
