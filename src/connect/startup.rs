//! From the first packet to the first ReadyForQuery.

use std::ffi::CStr;
use std::mem;
use std::ops::RangeInclusive;

use super::attempt::{Context, password};
use super::password::{Occasion, ask_source, note_refusal};
use super::stage::{AttemptStage, Pause, Stage, Step, Wait};
use super::{Error, Purpose, finding, oauth, target, version};
use crate::auth::{self, Channel, Login, Request};
use crate::conninfo::{Config, FilePassword, Key};
use crate::link::Lease;
use crate::protocol::backend::{Frame, Header, tag};
use crate::protocol::frontend::Untyped;
use crate::protocol::reader::Reader;
use crate::result::Status;
use crate::session::{Logged, Reply, Server};
use crate::sys::memory::{OutOfMemory, TryGrow, try_to_vec};
use crate::sys::poll::Interest;
use crate::transport::tls::TlsError;
use crate::transport::{ReadPolicy, StreamError, Transfer, WritePolicy};

/// The message lengths to accept before authentication, when the peer may not be PostgreSQL at all.
const REQUEST_LENGTHS: RangeInclusive<i32> = 8..=2000;
const ERROR_LENGTHS: RangeInclusive<i32> = 8..=30_000;

/// A cancel request for no process. It stands in for one whose backend has gone to the pool.
const VOID_CANCEL: &[u8] = b"\x04\xd2\x16\x2e\x7f\xff\xff\xff\0\0\0\0";

const CANNOT_CONNECT_NOW: [u8; 5] = *b"57P03";
const INVALID_AUTHORIZATION: [u8; 5] = *b"28000";
const INVALID_PASSWORD: [u8; 5] = *b"28P01";
const UNDEFINED_OBJECT: [u8; 5] = *b"42704";

pub(super) fn send_first_packet(cx: &mut Context<'_>) -> Result<Step, Logged> {
    if let Purpose::Cancel { request, lease, .. } = cx.purpose {
        let is_current = lease.as_ref().is_none_or(Lease::claim_for_cancel);
        let request = if is_current { request } else { VOID_CANCEL };
        cx.link.send(&Untyped(request), WritePolicy::Now)?;
        return Ok(Step::after(
            Wait::Ready(Interest::Read),
            AttemptStage::Cancelling,
        ));
    }
    let packet = startup_packet(cx.config, cx.attempt.sends_application_name);
    let packet = packet.map_err(|error| cx.link.fail(error))?;
    cx.link.send(&Untyped(&packet), WritePolicy::Now)?;
    let has_negotiated = false;
    let next = AttemptStage::Authenticating { has_negotiated };
    // Bytes that were read together with the end of a handshake are no longer in the socket, so a
    // wait for them would never end.
    if cx.link.stream().is_some_and(Transfer::holds_input) {
        return cx.link.read(ReadPolicy::Once).map(|_| Step::to(next));
    }
    Ok(Step::after(Wait::Input, next))
}

fn startup_packet(config: &Config, with_name: bool) -> Result<Vec<u8>, OutOfMemory> {
    let mut packet = try_to_vec(&version::code(config.max_protocol.minor()).to_be_bytes())?;
    config.write_startup_parameters(with_name, &mut packet)?;
    packet.try_push(0)?;
    Ok(packet)
}

/// The next thing in the inbox, before authentication has succeeded.
enum NextMessage<'a> {
    Incomplete,
    Whole(Frame<'a>),
    /// An error in the format of protocol 2, as from a postmaster that cannot fork.
    Protocol2Error(&'a CStr),
}

fn next_message(bytes: &[u8]) -> Result<NextMessage<'_>, Error> {
    let Some((&kind, after_kind)) = bytes.split_first() else {
        return Ok(NextMessage::Incomplete);
    };
    let (name, lengths) = match kind {
        tag::AUTHENTICATION => ("authentication request", REQUEST_LENGTHS),
        tag::NEGOTIATE_PROTOCOL_VERSION => ("protocol negotiation message", REQUEST_LENGTHS),
        tag::ERROR_RESPONSE => ("error message", ERROR_LENGTHS),
        _ => return Err(Error::NotARequest(kind.into())),
    };
    match Header::split(bytes) {
        None => Ok(NextMessage::Incomplete),
        Some((header, _)) if lengths.contains(&header.length) => {
            let frame = Frame::first(bytes).ok().flatten().filter(Frame::is_whole);
            Ok(frame.map_or(NextMessage::Incomplete, NextMessage::Whole))
        }
        Some(_) if kind == tag::ERROR_RESPONSE => match CStr::from_bytes_until_nul(after_kind) {
            Ok(text) => Ok(NextMessage::Protocol2Error(text)),
            Err(_) if after_kind.len() <= *lengths.end() as usize => Ok(NextMessage::Incomplete),
            Err(_) => Err(Error::Invalid(name)),
        },
        Some(_) => Err(Error::Invalid(name)),
    }
}

