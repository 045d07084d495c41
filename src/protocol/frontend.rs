//! The messages that a client sends.
//!
//! Each encodes itself into a [`Sink`]. One sink measures the message, one copies it, and one
//! borrows its large payloads for a vectored write.

use std::ffi::{CStr, c_int};

use super::Oid;
use crate::sys::append::{Appender, append_to};

/// The server drops a connection that sends a longer message.
pub(crate) const MAX_MESSAGE_LEN: u64 = (1 << 30) - 2;

pub(crate) trait Sink<'a> {
    /// Adds a few bytes of framing.
    fn put(&mut self, bytes: &[u8]);

    /// Adds the application's data, which may be large.
    fn payload(&mut self, bytes: &'a [u8]);

    /// Adds a length, and then the `body` that it counts.
    fn sized(&mut self, body: impl FnOnce(&mut Self));

    #[inline]
    fn message(&mut self, tag: u8, body: impl FnOnce(&mut Self)) {
        self.put(&[tag]);
        self.sized(body);
    }

    fn c_str(&mut self, text: &'a CStr) {
        self.payload(text.to_bytes_with_nul());
    }

    /// The protocol counts in 16 bits; callers keep within them.
    fn count(&mut self, count: usize) {
        self.put(&(count as u16).to_be_bytes());
    }

    fn formats(&mut self, formats: &[c_int]) {
        self.count(formats.len());
        for &format in formats {
            self.put(&(format as i16).to_be_bytes());
        }
    }

    #[inline]
    fn values(&mut self, values: &[Option<&'a [u8]>]) {
        self.count(values.len());
        for value in values {
            if let Some(bytes) = value {
                self.put(&(bytes.len() as i32).to_be_bytes());
                self.payload(bytes);
            } else {
                self.put(&(-1i32).to_be_bytes());
            }
        }
    }
}

/// One or more messages that are queued together or not at all.
pub(crate) trait Request {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>);

    fn size(&self) -> RequestSize {
        let mut size = RequestSize::default();
        self.encode(&mut size);
        size
    }

    /// Copies the request to the end of `buffer`, which has room for its size.
    #[inline]
    fn append_to(&self, buffer: &mut Vec<u8>) {
        append_to(buffer, |appender| self.encode(appender));
    }

    /// The data of a COPY row that may share a message with its neighbours.
    fn mergeable_row(&self) -> Option<&[u8]> {
        None
    }
}

impl<R: Request> Request for Option<R> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        if let Some(request) = self {
            request.encode(sink);
        }
    }
}

impl<R: Request> Request for &R {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        R::encode(self, sink);
    }
}

impl<A: Request, B: Request> Request for (A, B) {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        self.0.encode(sink);
        self.1.encode(sink);
    }
}

/// The sizes that decide whether and how a request is sent.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct RequestSize {
    /// Wide enough for 65,535 parameters that all point to the same huge value.
    pub(crate) total: u64,
    pub(crate) largest_message: u64,
    pub(crate) largest_payload: usize,
}

impl RequestSize {
    /// The total as a `usize`, or `usize::MAX` if it does not fit.
    pub(crate) fn bytes(self) -> usize {
        self.total.try_into().unwrap_or(usize::MAX)
    }
}

impl Sink<'_> for RequestSize {
    fn put(&mut self, bytes: &[u8]) {
        self.total += bytes.len() as u64;
    }

    fn payload(&mut self, bytes: &[u8]) {
        self.put(bytes);
        self.largest_payload = self.largest_payload.max(bytes.len());
    }

    fn sized(&mut self, body: impl FnOnce(&mut Self)) {
        let start = self.total;
        self.put(&[0; 4]);
        body(self);
        self.largest_message = self.largest_message.max(self.total - start);
    }
}

impl Sink<'_> for Appender<'_> {
    fn put(&mut self, bytes: &[u8]) {
        self.append(bytes);
    }

    #[inline]
    fn payload(&mut self, bytes: &[u8]) {
        self.append_in_pieces(bytes);
    }

    fn sized(&mut self, body: impl FnOnce(&mut Self)) {
        self.append_sized(body);
    }
}

/// The body of a startup, encryption or cancel request, which have no type byte.
pub(crate) struct Untyped<'a>(pub &'a [u8]);

impl Request for Untyped<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.sized(|sink| sink.put(self.0));
    }
}

/// The body of any answer to an authentication request.
pub(crate) struct AuthenticationReply<'a>(pub &'a [u8]);

impl Request for AuthenticationReply<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.message(b'p', |sink| sink.put(self.0));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Query<'a>(pub &'a CStr);

impl Request for Query<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.message(b'Q', |sink| sink.c_str(self.0));
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Parse<'a> {
    pub(crate) statement: &'a CStr,
    pub(crate) query: &'a CStr,
    pub(crate) types: &'a [Oid],
}

