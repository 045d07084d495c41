//! The messages that no libpq call makes a healthy server exchange in view of a trace.

use proptest::collection::vec;
use proptest::prelude::*;

use super::Direction::{FromServer, ToServer};
use super::*;

fn untimed() -> Tracer {
    Tracer {
        flags: SUPPRESS_TIMESTAMPS,
        ..Tracer::default()
    }
}

fn framed(body: &[u8]) -> Vec<u8> {
    [&(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

fn trace(messages: &[(Direction, u8, &[u8])]) -> String {
    let (mut tracer, mut out) = (untimed(), Vec::new());
    for &(direction, kind, body) in messages {
        tracer
            .message(&mut out, direction, &[vec![kind], framed(body)].concat())
            .unwrap();
    }
    String::from_utf8_lossy(&out).into_owned()
}

#[test]
fn an_answer_is_named_after_its_request_once() {
    assert_eq!(
        trace(&[
            (FromServer, b'R', b"\0\0\0\x08hi"),
            (ToServer, b'p', b"\x01"),
            (ToServer, b'p', b"")
        ]),
        "B\t10\tAuthenticationGSSContinue\t 'hi'\n\
         F\t5\tGSSResponse\t '\\x01'\n\
         F\t4\tUnknownAuthenticationResponse\n"
    );
}

#[test]
fn rare_and_unknown_messages_are_named() {
    assert_eq!(
        trace(&[
            (FromServer, b's', b""),
            (FromServer, b'R', b"\0\0\0\x63"),
            (FromServer, b'!', b"x")
        ]),
        "B\t4\tPortalSuspended\n\
         B\t8\tUnknown authentication message 99\n\
         B\t5\tUnknown message: 21\n\
         mismatched message length: consumed 4, expected 5\n"
    );
}

#[test]
fn a_value_that_overruns_its_message_is_not_shown() {
    assert_eq!(
        trace(&[(FromServer, b'D', b"\0\x01\0\0\0\x09ab")]),
        "B\t12\tDataRow\t 1 9\nmismatched message length: consumed 10, expected 12\n"
    );
}

#[test]
fn opening_packets_are_told_apart_by_their_code() {
    let (tracer, mut out) = (untimed(), Vec::new());
    tracer
        .untyped(&mut out, &framed(b"\x04\xd2\x16\x2e\0\0\0\x07key!"))
        .unwrap();
    tracer
        .untyped(&mut out, &framed(b"\x04\xd2\x16\x30"))
        .unwrap();
    tracer
        .negotiation_reply(&mut out, Negotiation::Gss, b'G')
        .unwrap();
    assert_eq!(
        str::from_utf8(&out).unwrap(),
        "F\t16\tCancelRequest\t 1234 5678 7 'key!'\n\
         F\t8\tGSSENCRequest\t 1234 5680\n\
         B\t1\tGSSENCResponse\t G\n"
    );
}

proptest! {
    #[test]
    fn any_body_gives_whole_lines_of_proportionate_size(body in vec(prop_oneof![0..3u8, any::<u8>()], 0..40)) {
        for kind in b'0'..=b'z' {
            let lines = trace(&[(ToServer, kind, &body), (FromServer, kind, &body)]);
            prop_assert!(lines.ends_with('\n') && lines.len() < 300 + 20 * body.len());
        }
    }
}
