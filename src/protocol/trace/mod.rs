//! The lines that `PQtrace` writes: time, direction, length, name and fields, with tabs between.

mod fields;
mod layout;
#[cfg(test)]
mod tests;

use std::ffi::{c_char, c_int};

use crate::sys::locale::local_time;
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::message::{Text, render};
use layout::Layout;

use super::reader::Reader;

const SUPPRESS_TIMESTAMPS: c_int = 1 << 0;
/// Hides what changes from run to run, so that traces can be compared.
const REGRESS_MODE: c_int = 1 << 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    ToServer,
    FromServer,
}

/// The request that a one-byte reply answers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Negotiation {
    Ssl,
    Gss,
}

#[derive(Debug, Default)]
pub(crate) struct Tracer {
    /// As given to `PQsetTraceFlags`.
    pub(crate) flags: c_int,
    /// Every answer to an authentication request has the same type byte; this tells them apart.
    unanswered_request: Option<i32>,
}

impl Tracer {
    /// Appends the trace of a whole message: type byte, length and body.
    pub(crate) fn message(
        &mut self,
        out: &mut Vec<u8>,
        direction: Direction,
        message: &[u8],
    ) -> Result<(), OutOfMemory> {
        let mut body = Reader::new(message);
        let (Ok(kind), Ok(length)) = (body.u8(), body.i32()) else {
            return Ok(());
        };
        self.begin_line(out, direction)?;
        // An error or notice names a line of the server's source, so even its length varies.
        if self.masks() && direction == Direction::FromServer && matches!(kind, b'E' | b'N') {
            out.try_extend(b"NN\t")?;
        } else {
            render(format_args!("{length}\t"), out)?;
        }
        self.describe(out, direction, kind, &mut body)?;
        out.try_push(b'\n')?;

        let consumed = message.len() - body.remaining().len() - 1;
        if usize::try_from(length) != Ok(consumed) {
            render(
                format_args!("mismatched message length: consumed {consumed}, expected {length}\n"),
                out,
            )?;
        }
        Ok(())
    }

    /// Appends the trace of a packet that has a length but no type byte: one that opens a connection.
    pub(crate) fn untyped(&self, out: &mut Vec<u8>, packet: &[u8]) -> Result<(), OutOfMemory> {
        let mut body = Reader::new(packet);
        let Ok(length) = body.i32() else {
            return Ok(());
        };
        self.begin_line(out, Direction::ToServer)?;
        render(format_args!("{length}\t"), out)?;
        self.show(out, layout::of_opening_packet(body.remaining()), &mut body)?;
        out.try_push(b'\n')
    }

    /// Appends the trace of the server's one-byte reply to a request for encryption.
    pub(crate) fn negotiation_reply(
        &self,
        out: &mut Vec<u8>,
        request: Negotiation,
        reply: u8,
    ) -> Result<(), OutOfMemory> {
        let name = match request {
            Negotiation::Ssl => "SSLResponse",
            Negotiation::Gss => "GSSENCResponse",
        };
        self.begin_line(out, Direction::FromServer)?;
        render(
            format_args!("1\t{name}\t {}\n", Text::from(&[reply][..])),
            out,
        )
    }

    fn describe(
        &mut self,
        out: &mut Vec<u8>,
        direction: Direction,
        kind: u8,
        body: &mut Reader,
    ) -> Result<(), OutOfMemory> {
        let layout = match kind {
            b'R' => {
                let request = body.i32().unwrap_or(-1);
                self.unanswered_request = Some(request);
                let Some(layout) = layout::of_authentication_request(request) else {
                    return render(
                        format_args!("Unknown authentication message {request}"),
                        out,
                    );
                };
                Some(layout)
            }
            b'p' => Some(layout::of_authentication_answer(
                self.unanswered_request.take(),
            )),
            _ => layout::of_message(direction, kind),
        };
        match layout {
            Some(layout) => self.show(out, layout, body),
            None => render(
                format_args!("Unknown message: {:02x}", c_int::from(kind as c_char)),
                out,
            ),
        }
    }

    fn show(
        &self,
        out: &mut Vec<u8>,
        (name, fields): Layout,
        body: &mut Reader,
    ) -> Result<(), OutOfMemory> {
        out.try_extend(name.as_bytes())?;
        if !fields.is_empty() {
            out.try_push(b'\t')?;
        }
        fields::show(out, fields, body, self.masks())
    }

    fn begin_line(&self, out: &mut Vec<u8>, direction: Direction) -> Result<(), OutOfMemory> {
        if self.flags & SUPPRESS_TIMESTAMPS == 0 {
            write_timestamp(out)?;
        }
        out.try_extend(match direction {
            Direction::ToServer => b"F\t",
            Direction::FromServer => b"B\t",
        })
    }

    fn masks(&self) -> bool {
        self.flags & REGRESS_MODE != 0
    }
}

fn write_timestamp(out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
    let (now, micros) = local_time();
    let (year, month, day) = (now.tm_year + 1900, now.tm_mon + 1, now.tm_mday);
    let (hour, minute, second) = (now.tm_hour, now.tm_min, now.tm_sec);
    render(
        format_args!("{year}-{month:02}-{day:02} {hour:02}:{minute:02}:{second:02}.{micros:06}\t"),
        out,
    )
}
