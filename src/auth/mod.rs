//! Answers the server's authentication requests. There is no I/O here: a request's bytes go in,
//! and a reply's bytes come out.

mod error;
mod gss;
pub(crate) mod md5;
mod mistakes;
pub(crate) mod oauth;
mod policy;
mod request;
pub(crate) mod scram;

use std::ffi::CStr;
use std::time::Instant;

use zeroize::Zeroizing;

pub(crate) use error::Error;
pub(crate) use mistakes::mistake_in;
pub(crate) use request::Request;

use crate::conninfo::{AuthMethod, ChannelBinding, Config, Key};
use crate::protocol::reader::Reader;
use crate::sys::gss::Context;
use crate::sys::memory::{OutOfMemory, try_concat};
use crate::transport::tls::{ClientCertificate, TlsStream};
use scram::{Binding, Scram};

/// The body of a message to the server.
pub(crate) type Reply = Zeroizing<Vec<u8>>;

/// What the client has to log in with.
pub(crate) struct Login<'a> {
    pub(crate) config: &'a Config,
    /// The server's name. Empty if only its address was given.
    pub(crate) host: &'a CStr,
    /// Empty if there is none.
    pub(crate) password: &'a CStr,
    pub(crate) channel: Channel<'a>,
    /// When `connect_timeout` ends the login, if it is enforced.
    pub(crate) deadline: Option<Instant>,
}

/// What protects the connection.
#[derive(Clone, Copy)]
pub(crate) enum Channel<'a> {
    Clear,
    Tls(&'a dyn TlsChannel),
    /// GSSAPI encryption, which has already authenticated both sides.
    Gss,
}

/// What a login needs to know of TLS.
pub(crate) trait TlsChannel {
    /// The hash of the server's certificate, for `tls-server-end-point` binding.
    fn end_point(&self) -> Result<Vec<u8>, Error>;

    fn client_certificate(&self) -> ClientCertificate;
}

impl TlsChannel for TlsStream {
    fn end_point(&self) -> Result<Vec<u8>, Error> {
        Ok(self.certificate_hash()?)
    }

    fn client_certificate(&self) -> ClientCertificate {
        self.client_certificate()
    }
}

impl Login<'_> {
    fn password(&self) -> Result<&CStr, Error> {
        let password = Some(self.password).filter(|password| !password.is_empty());
        password.ok_or(Error::NoPassword)
    }

    /// A polling connect has no deadline, and its caller cannot interrupt a long step. So each such
    /// step gets the whole of `connect_timeout`.
    fn step_deadline(&self) -> Option<Instant> {
        let from_now = || Instant::now().checked_add(self.config.connect_timeout().ok()??);
        self.deadline.or_else(from_now)
    }

    fn is_tls(&self) -> bool {
        matches!(self.channel, Channel::Tls(_))
    }
}

/// One login to one server.
#[derive(Default)]
pub(crate) struct Authenticator {
    sasl: Option<Sasl>,
    gss: Option<Context>,
    /// The client has completed an authentication method. `require_auth` may insist on that.
    has_authenticated: bool,
    was_asked_for_password: bool,
    /// What the server asked for, by its name in `require_auth` if it has one.
    method: Option<&'static str>,
    is_secret_withheld: bool,
}

/// A SASL exchange that has begun.
enum Sasl {
    Scram(Scram),
    /// [`oauth::Oauth`] runs this exchange, because its state outlives this login.
    Oauth,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mechanism {
    Scram,
    ScramPlus,
    Oauth,
}

impl Mechanism {
    fn name(self) -> &'static CStr {
        match self {
            Self::Scram => c"SCRAM-SHA-256",
            Self::ScramPlus => c"SCRAM-SHA-256-PLUS",
            Self::Oauth => c"OAUTHBEARER",
        }
    }

    fn method_name(self) -> &'static str {
        match self {
            Self::Scram => "scram-sha-256",
            Self::ScramPlus => "scram-sha-256-plus",
            Self::Oauth => "oauth",
        }
    }

    fn method(self) -> AuthMethod {
        match self {
            Self::Scram | Self::ScramPlus => AuthMethod::Scram,
            Self::Oauth => AuthMethod::Oauth,
        }
    }
}

impl Authenticator {
    pub(crate) fn was_asked_for_password(&self) -> bool {
        self.was_asked_for_password
    }

    pub(crate) fn into_gss_context(self) -> Option<Context> {
        self.gss
    }

