//! Builds one line of the log, in one allocation.

use std::fmt::{self, Display, Write};
use std::time::{Duration, SystemTime};

use serde_core::Serialize;

use super::{Digest, Fingerprint, mask};
use crate::sys::memory::{OutOfMemory, try_to_vec};
use crate::text::message::try_format;

/// A pipe takes a write of this size whole or not at all.
const LONGEST_LINE: usize = libc::PIPE_BUF;
/// Kept free for the count of dropped lines, the closing brace and two newlines.
const RESERVED: usize = 40;

/// The most bytes of JSON for a name, and for a query or a message. More is cut off.
const LONGEST_NAME: usize = 300;
const LONGEST_TEXT: usize = 2400;
const LONGEST_NUMBER: usize = 40;
/// RFC 3339 ends with the year 9999.
const LAST_TIME: Duration = Duration::from_secs(253_402_300_799);
const ELLIPSIS: &str = "...";
/// How much of a query's text is masked and shown.
const LONGEST_QUERY: usize = 4096;

/// `text` may have been cut to what is [`kept`]. The digest is that of the whole.
pub(crate) struct Query<'a> {
    pub(crate) text: &'a [u8],
    pub(crate) digest: Digest,
}

/// What a line needs of a query's text. The last byte only tells that there was more.
pub(crate) fn kept(text: &[u8]) -> &[u8] {
    text.get(..=LONGEST_QUERY).unwrap_or(text)
}

/// Adds fields in order. A field that does not fit is left out, so a long text should come last.
pub(crate) struct Line(
    /// It never grows, and has no room if it could not be allocated.
    Vec<u8>,
);

impl Line {
    pub(super) fn new() -> Self {
        let mut bytes = Vec::new();
        _ = bytes.try_reserve_exact(LONGEST_LINE);
        Self(bytes)
    }

    /// Fields that many lines have, for [`Self::rendered`].
    pub(super) fn render(add_fields: &dyn Fn(&mut Self)) -> Result<Vec<u8>, OutOfMemory> {
        let mut line = Self(Vec::new());
        line.0.try_reserve_exact(LONGEST_LINE)?;
        add_fields(&mut line);
        try_to_vec(&line.0)
    }

    pub(super) fn rendered(&mut self, fields: &[u8]) -> &mut Self {
        if self.room("") >= fields.len() {
            self.0.extend_from_slice(fields);
        }
        self
    }

    pub(crate) fn number(
        &mut self,
        name: &str,
        value: impl itoa::Integer + Serialize,
    ) -> &mut Self {
        self.scalar(name, value)
    }

    pub(super) fn numbers(&mut self, name: &str, values: &[u64]) -> &mut Self {
        if self.room(name) >= (values.len() + 1) * LONGEST_NUMBER {
            self.append(name, values);
        }
        self
    }

    /// In milliseconds, to the microsecond.
    pub(crate) fn duration(&mut self, name: &str, value: Duration) -> &mut Self {
        self.scalar(name, value.as_micros() as f64 / 1000.0)
    }

    pub(crate) fn flag(&mut self, name: &str, value: bool) -> &mut Self {
        self.scalar(name, value)
    }

    pub(crate) fn null(&mut self, name: &str) -> &mut Self {
        self.scalar(name, ())
    }

    pub(super) fn time(&mut self, name: &str, value: SystemTime) -> &mut Self {
        let time = humantime::format_rfc3339_micros(
            value.clamp(SystemTime::UNIX_EPOCH, SystemTime::UNIX_EPOCH + LAST_TIME),
        );
        self.scalar(name, format_args!("{time}"))
    }

    /// A name or a keyword. Bytes that are not UTF-8 become U+FFFD.
    pub(crate) fn text(&mut self, name: &str, value: &[u8]) -> &mut Self {
        self.string(name, [value], LONGEST_NAME)
    }

    /// Like [`Self::text`], but it may be longer. It must hold no secret.
    pub(crate) fn message(&mut self, name: &str, value: impl Display) -> &mut Self {
        let text = try_format(value).unwrap_or_default();
        self.string(name, [text.trim_ascii_end()], LONGEST_TEXT)
    }

    /// A prepared statement's name. Some programs use the statement's SQL for it.
    pub(crate) fn statement_name(&mut self, name: &[u8]) -> &mut Self {
        if name
            .iter()
            .all(|byte| byte.is_ascii_alphanumeric() || b"_-.:".contains(byte))
        {
            return self.text("statement", name);
        }
        self.string("statement", mask::masked(name, false), LONGEST_NAME)
    }

    pub(crate) fn query(&mut self, query: &Query<'_>) -> &mut Self {
        if let Some(trace) = &query.digest.trace {
            self.text("trace_id", &trace.trace_id)
                .text("span_id", &trace.span_id);
        }
        self.fingerprint(query.digest.fingerprint)
            .query_text(query.text)
    }

