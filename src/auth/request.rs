//! What a server can ask for before it lets a client in.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    /// The login has succeeded.
    Ok,
    Cleartext,
    Md5,
    Gss,
    GssContinue,
    Sspi,
    Sasl,
    SaslContinue,
    SaslFinal,
    /// A method that PostgreSQL dropped long ago, by name.
    Retired(&'static str),
    Unknown(u32),
}

impl From<u32> for Request {
    fn from(code: u32) -> Self {
        match code {
            0 => Self::Ok,
            1 => Self::Retired("Kerberos 4"),
            2 => Self::Retired("Kerberos 5"),
            3 => Self::Cleartext,
            4 => Self::Retired("Crypt"),
            5 => Self::Md5,
            7 => Self::Gss,
            8 => Self::GssContinue,
            9 => Self::Sspi,
            10 => Self::Sasl,
            11 => Self::SaslContinue,
            12 => Self::SaslFinal,
            _ => Self::Unknown(code),
        }
    }
}

impl Request {
    pub(super) fn is_sasl(self) -> bool {
        matches!(self, Self::Sasl | Self::SaslContinue | Self::SaslFinal)
    }

    /// Describes the request for the error that `require_auth` gives.
    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Ok => "did not complete authentication",
            Self::Cleartext => "requested a cleartext password",
            Self::Md5 => "requested a hashed password",
            Self::Gss | Self::GssContinue => "requested GSSAPI authentication",
            Self::Sspi => "requested SSPI authentication",
            Self::Sasl | Self::SaslContinue | Self::SaslFinal => "requested SASL authentication",
            Self::Retired(_) | Self::Unknown(_) => "requested an unknown authentication type",
        }
    }
}
