//! The framing of the server's messages.

/// A type byte and a length.
pub(crate) const HEADER_LEN: usize = 5;
pub(crate) const READY_FOR_QUERY_LEN: usize = HEADER_LEN + 1;
/// A body up to this length is valid for any message, and fits the smallest input buffer.
const LONGEST_SHORT: usize = 4096;

/// The type bytes of the server's messages.
pub(crate) mod tag {
    pub(crate) const AUTHENTICATION: u8 = b'R';
    pub(crate) const BACKEND_KEY_DATA: u8 = b'K';
    pub(crate) const BIND_COMPLETE: u8 = b'2';
    pub(crate) const CLOSE_COMPLETE: u8 = b'3';
    pub(crate) const COMMAND_COMPLETE: u8 = b'C';
    pub(crate) const COPY_BOTH_RESPONSE: u8 = b'W';
    pub(crate) const COPY_DATA: u8 = b'd';
    pub(crate) const COPY_DONE: u8 = b'c';
    pub(crate) const COPY_IN_RESPONSE: u8 = b'G';
    pub(crate) const COPY_OUT_RESPONSE: u8 = b'H';
    pub(crate) const DATA_ROW: u8 = b'D';
    pub(crate) const EMPTY_QUERY_RESPONSE: u8 = b'I';
    pub(crate) const ERROR_RESPONSE: u8 = b'E';
    pub(crate) const FUNCTION_CALL_RESPONSE: u8 = b'V';
    pub(crate) const NEGOTIATE_PROTOCOL_VERSION: u8 = b'v';
    pub(crate) const NO_DATA: u8 = b'n';
    pub(crate) const NOTICE_RESPONSE: u8 = b'N';
    pub(crate) const NOTIFICATION_RESPONSE: u8 = b'A';
    pub(crate) const PARAMETER_DESCRIPTION: u8 = b't';
    pub(crate) const PARAMETER_STATUS: u8 = b'S';
    pub(crate) const PARSE_COMPLETE: u8 = b'1';
    pub(crate) const READY_FOR_QUERY: u8 = b'Z';
    pub(crate) const ROW_DESCRIPTION: u8 = b'T';
}

/// The first bytes of a message, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Header {
    pub(crate) tag: u8,
    /// Counts itself and the body.
    pub(crate) length: i32,
}

impl Header {
    pub(crate) fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[tag, ref length @ ..], rest) = bytes.split_first_chunk::<HEADER_LEN>()?;
        let length = i32::from_be_bytes(*length);
        Some((Self { tag, length }, rest))
    }

    /// The body's length, if a server could have sent it. An impossible one means that we are no
    /// longer reading at a message boundary, and waiting for that many bytes would hang.
    pub(crate) fn body_len(self) -> Result<usize, LostSync> {
        const LONGEST_WITHOUT_USER_DATA: usize = 30_000;
        let body_len = self.unchecked_body_len();
        if body_len <= LONGEST_WITHOUT_USER_DATA - 4 || self.may_be_long() {
            return Ok(body_len);
        }
        Err(LostSync(self))
    }

    /// A length under 4 wraps to a large number, so one comparison accepts most messages. That
    /// pays in the pipeline benchmarks.
    fn unchecked_body_len(self) -> usize {
        self.length.cast_unsigned().wrapping_sub(4) as usize
    }

    fn may_be_long(self) -> bool {
        let carries_user_data = matches!(
            self.tag,
            tag::COPY_DATA
                | tag::DATA_ROW
                | tag::ERROR_RESPONSE
                | tag::FUNCTION_CALL_RESPONSE
                | tag::NOTICE_RESPONSE
                | tag::NOTIFICATION_RESPONSE
                | tag::PARAMETER_DESCRIPTION
                | tag::ROW_DESCRIPTION
        );
        carries_user_data && self.length >= 4
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "lost synchronization with server: got message type \"{}\", length {}",
    crate::text::message::Text::from(.0.tag),
    .0.length
)]
pub(crate) struct LostSync(Header);

