//! Keeps secrets out of error messages and away from name servers, when a mistake in a connection
//! string has put one where it does not belong.

use memchr::memrchr;

use super::hosts::is_socket_path;
use super::secrets::{MASK, Secrets, is_secret};
use super::syntax::{comma_separated, find, integer, is_blank};
use super::uri::Malformed;
use super::{Error, Key, Options};
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::message::{render, try_format};

/// The server cuts a name at 63 bytes, so a value is also recognised by a start this long.
const SHORTEST_CUT_VALUE: usize = 32;

/// The likely reason why a secret has gone astray.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(crate) enum Cause {
    #[error(
        "In a URI, percent-encode a password's punctuation, and any other \"@\" that is data: \
         \"@\" is %40, \"/\" is %2F, \"%\" is %25, \"&\" is %26, and a blank is %20."
    )]
    Unencoded,
    #[error(
        "Write keyword=value, with single quotes around a value that has blanks, \
         and a backslash before each quote or backslash in it."
    )]
    Unquoted,
    #[error("A URI begins with \"postgresql://\", and is the whole connection string.")]
    NotAUri,
    #[error("Check \"{0}\": an empty value needs quotes (''), and blanks go between options.")]
    RunOn(Key),
}

/// The last line of a message in which something is masked.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("\tWhat may be part of a password or key is not shown. {0}")]
pub(crate) struct Hint(Cause);

/// Parses `text`. An error is made from a copy with the secrets masked, so it cannot hold them.
pub(super) fn parse_discreetly<T>(
    text: &[u8],
    mut parse: impl FnMut(&[u8]) -> Result<T, Error>,
) -> Result<T, Error> {
    let mut outcome = parse(text);
    if let Err(error) = &mut outcome {
        mask_in_place(error, text, &mut |text| parse(text).err());
    }
    outcome
}

// Not inlined, so that a string that parses does not pay for its frame: see test_stack.py.
#[inline(never)]
fn mask_in_place(error: &mut Error, text: &[u8], fault_in: FaultIn<'_>) {
    if let Some(masked) = without_secrets(error, text, fault_in).transpose() {
        *error = masked.unwrap_or_else(Error::from);
    }
}

type FaultIn<'a> = &'a mut dyn FnMut(&[u8]) -> Option<Error>;

/// Returns `None` if `error` holds no secret.
fn without_secrets(
    error: &Error,
    text: &[u8],
    fault_in: FaultIn<'_>,
) -> Result<Option<Error>, OutOfMemory> {
    let secrets = Secrets::in_string(text)?;
    let Some(blank) = with_quotation_masked(error).filter(|_| !secrets.is_empty()) else {
        return Ok(None);
    };
    let shown = match fault_in(secrets.masked()?.to_bytes()) {
        Some(Error::OutOfMemory(error)) => return Err(error),
        // The fault is inside a secret. A mask can also swallow a closing quote.
        None | Some(Error::UnterminatedQuote) => try_format(blank)?,
        Some(elsewhere) => try_format(elsewhere)?,
    };
    if shown == try_format(error)? {
        return Ok(None);
    }
    let cause = match error {
        Error::Uri(_) => Cause::Unencoded,
        _ if looks_like_uri(text) && !has_pair_before_uri(text) => Cause::NotAUri,
        _ => Cause::Unquoted,
    };
    Ok(Some(Error::Masked(shown.into(), Hint(cause))))
}

/// Returns `None` if the error quotes nothing that could be secret.
fn with_quotation_masked(error: &Error) -> Option<Error> {
    let in_uri = |error: &Malformed| match error {
        Malformed::UnclosedBracket(_) => Some(Malformed::UnclosedBracket(MASK.into())),
        Malformed::EmptyBrackets(_) => Some(Malformed::EmptyBrackets(MASK.into())),
        Malformed::AfterBracket { .. } => Some(Malformed::MaskedAfterBracket),
        Malformed::ExtraEquals(name) if Key::named(name.as_bytes()).is_some() => None,
        Malformed::ExtraEquals(_) => Some(Malformed::ExtraEquals(MASK.into())),
        Malformed::MissingEquals(_) => Some(Malformed::MissingEquals(MASK.into())),
        Malformed::UnknownParameter(_) => Some(Malformed::UnknownParameter(MASK.into())),
        Malformed::BadEscape(_) => Some(Malformed::BadEscape(MASK.into())),
        Malformed::EscapedNul(_) => Some(Malformed::EscapedNul(MASK.into())),
        Malformed::InnerSpace(_) => Some(Malformed::InnerSpace(MASK.into())),
        Malformed::MaskedAfterBracket => None,
    };
    match error {
        Error::MissingEquals(_) => Some(Error::MissingEquals(MASK.into())),
        Error::UnknownOption(_) => Some(Error::UnknownOption(MASK.into())),
        Error::Uri(error) => in_uri(error).map(Error::Uri),
        _ => None,
    }
}

fn looks_like_uri(text: &[u8]) -> bool {
    find(text, b"://").is_some()
}

fn has_pair_before_uri(text: &[u8]) -> bool {
    text.iter().find(|byte| b"=:".contains(byte)) == Some(&b'=')
}

