//! Reads the fuzzer's input as what the server sends and what the application calls. Most messages
//! are well formed, so that a malformed one tends to arrive in the middle of a reply.

use std::ffi::CString;
use std::num::NonZeroUsize;

use bytes::BufMut;

use crate::fuzzing::input::{Input, text};
use crate::session::RowMode;

const MOST_STEPS: usize = 200;
/// Long enough to be received in place.
const LARGE_VALUE: usize = 132 * 1024;
const MOST_LARGE_VALUES: usize = 3;

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"1", b"7", b"-1", b"99999999999", b" ", b"\n", b"\t", b"\r", b"SELECT ", b"INSERT 0 ", b"COPY ",
    b"ERROR", b"42601", b"UTF8", b"SJIS", b"GB18030", b"EUC_JP", b"on", b"18.6", b"\xE8\xA1\xA8",
    b"\x81", b"\xF0", b"a line that is long enough to be cut short ",
];

pub(crate) enum Step {
    /// Sent, but not read until a call needs it.
    Serve(Vec<u8>),
    Query(CString),
    Run(CString),
    Prepare,
    Describe,
    Close,
    Sync,
    FlushRequest,
    EnterPipeline,
    ExitPipeline,
    SetRowMode(RowMode),
    /// Reads without parsing.
    Consume,
    IsBusy,
    /// Takes up to this many results.
    GetResults(usize),
    GetCopyRow,
    /// Reads from a row into a buffer of this size.
    GetCopyPart(usize),
    PutCopyRow,
    EndCopyIn,
    LeaveCopy,
    /// Calls a function whose value may be this long.
    Call(usize),
    Trace(bool),
    Verbosity(u8),
}

pub(super) fn script(input: &mut Input<'_>) -> Vec<Step> {
    let mut server = Server {
        columns: 1,
        large_values: 0,
    };
    let mut steps = Vec::new();
    while !input.is_empty() && steps.len() < MOST_STEPS {
        match input.below(8) {
            0 => steps.extend(server.exchange(input)),
            1..=4 => steps.push(call(input)),
            _ => {
                let tag = input.pick(b"TDDDCZZEN123nItKSAGHWddcV?");
                steps.push(server.message(tag, input));
            }
        }
    }
    steps
}

fn call(input: &mut Input<'_>) -> Step {
    match input.below(26) {
        0 => Step::Query(input.c_string(12, WORDS)),
        1 | 2 => Step::Run(input.c_string(12, WORDS)),
        3 => Step::Prepare,
        4 => Step::Describe,
        5 => Step::Close,
        6 => Step::Sync,
        7 => Step::FlushRequest,
        8 => Step::EnterPipeline,
        9 => Step::ExitPipeline,
        10 => Step::SetRowMode(row_mode(input)),
        11 => Step::Consume,
        12 => Step::IsBusy,
        13 => Step::GetCopyRow,
        14 => Step::GetCopyPart(input.pick(&[1, 3, 100, LARGE_VALUE])),
        15 => Step::PutCopyRow,
        16 => Step::EndCopyIn,
        17 => Step::LeaveCopy,
        18 => Step::Call(input.pick(&[0, 4, usize::MAX])),
        19 => Step::Trace(input.one_in(2)),
        20 => Step::Verbosity(input.byte()),
        _ => Step::GetResults(1 + input.below(4)),
    }
}

fn row_mode(input: &mut Input<'_>) -> RowMode {
    match NonZeroUsize::new(input.below(6)) {
        None => RowMode::Single,
        Some(size) => RowMode::Chunks(size),
    }
}

struct Server {
    /// In the last row description.
    columns: u16,
    large_values: usize,
}

impl Server {
    /// A command and the start of a fitting reply.
    fn exchange(&mut self, input: &mut Input<'_>) -> Vec<Step> {
        let (first, tags, last): (_, &[u8], _) = match input.below(10) {
            9 => (
                Step::Query(
                    input
                        .pick(&[c"SAVEPOINT a", c"RELEASE a;SAVEPOINT a"])
                        .into(),
                ),
                input.pick(&[&b"CZ"[..], b"CCZ", b"CEZCZ", b"EZEZ", b""]),
                Step::GetResults(3),
            ),
            6 => (
                Step::Query(c"BEGIN".into()),
                input.pick(&[&b"122nC33Z"[..], b"122nCZn3", b"1EZEZHcCEZ", b"CZEZ", b""]),
                Step::GetResults(2),
            ),
            7 | 8 => (
                Step::Run(input.pick(&[c"SELECT", c"SELECT", c"TABLE t"]).into()),
                input.pick(&[&b"12TDCZ"[..], b"312TDCZ", b"EZ12TDCZ"]),
                Step::GetResults(9),
            ),
            0 => (Step::Call(usize::MAX), b"VZ", Step::IsBusy),
            1 => (Step::Run(c"COPY".into()), b"Hdd", Step::GetCopyRow),
            2 => (
                Step::Run(input.c_string(12, WORDS)),
                b"EZ",
                Step::GetResults(3),
            ),
            3 => (Step::Run(c"SELECT".into()), b"TD", Step::IsBusy),
            _ => (
                Step::Run(c"SELECT".into()),
                b"TDDDDDCZ",
                Step::GetResults(9),
            ),
        };
        let mut steps: Vec<_> = tags.iter().map(|&tag| self.message(tag, input)).collect();
        steps.push(first);
        steps.extend(input.one_in(2).then(|| Step::SetRowMode(row_mode(input))));
        steps.extend([Step::GetResults(1), last]);
        steps
    }

