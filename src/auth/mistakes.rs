//! What can be seen to be wrong with a password that a server has refused.

use std::fmt::Display;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use zeroize::Zeroizing;

use super::oauth::json::Object;
use crate::conninfo::{has_comment, unquoted};
use crate::sys::memory::try_to_vec;
use crate::text::message::try_format;

/// How deeply a token's claims may nest.
const DEEPEST_CLAIM: usize = 8;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
enum Mistake {
    #[error("The password ends in a newline or CR, which counts as part of it.")]
    LineBreak,
    #[error("The password is wrapped in quotes, which count as part of it.")]
    Quoted,
    #[error("The password seems to have a comment after it, which counts as part of it.")]
    Comment,
    #[error(
        "The password is a token that says it expired at {}.",
        humantime::format_rfc3339_seconds(*.0)
    )]
    Expired(SystemTime),
}

/// A hint that quotes nothing of the password.
pub(crate) fn mistake_in(password: &[u8]) -> Option<impl Display + use<>> {
    if let [.., b'\r' | b'\n'] = password {
        return Some(Mistake::LineBreak);
    }
    if unquoted(password).is_some() {
        return Some(Mistake::Quoted);
    }
    if has_comment(password) {
        return Some(Mistake::Comment);
    }
    let token = str::from_utf8(password).ok()?;
    let expiry = jwt_expiry(token).or_else(|| rds_expiry(token))?;
    (expiry < SystemTime::now()).then_some(Mistake::Expired(expiry))
}

fn jwt_expiry(token: &str) -> Option<SystemTime> {
    let encoded = token.split('.').nth(1)?;
    let mut claims = Zeroizing::new(try_to_vec(encoded.as_bytes()).ok()?);
    let len = BASE64_URL_SAFE_NO_PAD
        .decode_slice(encoded, &mut claims)
        .ok()?;
    let claims = Object::parse(str::from_utf8(claims.get(..len)?).ok()?, DEEPEST_CLAIM).ok()?;
    let seconds = Duration::try_from_secs_f64(claims.number("exp").ok()??).ok()?;
    SystemTime::UNIX_EPOCH.checked_add(seconds)
}

/// An RDS token is a signed URL, with a date such as `20260102T030405Z` and a lifetime in seconds.
fn rds_expiry(token: &str) -> Option<SystemTime> {
    let parameter = |name| (token.split(['?', '&'])).find_map(|pair| pair.strip_prefix(name));
    let (year, rest) = parameter("X-Amz-Date=")?.split_at_checked(4)?;
    let (month, rest) = rest.split_at_checked(2)?;
    let (day_and_hour, rest) = rest.split_at_checked(5)?;
    let (minute, second) = rest.split_at_checked(2)?;
    let date = try_format(format_args!(
        "{year}-{month}-{day_and_hour}:{minute}:{second}"
    ))
    .ok()?;
    let signed_at = humantime::parse_rfc3339(str::from_utf8(&date).ok()?).ok()?;
    signed_at.checked_add(Duration::from_secs(
        parameter("X-Amz-Expires=")?.parse().ok()?,
    ))
}