/// Secrets that have strayed into other options. The options keep their values, since the same
/// string may work on stock, and only messages change.
impl Options {
    /// Refuses a host or port that cannot work, and that may hold part of a secret.
    pub(super) fn refuse_secret_in_address(&self) -> Result<(), Error> {
        let is_name_byte = |byte: &u8| !byte.is_ascii_punctuation() || b"-._:%".contains(byte);
        let is_host = |host: &[u8]| is_socket_path(host) || host.iter().all(is_name_byte);
        let is_port = |port: &[u8]| port.is_empty() || integer::<i32>(port).is_some();
        let hosts_looked_up = self.non_empty(Key::HostAddr).map_or(usize::MAX, |_| 0);
        self.refuse_secret_in(Key::Host, hosts_looked_up, is_host)?;
        // A later port is not read if an earlier host answers.
        self.refuse_secret_in(Key::Port, 1, is_port)
    }

    fn refuse_secret_in(
        &self,
        key: Key,
        items: usize,
        is_valid: impl Fn(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let (secrets, mut start) = (self.secrets_in(key)?, 0);
        for item in comma_separated(self.bytes(key)).take(items) {
            if secrets.touch(start..start + item.len()) && !is_valid(item) {
                let shown = try_format(Error::InvalidChoice(key, MASK.into()))?;
                return Err(Error::Masked(shown.into(), self.hint(key)));
            }
            start += item.len() + 1;
        }
        Ok(())
    }

    /// What to add to a message that [`Self::mask`] has changed, if any secret has strayed.
    pub(super) fn stray_secret(&self) -> Result<Option<Hint>, OutOfMemory> {
        for key in Key::all() {
            if !self.secrets_in(key)?.is_empty() {
                return Ok(Some(self.hint(key)));
            }
        }
        Ok(None)
    }

    /// Masks each value that holds a stray secret, and each piece of the secret, wherever
    /// `message` repeats it. The message may be the server's, in any language.
    pub(crate) fn mask(&self, message: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
        let (mut values, mut pieces) = (Vec::new(), Vec::new());
        for key in Key::all() {
            let secrets = self.secrets_in(key)?;
            if !secrets.is_empty() {
                values.try_push(self.bytes(key))?;
            }
            // Lists are split at commas, and the server splits `options` at blanks.
            for (run, _) in secrets.runs().filter(|&(_, is_secret)| is_secret) {
                let split = run.split(|&byte| byte == b',' || is_blank(byte));
                (split.filter(|piece| !piece.is_empty())).try_for_each(|p| pieces.try_push(p))?;
            }
        }
        let (mut masked, mut rest) = (Vec::new(), message);
        while let Some((&first, after)) = rest.split_first() {
            let found = (values.iter().chain(&pieces).chain([&MASK]))
                .filter_map(|needle| repeated_len(needle, rest))
                .max();
            match found.filter(|_| !is_inside_word(masked.last(), Some(&first))) {
                Some(len) => {
                    masked.try_extend(MASK)?;
                    rest = rest.get(len..).unwrap_or_default();
                }
                None => {
                    masked.try_push(first)?;
                    rest = after;
                }
            }
        }
        Ok(masked)
    }

    /// The error, masked and with a hint if it repeats a stray secret.
    pub(crate) fn mask_error(&self, error: Error) -> Error {
        if matches!(error, Error::Masked(..)) {
            return error;
        }
        let masked = || -> Result<_, OutOfMemory> {
            let Some(hint) = self.stray_secret()? else {
                return Ok(None);
            };
            let message = try_format(&error)?;
            let masked = self.mask(&message)?;
            Ok((masked != message).then(|| Error::Masked(masked.into(), hint)))
        };
        masked().map_or_else(Error::from, |masked| masked.unwrap_or(error))
    }

    fn secrets_in(&self, key: Key) -> Result<Secrets<'_>, OutOfMemory> {
        // A key or certificate may be PEM text, which the TLS layer never quotes.
        let is_pem = self
            .bytes(key)
            .trim_ascii_start()
            .starts_with(b"-----BEGIN");
        let text = if is_secret(key) || is_pem {
            b""
        } else {
            self.bytes(key)
        };
        let mut secrets = Secrets::in_value(key, text)?;
        let first = comma_separated(text).next().unwrap_or_default();
        let before_at = 0..memrchr(b'@', first).unwrap_or_default();
        secrets.mark(match key {
            Key::Host | Key::Port | Key::DbName if self.has_ambiguous_uri => 0..text.len(),
            // A framework that parses URIs by itself passes on the end of a password like this.
            Key::Host if !is_socket_path(first) && self.get(Key::Password).is_some() => before_at,
            Key::Port => before_at,
            _ => 0..0,
        })?;
        Ok(secrets)
    }

    fn hint(&self, key: Key) -> Hint {
        let text = self.bytes(key);
        Hint(if self.has_ambiguous_uri {
            Cause::Unencoded
        } else if looks_like_uri(text) {
            Cause::NotAUri
        } else if text.contains(&b'=') {
            Cause::RunOn(key)
        } else {
            Cause::Unencoded
        })
    }
}

impl Hint {
    /// Ends `message` with this hint, if something in it is masked.
    pub(crate) fn add_to(self, message: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        match find(message, MASK) {
            Some(_) => render(format_args!("{self}\n"), message),
            None => Ok(()),
        }
    }
}

/// How much of `text` repeats `needle`, if it does so up to the end of a word or of a cut name.
fn repeated_len(needle: &[u8], text: &[u8]) -> Option<usize> {
    let len = (needle.iter().zip(text))
        .take_while(|(a, b)| a == b)
        .count();
    let is_whole = len == needle.len() && !is_inside_word(needle.last(), text.get(len));
    (is_whole || len >= SHORTEST_CUT_VALUE).then_some(len)
}

fn is_inside_word(before: Option<&u8>, after: Option<&u8>) -> bool {
    [before, after]
        .iter()
        .all(|byte| byte.is_some_and(u8::is_ascii_alphanumeric))
}