    fn message(&mut self, tag: u8, input: &mut Input<'_>) -> Step {
        let mut body = self.body(tag, input);
        let mut length = None;
        match input.byte() {
            0xF0 => return Step::Serve(input.bytes(256).to_vec()),
            0xF1 => length = Some(i32::from_le_bytes([(); 4].map(|()| input.byte()))),
            0xF2 => body = input.bytes(256).to_vec(),
            0xF3 => body.extend(input.bytes(8)),
            0xF4 => body.truncate(body.len().saturating_sub(input.below(8))),
            0xF5 if !body.is_empty() => {
                let at = input.below(body.len());
                body[at] = input.byte();
            }
            _ => {}
        }
        let length = length.unwrap_or(body.len() as i32 + 4);
        Step::Serve([&[tag][..], &length.to_be_bytes(), &body].concat())
    }

    fn body(&mut self, tag: u8, input: &mut Input<'_>) -> Vec<u8> {
        let mut body = Vec::new();
        let string = |input: &mut Input<'_>| input.c_string(6, WORDS).into_bytes_with_nul();
        match tag {
            b'T' => {
                self.columns = input.pick(&[1, 2, 3, 0, 1, 2, 70]);
                body.put_u16(self.columns);
                let formats = input.byte();
                for column in 0..self.columns {
                    body.put_slice(b"name\0");
                    body.put_bytes(1, 16);
                    body.put_u16((formats >> (column % 8) & 1).into());
                }
            }
            b'D' => {
                body.put_u16(self.columns);
                for column in 0..self.columns {
                    put_value(&mut body, (column < 3).then(|| self.value(input)).flatten());
                }
            }
            b'V' => put_value(&mut body, self.value(input)),
            b'd' => body = self.value(input).unwrap_or_default(),
            b'C' => body = string(input),
            b'Z' => body.push(input.pick(b"ITE?")),
            b'E' if input.one_in(2) => {
                let code = input.pick(&[b"0A000", b"26000", b"42883", b"57014"]);
                body = [&b"VERROR\0C"[..], code, b"\0\0"].concat();
            }
            b'E' | b'N' => {
                for _ in 0..input.below(6) {
                    body.push(input.pick(b"SVCMPPpqDHWstcdnFLR?"));
                    body.extend(string(input));
                }
                body.push(0);
            }
            b'S' => {
                let names = [
                    c"client_encoding",
                    c"server_version",
                    c"standard_conforming_strings",
                ];
                body.extend(input.pick(&names).to_bytes_with_nul());
                body.extend(string(input));
            }
            b'A' => body = [vec![0; 4], string(input), string(input)].concat(),
            b'K' => body = vec![1; 8],
            b't' => body = vec![0, 1, 0, 0, 0, 23],
            b'G' | b'H' | b'W' => body = vec![input.byte() % 2, 0, 1, 0, 0],
            _ => {}
        }
        body
    }

    fn value(&mut self, input: &mut Input<'_>) -> Option<Vec<u8>> {
        let length = match input.byte() {
            0xE0..=0xEF => return None,
            0xF0 if self.large_values < MOST_LARGE_VALUES => {
                self.large_values += 1;
                LARGE_VALUE + input.below(256)
            }
            0xF0.. => 8 * input.below(256),
            short @ 0x80.. => usize::from(short % 40),
            _ => return Some(text(input.bytes(4), WORDS)),
        };
        // The length is prime, so that a value read at the wrong offset looks different.
        let pattern = [1, 2, 3, 4, 5, 6, input.byte()];
        let mut value = pattern.repeat(length.div_ceil(pattern.len()));
        value.truncate(length);
        Some(value)
    }
}

fn put_value(body: &mut Vec<u8>, value: Option<Vec<u8>>) {
    body.put_i32(value.as_ref().map_or(-1, |bytes| bytes.len() as i32));
    body.extend(value.unwrap_or_default());
}
