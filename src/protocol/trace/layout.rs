//! The name and the fields of every message.

use super::Direction::{self, FromServer, ToServer};
use super::fields::Field::{self, *};

pub(crate) type Layout = (&'static str, &'static [Field]);

const FORMATS: Field = Counted(&[Int16]);
const VALUES: Field = Counted(&[Value]);
const TYPES: Field = Counted(&[Id]);
const COLUMNS: Field = Counted(&[Name, Id, Int16, Id, Int16, Int32, Int16]);

pub(super) fn of_message(direction: Direction, kind: u8) -> Option<Layout> {
    Some(match (kind, direction) {
        (b'1', _) => ("ParseComplete", &[]),
        (b'2', _) => ("BindComplete", &[]),
        (b'3', _) => ("CloseComplete", &[]),
        (b'A', _) => ("NotificationResponse", &[Id, Name, Name]),
        (b'B', _) => ("Bind", &[Name, Name, FORMATS, VALUES, FORMATS]),
        (b'C', ToServer) => ("Close", &[Byte, Name]),
        (b'C', FromServer) => ("CommandComplete", &[Name]),
        (b'D', ToServer) => ("Describe", &[Byte, Name]),
        (b'D', FromServer) => ("DataRow", &[VALUES]),
        (b'E', ToServer) => ("Execute", &[Name, Int32]),
        (b'E', FromServer) => ("ErrorResponse", &[Report]),
        (b'F', _) => ("FunctionCall", &[Id, FORMATS, VALUES, Int16]),
        (b'G', _) => ("CopyInResponse", &[Byte, FORMATS]),
        (b'H', ToServer) => ("Flush", &[]),
        (b'H', FromServer) => ("CopyOutResponse", &[Byte, FORMATS]),
        (b'I', _) => ("EmptyQueryResponse", &[]),
        (b'K', _) => ("BackendKeyData", &[Id, Payload]),
        (b'N', _) => ("NoticeResponse", &[Report]),
        (b'P', _) => ("Parse", &[Name, Name, TYPES]),
        (b'Q', _) => ("Query", &[Name]),
        (b'S', ToServer) => ("Sync", &[]),
        (b'S', FromServer) => ("ParameterStatus", &[Name, Name]),
        (b'T', _) => ("RowDescription", &[COLUMNS]),
        (b'V', _) => ("FunctionCallResponse", &[Value]),
        (b'W', _) => ("CopyBothResponse", &[Byte, FORMATS]),
        (b'X', _) => ("Terminate", &[]),
        (b'Z', _) => ("ReadyForQuery", &[Byte]),
        (b'c', _) => ("CopyDone", &[]),
        (b'd', _) => ("CopyData", &[Payload]),
        (b'f', _) => ("CopyFail", &[Name]),
        (b'n', _) => ("NoData", &[]),
        (b's', _) => ("PortalSuspended", &[]),
        (b't', _) => ("ParameterDescription", &[TYPES]),
        (b'v', _) => ("NegotiateProtocolVersion", &[Int32, CountedNames]),
        _ => return None,
    })
}

pub(super) fn of_authentication_request(request: i32) -> Option<Layout> {
    Some(match request {
        0 => ("AuthenticationOk", &[]),
        3 => ("AuthenticationCleartextPassword", &[]),
        5 => ("AuthenticationMD5Password", &[]),
        7 => ("AuthenticationGSS", &[]),
        8 => ("AuthenticationGSSContinue", &[Payload]),
        9 => ("AuthenticationSSPI", &[]),
        10 => ("AuthenticationSASL", &[UntilNul(&[Name]), Name]),
        11 => ("AuthenticationSASLContinue", &[Payload]),
        12 => ("AuthenticationSASLFinal", &[Payload]),
        _ => return None,
    })
}

pub(super) fn of_authentication_answer(request: Option<i32>) -> Layout {
    match request {
        Some(3 | 5) => ("PasswordMessage", &[Name]),
        Some(7..=9) => ("GSSResponse", &[Payload]),
        Some(10) => ("SASLInitialResponse", &[Name, Token]),
        Some(11 | 12) => ("SASLResponse", &[Payload]),
        _ => ("UnknownAuthenticationResponse", &[]),
    }
}

pub(super) fn of_opening_packet(body: &[u8]) -> Layout {
    let Some(&[a, b, c, d]) = body.first_chunk() else {
        return ("Unknown message", &[]);
    };
    match (u16::from_be_bytes([a, b]), u16::from_be_bytes([c, d])) {
        (1234, 5678) => ("CancelRequest", &[Int16, Int16, Id, Payload]),
        (1234, 5679) => ("SSLRequest", &[Int16, Int16]),
        (1234, 5680) => ("GSSENCRequest", &[Int16, Int16]),
        _ => ("StartupMessage", &[Int16, Int16, UntilNul(&[Name, Name])]),
    }
}
