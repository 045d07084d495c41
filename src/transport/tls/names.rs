//! Whether a certificate names the host that was asked for, by libpq's rules.

use std::ffi::CStr;
use std::fmt;
use std::net::IpAddr;

use crate::sys::inet;
use crate::sys::memory::OutOfMemory;
use crate::text::message::{Text, try_format};

/// A name from a certificate, as raw bytes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Name<'a> {
    Dns(&'a [u8]),
    Ip(&'a [u8]),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum NameError {
    #[error("host name must be specified for a verified SSL connection")]
    NoHost,
    #[error("SSL certificate's name contains embedded null")]
    EmbeddedNul,
    #[error("certificate contains IP address with invalid length {0}")]
    AddressLength(usize),
    #[error("could not get server's host name from server certificate")]
    Nameless,
    #[error(
        "server certificate for \"{first}\"{} does not match host name \"{host}\"",
        OtherNames(*.others)
    )]
    Mismatch {
        first: Text,
        others: usize,
        host: Text,
    },
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

struct OtherNames(usize);

impl fmt::Display for OtherNames {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => Ok(()),
            1 => out.write_str(" (and 1 other name)"),
            count => write!(out, " (and {count} other names)"),
        }
    }
}

/// The common name is checked only if no alternative name has the host's type (DNS name or address).
pub(crate) fn verify(
    host: &CStr,
    alternatives: &[Name<'_>],
    common_name: Option<&[u8]>,
) -> Result<(), NameError> {
    if host.is_empty() {
        return Err(NameError::NoHost);
    }
    let address = inet::parse(host);
    let is_of_hosts_kind = |name: &Name<'_>| matches!(name, Name::Ip(_)) == address.is_some();
    let fallback = common_name.filter(|_| !alternatives.iter().any(is_of_hosts_kind));
    let mut names = alternatives.iter().copied().chain(fallback.map(Name::Dns));
    for name in names.clone() {
        let is_match = match name {
            Name::Dns(pattern) => covers(pattern, host.to_bytes())?,
            Name::Ip(octets) => Some(ip_address(octets)?) == address,
        };
        if is_match {
            return Ok(());
        }
    }
    let first = match names.next().ok_or(NameError::Nameless)? {
        Name::Dns(pattern) => pattern.into(),
        Name::Ip(octets) => try_format(ip_address(octets)?)?.into(),
    };
    Err(NameError::Mismatch {
        first,
        others: names.count(),
        host: host.into(),
    })
}

/// A leading `*.` stands for exactly one label.
fn covers(pattern: &[u8], host: &[u8]) -> Result<bool, NameError> {
    if pattern.contains(&0) {
        return Err(NameError::EmbeddedNul);
    }
    let mut halves = host.splitn(2, |&byte| byte == b'.');
    let by_wildcard = match (pattern.strip_prefix(b"*."), halves.next(), halves.next()) {
        (Some(domain @ [_, ..]), Some([_, ..]), Some(own)) => domain.eq_ignore_ascii_case(own),
        _ => false,
    };
    Ok(by_wildcard || pattern.eq_ignore_ascii_case(host))
}

fn ip_address(octets: &[u8]) -> Result<IpAddr, NameError> {
    let v4 = <[u8; 4]>::try_from(octets).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(octets).map(IpAddr::from))
        .map_err(|_| NameError::AddressLength(octets.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_wildcard_stands_for_one_whole_label() {
        let covered = |pattern: &str, host: &str| covers(pattern.as_bytes(), host.as_bytes());
        assert_eq!(covered("*.example.test", "DB.Example.test"), Ok(true));
        for (pattern, host) in [
            ("*.example.test", "example.test"),
            ("*.example.test", ".example.test"),
            ("*.example.test", "a.db.example.test"),
            ("d*.example.test", "db.example.test"),
            ("db.*.test", "db.example.test"),
            ("*.", "db."),
            ("*", "db"),
        ] {
            assert_eq!(covered(pattern, host), Ok(false), "{pattern} {host}");
        }
    }

    #[test]
    fn a_name_that_is_not_text_still_overrides_the_common_name() {
        let outcome = verify(c"db", &[Name::Dns(b"\xff")], Some(b"db"));
        assert!(matches!(
            outcome,
            Err(NameError::Mismatch { others: 0, .. })
        ));
    }

    #[test]
    fn a_malformed_name_ends_the_search() {
        let good = Name::Dns(b"db");
        let after = |bad| verify(c"db", &[bad, good], None);
        assert_eq!(after(Name::Dns(b"db\0.evil")), Err(NameError::EmbeddedNul));
        assert_eq!(after(Name::Ip(&[1; 5])), Err(NameError::AddressLength(5)));
    }
}
