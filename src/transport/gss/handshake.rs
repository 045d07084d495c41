//! Establishing the security context, without waiting for the server.

use std::ffi::CStr;

use super::packet::{self, HEADER_LEN, LONGEST_HANDSHAKE_TOKEN, LONGEST_TOKEN};
use super::{GssStream, HandshakeError};
use crate::conninfo::{Config, Key};
use crate::protocol::backend::tag;
use crate::sys::errno::Errno;
use crate::sys::gss::{self, Context, Gssapi};
use crate::sys::memory::try_concat;
use crate::sys::poll::Interest;
use crate::transport::StreamError;

const PROTECTION: u32 =
    gss::CONFIDENTIALITY | gss::INTEGRITY | gss::REPLAY_DETECTION | gss::SEQUENCING;

pub enum Progress {
    Pending(Interest),
    Done,
}

/// A context for the PostgreSQL service on `host`, in which both sides prove who they are.
pub fn new_context(config: &Config, host: &CStr, flags: u32) -> Result<Context, HandshakeError> {
    if host.is_empty() {
        return Err(HandshakeError::NoHost);
    }
    let service = config.options.get(Key::KrbSrvName).unwrap_or_default();
    let target = try_concat(&[service.to_bytes(), b"@", host.to_bytes()])?;
    let mut flags = flags | gss::MUTUAL_AUTHENTICATION;
    if config.gss_delegation() {
        flags |= gss::DELEGATION;
    }
    let context = Gssapi::load()?.context(&target, flags);
    context.map_err(|failure| HandshakeError::Name(failure.into()))
}

impl GssStream {
    pub fn context_for(config: &Config, host: &CStr) -> Result<Context, HandshakeError> {
        new_context(config, host, PROTECTION)
    }

    pub fn handshake(&mut self) -> Result<Progress, HandshakeError> {
        if self.context.handle().is_null() {
            let first = self.context.step(&[]);
            self.send_token(first)?;
        }
        loop {
            if !self.wire.flush()? {
                return Ok(Progress::Pending(Interest::Write));
            }
            if self.context.is_established() {
                let capacity = self.context.capacity(LONGEST_TOKEN);
                self.capacity = capacity.map_err(|why| HandshakeError::Capacity(why.into()))?;
                return Ok(Progress::Done);
            }
            if !self.answer_token()? && !self.receive_for_handshake()? {
                return Ok(Progress::Pending(Interest::Read));
            }
        }
    }

    /// Says whether a whole token had arrived.
    fn answer_token(&mut self) -> Result<bool, HandshakeError> {
        let unread = self.wire.unread();
        // No length that is allowed starts with this byte.
        if unread.first() == Some(&tag::ERROR_RESPONSE) {
            return Err(HandshakeError::ErrorResponse);
        }
        let token = packet::first_token(unread, LONGEST_HANDSHAKE_TOKEN);
        let Some(token) = token.map_err(StreamError::Gss)? else {
            return Ok(false);
        };
        let reply = self.context.step(token);
        self.wire.consume(HEADER_LEN + token.len());
        self.send_token(reply).map(|()| true)
    }

    fn send_token(
        &mut self,
        step: Result<Option<gss::Buffer>, gss::Failure>,
    ) -> Result<(), HandshakeError> {
        if let Some(token) = step.map_err(|why| HandshakeError::Context(why.into()))? {
            packet::queue(&mut self.wire, &token, LONGEST_HANDSHAKE_TOKEN)?;
        }
        Ok(())
    }

    /// Says whether anything had arrived.
    fn receive_for_handshake(&mut self) -> Result<bool, HandshakeError> {
        let room = self.wire.make_room(0)?;
        match self.wire.receive(room) {
            Ok(0) => Err(HandshakeError::HungUp),
            Ok(_) => Ok(true),
            Err(Errno(libc::EAGAIN)) => Ok(false),
            Err(errno) => Err(StreamError::receiving(errno).into()),
        }
    }
}
