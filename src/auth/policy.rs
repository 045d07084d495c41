//! What the client demands of the server: `sslcertmode`, `require_auth` and `channel_binding`.
//! Each request is judged before any secret is used on it.

use super::{Authenticator, Channel, ClientCertificate, Error, Login, Mechanism, Request};
use crate::conninfo::{AuthMethod, ChannelBinding, Config, Key, RequireAuth, SslCertMode};
use crate::text::message::Text;

pub(super) fn check(
    request: Request,
    authenticator: &Authenticator,
    login: &Login<'_>,
) -> Result<(), Error> {
    let config = login.config;
    if request == Request::Ok && config.ssl_cert_mode == SslCertMode::Require {
        check_client_certificate(login.channel)?;
    }
    if let Some(required) = config.require_auth
        && !is_allowed(request, required, authenticator, login.channel)
    {
        let description = request.description();
        return Err(Error::RequestRefused(requirement(config), description));
    }
    if config.channel_binding == ChannelBinding::Require && !request.is_sasl() {
        if request != Request::Ok {
            return Err(Error::RequestCannotBind);
        }
        if !authenticator.is_channel_bound() {
            return Err(Error::AcceptedWithoutBinding);
        }
    }
    Ok(())
}

pub(super) fn check_mechanism(mechanism: Mechanism, config: &Config) -> Result<(), Error> {
    if let Some(required) = config.require_auth
        && !required.allows(mechanism.method())
    {
        let name = mechanism.name().into();
        return Err(Error::MechanismRefused(requirement(config), name));
    }
    if config.channel_binding == ChannelBinding::Require && mechanism != Mechanism::ScramPlus {
        return Err(Error::MechanismCannotBind);
    }
    Ok(())
}

fn check_client_certificate(channel: Channel<'_>) -> Result<(), Error> {
    let certificate = match channel {
        Channel::Tls(tls) => tls.client_certificate(),
        Channel::Clear | Channel::Gss => ClientCertificate::NotRequested,
    };
    match certificate {
        ClientCertificate::NotRequested => Err(Error::CertificateNotRequested),
        ClientCertificate::NotSent => Err(Error::CertificateNotSent),
        ClientCertificate::Sent => Ok(()),
    }
}

fn is_allowed(
    request: Request,
    required: RequireAuth,
    authenticator: &Authenticator,
    channel: Channel<'_>,
) -> bool {
    match request {
        Request::Ok => {
            authenticator.has_authenticated
                || required.allows(AuthMethod::None)
                || (matches!(channel, Channel::Gss) && required.allows(AuthMethod::Gss))
        }
        Request::Cleartext => required.allows(AuthMethod::Password),
        Request::Md5 => required.allows(AuthMethod::Md5),
        Request::Gss => required.allows(AuthMethod::Gss),
        Request::GssContinue => required.allows_gss_continuation(),
        Request::Sspi => required.allows(AuthMethod::Sspi),
        Request::Sasl | Request::SaslContinue | Request::SaslFinal => {
            required.allows(AuthMethod::Scram) || required.allows(AuthMethod::Oauth)
        }
        Request::Retired(_) | Request::Unknown(_) => false,
    }
}

/// `require_auth` as the user wrote it, for a refusal's message.
fn requirement(config: &Config) -> Text {
    config.options.get(Key::RequireAuth).unwrap_or(c"").into()
}