    pub(crate) fn method(&self) -> Option<&'static str> {
        self.method
    }

    /// Whether the server has asked for a password or a token, in any form.
    pub(crate) fn was_asked_for_secret(&self) -> bool {
        self.was_asked_for_password || matches!(self.sasl, Some(Sasl::Oauth))
    }

    /// From now on, a cleartext password or a token is sent only over an encrypted channel.
    pub(crate) fn withhold_secret(&mut self) {
        self.is_secret_withheld = true;
    }

    fn check_may_reveal(&self, secret: &'static str, login: &Login<'_>) -> Result<(), Error> {
        match login.channel {
            Channel::Clear if self.is_secret_withheld => Err(Error::Withheld(secret)),
            _ => Ok(()),
        }
    }

    /// Whether [`oauth::Oauth`] must handle a request that [`Self::answer`] has accepted.
    pub(crate) fn is_for_oauth(&self, request: Request) -> bool {
        request.is_sasl() && matches!(self.sasl, Some(Sasl::Oauth))
    }

    pub(crate) fn note_token_sent(&mut self) {
        self.has_authenticated = true;
    }

    /// Takes a request and the `data` that came with it. Not every request has a reply.
    pub(crate) fn answer(
        &mut self,
        request: Request,
        data: &[u8],
        login: &Login<'_>,
    ) -> Result<Option<Reply>, Error> {
        self.method = self.method.or_else(|| method_name(request, login));
        policy::check(request, self, login)?;
        match request {
            Request::Ok => Ok(None),
            Request::Cleartext | Request::Md5 => self.send_password(request, data, login).map(Some),
            Request::Sasl => self.begin_sasl(data, login),
            Request::SaslContinue | Request::SaslFinal => self.continue_sasl(request, data, login),
            // A Windows server accepts Kerberos tokens for its own method, too.
            Request::Gss | Request::Sspi => self.begin_gss(login),
            Request::GssContinue => self.continue_gss(data),
            Request::Retired(name) => Err(Error::Unsupported(name)),
            Request::Unknown(code) => Err(Error::UnknownRequest(code)),
        }
    }

    fn send_password(
        &mut self,
        request: Request,
        data: &[u8],
        login: &Login<'_>,
    ) -> Result<Reply, Error> {
        self.was_asked_for_password = true;
        let password = login.password()?.to_bytes();
        let reply = if request == Request::Md5 {
            let salt = data.get(..md5::SALT_LEN).ok_or(Error::NoSalt)?;
            let user = login.config.options.get(Key::User).ok_or(Error::NoUser)?;
            let response = md5::response(password, user.to_bytes(), salt)?;
            reply(&[&response, b"\0"])
        } else {
            self.check_may_reveal("password", login)?;
            reply(&[password, b"\0"])
        }?;
        self.has_authenticated = true;
        Ok(reply)
    }

    fn begin_sasl(&mut self, offer: &[u8], login: &Login<'_>) -> Result<Option<Reply>, Error> {
        let binding = login.config.channel_binding;
        if binding == ChannelBinding::Require && !login.is_tls() {
            return Err(Error::BindingWithoutTls);
        }
        if self.sasl.is_some() {
            return Err(Error::RepeatedSasl);
        }
        let mechanism = choose_mechanism(offer, login)?;
        self.method = Some(mechanism.method_name());
        self.was_asked_for_password = mechanism.method() == AuthMethod::Scram;
        policy::check_mechanism(mechanism, login.config)?;

        let binding = match mechanism {
            Mechanism::Oauth => {
                self.check_may_reveal("token", login)?;
                self.sasl = Some(Sasl::Oauth);
                return Ok(None);
            }
            Mechanism::ScramPlus => Binding::EndPoint,
            _ if login.is_tls() && binding != ChannelBinding::Disable => Binding::NotOffered,
            _ => Binding::Unsupported,
        };
        let (scram, first) = Scram::begin(binding, login)?;
        self.sasl = Some(Sasl::Scram(scram));
        Ok(Some(sasl_initial_response(mechanism, &first)?))
    }

    fn continue_sasl(
        &mut self,
        request: Request,
        challenge: &[u8],
        login: &Login<'_>,
    ) -> Result<Option<Reply>, Error> {
        let reply = match self.sasl.as_mut().ok_or(Error::SaslNotBegun)? {
            Sasl::Scram(scram) => scram.answer(challenge, login)?,
            Sasl::Oauth => return Ok(None),
        };
        match reply {
            Some(_) if request == Request::SaslFinal => return Err(Error::SaslCutShort),
            Some(_) => {}
            None => self.has_authenticated = true,
        }
        Ok(reply)
    }

    fn is_channel_bound(&self) -> bool {
        matches!(&self.sasl, Some(Sasl::Scram(scram)) if scram.is_channel_bound())
    }
}

/// Names the method of a server's first request. For SASL, `begin_sasl` names it later.
fn method_name(request: Request, login: &Login<'_>) -> Option<&'static str> {
    match (request, login.channel) {
        (Request::Ok, Channel::Tls(tls))
            if matches!(tls.client_certificate(), ClientCertificate::Sent) =>
        {
            Some("cert")
        }
        (Request::Ok, Channel::Gss) | (Request::Gss, _) => Some("gss"),
        (Request::Ok, _) => Some("none"),
        (Request::Cleartext, _) => Some("password"),
        (Request::Md5, _) => Some("md5"),
        (Request::Sspi, _) => Some("sspi"),
        _ => None,
    }
}

/// Prefers the mechanism with channel binding, and otherwise takes the server's first choice.
fn choose_mechanism(offer: &[u8], login: &Login<'_>) -> Result<Mechanism, Error> {
    let mut names = Reader::new(offer);
    let mut chosen = None;
    loop {
        let name = names.c_str().map_err(|_| Error::MechanismList)?;
        if name.is_empty() {
            return chosen.ok_or(Error::NoMechanism);
        } else if name == Mechanism::ScramPlus.name() {
            // Somebody in the middle may have stripped the encryption off.
            if !login.is_tls() {
                return Err(Error::PlusWithoutTls);
            }
            if login.config.channel_binding != ChannelBinding::Disable {
                chosen = Some(Mechanism::ScramPlus);
            }
        } else if name == Mechanism::Scram.name() {
            chosen.get_or_insert(Mechanism::Scram);
        } else if name == Mechanism::Oauth.name() {
            chosen.get_or_insert(Mechanism::Oauth);
        }
    }
}

fn sasl_initial_response(mechanism: Mechanism, message: &[u8]) -> Result<Reply, OutOfMemory> {
    let length = (message.len() as u32).to_be_bytes();
    reply(&[mechanism.name().to_bytes_with_nul(), &length, message])
}

fn reply(parts: &[&[u8]]) -> Result<Reply, OutOfMemory> {
    try_concat(parts).map(Zeroizing::new)
}
