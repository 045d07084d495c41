//! The fields of an error or notice, and their wording at each verbosity.

use std::ffi::{CStr, c_int};
use std::fmt::Display;

use smallvec::SmallVec;

use crate::protocol::backend::{Message, tag};
use crate::protocol::reader::{BodyError, Malformed, Reader};
use crate::sys::memory::{OutOfMemory, TryGrow, try_to_vec};
use crate::sys::search::until_nul;
use crate::text::caret::point_at;
use crate::text::encoding::Encoding;
use crate::text::message::render;
use crate::text::number::leading_int;

const SEVERITY: u8 = b'S';
const UNTRANSLATED_SEVERITY: u8 = b'V';
const SQLSTATE: u8 = b'C';
const MESSAGE: u8 = b'M';
const HINT: u8 = b'H';
const POSITION: u8 = b'P';
const INTERNAL_POSITION: u8 = b'p';
const INTERNAL_QUERY: u8 = b'q';
const CONTEXT: u8 = b'W';
const SOURCE_FILE: u8 = b'F';
const SOURCE_LINE: u8 = b'L';
const SOURCE_FUNCTION: u8 = b'R';

/// What the wording usually adds to the fields: their labels, and the line that shows a position.
const ROOM_FOR_LABELS: usize = 256;

const EXPLANATIONS: [(u8, &str); 3] = [(b'D', "DETAIL"), (HINT, "HINT"), (INTERNAL_QUERY, "QUERY")];
const OBJECT_NAMES: [(u8, &str); 5] = [
    (b's', "SCHEMA NAME"),
    (b't', "TABLE NAME"),
    (b'c', "COLUMN NAME"),
    (b'd', "DATATYPE NAME"),
    (b'n', "CONSTRAINT NAME"),
];

/// `PGVerbosity`. An unknown number is kept, and reads as the default.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Verbosity(pub c_int);

impl Verbosity {
    const TERSE: Self = Self(0);
    const DEFAULT: Self = Self(1);
    const VERBOSE: Self = Self(2);
    const SQLSTATE: Self = Self(3);
}

/// `PGContextVisibility`. An unknown number is kept, and reads as never.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ContextVisibility(pub c_int);

impl ContextVisibility {
    const ERRORS: Self = Self(1);
    const ALWAYS: Self = Self(2);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub(crate) verbosity: Verbosity,
    pub(crate) context: ContextVisibility,
}

impl Default for Style {
    fn default() -> Self {
        Self {
            verbosity: Verbosity::DEFAULT,
            context: ContextVisibility::ERRORS,
        }
    }
}

#[derive(Debug, Default)]
pub(crate) struct Report {
    /// As on the wire: a code and a C string each.
    fields: Vec<u8>,
    /// Each field's code, and where its value starts. The NULs cannot show that, because programs
    /// cut values short in place.
    starts: SmallVec<[(u8, u32); 12]>,
    /// A [bit](code_bit) for each code in `starts`. Drivers ask for every field, and most are absent.
    code_bits: u64,
    /// The statement that the position field points into.
    query: Option<Vec<u8>>,
}

impl Report {
    /// Reads an ErrorResponse or a NoticeResponse.
    pub(crate) fn parse(message: &mut Reader<'_>) -> Result<Self, BodyError> {
        let (body, mut report) = (message.remaining(), Self::default());
        while let code @ 1.. = message.u8()? {
            report.add_start(code, body.len() - message.remaining().len())?;
            message.c_str()?;
        }
        report.fields = try_to_vec(body.strip_suffix(message.remaining()).ok_or(Malformed)?)?;
        Ok(report)
    }

    pub(super) fn notice(message: &[u8]) -> Result<Self, OutOfMemory> {
        Self::from_library(b"NOTICE", &[(MESSAGE, message)])
    }

    pub(crate) fn error(sqlstate: &str, message: &[u8]) -> Result<Self, OutOfMemory> {
        Self::from_library(
            b"ERROR",
            &[(SQLSTATE, sqlstate.as_bytes()), (MESSAGE, message)],
        )
    }

    /// The fields of an error or notice that the library itself raises.
    fn from_library(severity: &[u8], others: &[(u8, &[u8])]) -> Result<Self, OutOfMemory> {
        let mut report = Self::default();
        let severities = [(SEVERITY, severity), (UNTRANSLATED_SEVERITY, severity)];
        for &(code, value) in severities.iter().chain(others) {
            report.add_start(code, report.fields.len() + 1)?;
            append(&mut report.fields, &[&[code], value, b"\0"])?;
        }
        Ok(report)
    }

    fn add_start(&mut self, code: u8, start: usize) -> Result<(), OutOfMemory> {
        self.starts.try_reserve(1).map_err(|_| OutOfMemory)?;
        self.starts.push((code, start as u32));
        self.code_bits |= code_bit(code);
        Ok(())
    }

    /// Takes the place of any hint that the server gave.
    pub(crate) fn add_hint(&mut self, hint: impl Display) -> Result<(), OutOfMemory> {
        let start = self.fields.len() + 1;
        render(
            format_args!("{}{hint}\0", char::from(HINT)),
            &mut self.fields,
        )?;
        self.add_start(HINT, start)
    }

    pub(crate) fn points_into_query(&self) -> bool {
        self.field(POSITION).is_some()
    }

