//! A mistake in a connection string can put a secret into another option. The option keeps its
//! value, since the string may work on stock, but no message shows the secret.

use memchr::memrchr;

use super::hints::Hints;
use super::hosts::is_socket_path;
use super::secrets::{self, MASK, Span, is_secret};
use super::syntax::{comma_separated, find, integer, is_blank, take_until};
use super::{Error, Key, Options};
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::text::message::{Text, render, render_with};

/// The server cuts a name at 63 bytes, so a value is also recognised by a start this long.
const SHORTEST_CUT_VALUE: usize = 32;

/// The likely reason why a secret has gone astray.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub(super) enum Cause {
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
    #[error("It matches the value of a setting in \"options\" that is named like a secret.")]
    Setting,
}

/// The last line of a message in which something is masked.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("\tWhat may be part of a password or key is not shown. {0}")]
pub(crate) struct Hint(pub(super) Cause);

/// Where a text in an error comes from, which decides the options that it can repeat.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    /// A quotation in one of our own errors.
    Client,
    Server,
}

impl Source {
    fn may_repeat(self, key: Key) -> bool {
        use Key::*;
        let is_only_for_server = matches!(
            key,
            User | DbName | Options | ApplicationName | FallbackApplicationName | ClientEncoding
        );
        self == Self::Server || !is_only_for_server
    }
}

impl Options {
    /// Refuses a host or port that cannot work, and that may hold part of a secret.
    pub(super) fn refuse_secret_in_address(&self) -> Result<(), Error> {
        let is_name_byte = |byte: &u8| !byte.is_ascii_punctuation() || b"-._:%".contains(byte);
        let is_host = |host: &[u8]| is_socket_path(host) || host.iter().all(is_name_byte);
        let is_port = |port: &[u8]| port.is_empty() || integer::<i32>(port).is_some();
        if self.non_empty(Key::HostAddr).is_none() {
            self.refuse_secret_in(Key::Host, usize::MAX, is_host)?;
        }
        // A later port is not read if an earlier host answers.
        self.refuse_secret_in(Key::Port, 1, is_port)
    }

    fn refuse_secret_in(
        &self,
        key: Key,
        items: usize,
        is_valid: impl Fn(&[u8]) -> bool,
    ) -> Result<(), Error> {
        let mut start = 0;
        for item in comma_separated(self.bytes(key)).take(items) {
            let place = start..start + item.len();
            let touches = |secret| secrets::overlap(secret, &place).is_some();
            if !is_valid(item) && self.secrets_in(key).any(touches) {
                return Err(Error::SecretInAddress(key, self.hint(key)));
            }
            start += item.len() + 1;
        }
        Ok(())
    }

    /// Whether the server's address, the database or the user may hold part of a secret.
    pub(crate) fn has_secret_in_destination(&self) -> bool {
        let keys = [Key::Host, Key::HostAddr, Key::Port, Key::DbName, Key::User];
        keys.into_iter().any(|key| self.may_hold_secret(key))
    }

    pub(super) fn may_hold_secret(&self, key: Key) -> bool {
        self.get(key).is_some() && self.secrets_in(key).next().is_some()
    }

    /// Appends `text` to `out`, with a mask for each value that holds a stray secret and for each
    /// word of the secret. Returns a hint if it has masked anything.
    pub(super) fn mask(
        &self,
        mut text: &[u8],
        source: Source,
        out: &mut Vec<u8>,
    ) -> Result<Option<Hint>, OutOfMemory> {
        let needles = self.needles(source)?;
        let (mut hint, mut previous) = (None, None);
        while let Some(first) = text.first() {
            let longest = needles
                .iter()
                .filter(|_| !is_inside_word(previous, Some(first)))
                .filter_map(|&(needle, key)| Some((repeated_len(needle, text)?, key)))
                .max_by_key(|&(len, _)| len);
            let taken;
            (taken, text) = text.split_at(longest.map_or(1, |(len, _)| len));
            let shown = longest.map_or(taken, |_| MASK);
            out.try_extend(shown)?;
            previous = shown.last();
            hint = hint.or_else(|| longest.map(|(_, key)| self.hint(key)));
        }
        Ok(hint)
    }