/// Handles the server's messages until one ends the authentication, or more must be awaited.
pub(super) fn authenticate(
    cx: &mut Context<'_>,
    has_negotiated: &mut bool,
) -> Result<Step, Logged> {
    loop {
        let frame = match next_message(cx.link.unparsed_input()) {
            Ok(NextMessage::Incomplete) => return Ok(Step::Stay(Wait::Input)),
            Ok(NextMessage::Whole(frame)) => frame,
            Ok(NextMessage::Protocol2Error(text)) => {
                let text = text.to_bytes();
                let line = try_to_vec(text.strip_suffix(b"\n").unwrap_or(text));
                let line = line.map_err(|error| cx.link.fail(error))?;
                cx.attempt.login.has_received_error = true;
                return Err(cx.link.log_server_line(&line));
            }
            Err(error) => return Err(cx.link.fail(error)),
        };
        let kind = frame.tag;
        let body = try_to_vec(frame.body).map_err(|error| cx.link.fail(error))?;
        cx.link.consume_startup_message(kind, &body);
        match kind {
            tag::ERROR_RESPONSE => return on_error_response(cx, &body),
            tag::NEGOTIATE_PROTOCOL_VERSION => on_negotiate_version(cx, &body, has_negotiated)?,
            _ => {
                if let Some(step) = on_request(cx, &body, *has_negotiated)? {
                    return Ok(step);
                }
            }
        }
    }
}

fn on_negotiate_version(
    cx: &mut Context<'_>,
    body: &[u8],
    has_negotiated: &mut bool,
) -> Result<(), Logged> {
    if mem::replace(has_negotiated, true) {
        return Err(cx.link.fail(version::Error::Repeated));
    }
    let agreed = version::negotiate(body, cx.config.max_protocol.minor(), cx.config.min_protocol);
    let minor = agreed.map_err(|error| cx.link.fail(error))?;
    cx.link.set_protocol_minor(minor);
    Ok(())
}

/// Answers an authentication request. Returns `None` if the server's next message is to be read.
pub(super) fn on_request(
    cx: &mut Context<'_>,
    body: &[u8],
    has_negotiated: bool,
) -> Result<Option<Step>, Logged> {
    let mut message = Reader::new(body);
    let invalid = |_| cx.link.fail(Error::Invalid("authentication request"));
    let request = Request::from(message.u32().map_err(invalid)?);
    let data = message.remaining();
    let login = Login {
        config: cx.config,
        host: &cx.host.host,
        password: match &cx.attempt.secret {
            Some(secret) => secret,
            None if cx.host.password_source.is_some() => c"",
            None => password(cx.config, cx.file_password),
        },
        channel: match cx.link.tls() {
            Some(tls) => Channel::Tls(tls),
            None if cx.attempt.login.is_gss_encrypted => Channel::Gss,
            None => Channel::Clear,
        },
        deadline: cx.deadline,
    };
    let state = &mut cx.attempt.login;
    state.has_received_request = true;
    if *cx.was_secret_refused {
        state.authenticator.withhold_secret();
    }
    let reply = state.authenticator.answer(request, data, &login);
    if let (Err(auth::Error::NoPassword), Some(_)) = (&reply, &cx.host.password_source) {
        let body = try_to_vec(body).map_err(|error| cx.link.fail(error))?;
        return ask_source(
            cx,
            Occasion::Requested {
                body,
                has_negotiated,
            },
        )
        .map(Some);
    }
    if let Err(auth::Error::Withheld(_)) = reply {
        state.was_guessed_password_refused = cx.file_password.is_some_and(FilePassword::is_guess);
    }
    if let Err(auth::Error::Scram(auth::scram::Error::Timeout)) = reply {
        return Ok(Some(cx.fail_address(Error::Timeout)));
    }
    if let Some(reply) = reply.map_err(|error| fail_to_answer(cx, error))? {
        cx.link.send_authentication_reply(&reply)?;
    }
    if request == Request::Ok {
        cx.link.mark_authenticated();
        Ok(Some(Step::to(AttemptStage::Starting)))
    } else if cx.attempt.login.authenticator.is_for_oauth(request) {
        oauth::on_request(cx, request, data, has_negotiated)
    } else {
        Ok(None)
    }
}

