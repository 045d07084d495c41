//! The W3C trace context that sqlcommenter puts in a query's comment.

use memchr::memmem;

const KEY: &[u8] = b"traceparent='";

/// Both ids are lower-case hexadecimal.
#[derive(Clone, Copy)]
pub(super) struct Trace {
    pub(super) trace_id: [u8; 32],
    pub(super) span_id: [u8; 16],
}

impl Trace {
    /// Anything but a valid `traceparent` stays masked, like the rest of the comment.
    pub(super) fn in_comment(comment: &[u8]) -> Option<Self> {
        memmem::find_iter(comment, KEY).find_map(|start| {
            let (before, from_key) = comment.split_at(start);
            before.last().filter(|byte| b"*-, \t\n".contains(byte))?;
            let value = from_key.strip_prefix(KEY)?;
            Self::parse(value.split(|&byte| byte == b'\'').next()?)
        })
    }

    fn parse(value: &[u8]) -> Option<Self> {
        let mut parts = value.split(|&byte| byte == b'-');
        let version: [u8; 2] = hex(parts.next()?)?;
        let (trace_id, span_id) = (hex(parts.next()?)?, hex(parts.next()?)?);
        let _flags: [u8; 2] = hex(parts.next()?)?;
        // A later version may add parts.
        let is_known = match &version {
            b"00" => parts.next().is_none(),
            version => version != b"ff",
        };
        (is_known && trace_id != [b'0'; 32] && span_id != [b'0'; 16])
            .then_some(Self { trace_id, span_id })
    }
}

fn hex<const N: usize>(part: &[u8]) -> Option<[u8; N]> {
    let is_digit = |byte: &u8| matches!(byte, b'0'..=b'9' | b'a'..=b'f');
    part.try_into().ok().filter(|_| part.iter().all(is_digit))
}
