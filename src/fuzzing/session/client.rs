//! Plays a script on a link, as the entry points would, and records what the application sees.
//!
//! The link writes to one end of a socket pair. What it reads is put into its inbox directly.

use std::io::{IoSlice, Read};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use bytes::BufMut;

use super::next_message;
use super::script::Step;
use crate::conninfo::Settings;
use crate::link::{Command, Link, Resumable};
use crate::protocol::frontend::{
    BindAndExecute, Close, CopyEnd, Describe, FunctionCall, Parse, Query, Target,
};
use crate::protocol::reader::Reader;
use crate::result::{Cell, ContextVisibility, QueryResult, ResultBox, Style, Table, Verbosity};
use crate::session::{CopyOut, Notice, PendingCall, Reply, ValueRejected};
use crate::transport::{Stream, StreamError, Transfer};

/// Looks like PostgreSQL itself.
const START_UP: &[u8] = b"S\0\0\0\x17in_hot_standby\0off\0S\0\0\0\x11TimeZone\0UTC\0\
    S\0\0\0\x16server_version\x0018\0K\0\0\0\x0c\0\0\0\x01key!Z\0\0\0\x05I";

#[derive(Debug, PartialEq)]
pub(super) enum Seen {
    /// A call's outcome, with the error log after it.
    Outcome(bool, String),
    Result {
        status: i32,
        tag: Vec<u8>,
        message: String,
    },
    Row(Vec<Option<Vec<u8>>>),
    CopyRow(Vec<u8>),
    Bytes(Vec<u8>),
}

/// What the server has sent. Each read returns one piece of it.
struct Network {
    bytes: Vec<u8>,
    read: usize,
    piece: usize,
}

impl Transfer for Network {
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        let rest = &self.bytes[self.read..];
        // In the middle of a long run of bytes, tiny pieces would only waste time.
        let piece = self
            .piece
            .max(self.read.min(rest.len()).saturating_sub(200));
        let count = piece.min(rest.len()).min(into.remaining_mut());
        into.put_slice(&rest[..count]);
        self.read += count;
        Ok(count)
    }

    fn write(&mut self, _: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        Err(StreamError::NotOpen)
    }
}

pub(crate) struct Client {
    link: Link,
    network: Network,
    peer: UnixStream,
    written: Vec<u8>,
    limit: Option<usize>,
    seen: Vec<Seen>,
    /// Read only at the end, when the link and its buffers are gone.
    results: Vec<ResultBox>,
}

impl Client {
    pub(crate) fn new(piece: usize, limit: Option<usize>, has_settings: bool) -> Self {
        let (socket, peer) = UnixStream::pair().unwrap();
        socket.set_nonblocking(true).unwrap();
        peer.set_nonblocking(true).unwrap();
        let mut link = Link::default();
        link.set_stream(Stream::Plain(socket.into()));
        link.limit_results(limit);
        link.pipeline_begin(has_settings);
        link.mark_authenticated();
        let mut client = Self {
            link,
            network: Network {
                bytes: START_UP.into(),
                read: 0,
                piece,
            },
            peer,
            written: Vec::new(),
            limit,
            seen: Vec::new(),
            results: Vec::new(),
        };
        assert!(!client.is_busy());
        let settings = Settings {
            log: has_settings.then(|| c"/dev/null".into()),
            log_slow: Some(Duration::ZERO),
            reply_timeout: has_settings.then_some(Duration::from_secs(3600)),
            ..Settings::default()
        };
        client.link.open(&settings).unwrap();
        client.link.start_log(&settings, &|_| {}).unwrap();
        client
    }

    pub(super) fn play(mut self, steps: &[Step]) -> Vec<Seen> {
        for (number, step) in (1..).zip(steps) {
            // Linux charges even a tiny write a kilobyte or so of the socket's buffer.
            if number % 32 == 0 {
                self.collect_writes();
            }
            if let Step::Serve(bytes) = step {
                self.network.bytes.extend(bytes);
                continue;
            }
            let outcome = self.call(step);
            let log = String::from_utf8_lossy(self.link.errors().text());
            assert!(
                !log.contains("internal error in libpq"),
                "a parser panicked"
            );
            self.seen.push(Seen::Outcome(outcome, log.into()));
            self.link.check_turn();
        }
        self.hang_up(steps.len());
        self.link.close();
        for result in &self.results {
            assert!(net_size(&result.table) <= self.limit.unwrap_or(usize::MAX));
            read_result(result, &mut self.seen);
        }
        self.seen
    }

