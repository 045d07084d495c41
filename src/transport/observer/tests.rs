//! The observer sees whatever a server sends, before the parser has checked it.

use std::io::IoSlice;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::{LogSettings, Observer};
use crate::text::encoding::Encoding;
use crate::text::sql::Dialect;

fn message(tags: &'static [u8]) -> impl Strategy<Value = Vec<u8>> {
    let body = vec(select(&b"\0\0SC1 a"[..]), 0..12);
    (select(tags), body).prop_map(|(tag, body)| {
        [&[tag][..], &(body.len() as u32 + 4).to_be_bytes(), &body].concat()
    })
}

proptest! {
    #[test]
    fn any_conversation_is_followed_to_its_end(
        turns in vec((message(b"QPBDECSHFdcf"), message(b"123CDEGHIWSTZdn"), 0..6u8), 0..60),
        garbage in vec(any::<u8>(), 0..40),
    ) {
        let (socket, _peer) = UnixStream::pair().unwrap();
        let log = LogSettings {
            destination: c"/dev/null".into(),
            slow: Some(Duration::ZERO),
            backend_pid: 1,
            dialect: Dialect {
                encoding: Encoding::UTF8,
                standard_conforming_strings: true,
            },
        };
        let mut observer = Observer::new(socket.as_raw_fd(), &[], None, Some(log)).unwrap();
        for (request, reply, choice) in &turns {
            match choice {
                0 | 1 => observer.on_write(&[IoSlice::new(request)], request.len(), false),
                2 | 3 => observer.on_read(reply),
                _ => observer.on_result(reply.len(), *choice == 4),
            }
        }
        // A server can owe no more than a ReadyForQuery for each request, and an error for the rest.
        for _ in &turns {
            observer.on_read(b"Z\0\0\0\x05I");
        }
        observer.on_read(b"E\0\0\0\x05\0");
        prop_assert_eq!(observer.awaited(), None);
        observer.on_read(&garbage);
        observer.on_loss(&"garbage");
    }
}
