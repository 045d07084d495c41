//! Keeps a result that is over the application's limit from filling the inbox. A write that is
//! blocked has to read, and nothing is parsed until it is done.

use crate::protocol::backend::{Frame, HEADER_LEN, tag};

/// Stands for the rows that were dropped. No server sends it: a row has at least a field count.
const GAP: [u8; HEADER_LEN] = [tag::DATA_ROW, 0, 0, 0, 4];

/// Whether this is the body of the DataRow that stands for dropped rows.
pub fn is_gap(row: &[u8]) -> bool {
    row.is_empty()
}

/// Drops each result's rows beyond its first `most` bytes of them, from the messages that begin at
/// `start`. Says how much of the last dropped row has yet to arrive.
pub fn drop_rows(buffer: &mut Vec<u8>, start: usize, most: usize) -> usize {
    let (mut from, mut to, mut to_skip) = (start, start, 0);
    // `None` once the result has its gap.
    let mut allowance = Some(most);
    while let Some(Ok(Some(frame))) = buffer.get(from..).map(Frame::first) {
        let (arrived, missing) = (HEADER_LEN + frame.body.len(), frame.missing);
        let is_row = frame.tag == tag::DATA_ROW;
        let had_gap = allowance.is_none();
        match frame.tag {
            tag::DATA_ROW if frame.is_whole() && is_gap(frame.body) => allowance = None,
            tag::DATA_ROW => {
                allowance = allowance.and_then(|left| left.checked_sub(arrived + missing))
            }
            tag::NOTICE_RESPONSE | tag::NOTIFICATION_RESPONSE | tag::PARAMETER_STATUS => {}
            _ => allowance = Some(most),
        }
        if is_row && allowance.is_none() {
            if let Some(place) = buffer.get_mut(to..to + HEADER_LEN).filter(|_| !had_gap) {
                place.copy_from_slice(&GAP);
                to += HEADER_LEN;
            }
            to_skip = missing;
        } else {
            if to < from {
                buffer.copy_within(from..from + arrived, to);
            }
            to += arrived;
        }
        from += arrived;
    }
    buffer.drain(to..from);
    to_skip
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn message(tag: u8, body_len: usize) -> Vec<u8> {
        [
            &[tag][..],
            &(body_len as u32 + 4).to_be_bytes(),
            &vec![tag; body_len],
        ]
        .concat()
    }

    proptest! {
        #[test]
        fn only_the_surplus_goes_however_the_bytes_arrive(
            results in vec(vec((2..40usize, any::<bool>()), 0..8), 1..5),
            most in 0..150usize,
            piece in 1..60usize,
        ) {
            let (mut sent, mut expected) = (Vec::new(), Vec::new());
            for rows in results {
                let mut total = 0;
                for (body_len, has_notice) in rows {
                    let row = message(tag::DATA_ROW, body_len);
                    match (total <= most, total + row.len() <= most) {
                        (_, true) => expected.extend(&row),
                        (true, false) => expected.extend(GAP),
                        (false, false) => {}
                    }
                    total += row.len();
                    sent.extend(row);
                    for stream in [&mut sent, &mut expected].into_iter().filter(|_| has_notice) {
                        stream.extend(message(tag::NOTICE_RESPONSE, 3));
                    }
                }
                sent.extend(message(tag::COMMAND_COMPLETE, 9));
                expected.extend(message(tag::COMMAND_COMPLETE, 9));
            }

            let (mut buffer, mut rest) = (b"parsed".to_vec(), &sent[..]);
            while !rest.is_empty() {
                buffer.extend(rest.split_off(..piece.min(rest.len())).unwrap());
                rest = &rest[drop_rows(&mut buffer, b"parsed".len(), most)..];
            }
            prop_assert_eq!(buffer, [b"parsed", &expected[..]].concat());
        }
    }
}
