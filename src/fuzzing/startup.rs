//! Start-up and authentication, which are read before the server is trusted. The connector runs as
//! it does in production, against an abstract Unix socket of this process's own.
//!
//! - A connect succeeds only after a well-framed AuthenticationOk, and never without SCRAM if that
//!   is required. The server here does not know the password.
//! - The password is sent in the clear only if it was asked for, and `require_auth` allows that.
//! - How the bytes are cut into reads changes nothing.
//! - Once the server has gone, the connect ends, and a failure has a message.

use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{iter, process};

use super::input::{Input, text};
use crate::connect::{Connector, Pause, PollStatus};
use crate::conninfo::{Config, Options};
use crate::link::Link;
use crate::sys::search::contains;

const PASSWORD: &str = "never-guessed";
const AUTHENTICATION_OK: &[u8] = b"\0\0\0\0";
const ASK_FOR_PASSWORD: &[u8] = b"\0\0\0\x03";

#[rustfmt::skip]
const WORDS: &[&[u8]] = &[
    b"\0", b"\0\0\0\0", b"\0\0\0\x01", b"\0\x03\0\0", b"\xFF\xFF\xFF\xFF", b"\n", b"_pq_.",
    b"C57P03\0", b"C28P01\0", b"C42704\0", b"Mno\0", b"SCRAM-SHA-256\0", b"SCRAM-SHA-256-PLUS\0",
    b"OAUTHBEARER\0", b"r=", b",s=AAAA", b",i=1", b"server_version\0", b"in_hot_standby\0on\0",
];

/// Each message's type, and how its body begins. None asks for GSSAPI, which would read files.
const MESSAGES: &[(u8, &[u8])] = &[
    (b'R', AUTHENTICATION_OK),
    (b'Z', b"I"),
    (b'R', AUTHENTICATION_OK),
    (b'Z', b"I"),
    (b'R', ASK_FOR_PASSWORD),
    (b'R', b"\0\0\0\x05salt"),
    (b'R', b"\0\0\0\x0ASCRAM-SHA-256\0\0"),
    (b'R', b"\0\0\0\x0A"),
    (b'R', b"\0\0\0\x0B"),
    (b'R', b"\0\0\0\x0C"),
    (b'R', b""),
    (b'v', b"\0\x03\0\0\0\0\0\0"),
    (b'v', b""),
    (b'E', b"SFATAL\0Mno\0\0"),
    (b'E', b""),
    (b'N', b"SNOTICE\0Mhello\0\0"),
    (b'S', b"client_encoding\0UTF8\0"),
    (b'S', b""),
    (b'K', b"\0\0\0\x07key!"),
];

#[derive(Debug, PartialEq)]
struct Outcome {
    is_connected: bool,
    error: Vec<u8>,
    has_sent_password: bool,
    /// How many of the server's bytes had been sent when the connect ended.
    bytes_served: usize,
}

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    // Every choice refuses GSSAPI.
    let allowed = input.pick(&["!gss,!sspi", "!gss,!sspi", "none,md5", "scram-sha-256"]);
    let more = input.pick(&[
        "",
        "max_protocol_version=3.2",
        "min_protocol_version=3.2",
        "application_name=fuzz",
    ]);
    let options = format!("require_auth={allowed} {more}");
    let served = server_bytes(&mut input);
    let server = Server::new();

    let bytewise = server.serve(&options, &served, 1);
    let served = &served[..bytewise.bytes_served];
    assert_eq!(bytewise, server.serve(&options, served, usize::MAX));

    let was_requested = |code| requests(served).any(|body| body.starts_with(code));
    if bytewise.is_connected {
        assert!(was_requested(AUTHENTICATION_OK) && allowed != "scram-sha-256");
    }
    if bytewise.has_sent_password {
        assert!(was_requested(ASK_FOR_PASSWORD) && allowed.starts_with('!'));
    }
    assert_eq!(bytewise.is_connected, bytewise.error.is_empty());
}