    pub(crate) fn set_query(&mut self, query: Option<Vec<u8>>) {
        self.query = query;
    }

    pub(crate) fn field(&self, code: u8) -> Option<&CStr> {
        until_nul(self.unmeasured_field(code)?)
    }

    /// Bytes that start with the field's C string. Where a code is repeated, the last one counts.
    pub(crate) fn unmeasured_field(&self, code: u8) -> Option<&[u8]> {
        if self.code_bits & code_bit(code) == 0 {
            return None;
        }
        let &(_, start) = self.starts.iter().rfind(|&&(found, _)| found == code)?;
        self.fields.get(start as usize..)
    }

    pub(crate) fn sqlstate(&self) -> Option<&CStr> {
        self.field(SQLSTATE)
    }

    pub(crate) fn message(&self) -> Option<&CStr> {
        self.field(MESSAGE)
    }

    /// A pooler may give only the translated severity.
    pub(crate) fn ends_session(&self) -> bool {
        let severity = self.field(UNTRANSLATED_SEVERITY).or(self.field(SEVERITY));
        severity == Some(c"FATAL") || severity == Some(c"PANIC")
    }

    pub(crate) fn source_function(&self) -> Option<&CStr> {
        self.field(SOURCE_FUNCTION)
    }

    /// Whether `message` is an error after which the server ends the session.
    pub(crate) fn is_fatal(message: Message<'_>) -> bool {
        let report = || Self::parse(&mut Reader::new(message.body));
        message.tag == tag::ERROR_RESPONSE && report().is_ok_and(|report| report.ends_session())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.starts.is_empty()
    }

    pub(super) fn memory_size(&self) -> usize {
        size_of::<Self>() + self.fields.len() + self.query.as_ref().map_or(0, Vec::len)
    }

    fn text(&self, code: u8) -> Option<&[u8]> {
        self.field(code).map(CStr::to_bytes)
    }

    pub(super) fn render(
        &self,
        style: Style,
        is_error: bool,
        encoding: Encoding,
        out: &mut Vec<u8>,
    ) -> Result<(), OutOfMemory> {
        if let Some(severity) = self.text(SEVERITY) {
            append(out, &[severity, b":  "])?;
        }
        match (style.verbosity, self.text(SQLSTATE)) {
            (Verbosity::SQLSTATE, Some(code)) => return append(out, &[code, b"\n"]),
            (Verbosity::VERBOSE, Some(code)) => append(out, &[code, b": "])?,
            _ => {}
        }
        let message = self.text(MESSAGE).unwrap_or_default();
        let is_terse = matches!(style.verbosity, Verbosity::TERSE | Verbosity::SQLSTATE);
        // Growing would double a long text, which leaves holes in the heap between kept errors.
        let shown = if is_terse { message } else { &self.fields };
        out.try_reserve(shown.len() + ROOM_FOR_LABELS)?;
        out.try_extend(message)?;

        match self.place() {
            Some((position, Some(query))) if !is_terse => {
                out.try_push(b'\n')?;
                let position = leading_int(position).map_or(0, |(number, _)| number);
                point_at(out, query, position, encoding)?;
            }
            Some((position, _)) => append(out, &[b" at character ", position, b"\n"])?,
            None => out.try_push(b'\n')?,
        }
        if is_terse {
            return Ok(());
        }

        self.render_labelled(&EXPLANATIONS, out)?;
        if style.context == ContextVisibility::ALWAYS
            || style.context == ContextVisibility::ERRORS && is_error
        {
            self.render_labelled(&[(CONTEXT, "CONTEXT")], out)?;
        }
        if style.verbosity == Verbosity::VERBOSE {
            self.render_labelled(&OBJECT_NAMES, out)?;
            self.render_source(out)?;
        }
        Ok(())
    }

    /// The error's position, and the text of the query that it refers to, if we have that.
    fn place(&self) -> Option<(&[u8], Option<&[u8]>)> {
        match self.text(POSITION) {
            Some(position) => Some((position, self.query.as_deref())),
            None => Some((self.text(INTERNAL_POSITION)?, self.text(INTERNAL_QUERY))),
        }
    }

    fn render_labelled(&self, labels: &[(u8, &str)], out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        labels
            .iter()
            .filter_map(|&(code, label)| Some((label, self.text(code)?)))
            .try_for_each(|(label, value)| append(out, &[label.as_bytes(), b":  ", value, b"\n"]))
    }

    fn render_source(&self, out: &mut Vec<u8>) -> Result<(), OutOfMemory> {
        let source = [SOURCE_FUNCTION, SOURCE_FILE, SOURCE_LINE].map(|code| self.text(code));
        if source == [None; 3] {
            return Ok(());
        }
        out.try_extend(b"LOCATION:  ")?;
        if let [Some(function), ..] = source {
            append(out, &[function, b", "])?;
        }
        if let [_, Some(file), Some(line)] = source {
            append(out, &[file, b":", line])?;
        }
        out.try_push(b'\n')
    }
}

/// No two letters share a bit.
fn code_bit(code: u8) -> u64 {
    1 << (code % 64)
}

fn append(out: &mut Vec<u8>, parts: &[&[u8]]) -> Result<(), OutOfMemory> {
    parts.iter().try_for_each(|part| out.try_extend(part))
}