    /// Words an error in the options themselves: masked, and with its hints.
    pub(crate) fn explain(&self, error: Error) -> Error {
        match error {
            Error::OutOfMemory(_) | Error::Explained(_) => error,
            _ => self.word(&error).map_or_else(Error::from, Error::Explained),
        }
    }

    fn word(&self, error: &Error) -> Result<Text, OutOfMemory> {
        let (mut shown, mut masked) = (Vec::new(), None);
        render_with(
            &format_args!("{error}\n"),
            &mut shown,
            &mut |quoted, _, out| {
                masked = masked.or(self.mask(quoted, Source::Client, out)?);
                Ok(())
            },
        )?;
        if let Some(masked) = masked {
            render(format_args!("{masked}\n"), &mut shown)?;
        }
        let mut hints = Hints::default();
        error.add_hints(&mut hints, self)?;
        hints.append_to(&mut shown, self)?;
        // Whoever shows the error ends its last line.
        shown.pop();
        Ok(shown.into())
    }

    /// What to mask in a text from `source`, each with the option that it is from. None is empty.
    fn needles(&self, source: Source) -> Result<Vec<(&[u8], Key)>, OutOfMemory> {
        let mut needles = Vec::new();
        for key in Key::all().filter(|&key| source.may_repeat(key)) {
            let value = self.bytes(key);
            if self.may_hold_secret(key) {
                needles.try_push((value, key))?;
            }
            for run in self.secrets_in(key).filter_map(|span| value.get(span)) {
                // Lists are split at commas, and the server splits `options` at blanks.
                run.split(|&byte| byte == b',' || is_blank(byte))
                    .filter(|word| !word.is_empty())
                    .try_for_each(|word| needles.try_push((word, key)))?;
            }
        }
        Ok(needles)
    }

    fn secrets_in(&self, key: Key) -> impl Iterator<Item = Span> {
        let text = self.bytes(key);
        let is_plain = !self.has_ambiguous_uri && !text.iter().any(|byte| b"=@".contains(byte));
        // A key or certificate may be PEM text, which the TLS layer never quotes.
        let is_safe =
            is_plain || is_secret(key) || text.trim_ascii_start().starts_with(b"-----BEGIN");
        let text = if is_safe { &[] } else { text };
        let first_at = memrchr(b'@', take_until(text, |byte| byte == b',').0);
        let secret_len = match key {
            Key::Host | Key::Port | Key::DbName if self.has_ambiguous_uri => Some(text.len()),
            // A framework that parses URIs by itself passes on the end of a password like this.
            Key::Host if !is_socket_path(text) && self.get(Key::Password).is_some() => first_at,
            Key::Port => first_at,
            _ => None,
        };
        let start = secret_len.filter(|&len| len > 0).map(|len| 0..len);
        start.into_iter().chain(secrets::in_value(key, text))
    }

    fn hint(&self, key: Key) -> Hint {
        let text = self.bytes(key);
        Hint(if self.has_ambiguous_uri {
            Cause::Unencoded
        } else if key == Key::Options && text.trim_ascii_start().starts_with(b"-") {
            Cause::Setting
        } else if find(text, b"://").is_some() {
            Cause::NotAUri
        } else if text.contains(&b'=') {
            Cause::RunOn(key)
        } else {
            Cause::Unencoded
        })
    }
}

/// How much of `text` repeats `needle`, if it does so up to the end of a word or of a cut name.
fn repeated_len(needle: &[u8], text: &[u8]) -> Option<usize> {
    let len = needle.iter().zip(text).take_while(|(a, b)| a == b).count();
    let is_whole = len == needle.len() && !is_inside_word(needle.last(), text.get(len));
    (is_whole || len >= SHORTEST_CUT_VALUE).then_some(len)
}

fn is_inside_word(before: Option<&u8>, after: Option<&u8>) -> bool {
    before.is_some_and(u8::is_ascii_alphanumeric) && after.is_some_and(u8::is_ascii_alphanumeric)
}
