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
        match usize::try_from(self.length) {
            Ok(length @ 4..=LONGEST_WITHOUT_USER_DATA) => Ok(length - 4),
            Ok(length @ 4..) if self.carries_user_data() => Ok(length - 4),
            _ => Err(LostSync(self)),
        }
    }

    fn carries_user_data(self) -> bool {
        matches!(
            self.tag,
            tag::COPY_DATA
                | tag::DATA_ROW
                | tag::ERROR_RESPONSE
                | tag::FUNCTION_CALL_RESPONSE
                | tag::NOTICE_RESPONSE
                | tag::NOTIFICATION_RESPONSE
                | tag::PARAMETER_DESCRIPTION
                | tag::ROW_DESCRIPTION
        )
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "lost synchronization with server: got message type \"{}\", length {}",
    crate::text::message::Text::from(.0.tag),
    .0.length
)]
pub struct LostSync(Header);

/// A message, or as much of it as has arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame<'a> {
    pub tag: u8,
    pub body: &'a [u8],
    /// How much of the body is still to come.
    pub missing: usize,
    /// The bytes that have arrived after this message.
    pub following: &'a [u8],
}

impl<'a> Frame<'a> {
    /// The first message in `bytes`, once its header is there.
    #[inline]
    pub fn first(bytes: &'a [u8]) -> Result<Option<Self>, LostSync> {
        let Some((header, rest)) = Header::split(bytes) else {
            return Ok(None);
        };
        let body_len = header.body_len()?;
        let (body, following) = rest.split_at_checked(body_len).unwrap_or((rest, &[]));
        Ok(Some(Self {
            tag: header.tag,
            body,
            missing: body_len - body.len(),
            following,
        }))
    }

    #[inline]
    pub fn is_whole(&self) -> bool {
        self.missing == 0
    }
}