fn server_bytes(input: &mut Input<'_>) -> Vec<u8> {
    let mut bytes = Vec::new();
    while !input.is_empty() {
        let (mut tag, start) = input.pick(MESSAGES);
        let mut body = start.to_vec();
        if start.is_empty() || input.one_in(4) {
            body.extend(text(input.bytes(16), WORDS));
        }
        let mut length = body.len() as i32 + 4;
        match input.below(32) {
            31 => tag = input.byte(),
            30 => length += input.pick(&[-5, -4, -1, 1, 4]),
            29 => length = input.pick(&[i32::MIN, -1, 0, 7, 2000, 2001, 30_000, 30_001, i32::MAX]),
            _ => {}
        }
        bytes.extend([&[tag][..], &length.to_be_bytes(), &body].concat());
    }
    bytes
}

/// The bodies of the authentication requests that open `stream`, framed independently.
fn requests(mut stream: &[u8]) -> impl Iterator<Item = &[u8]> {
    let messages = iter::from_fn(move || {
        let (&[tag, ref length @ ..], rest) = stream.split_first_chunk::<5>()?;
        let length = u32::from_be_bytes(*length).checked_sub(4)?;
        let body;
        (body, stream) = rest.split_at_checked(length as usize)?;
        b"Rv".contains(&tag).then_some((tag, body))
    });
    messages.filter_map(|(tag, body)| (tag == b'R').then_some(body))
}

struct Server {
    directory: String,
    listener: UnixListener,
}

impl Server {
    fn new() -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let directory = format!("oxipq-{}-{}", process::id(), SERIAL.fetch_add(1, Relaxed));
        let address = SocketAddr::from_abstract_name(format!("{directory}/.s.PGSQL.1")).unwrap();
        let listener = UnixListener::bind_addr(&address).unwrap();
        listener.set_nonblocking(true).unwrap();
        Self {
            directory,
            listener,
        }
    }

    /// Lets a client connect, sends it `bytes` in pieces of this size, and hangs up.
    fn serve(&self, options: &str, bytes: &[u8], piece: usize) -> Outcome {
        let host = format!("host=@{} port=1", self.directory);
        let options = format!("{host} user=u password={PASSWORD} gssencmode=disable {options}");
        let config = Config::new(Options::parse(options.as_bytes()));
        let mut connector = Connector::new(config).unwrap();
        let mut link = Link::default();
        assert!(connector.start(&mut link));
        let (mut peer, _) = self.listener.accept().unwrap();
        let mut poll = || loop {
            match connector.poll(&mut link) {
                Ok(PollStatus::Pending(_)) => return None,
                Ok(status) => return Some(status == PollStatus::Done),
                Err(pause) => assert!(matches!(pause, Pause::Notice(_))),
            }
        };

        // The second poll sends the start-up packet.
        let (mut verdict, mut bytes_served) = (poll().or_else(&mut poll), 0);
        for piece in bytes.chunks(piece) {
            // A client that has dialled again has closed this socket.
            if verdict.is_some() || peer.write_all(piece).is_err() {
                break;
            }
            bytes_served += piece.len();
            verdict = poll();
        }
        _ = peer.shutdown(Shutdown::Write);
        for _ in 0..4 {
            let second = self.listener.accept();
            _ = second
                .as_ref()
                .map(|(second, _)| second.shutdown(Shutdown::Write));
            verdict = verdict.or_else(|| (0..3).find_map(|_| poll()));
        }

        let error = link.errors().text().to_vec();
        drop(link);
        let mut heard = Vec::new();
        _ = peer.read_to_end(&mut heard);
        Outcome {
            is_connected: verdict.expect("the connect outlasted the server"),
            error,
            has_sent_password: contains(&heard, PASSWORD.as_bytes()),
            bytes_served,
        }
    }
}
