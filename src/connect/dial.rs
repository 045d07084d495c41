//! Opening the socket to one address.

use super::attempt::{Context, LoginState};
use super::error::ErrorPrefix;
use super::stage::{AttemptStage, Step, Wait};
use super::{Error, Keepalive, encryption, invalid_state};
use crate::conninfo::{Config, Key};
use crate::session::Logged;
use crate::sys::address::SocketAddress;
use crate::sys::dial::SocketOption;
use crate::sys::errno::Errno;
use crate::sys::poll::Interest;
use crate::sys::socket::Socket;
use crate::sys::user;
use crate::transport::Stream;

pub(super) fn begin(cx: &mut Context<'_>) -> Result<Step, Logged> {
    cx.link.reset();
    cx.attempt.login = LoginState::default();
    encryption::check_possible(cx)?;
    cx.ip.set(&cx.attempt.address);
    cx.link
        .log_error_prefix(ErrorPrefix(cx.host, cx.ip.as_c_str()));
    let opened = match cx.attempt.connected_socket.take() {
        Some(socket) => Ok((socket, true)),
        None => open(&cx.attempt.address, cx.config),
    };
    let (socket, is_connected) = match opened {
        Ok(opened) => opened,
        Err(error) => return Ok(cx.fail_address(error)),
    };
    cx.link.set_stream(Stream::Plain(socket));
    cx.link.set_protocol_minor(cx.config.max_protocol.minor());
    Ok(if is_connected {
        Step::to(AttemptStage::Dialing)
    } else {
        Step::after(Wait::Ready(Interest::Write), AttemptStage::Dialing)
    })
}

/// Returns a socket that is connecting, and whether it has connected already.
pub(super) fn open(address: &SocketAddress, config: &Config) -> Result<(Socket, bool), Error> {
    let socket = Socket::open(address.family()).map_err(Error::NoSocket)?;
    let mut keepalive = Keepalive::default();
    if !address.is_unix() {
        socket
            .set_option(SocketOption::NO_DELAY, 1)
            .map_err(Error::NoDelay)?;
        keepalive = Keepalive::read(config)?;
        let applied = keepalive.apply(&socket);
        applied.map_err(|(name, errno)| Error::SocketOption(name, errno))?;
    }
    let is_connected = socket
        .connect(address)
        .map_err(|errno| unreachable(address, errno))?;
    // This overlaps the handshake. Nobody asked for it, so a sandbox that refuses it is no error.
    _ = keepalive.probe_early(&socket);
    Ok((socket, is_connected))
}

pub(super) fn finish(cx: &mut Context<'_>) -> Result<Step, Logged> {
    let address = cx.attempt.address;
    cx.attempt.may_race_since = None;
    let Some(socket) = cx.link.stream().map(Stream::socket) else {
        return Err(invalid_state(cx.link));
    };
    let checked = match socket.take_error() {
        Ok(Some(errno)) => return Ok(cx.fail_address(unreachable(&address, errno))),
        Ok(None) if address.is_unix() => check_peer(socket, cx.config),
        Ok(None) => Ok(()),
        Err(errno) => Err(Error::SocketStatus(errno)),
    };
    checked.map_err(|error| cx.link.fail(error))?;
    Ok(Step::after(Wait::Yield, AttemptStage::Connected))
}

fn unreachable(address: &SocketAddress, errno: Errno) -> Error {
    if address.is_unix() {
        Error::LocalConnect(errno)
    } else {
        Error::TcpConnect(errno)
    }
}

fn check_peer(socket: &Socket, config: &Config) -> Result<(), Error> {
    let Some(wanted) = config.options.non_empty(Key::RequirePeer) else {
        return Ok(());
    };
    let actual = user::name(socket.peer_user().map_err(Error::PeerCredentials)?)?;
    if *actual == *wanted {
        return Ok(());
    }
    let (wanted, actual) = (wanted.into(), (&actual).into());
    Err(Error::WrongPeer { wanted, actual })
}