impl Request for Parse<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        self.encode_copy(sink);
    }
}

impl<'a> Parse<'a> {
    /// For a message that lives less long than its strings.
    #[inline]
    pub(crate) fn encode_copy(self, sink: &mut impl Sink<'a>) {
        sink.message(b'P', |sink| {
            sink.c_str(self.statement);
            sink.c_str(self.query);
            sink.count(self.types.len());
            for oid in self.types {
                sink.put(&oid.to_be_bytes());
            }
        });
    }
}

/// Binds a statement to the unnamed portal, then describes the portal and runs it to its end.
#[derive(Clone, Copy)]
pub(crate) struct BindAndExecute<'a> {
    pub(crate) statement: &'a CStr,
    /// Empty when all are text.
    pub(crate) formats: &'a [c_int],
    pub(crate) values: &'a [Option<&'a [u8]>],
    pub(crate) result_format: c_int,
}

impl Request for BindAndExecute<'_> {
    #[inline]
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        const UNNAMED_PORTAL: &[u8] = b"\0";
        const DESCRIBE_THEN_EXECUTE_ALL: &[u8] = b"D\0\0\0\x06P\0E\0\0\0\x09\0\0\0\0\0";
        sink.message(b'B', |sink| {
            sink.put(UNNAMED_PORTAL);
            sink.c_str(self.statement);
            sink.formats(self.formats);
            sink.values(self.values);
            let [high, low] = (self.result_format as i16).to_be_bytes();
            sink.put(&[0, 1, high, low]);
        });
        sink.put(DESCRIBE_THEN_EXECUTE_ALL);
    }
}

/// Binds the unnamed statement, which has no parameters, to a named portal.
pub(crate) struct BindPortal<'a>(pub &'a CStr);

impl Request for BindPortal<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.message(b'B', |sink| {
            sink.c_str(self.0);
            sink.c_str(c"");
            sink.formats(&[]);
            sink.values(&[]);
            sink.formats(&[]);
        });
    }
}

/// Runs the unnamed portal to its end.
pub(crate) struct Execute;

impl Request for Execute {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.message(b'E', |sink| sink.put(&[0; 5]));
    }
}

#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Target {
    Statement = b'S',
    Portal = b'P',
}

#[derive(Clone, Copy)]
pub(crate) struct Describe<'a>(pub Target, pub &'a CStr);

impl Request for Describe<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        encode_named(b'D', self.0, self.1, sink);
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Close<'a>(pub Target, pub &'a CStr);

impl Request for Close<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        self.encode_copy(sink);
    }
}

impl<'a> Close<'a> {
    pub(crate) fn encode_copy(self, sink: &mut impl Sink<'a>) {
        encode_named(b'C', self.0, self.1, sink);
    }
}

fn encode_named<'a>(tag: u8, target: Target, name: &'a CStr, sink: &mut impl Sink<'a>) {
    sink.message(tag, |sink| {
        sink.put(&[target as u8]);
        sink.c_str(name);
    });
}

pub(crate) struct CopyData<'a> {
    pub(crate) data: &'a [u8],
    /// The receiver does not care where the message begins or ends.
    pub(crate) may_merge: bool,
}

impl<'a> CopyData<'a> {
    pub(crate) fn alone(data: &'a [u8]) -> Self {
        Self {
            data,
            may_merge: false,
        }
    }
}

impl Request for CopyData<'_> {
    #[inline]
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.message(b'd', |sink| sink.payload(self.data));
    }

    fn mergeable_row(&self) -> Option<&[u8]> {
        self.may_merge.then_some(self.data)
    }
}

pub(crate) enum CopyEnd<'a> {
    Done,
    Fail(&'a CStr),
}

impl Request for CopyEnd<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        match self {
            Self::Done => sink.message(b'c', |_| {}),
            Self::Fail(reason) => sink.message(b'f', |sink| sink.c_str(reason)),
        }
    }
}

/// A fast-path call, with binary arguments and a binary result.
#[derive(Clone, Copy)]
pub(crate) struct FunctionCall<'a> {
    pub(crate) function: Oid,
    pub(crate) arguments: &'a [Option<&'a [u8]>],
}

impl Request for FunctionCall<'_> {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        const BINARY: i16 = 1;
        sink.message(b'F', |sink| {
            sink.put(&self.function.to_be_bytes());
            sink.formats(&[BINARY.into()]);
            sink.values(self.arguments);
            sink.put(&BINARY.to_be_bytes());
        });
    }
}

/// The messages that have no body.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(crate) enum Bodyless {
    Flush = b'H',
    Sync = b'S',
    Terminate = b'X',
}

impl Request for Bodyless {
    fn encode<'a>(&'a self, sink: &mut impl Sink<'a>) {
        sink.put(&[*self as u8, 0, 0, 0, 4]);
    }
}