/// A whole message.
#[derive(Clone, Copy)]
pub(crate) struct Message<'a> {
    pub(crate) tag: u8,
    pub(crate) body: &'a [u8],
    /// The bytes that have arrived after it.
    pub(crate) following: &'a [u8],
    /// `body` and `following` as one slice, for a reader that loads whole words.
    pub(crate) body_and_following: &'a [u8],
}

impl<'a> Message<'a> {
    /// The first message in `bytes`, if all of it is there and its length is possible.
    pub(crate) fn first(bytes: &'a [u8]) -> Option<Self> {
        let (header, after_header) = Header::split(bytes)?;
        Self::split(header.tag, header.body_len().ok()?, after_header)
    }

    /// The whole messages at the start of `bytes`.
    pub(crate) fn all(bytes: &'a [u8]) -> impl Iterator<Item = Self> {
        std::iter::successors(Self::first(bytes), |message| Self::first(message.following))
    }

    /// The message after this one, if all of it is there and it is [short](LONGEST_SHORT).
    pub(crate) fn next_if_short(&self) -> Option<Self> {
        let (header, _) = Header::split(self.following)?;
        (header.unchecked_body_len() <= LONGEST_SHORT).then(|| Self::first(self.following))?
    }

    fn split(tag: u8, body_len: usize, body_and_following: &'a [u8]) -> Option<Self> {
        let (body, following) = body_and_following.split_at_checked(body_len)?;
        Some(Self {
            tag,
            body,
            following,
            body_and_following,
        })
    }
}

/// What follows the whole rows at the start of `bytes`. Their lengths are left for the parser to check.
pub(crate) fn skip_rows(mut bytes: &[u8]) -> &[u8] {
    let Some(&row_tag @ (tag::DATA_ROW | tag::COPY_DATA)) = bytes.first() else {
        return bytes;
    };
    while let Some(&[tag, a, b, c, d]) = bytes.first_chunk()
        && tag == row_tag
        && let Some(following) = bytes.get(1 + u32::from_be_bytes([a, b, c, d]) as usize..)
    {
        bytes = following;
    }
    bytes
}

/// A position in a run of messages.
pub(crate) struct Messages<'a> {
    rest: &'a [u8],
    total_len: usize,
    largest_body: &'a mut usize,
}

impl<'a> Messages<'a> {
    /// `largest_body` is raised to the length of each long message that is whole.
    pub(super) fn new(bytes: &'a [u8], largest_body: &'a mut usize) -> Self {
        Self {
            rest: bytes,
            total_len: bytes.len(),
            largest_body,
        }
    }

    /// The next message, if all of it is there and its length is possible.
    pub(crate) fn peek(&mut self) -> Option<Message<'a>> {
        let (header, after_header) = Header::split(self.rest)?;
        let body_len = header.unchecked_body_len();
        if body_len > LONGEST_SHORT {
            record_if_whole(self.rest, self.largest_body)?;
        }
        Message::split(header.tag, body_len, after_header)
    }

    /// Moves to the end of `message`, which is one of these.
    pub(crate) fn pass(&mut self, message: Message<'a>) {
        self.rest = message.following;
    }

    /// How many bytes have been passed.
    pub(crate) fn passed_len(&self) -> usize {
        self.total_len - self.rest.len()
    }
}

/// A message that is still arriving may yet be skipped, and then must not make a buffer grow.
fn record_if_whole(bytes: &[u8], largest_body: &mut usize) -> Option<()> {
    *largest_body = Message::first(bytes)?.body.len().max(*largest_body);
    Some(())
}

/// A message, or as much of it as has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Frame<'a> {
    pub(crate) tag: u8,
    pub(crate) body: &'a [u8],
    /// How much of the body is still to come.
    pub(crate) missing: usize,
}

impl<'a> Frame<'a> {
    /// The first message in `bytes`, once its header is there.
    pub(crate) fn first(bytes: &'a [u8]) -> Result<Option<Self>, LostSync> {
        let Some((header, rest)) = Header::split(bytes) else {
            return Ok(None);
        };
        let body_len = header.body_len()?;
        let body = rest.get(..body_len).unwrap_or(rest);
        Ok(Some(Self {
            tag: header.tag,
            body,
            missing: body_len - body.len(),
        }))
    }

    pub(crate) fn is_whole(&self) -> bool {
        self.missing == 0
    }
}