#[inline(never)]
fn fail_to_answer(cx: &mut Context<'_>, error: auth::Error) -> Logged {
    match &error {
        auth::Error::NoPassword => cx.link.hint(cx.config.why_no_password(cx.host)),
        auth::Error::Tls(error) => cx.link.hint(error.hint()),
        _ => {}
    }
    cx.link.fail(error)
}

/// Handles an ErrorResponse. If the server is not ready, the next host is tried. Any other error is
/// final, unless another kind of encryption is left to try, or `Connector::recover` goes on.
fn on_error_response(cx: &mut Context<'_>, body: &[u8]) -> Result<Step, Logged> {
    cx.attempt.login.has_received_error = true;
    let read = cx.link.log_error_response(body);
    read.map_err(|_| cx.link.fail(Error::Invalid("error message")))?;
    if is_not_ready(cx.link.server()) {
        return Ok(Step::Enter(Stage::NextHost));
    }
    let settings = &cx.config.settings;
    if finding::is_full(cx.link.server()) && (settings.failover || settings.connect_retry.is_some())
    {
        return Err(cx.link.earlier_failure());
    }
    cx.attempt.was_login_refused = true;
    let login = &cx.attempt.login;
    let is_encrypted = login.is_gss_encrypted || cx.link.tls().is_some();
    *cx.was_secret_refused |= is_encrypted && login.authenticator.was_asked_for_secret();
    if note_refusal(cx.link, cx.host, cx.attempt) {
        return ask_source(cx, Occasion::Refused);
    }
    report_password(cx);
    accept_refusal(cx)
}

pub(super) fn accept_refusal(cx: &mut Context<'_>) -> Result<Step, Logged> {
    if cx.attempt.encryption.fall_back() {
        return Ok(Step::redial());
    }
    Err(cx.link.earlier_failure())
}

/// Whether the server has said that it is starting up, shutting down or recovering.
pub(crate) fn is_not_ready(server: &Server) -> bool {
    server.last_sqlstate == Some(CANNOT_CONNECT_NOW)
}

fn report_password(cx: &mut Context<'_>) {
    let (state, code) = (&mut cx.attempt.login, cx.link.server().last_sqlstate);
    if !state.authenticator.was_asked_for_password() {
        return;
    }
    // PAM and LDAP refuse with 28000, and PgBouncer with 08P01.
    let from_source = cx.attempt.secret.as_deref();
    let sent = from_source.map_or(password(cx.config, cx.file_password), |secret| secret);
    cx.link.hint(auth::mistake_in(sent.to_bytes()));
    let Some(password) = cx.file_password else {
        return;
    };
    state.was_guessed_password_refused =
        password.is_guess() && matches!(code, Some(INVALID_PASSWORD | INVALID_AUTHORIZATION));
    if code == Some(INVALID_PASSWORD) {
        let file = cx.config.options.bytes(Key::PassFile);
        cx.link.fail(Error::PasswordFromFile(file.into()));
        cx.link.hint(password.hint());
    }
}

pub(super) fn await_ready(cx: &mut Context<'_>) -> Result<Step, Logged> {
    if let Err(notice) = cx.link.parse() {
        return Ok(Step::Pause(Pause::Notice(notice)));
    }
    match cx.link.take_parsed_reply() {
        None => Ok(Step::Stay(Wait::Input)),
        Some(Reply::End) => target::check(cx),
        Some(Reply::Result(Ok(result))) if result.status != Status::FATAL_ERROR => {
            Err(cx.link.fail(Error::ResultDuringStartup))
        }
        Some(Reply::Result(Err(OutOfMemory))) => Err(cx.link.fail(OutOfMemory)),
        // Some servers and poolers do not know `application_name`.
        Some(_)
            if cx.link.server().last_sqlstate == Some(UNDEFINED_OBJECT)
                && cx.config.application_name().is_some()
                && mem::take(&mut cx.attempt.sends_application_name) =>
        {
            Ok(Step::redial())
        }
        Some(_) => {
            cx.attempt.login.has_received_error = true;
            Err(cx.link.earlier_failure())
        }
    }
}

pub(super) fn await_close(cx: &mut Context<'_>) -> Result<Step, Logged> {
    match cx.link.read_expecting_close() {
        Ok(false) => Ok(Step::Stay(Wait::Ready(Interest::Read))),
        Ok(true) => Err(cx.link.fail(Error::ReplyToCancel)),
        // Only an orderly close shows that the server has read the request.
        Err(StreamError::Closed | StreamError::Tls(TlsError::Closed)) => {
            cx.link.reset();
            target::accept(cx)
        }
        Err(error) => {
            cx.link.disconnect();
            Err(cx.link.fail(error))
        }
    }
}