    /// A string, since many readers of JSON would round a number of this size.
    pub(super) fn fingerprint(&mut self, Fingerprint(hash): Fingerprint) -> &mut Self {
        self.scalar("fingerprint", format_args!("{hash:016x}"))
    }

    /// SQL, with its literals and comments masked.
    pub(super) fn query_text(&mut self, text: &[u8]) -> &mut Self {
        let shown = text.get(..LONGEST_QUERY).unwrap_or(text);
        let is_truncated = shown.len() < text.len();
        if is_truncated {
            self.flag("truncated", true);
        }
        self.string("query", mask::masked(shown, is_truncated), LONGEST_TEXT)
    }

    pub(super) fn note_dropped(&mut self, count: u64) {
        if !self.0.is_empty() {
            self.append("dropped", count);
        }
    }

    /// `None` if there was no memory for the line.
    pub(super) fn finish(mut self, starts_with_newline: bool) -> Option<Vec<u8>> {
        *self.0.first_mut()? = b'{';
        self.0.extend_from_slice(b"}\n");
        if starts_with_newline {
            self.0.insert(0, b'\n');
        }
        Some(self.0)
    }

    /// How many bytes are left for the value of a field with this name.
    fn room(&self, name: &str) -> usize {
        let used = self.0.len() + name.len() + r#","":"#.len() + RESERVED;
        self.0.capacity().saturating_sub(used)
    }

    fn scalar(&mut self, name: &str, value: impl Serialize) -> &mut Self {
        if self.room(name) >= LONGEST_NUMBER {
            self.append(name, value);
        }
        self
    }

    fn string<'a, P>(&mut self, name: &str, pieces: P, longest: usize) -> &mut Self
    where
        P: IntoIterator<Item = &'a [u8]> + Clone,
    {
        if let Some(room) = self.room(name).checked_sub(ELLIPSIS.len() + 2) {
            let text = Shortened(pieces, room.min(longest));
            self.append(name, format_args!("{text}"));
        }
        self
    }

    fn append(&mut self, name: &str, value: impl Serialize) {
        // Writing to a vector cannot fail.
        self.0.push(b',');
        _ = serde_json::to_writer(&mut self.0, name);
        self.0.push(b':');
        _ = serde_json::to_writer(&mut self.0, &value);
    }
}

/// Pieces of text, and the most bytes that they may take as JSON, not counting an ellipsis.
struct Shortened<P>(P, usize);

impl<'a, P: IntoIterator<Item = &'a [u8]> + Clone> Display for Shortened<P> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chunks = self.0.clone().into_iter().flat_map(<[u8]>::utf8_chunks);
        let mut room = self.1;
        for chunk in chunks {
            let invalid = (!chunk.invalid().is_empty()).then_some(char::REPLACEMENT_CHARACTER);
            for character in chunk.valid().chars().chain(invalid) {
                let escaped_len = match character {
                    '"' | '\\' => 2,
                    ..' ' => r"\u0000".len(),
                    _ => character.len_utf8(),
                };
                let Some(left) = room.checked_sub(escaped_len) else {
                    return out.write_str(ELLIPSIS);
                };
                room = left;
                out.write_char(character)?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;

    fn parse(line: Line) -> Value {
        let bytes = line.finish(true).unwrap();
        assert!(bytes.len() <= LONGEST_LINE);
        assert!(!bytes[1..bytes.len() - 1].iter().any(|&byte| byte < b' '));
        serde_json::from_slice(&bytes).unwrap()
    }

    #[test]
    fn each_type_has_its_form() {
        let mut line = Line::new();
        line.time("t", SystemTime::UNIX_EPOCH + Duration::from_secs(86_400))
            .number("n", -1)
            .duration("d", Duration::from_nanos(1_234_567))
            .flag("f", true)
            .null("z")
            .text("long", &[b'a'; LONGEST_NAME + 1])
            .message("m", "one\ntwo\n");
        let long = "a".repeat(LONGEST_NAME) + "...";
        let expected = json!({
            "t": "1970-01-02T00:00:00.000000Z",
            "n": -1, "d": 1.234, "f": true, "z": null, "long": long, "m": "one\ntwo",
        });
        assert_eq!(parse(line), expected);
    }

    proptest! {
        #[test]
        fn any_bytes_stay_one_string(name in vec(any::<u8>(), 0..50)) {
            let mut line = Line::new();
            line.text("name", &name);
            prop_assert_eq!(parse(line), json!({"name": String::from_utf8_lossy(&name)}));
        }

        #[test]
        fn a_line_always_fits_a_pipe(fields in vec((any::<u8>(), 0..400usize), 1..40)) {
            let mut line = Line::new();
            for (byte, count) in fields {
                line.text("name", &vec![byte; count]).number("n", i128::MIN);
            }
            line.note_dropped(u64::MAX);
            prop_assert_eq!(&parse(line)["dropped"], u64::MAX);
        }
    }
}