    fn call(&mut self, step: &Step) -> bool {
        let parse = |query| Parse {
            statement: c"",
            query,
            types: &[],
        };
        let run = BindAndExecute {
            statement: c"",
            formats: &[],
            values: &[None, Some(b"1")],
            result_format: 0,
        };
        // The link would wait for the socket, where nothing ever arrives.
        if self.link.would_await_begin() {
            self.stop_serving();
        }
        let link = &mut self.link;
        match step {
            Step::Query(query) => self.send(Query(query)),
            Step::Run(query) => self.send((parse(query), run)),
            Step::Prepare => self.send(parse(c"SELECT")),
            Step::Describe => self.send(Describe(Target::Statement, c"")),
            Step::Close => self.send(Close(Target::Portal, c"")),
            Step::Sync => link.send_sync(true).is_ok(),
            Step::FlushRequest => link.send_flush_request().is_ok(),
            Step::EnterPipeline => link.enter_pipeline().is_ok(),
            Step::ExitPipeline => link.exit_pipeline().is_ok(),
            Step::SetRowMode(mode) => link.set_row_mode(*mode),
            Step::Serve(_) | Step::Consume => self.receive_until(|_| false),
            Step::IsBusy => self.is_busy(),
            Step::GetResults(count) => (0..*count).all(|_| !self.is_busy() && self.take_result()),
            Step::GetCopyRow => self.receive_until(Self::get_copy_row),
            Step::GetCopyPart(size) => self.receive_until(|client| client.get_copy_part(*size)),
            Step::PutCopyRow => self.resume(|link| link.put_copy_data(Ok(b"row\n"))).is_ok(),
            Step::EndCopyIn => link.put_copy_end(CopyEnd::Done).is_ok(),
            Step::LeaveCopy => link.is_copying().then(|| link.leave_copy()).is_some(),
            Step::Call(longest) => self.call_function(*longest),
            Step::Trace(is_on) => link.set_tracing(*is_on),
            Step::Verbosity(level) => {
                let Style { verbosity, context } = style(*level);
                link.set_verbosity(verbosity);
                link.set_context_visibility(context);
                true
            }
        }
    }

