//! Establishing the security context, without waiting for the server.

use std::ffi::CStr;
use std::time::Duration;

use super::packet::{self, HEADER_LEN, LONGEST_HANDSHAKE_TOKEN, LONGEST_TOKEN};
use super::{GssStream, HandshakeError, ticket};
use crate::conninfo::{Config, Key};
use crate::protocol::backend::tag;
use crate::sys::errno::Errno;
use crate::sys::gss::{self, Context, Gssapi};
use crate::sys::memory::try_concat;
use crate::sys::poll::Interest;
use crate::transport::{Progress, StreamError};

const PROTECTION: u32 =
    gss::CONFIDENTIALITY | gss::INTEGRITY | gss::REPLAY_DETECTION | gss::SEQUENCING;

/// A context for the PostgreSQL service on `host`, with mutual authentication.
pub(crate) fn new_context(
    config: &Config,
    host: &CStr,
    flags: u32,
) -> Result<Context, HandshakeError> {
    if host.is_empty() {
        return Err(HandshakeError::NoHost);
    }
    let service = config.options.bytes(Key::KrbSrvName);
    let target = try_concat(&[service, b"@", host.to_bytes()])?;
    let mut flags = flags | gss::MUTUAL_AUTHENTICATION;
    if config.gss_delegation() {
        flags |= gss::DELEGATION;
    }
    let context = Gssapi::load()?.context(&target, flags);
    context.map_err(|failure| HandshakeError::Name(failure.into()))
}

impl GssStream {
    pub(crate) fn context_for(config: &Config, host: &CStr) -> Result<Context, HandshakeError> {
        new_context(config, host, PROTECTION)
    }

    /// The KDC may have to issue a ticket first, and is given up after `kdc_limit`.
    pub(crate) fn handshake(
        &mut self,
        kdc_limit: Option<Duration>,
    ) -> Result<Progress, HandshakeError> {
        if self.context.handle().is_null() {
            let first = match kdc_limit {
                Some(limit) => ticket::first_step_within(&mut self.context, limit)?,
                None => self.context.step(&[]),
            };
            self.send_token(first)?;
        }
        loop {
            if !self.wire.flush()? {
                return Ok(Progress::Pending(Interest::Write));
            }
            if self.context.is_established() {
                let max_plaintext_len = self.context.max_plaintext_len(LONGEST_TOKEN);
                self.max_plaintext_len = max_plaintext_len
                    .map_err(|failure| HandshakeError::SizeLimit(failure.into()))?;
                return Ok(Progress::Done);
            }
            if !self.answer_token()? && !self.receive_for_handshake()? {
                return Ok(Progress::Pending(Interest::Read));
            }
        }
    }

    /// Answers the server's token if a whole one has arrived, and says whether it had.
    fn answer_token(&mut self) -> Result<bool, HandshakeError> {
        let unread = self.wire.unread();
        // No valid packet length starts with this byte, so this is an ErrorResponse.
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
        if let Some(token) = step.map_err(|failure| HandshakeError::Context(failure.into()))? {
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
