//! Reading and writing under an established context.

use std::io::IoSlice;

use bytes::BufMut;

use super::GssError;
use super::packet::{self, HEADER_LEN, LONGEST_TOKEN};
use crate::sys::errno::Errno;
use crate::sys::gss::{Buffer, Context};
use crate::sys::socket::Socket;
use crate::transport::records::{Seal, Wire};
use crate::transport::{StreamError, Transfer};

pub(crate) struct GssStream {
    pub(super) wire: Wire,
    pub(super) context: Context,
    /// The most plaintext that fits into a packet.
    pub(super) max_plaintext_len: usize,
    /// The plaintext of a packet, and how much of it has been read.
    unwrapped: Option<(Buffer, usize)>,
    /// Reported once the reader has had the data that arrived before it.
    failure: Option<GssError>,
}

impl GssStream {
    /// The stream carries data once its [handshake](Self::handshake) is done.
    pub(crate) fn new(socket: Socket, context: Context) -> Self {
        Self {
            wire: Wire::new(socket),
            context,
            max_plaintext_len: 0,
            unwrapped: None,
            failure: None,
        }
    }

    pub(crate) fn socket(&self) -> &Socket {
        self.wire.socket()
    }

    pub(crate) fn context(&self) -> &Context {
        &self.context
    }

    pub(crate) fn shrink_when_idle(&mut self) {
        self.wire.shrink_when_idle();
    }

    /// Reads the socket once. Only whole packets can be decrypted, so it asks for one more.
    fn receive(&mut self, wanted: usize) -> Result<(), StreamError> {
        let wanted = wanted.saturating_add(LONGEST_TOKEN as usize);
        let room = self.wire.make_room(wanted);
        match self.wire.receive(room.map_err(|_| StreamError::InboxFull)?) {
            Ok(0) => Err(StreamError::Closed),
            Ok(_) | Err(Errno(libc::EAGAIN)) => Ok(()),
            Err(errno) => Err(StreamError::receiving(errno)),
        }
    }

    /// Decrypts until `into` is full or only part of a packet is left.
    fn decrypt(&mut self, into: &mut impl BufMut) -> Result<(), GssError> {
        while into.has_remaining_mut() {
            let (plaintext, start) = match self.unwrapped.take() {
                Some(unwrapped) => unwrapped,
                None => match self.unwrap_packet()? {
                    Some(plaintext) => (plaintext, 0),
                    None => break,
                },
            };
            let (_, unread) = plaintext.split_at(start);
            let (taken, _) = unread.split_at(unread.len().min(into.remaining_mut()));
            into.put_slice(taken);
            let end = start + taken.len();
            self.unwrapped = (end < plaintext.len()).then_some((plaintext, end));
        }
        Ok(())
    }

    fn unwrap_packet(&mut self) -> Result<Option<Buffer>, GssError> {
        let Some(token) = packet::first_token(self.wire.unread(), LONGEST_TOKEN)? else {
            return Ok(None);
        };
        let packet = self.wire.take(HEADER_LEN + token.len());
        let (_, token) = packet.split_at_mut(HEADER_LEN);
        let unwrapped = self.context.unwrap(token);
        let plaintext = unwrapped.map_err(|failure| GssError::Unwrap(failure.into()))?;
        plaintext.ok_or(GssError::ReceivedInClear).map(Some)
    }
}

impl Transfer for GssStream {
    /// Reads the socket only when no input is buffered, so that a loop on `holds_input` ends.
    fn read(&mut self, into: &mut impl BufMut) -> Result<usize, StreamError> {
        let room = into.remaining_mut();
        if !self.holds_input() {
            self.receive(room)?;
        }
        if self.failure.is_none() {
            self.failure = self.decrypt(into).err();
        }
        match (room - into.remaining_mut(), &self.failure) {
            (0, Some(failure)) => Err(failure.clone().into()),
            (count, _) => Ok(count),
        }
    }

    fn write(&mut self, parts: &[IoSlice<'_>]) -> Result<usize, StreamError> {
        self.write_records(parts)
    }

    fn holds_input(&self) -> bool {
        self.unwrapped.is_some()
            || self.failure.is_some()
            || packet::first_token(self.wire.unread(), LONGEST_TOKEN) != Ok(None)
    }

    fn holds_output(&self) -> bool {
        !self.wire.unsent().is_empty()
    }
}

impl Seal for GssStream {
    fn wire(&mut self) -> &mut Wire {
        &mut self.wire
    }

    fn record_len(&self) -> usize {
        self.max_plaintext_len
    }

    fn seal(&mut self, plaintext: &[u8]) -> Result<bool, StreamError> {
        let wrapped = self.context.wrap(plaintext);
        let token = wrapped.map_err(|failure| GssError::Wrap(failure.into()))?;
        let token = token.ok_or(GssError::SendingInClear)?;
        packet::queue(&mut self.wire, &token, LONGEST_TOKEN).map(|()| true)
    }
}