    fn send<'a>(&mut self, command: impl Command<'a>) -> bool {
        self.link.send_command(|| Ok(command)).is_ok()
    }

    fn collect_writes(&mut self) {
        _ = self.peer.read_to_end(&mut self.written);
    }

    fn resume<T>(&mut self, mut step: impl FnMut(&mut Link) -> Resumable<T>) -> T {
        loop {
            match step(&mut self.link) {
                Ok(outcome) => return outcome,
                Err(Notice(notice)) => self.results.push(notice),
            }
        }
    }

    /// Reads all that was sent, trying `is_done` after each piece until it says yes.
    fn receive_until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) -> bool {
        let mut has_finished = is_done(self);
        while self.link.socket().is_some() && self.network.read < self.network.bytes.len() {
            self.link.read_from(&mut self.network);
            has_finished = has_finished || is_done(self);
        }
        self.network.bytes.clear();
        self.network.read = 0;
        has_finished
    }

    fn is_busy(&mut self) -> bool {
        self.receive_until(|client| {
            client.resume(Link::is_busy);
            false
        });
        self.resume(Link::is_busy)
    }

    /// Says whether there was a result.
    fn take_result(&mut self) -> bool {
        let reply = self.resume(|link| link.next_reply());
        self.keep(reply)
    }

    fn keep(&mut self, reply: Reply) -> bool {
        let (Reply::Result(Ok(result)) | Reply::WithoutEvents(Ok(result))) = reply else {
            return false;
        };
        self.results.push(result);
        true
    }

    fn get_copy_row(&mut self) -> bool {
        match self.resume(|link| link.get_copy_data(false)) {
            Ok(CopyOut::NeedInput) => return false,
            Ok(CopyOut::Row(row)) => self
                .seen
                .push(Seen::CopyRow(row.strip_suffix(b"\0").unwrap().into())),
            Ok(CopyOut::Ended) | Err(_) => {}
        }
        true
    }

    fn get_copy_part(&mut self, size: usize) -> bool {
        if !self.link.can_get_copy_data() {
            return true;
        }
        let mut part = Vec::new().limit(size);
        match self.resume(|link| link.read_copy_data(&mut part, false)) {
            Ok(CopyOut::NeedInput) => return false,
            Ok(CopyOut::Row(length)) => assert_eq!(length, part.get_ref().len()),
            Ok(CopyOut::Ended) | Err(_) => {}
        }
        self.seen.push(Seen::Bytes(part.into_inner()));
        true
    }

    /// The real call would wait for the rest of a reply that stops short. This one hangs up.
    fn call_function(&mut self, longest: usize) -> bool {
        let call = FunctionCall {
            function: 1,
            arguments: &[None],
        };
        if self.link.send_call(Ok(call)).is_err() {
            return false;
        }
        let mut values = Vec::new();
        let mut call = PendingCall::new(|value: Option<&[u8]>| {
            let value = value.unwrap_or_default();
            values.push(Seen::Bytes(value.into()));
            (value.len() <= longest)
                .then_some(())
                .ok_or(ValueRejected::TooLong)
        });
        let is_over = self
            .receive_until(|client| client.resume(|link| link.parse_call(&mut call)) != Ok(false));
        let reply = if is_over {
            self.link.finish_call(&call)
        } else {
            self.stop_serving();
            self.resume(|link| link.await_call(&mut call))
        };
        self.seen.extend(values);
        self.keep(reply)
    }

    fn stop_serving(&mut self) {
        self.peer.shutdown(std::net::Shutdown::Write).unwrap();
    }

    fn hang_up(&mut self, step_count: usize) {
        self.is_busy();
        _ = self.link.flush();
        self.collect_writes();
        let mut written = Reader::new(&self.written);
        while !written.remaining().is_empty() {
            let (tag, _) = next_message(&mut written).unwrap();
            assert!(b"QPBDECSHFdc".contains(&tag));
        }

        self.stop_serving();
        _ = self.link.consume_input();
        // A step is a command, or up to 256 bytes of messages with a result and a NULL for each.
        let is_finished = |client: &mut Self| !client.take_result() && client.link.is_idle();
        assert!(
            (0..100 * step_count + 2).any(|_| is_finished(self)),
            "results without end"
        );
    }
}

/// What the limit counts: each value with its cell, and each row's place in the index.
fn net_size(table: &Table) -> usize {
    let cell = |row, column| table.cell(row, column).unwrap();
    let value = |cell| size_of_val(cell) + Cell::length(cell).unwrap_or(0);
    let values = |row| (0..table.column_count()).map(move |column| value(cell(row, column)));
    let rows = 0..table.row_count();
    rows.map(|row| size_of::<usize>() + values(row).sum::<usize>())
        .sum()
}

fn style(level: u8) -> Style {
    Style {
        verbosity: Verbosity((level % 5).into()),
        context: ContextVisibility((level / 5 % 3).into()),
    }
}

fn read_result(result: &QueryResult, seen: &mut Vec<Seen>) {
    seen.push(Seen::Result {
        status: result.status.0,
        tag: result.tag.as_c_str().to_bytes().into(),
        message: result.message().to_string_lossy().into(),
    });
    _ = (result.tag.row_count(), result.tag.oid());
    assert!(result.render(style(12)).unwrap().ends_with(b"\n") || result.report().is_none());

    let table = &result.table;
    let copy = result.copy(true, true).unwrap();
    for row in 0..table.row_count() {
        let read = |column| {
            let cell = table.cell(row, column).unwrap();
            let length = cell.bytes().map_or(0, <[u8]>::len);
            #[allow(unsafe_code)]
            // SAFETY: a NUL follows every value. If one is missing, the sanitizer reports it.
            let terminator = unsafe { cell.as_ptr().add(length).read() };
            assert_eq!(terminator, 0);
            let is_binary = table.column(column).unwrap().format != 0;
            assert!(!is_binary || cell.as_ptr().addr().is_multiple_of(8));
            assert_eq!(copy.table.cell(row, column).unwrap().bytes(), cell.bytes());
            cell.bytes().map(<[u8]>::to_vec)
        };
        seen.push(Seen::Row((0..table.column_count()).map(read).collect()));
    }
}
