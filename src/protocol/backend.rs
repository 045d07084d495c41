//! The framing of the server's messages.

/// A type byte and a length.
pub const HEADER_LEN: usize = 5;

/// The type bytes of the server's messages.
pub mod tag {
    pub const AUTHENTICATION: u8 = b'R';
    pub const BACKEND_KEY_DATA: u8 = b'K';
    pub const BIND_COMPLETE: u8 = b'2';
    pub const CLOSE_COMPLETE: u8 = b'3';
    pub const COMMAND_COMPLETE: u8 = b'C';
    pub const COPY_BOTH_RESPONSE: u8 = b'W';
    pub const COPY_DATA: u8 = b'd';
    pub const COPY_DONE: u8 = b'c';
    pub const COPY_IN_RESPONSE: u8 = b'G';
    pub const COPY_OUT_RESPONSE: u8 = b'H';
    pub const DATA_ROW: u8 = b'D';
    pub const EMPTY_QUERY_RESPONSE: u8 = b'I';
    pub const ERROR_RESPONSE: u8 = b'E';
    pub const FUNCTION_CALL_RESPONSE: u8 = b'V';
    pub const NEGOTIATE_PROTOCOL_VERSION: u8 = b'v';
    pub const NO_DATA: u8 = b'n';
    pub const NOTICE_RESPONSE: u8 = b'N';
    pub const NOTIFICATION_RESPONSE: u8 = b'A';
    pub const PARAMETER_DESCRIPTION: u8 = b't';
    pub const PARAMETER_STATUS: u8 = b'S';
    pub const PARSE_COMPLETE: u8 = b'1';
    pub const READY_FOR_QUERY: u8 = b'Z';
    pub const ROW_DESCRIPTION: u8 = b'T';
}

/// The first bytes of a message, not yet checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub tag: u8,
    /// Counts itself and the body.
    pub length: i32,
}

impl Header {
    #[inline]
    pub fn split(bytes: &[u8]) -> Option<(Self, &[u8])> {
        let (&[tag, ref length @ ..], rest) = bytes.split_first_chunk::<HEADER_LEN>()?;
        let length = i32::from_be_bytes(*length);
        Some((Self { tag, length }, rest))
    }

    /// The body's length, if a server could have sent it. A wild one means that we are no longer
    /// reading at a message boundary, and waiting for that many bytes would hang.
    #[inline]
    pub fn body_len(self) -> Result<usize, LostSync> {
        const LONGEST_WITHOUT_USER_DATA: usize = 30_000;
        // A length under 4 wraps to a large number, so one comparison accepts most messages.
        let body_len = self.length.cast_unsigned().wrapping_sub(4) as usize;
        if body_len <= LONGEST_WITHOUT_USER_DATA - 4 || self.may_be_long() {
            return Ok(body_len);
        }
        Err(LostSync(self))
    }

    #[cold]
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
pub struct LostSync(Header);

/// A whole message.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub tag: u8,
    pub body: &'a [u8],
    /// The bytes that have arrived after it.
    pub following: &'a [u8],
}

impl<'a> Message<'a> {
    /// The first message in `bytes`, if all of it is there and its length is possible.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Option<Self> {
        let (header, after_header) = Header::split(bytes)?;
        let (body, following) = after_header.split_at_checked(header.body_len().ok()?)?;
        Some(Self {
            tag: header.tag,
            body,
            following,
        })
    }
}

/// A message, or as much of it as has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
    /// How much of the body is still to come.
    pub missing: usize,
}

impl<'a> Frame<'a> {
    /// The first message in `bytes`, once its header is there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Option<Self>, LostSync> {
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

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.missing == 0
    }
}
