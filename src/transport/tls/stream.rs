//! Reading and writing over an established session.

use std::ffi::{CStr, c_void};
use std::io::IoSlice;

use bytes::BufMut;

use super::error::TlsError;
use super::handshake::ALPN_PROTOCOL;
use super::raw::{self, Session};
use crate::sys::errno::Errno;
use crate::sys::socket::Socket;
use crate::transport::records::{Seal, Wire};
use crate::transport::{StreamError, Transfer};

const RECORD_LEN: usize = 16 * 1024;

/// Each number up to the longest key that OpenSSL supports, as a C string.
#[expect(clippy::indexing_slicing, reason = "evaluated at compile time")]
static DECIMALS: [[u8; 4]; 513] = {
    let mut table = [[0; 4]; _];
    let mut number = 0;
    while number < table.len() {
        let hundreds = b'0' + (number / 100) as u8;
        let tens = b'0' + (number / 10 % 10) as u8;
        let ones = b'0' + (number % 10) as u8;
        table[number] = match number {
            0..10 => [ones, 0, 0, 0],
            10..100 => [tens, ones, 0, 0],
            _ => [hundreds, tens, ones, 0],
        };
        number += 1;
    }
    table
};

pub(crate) struct TlsStream {
    pub(super) session: Session,
    pub(super) state: TlsState,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum TlsState {
    New,
    Handshaking,
    Open,
    /// The error is reported once the reader has had the data that arrived before it.
    Failed(TlsError),
    ShutDown,
}

impl From<Session> for TlsStream {
    fn from(session: Session) -> Self {
        Self {
            session,
            state: TlsState::New,
        }
    }
}

impl TlsStream {
    pub(crate) fn socket(&self) -> &Socket {
        self.session.wire().socket()
    }

    pub(crate) fn shrink_when_idle(&mut self) {
        self.session.wire_mut().shrink_when_idle();
    }

    /// Ends the session but keeps its socket, which an event loop may still be watching.
    pub(crate) fn shut_down(&mut self) {
        if matches!(
            self.state,
            TlsState::Open | TlsState::Failed(TlsError::Closed)
        ) {
            self.session.close();
            _ = self.session.wire_mut().flush();
        }
        self.state = TlsState::ShutDown;
    }

    /// Ends the session with no word to the server.
    pub(crate) fn abandon(&mut self) {
        self.state = TlsState::ShutDown;
    }

    pub(crate) fn is_shut_down(&self) -> bool {
        matches!(self.state, TlsState::ShutDown)
    }

    /// OpenSSL's `SSL *`. The portable library returns NULL, because its OpenSSL is not the caller's.
    pub(crate) fn handle(&self) -> *mut c_void {
        if cfg!(feature = "portable") {
            return std::ptr::null_mut();
        }
        self.session.as_ptr().cast()
    }

    pub(crate) fn cipher(&self) -> Option<&'static CStr> {
        self.session.cipher_name()
    }

    /// In decimal. Applications keep the string after the connection is gone.
    pub(crate) fn key_bits(&self) -> Option<&'static CStr> {
        let cipher = self.session.ssl().current_cipher();
        let bits = cipher.map_or(0, |cipher| cipher.bits().algorithm);
        CStr::from_bytes_until_nul(DECIMALS.get(usize::try_from(bits).ok()?)?).ok()
    }

    pub(crate) fn protocol(&self) -> Option<&'static CStr> {
        self.session.version_name()
    }

    pub(crate) fn is_compressed(&self) -> bool {
        self.session.is_compressed()
    }

    /// The ALPN protocol, if the server chose the one that we offer.
    pub(crate) fn alpn(&self) -> Option<&'static CStr> {
        let chosen = self.session.ssl().selected_alpn_protocol()?;
        (chosen == ALPN_PROTOCOL.to_bytes()).then_some(ALPN_PROTOCOL)
    }

    /// Reads the socket once, and says whether anything had arrived.
    pub(super) fn receive(&mut self, room: usize) -> Result<bool, TlsError> {
        match self.session.wire_mut().receive(room) {
            Ok(0) => Err(TlsError::Truncated),
            Ok(_) => Ok(true),
            Err(Errno(libc::EAGAIN)) => Ok(false),
            Err(errno) => Err(TlsError::Receive(errno)),
        }
    }

    fn has_buffered_input(&self) -> bool {
        !self.session.wire().unread().is_empty() || self.session.ssl().pending() > 0
    }

    /// Decrypts until `into` is full or only part of a record is left.
    fn decrypt(&mut self, into: &mut impl BufMut) -> usize {
        raw::clear_errors();
        let mut total = 0;
        while into.has_remaining_mut() && self.has_buffered_input() {
            match self.session.read(into) {
                Ok(count) => total += count,
                Err(error) => {
                    self.state = TlsState::Failed(error);
                    break;
                }
            }
        }
        total
    }

    fn failure(&self) -> Result<(), StreamError> {
        match self.state {
            TlsState::Open => Ok(()),
            TlsState::Failed(error) => Err(error.into()),
            // No data may be sent or received until the server is verified.
            TlsState::New | TlsState::Handshaking | TlsState::ShutDown => Err(StreamError::NotOpen),
        }
    }
}

impl Transfer for TlsStream {
    /// Reads the socket only when no input is buffered, so that a loop on `holds_input` ends.
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        self.failure()?;
        if !self.has_buffered_input() {
            let room = self.session.wire_mut().make_room(into.remaining_mut());
            match self.receive(room.map_err(|_| StreamError::InboxFull)?) {
                Ok(true) => {}
                Ok(false) => return Ok(0),
                Err(TlsError::Receive(Errno(libc::ECONNRESET | libc::EPIPE))) => {
                    return Err(TlsError::Reset.into());
                }
                Err(error) => return Err(error.into()),
            }
        }
        let was_flushed = !self.holds_output();
        let count = self.decrypt(into);
        // A read can queue a reply, such as in a renegotiation, that no caller knows to flush.
        if was_flushed {
            _ = self.session.wire_mut().flush();
        }
        if count == 0 {
            self.failure()?;
        }
        Ok(count)
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        self.failure()?;
        raw::clear_errors();
        self.write_records(parts)
    }

    fn holds_input(&self) -> bool {
        matches!(self.state, TlsState::Failed(_)) || self.has_buffered_input()
    }

    fn holds_output(&self) -> bool {
        !self.session.wire().unsent().is_empty()
    }
}

impl Seal for TlsStream {
    fn wire(&mut self) -> &mut Wire {
        self.session.wire_mut()
    }

    fn record_len(&self) -> usize {
        RECORD_LEN
    }

    fn seal(&mut self, plaintext: &[u8]) -> Result<bool, StreamError> {
        let outcome = self.session.write(plaintext);
        let count = outcome.inspect_err(|&error| self.state = TlsState::Failed(error))?;
        Ok(count > 0)
    }
}

impl Drop for TlsStream {
    fn drop(&mut self) {
        self.shut_down();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_decimal_spells_its_index() {
        for (number, digits) in DECIMALS.iter().enumerate() {
            let text = CStr::from_bytes_until_nul(digits).unwrap();
            assert_eq!(text.to_str().unwrap(), number.to_string());
        }
    }
}
