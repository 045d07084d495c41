//! Drops buffered rows that are far over the application's limit on a result. A blocked write has
//! to read, and nothing is parsed until it is done, so those rows would otherwise fill the inbox.

use super::backend::{Frame, HEADER_LEN, tag};

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Dropped {
    /// How many bytes are left.
    pub(crate) len: usize,
    /// How much of the last dropped row has yet to arrive.
    pub(crate) missing: usize,
}

/// Keeps the first `limit` bytes of each result's rows, drops the other rows, and closes up the
/// remaining messages.
///
/// `last_gap` is where an earlier call last dropped rows. Each new gap is reported to `record_gap`,
/// and rows stay if that fails.
pub(super) fn drop_rows(
    messages: &mut [u8],
    limit: usize,
    last_gap: Option<usize>,
    mut record_gap: impl FnMut(usize) -> bool,
) -> Dropped {
    let mut from = last_gap.unwrap_or(0);
    let (mut to, mut still_missing) = (from, 0);
    // `None` once the result has a gap.
    let mut allowance = last_gap.is_none().then_some(limit);
    while let Some(Ok(Some(frame))) = messages.get(from..).map(Frame::first) {
        let (arrived, missing) = (HEADER_LEN + frame.body.len(), frame.missing);
        match (frame.tag, allowance) {
            (tag::DATA_ROW, Some(left)) => {
                allowance = (left.checked_sub(arrived + missing))
                    .or_else(|| (!record_gap(to)).then_some(0));
            }
            (tag::DATA_ROW, None) => {}
            (tag::NOTICE_RESPONSE | tag::NOTIFICATION_RESPONSE | tag::PARAMETER_STATUS, _) => {}
            _ => allowance = Some(limit),
        }
        if frame.tag == tag::DATA_ROW && allowance.is_none() {
            still_missing = missing;
        } else {
            if to < from {
                messages.copy_within(from..from + arrived, to);
            }
            to += arrived;
        }
        from += arrived;
    }
    messages.copy_within(from.., to);
    Dropped {
        len: messages.len() - (from - to),
        missing: still_missing,
    }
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
        fn only_rows_over_the_limit_go_however_the_bytes_arrive(
            results in vec(vec((2..40usize, any::<bool>()), 0..8), 1..5),
            limit in 0..150usize,
            piece in 1..60usize,
        ) {
            let (mut sent, mut expected, mut expected_gaps) = (Vec::new(), Vec::new(), Vec::new());
            for rows in results {
                let mut total = 0;
                for (body_len, has_notice) in rows {
                    let row = message(tag::DATA_ROW, body_len);
                    match (total <= limit, total + row.len() <= limit) {
                        (_, true) => expected.extend(&row),
                        (true, false) => expected_gaps.push(expected.len()),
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

            let (mut buffer, mut gaps, mut unread) = (Vec::<u8>::new(), Vec::new(), &sent[..]);
            while !unread.is_empty() {
                buffer.extend(unread.split_off(..piece.min(unread.len())).unwrap());
                let dropped = drop_rows(&mut buffer, limit, gaps.last().copied(), |gap| {
                    gaps.push(gap);
                    true
                });
                buffer.truncate(dropped.len);
                unread = &unread[dropped.missing..];
            }
            prop_assert_eq!((buffer, gaps), (expected, expected_gaps));
        }
    }
}
