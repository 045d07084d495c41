//! Words the errors of a connect: once for the caller, and once for the log.

use std::fmt::Display;

use super::masking::{Hint, Source};
use super::{Config, Key};
use crate::sys::memory::{Arc, OutOfMemory, TryGrow};
use crate::text::message::{Quotation, render, render_with};

/// The error log has one while a connect is under way, so no error can bypass it.
#[derive(Debug)]
pub(crate) struct Redactor {
    config: Arc<Config>,
    has_stray_secret: bool,
    /// Set once something has been masked.
    pub(crate) hint: Option<Hint>,
    /// The first line of the first error since this was last taken, in words that are safe to log.
    pub(crate) reason: Option<Vec<u8>>,
}

impl Redactor {
    pub(crate) fn new(config: Arc<Config>) -> Self {
        Self {
            has_stray_secret: Key::all().any(|key| config.options.may_hold_secret(key)),
            config,
            hint: None,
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

    fn mask(&mut self, text: &[u8], source: Source, out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        self.hint = self.hint.or(self.config.options.mask(text, source, out)?);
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
