//! Words the errors of a connect: once for the caller, and once for the log.

use std::fmt::Display;

use super::hints::Hints;
use super::masking::{Hint, Source};
use super::{Config, Key};
use crate::sys::memory::{Arc, OutOfMemory, TryGrow, try_to_vec};
use crate::text::encoding::Encoding;
use crate::text::message::{Quotation, render, render_with};

/// The error log has one while a connect is under way, so no error can bypass it.
#[derive(Debug)]
pub(crate) struct Redactor {
    config: Arc<Config>,
    has_stray_secret: bool,
    /// Set once something has been masked.
    masked: Option<Hint>,
    hints: Hints,
    /// The first line of the first error since this was last taken, in words that are safe to log.
    pub(crate) reason: Option<Vec<u8>>,
}

impl Redactor {
    pub(crate) fn new(config: Arc<Config>) -> Self {
        Self {
            has_stray_secret: Key::all().any(|key| config.options.may_hold_secret(key)),
            config,
            masked: None,
            hints: Hints::default(),
            reason: None,
        }
    }

    /// Appends one of our own messages, with any stray secret in its quotations masked.
    pub(crate) fn render(
        &mut self,
        message: &dyn Display,
        out: &mut Vec<u8>,
    ) -> Result<(), OutOfMemory> {
        if self.reason.is_none() && self.config.settings.log.is_some() {
            self.reason = self.reason_in(message)?;
        }
        if !self.has_stray_secret {
            return render(message, out);
        }
        render_with(message, out, &mut |quoted, _, out| {
            self.mask(quoted, Source::Client, out)
        })
    }

    /// Appends the server's message. It has no marked parts, so all of it is searched.
    pub(crate) fn relay(&mut self, message: &[u8], out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        self.mask(message, Source::Server, out)
    }

    /// Keeps a line for the end of the message, where it leaves stock's text whole. Without memory
    /// for it, the error goes out alone.
    pub(crate) fn add_hint(&mut self, hint: &dyn Display) {
        _ = self.hints.add(hint, &self.config.options);
    }

    /// The whole message of a connect that has failed with these errors.
    pub(crate) fn finish(self, errors: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
        let (options, mut message) = (&self.config.options, try_to_vec(errors)?);
        if let Some(masked) = self.masked {
            render(format_args!("{masked}\n"), &mut message)?;
        }
        self.hints.append_to(&mut message, options)?;
        // A server refuses a login in its own encoding, before it has read the client's.
        if str::from_utf8(&message).is_err()
            && self.config.client_encoding() == Some(Encoding::UTF8)
        {
            message = to_utf8_lossy(&message)?;
        }
        Ok(message)
    }

    fn mask(&mut self, text: &[u8], source: Source, out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        self.masked = self.masked.or(self.config.options.mask(text, source, out)?);
        Ok(())
    }

    /// Returns `None` for a message with no line end, which is the prefix of a later error.
    fn reason_in(&self, message: &dyn Display) -> Result<Option<Vec<u8>>, OutOfMemory> {
        let (options, mut reason) = (&self.config.options, Vec::new());
        render_with(message, &mut reason, &mut |quoted, kind, out| match kind {
            Quotation::Sensitive => out.try_push(b'?'),
            Quotation::Diagnosis => options.mask(quoted, Source::Client, out).map(drop),
        })?;
        Ok(memchr::memchr(b'\n', &reason).map(|end| {
            reason.truncate(end);
            reason
        }))
    }
}

/// `String::from_utf8_lossy` would abort without memory.
fn to_utf8_lossy(text: &[u8]) -> Result<Vec<u8>, OutOfMemory> {
    let mut valid = Vec::new();
    for chunk in text.utf8_chunks() {
        valid.try_extend(chunk.valid().as_bytes())?;
        if !chunk.invalid().is_empty() {
            valid.try_extend("\u{FFFD}".as_bytes())?;
        }
    }
    Ok(valid)
}
