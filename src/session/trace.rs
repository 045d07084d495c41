//! Collects the trace of a session, for whoever owns the file to write out.

use std::io::Write;
use std::mem;

use super::Session;
use super::dispatch::Flow;
use crate::protocol::backend::{HEADER_LEN, Header, Message};
use crate::protocol::frontend::Request;
use crate::protocol::inbox::Inbox;
use crate::protocol::trace::{Direction, Negotiation, Tracer};
use crate::sys::memory::OutOfMemory;

/// A line that cannot be allocated is left out: tracing never fails a command.
#[derive(Debug, Default)]
pub(crate) struct Trace {
    pub(crate) tracer: Tracer,
    lines: Vec<u8>,
    /// A notice's line, which comes after whatever the notice receiver prints.
    held: Vec<u8>,
}

impl Session {
    /// Traces a large row or a COPY row, which the dispatcher does not see.
    pub(super) fn trace_received(&mut self, tag: u8, body: &[u8]) {
        if let Some(trace) = &mut self.trace {
            trace.received(tag, body, false);
        }
    }
}

impl Trace {
    /// Writes out the lines so far. A failed write loses them.
    pub(crate) fn write_to(&mut self, out: Option<&mut impl Write>) {
        let lines = mem::replace(&mut self.lines, mem::take(&mut self.held));
        _ = out.map(|out| out.write(&lines));
    }

    /// Traces the messages in the first `len` bytes of `inbox`. `flow` is what became of the last
    /// one. Stock does not trace a malformed message.
    pub(super) fn received_first(&mut self, len: usize, inbox: &Inbox, flow: Flow) {
        let mut rest = inbox.unparsed().split_at(len).0;
        while let Some(message) = Message::first(rest) {
            rest = message.following;
            let is_last = rest.is_empty();
            if !(is_last && matches!(flow, Flow::Skip | Flow::Fail)) {
                self.received(message.tag, message.body, is_last && flow == Flow::Notify);
            }
        }
    }

    pub(crate) fn received(&mut self, tag: u8, body: &[u8], is_notice: bool) {
        let mut message = Vec::new();
        if message.try_reserve_exact(HEADER_LEN + body.len()).is_ok() {
            message.push(tag);
            message.extend((body.len() as u32 + 4).to_be_bytes());
            message.extend(body);
            let out = if is_notice {
                &mut self.held
            } else {
                &mut self.lines
            };
            _ = self.tracer.message(out, Direction::FromServer, &message);
        }
    }

    pub(crate) fn negotiated(&mut self, request: Negotiation, reply: u8) {
        _ = self
            .tracer
            .negotiation_reply(&mut self.lines, request, reply);
    }

    pub(crate) fn sent(&mut self, request: &impl Request) {
        let mut bytes = Vec::new();
        if bytes.try_reserve_exact(request.size().bytes()).is_ok() {
            request.append_to(&mut bytes);
            _ = self.sent_bytes(&bytes);
        }
    }

    fn sent_bytes(&mut self, mut bytes: &[u8]) -> Result<(), OutOfMemory> {
        // A packet with no type byte starts with the high byte of its length, never a letter.
        if !bytes.first().is_some_and(u8::is_ascii_alphabetic) {
            return self.tracer.untyped(&mut self.lines, bytes);
        }
        while let Some((header, _)) = Header::split(bytes)
            && let Some(message) = bytes.split_off(..1 + header.length as usize)
        {
            self.tracer
                .message(&mut self.lines, Direction::ToServer, message)?;
        }
        Ok(())
    }
}
