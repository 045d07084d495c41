//! The protocol's state machine: any bytes from the server, between any calls, with the pipelined
//! BEGIN, the log and the reply timeout on or off.
//!
//! - How the bytes are cut into reads changes nothing that the application sees.
//! - Every row that it gets was sent, intact and in that order, and stays so until the end.
//! - No result is over the limit, if there is one.
//! - What the client writes is whole messages.
//! - The reply timeout runs while a command needs input, and never on an idle connection.
//! - Once the server has gone, the results come to an end.

mod client;
mod script;

use self::client::{Client, Seen};
use self::script::{Step, script};
use super::input::Input;
use crate::protocol::backend::tag;
use crate::protocol::reader::Reader;

pub fn run(data: &[u8]) {
    let mut input = Input(data);
    let piece = input.pick(&[1, 2, 3, 5, 7, 64, 1000]);
    let limit = input
        .one_in(8)
        .then(|| input.pick(&[1, 1500, 4000, 200_000]));
    let has_settings = input.one_in(3);
    let mut steps = Vec::new();
    if has_settings && !input.one_in(8) {
        steps.extend(passed_probe());
    }
    steps.extend(script(&mut input));
    check(&steps, piece, limit, has_settings);
}

/// A first BEGIN, whose probe gets PostgreSQL's reply. The server then says that it is idle.
fn passed_probe() -> [Step; 3] {
    let message = |tag| {
        let body: &[u8] = match tag {
            tag::COMMAND_COMPLETE => b"\0",
            tag::READY_FOR_QUERY => b"I",
            _ => b"",
        };
        [&[tag, 0, 0, 0, 4 + body.len() as u8], body].concat()
    };
    let reply = Step::Serve(b"1232DCZ3IZZCZ".map(message).concat());
    [Step::Query(c"BEGIN".into()), reply, Step::GetResults(2)]
}

fn check(steps: &[Step], piece: usize, limit: Option<usize>, has_settings: bool) {
    let play = |piece| Client::new(piece, limit, has_settings).play(steps);
    let in_pieces = play(piece);
    check_rows(steps, &in_pieces);
    let at_once = play(usize::MAX);
    let difference = in_pieces
        .iter()
        .zip(&at_once)
        .find(|(one, other)| one != other);
    assert_eq!(difference, None);
    assert_eq!(in_pieces.len(), at_once.len());
}

fn check_rows(steps: &[Step], seen: &[Seen]) {
    let mut sent = Vec::new();
    for step in steps {
        if let Step::Serve(bytes) = step {
            sent.extend(bytes);
        }
    }
    let mut data_rows = bodies(&sent, tag::DATA_ROW).filter_map(values);
    let mut copy_rows = bodies(&sent, tag::COPY_DATA);
    for event in seen {
        match event {
            Seen::Row(row) => assert!(data_rows.any(|sent| sent == *row), "a row was not sent"),
            Seen::CopyRow(row) => assert!(copy_rows.any(|sent| sent == row), "a row was not sent"),
            _ => {}
        }
    }
}

/// Splits off the first message's type and body, if all of it is there.
fn next_message<'a>(stream: &mut Reader<'a>) -> Option<(u8, &'a [u8])> {
    let (tag, length) = (stream.u8().ok()?, stream.u32().ok()?);
    Some((tag, stream.bytes((length as usize).checked_sub(4)?).ok()?))
}

fn bodies(stream: &[u8], wanted: u8) -> impl Iterator<Item = &[u8]> {
    let mut stream = Reader::new(stream);
    let messages = std::iter::from_fn(move || next_message(&mut stream));
    messages.filter_map(move |(tag, body)| (tag == wanted).then_some(body))
}

fn values(row: &[u8]) -> Option<Vec<Option<Vec<u8>>>> {
    let mut row = Reader::new(row);
    let values = (0..row.u16().ok()?).map(|_| Some(row.value().ok()?.map(<[u8]>::to_vec)));
    values
        .collect::<Option<_>>()
        .filter(|_| row.finish().is_ok())
}

#[test]
fn a_bad_header_behind_a_result_is_noticed_however_it_arrives() {
    let reply = b"I\0\0\0\x04Z\0\0\0\0".to_vec();
    let steps = [Step::Query(c"".into()), Step::Serve(reply), Step::IsBusy];
    check(&steps, 1, None, false);
}

#[test]
fn a_begin_is_answered_with_no_input_only_after_the_probe() {
    let results = |steps: &[Step]| {
        let seen = Client::new(1, None, true).play(steps);
        let is_begin = |seen: &&Seen| matches!(seen, Seen::Result { tag, .. } if tag == b"BEGIN");
        seen.iter().filter(is_begin).count()
    };
    let begin = || [Step::Query(c"BEGIN".into()), Step::GetResults(2)];
    assert_eq!(results(&begin()), 0);
    assert_eq!(
        results(&Vec::from_iter(passed_probe().into_iter().chain(begin()))),
        1
    );
}
