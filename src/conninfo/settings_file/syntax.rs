//! The settings file's lines: `name = value`, headings and comments.

use std::ffi::CString;
use std::fmt::{self, Display};

use super::{Entry, Section, SettingsFile};
use crate::conninfo::settings::{Setting, Settings};
use crate::conninfo::suggestion::setting_meant_by;
use crate::conninfo::syntax::{self, is_blank, split_once, take_until};
use crate::conninfo::text_file::Lines;
use crate::conninfo::{Error, Value};
use crate::sys::memory::{OutOfMemory, TryGrow, try_box, try_share};
use crate::text::message::Text;

/// None of these quotes a whole line, which may be a password that was pasted in.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Mistake {
    #[error("syntax error (use \"name = value\", a heading in brackets, or # for a comment)")]
    Syntax,
    #[error("missing \"=\" after \"{0}\"")]
    NoEqualsSign(Setting),
    #[error("zero byte (save the file as UTF-8)")]
    Nul,
    #[error(
        "invalid heading (use one condition, as in [host=*.example], on program, \
         application_name, host, user or dbname)"
    )]
    Heading,
    #[error("invalid heading (use the program's name without its directory)")]
    ProgramPath,
    #[error("invalid heading (separate the patterns with commas)")]
    Separator,
    #[error("invalid heading (use the host's name or address alone, with * for any text)")]
    HostPattern,
    #[error("unknown setting \"{0}\" (use one of {AllNames})")]
    Unknown(Text),
    #[error("unknown setting \"{0}\" (did you mean \"{1}\"?)")]
    Misspelt(Text, Setting),
    #[error("invalid {0} value: \"{1}\" (use {advice})", advice = .0.advice())]
    Invalid(Setting, Text),
    #[error("invalid {0} value: \"{1}\" (use a path that begins with \"/\")")]
    RelativePath(Setting, Text),
    #[error("disable cannot depend on a connection (put it at the top, or under [program=...])")]
    LateDisable,
}

impl Mistake {
    pub(in super::super) fn setting(&self) -> Option<Setting> {
        match *self {
            Self::NoEqualsSign(setting)
            | Self::Misspelt(_, setting)
            | Self::Invalid(setting, _)
            | Self::RelativePath(setting, _) => Some(setting),
            _ => None,
        }
    }
}

struct AllNames;

impl Display for AllNames {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, setting) in Setting::ALL.iter().enumerate() {
            write!(out, "{}{setting}", if index == 0 { "" } else { ", " })?;
        }
        Ok(())
    }
}

impl SettingsFile {
    /// Goes on past a mistake, so that all can be listed, and so that `disable` still works.
    pub(super) fn parse(&mut self, mut lines: Lines<'_>) -> Result<(), OutOfMemory> {
        let (mut section, mut is_section_valid) = (None, true);
        while let Some((text, line)) = lines.next_line()? {
            let mistake = match trim(text) {
                text if text.contains(&0) => Mistake::Nul,
                [] | [b'#' | b';', ..] => continue,
                [b'[', text @ ..] => match heading(text)? {
                    Ok(valid) => {
                        (section, is_section_valid) = (Some(try_share(valid)?), true);
                        continue;
                    }
                    Err(mistake) => {
                        (section, is_section_valid) = (None, false);
                        mistake
                    }
                },
                text => match assignment(text, section.as_deref())? {
                    Ok(_) if !is_section_valid => continue,
                    Ok((setting, value)) => {
                        self.entries.try_push(Entry {
                            setting,
                            value: Value::new(value)?,
                            line,
                            section: section.clone(),
                        })?;
                        continue;
                    }
                    Err(mistake) => mistake,
                },
            };
            let error = Error::SettingsLine((&self.path).into(), line, try_box(mistake)?);
            self.errors.try_push(error)?;
        }
        Ok(())
    }
}

type Parsed<T> = Result<Result<T, Mistake>, OutOfMemory>;

/// Reads on from the opening bracket.
fn heading(text: &[u8]) -> Parsed<Section> {
    let condition = before_comment(text, b"#;").strip_suffix(b"]");
    Ok(match condition.and_then(|text| split_once(text, b'=')) {
        Some((name, patterns)) => Section::new(trim(name), Value::new(unquote(trim(patterns)))?),
        None => Err(Mistake::Heading),
    })
}

fn assignment<'a>(text: &'a [u8], section: Option<&Section>) -> Parsed<(Setting, &'a [u8])> {
    let (word, _) = take_until(text, |byte| is_blank(byte) || b":=".contains(&byte));
    let is_name = |name: &[u8]| {
        name.iter()
            .all(|c| c.is_ascii_alphabetic() || b"_-. ".contains(c))
    };
    let pair = split_once(text, b'=').map(|(name, value)| (trim(name), value));
    let Some((name, value)) = pair.filter(|(name, _)| is_name(name)) else {
        return Ok(Err(
            Setting::named(word).map_or(Mistake::Syntax, Mistake::NoEqualsSign)
        ));
    };
    let Some(setting) = Setting::named(name) else {
        // Guesses such as `log_file` are mistakes about the log, which fail no connect.
        let mut parts = name.split(|byte| !byte.is_ascii_alphabetic()).take(2);
        let log = parts.any(|part| part.get(..3).and_then(Setting::named) == Some(Setting::log));
        return Ok(Err(
            match setting_meant_by(name).or(log.then_some(Setting::log)) {
                Some(meant) => Mistake::Misspelt(name.into(), meant),
                None => Mistake::Unknown(name.into()),
            },
        ));
    };
    let value = unquote(match setting {
        Setting::password_command => before_comment(value, b"#"),
        _ => before_comment(value, b"#;"),
    });
    let mut parsed = Settings::default();
    if !parsed.set(setting, value)? {
        return Ok(Err(Mistake::Invalid(setting, value.into())));
    }
    // The file serves programs in every directory.
    let is_relative = |path: &CString| !path.as_bytes().starts_with(b"/");
    let log = parsed.log.filter(|log| log.as_bytes() != b"stderr");
    if log.iter().chain(&parsed.password_file).any(is_relative) {
        return Ok(Err(Mistake::RelativePath(setting, value.into())));
    }
    if setting == Setting::disable && section.is_some_and(Section::is_about_connections) {
        return Ok(Err(Mistake::LateDisable));
    }
    Ok(Ok((setting, value)))
}

/// A comment begins with one of `marks`, after a blank and outside quotes.
fn before_comment<'a>(text: &'a [u8], marks: &[u8]) -> &'a [u8] {
    let (mut open_quote, mut is_after_blank) = (None, false);
    let (before, _) = take_until(text, |byte| {
        let is_comment = open_quote.is_none() && is_after_blank && marks.contains(&byte);
        open_quote = match open_quote {
            None => Some(byte).filter(|byte| b"'\"".contains(byte)),
            Some(quote) => Some(quote).filter(|&quote| quote != byte),
        };
        is_after_blank = is_blank(byte);
        is_comment
    });
    trim(before)
}

/// Drops a pair of quotes around the whole of `text`.
pub(super) fn unquote(text: &[u8]) -> &[u8] {
    match text {
        [open @ (b'\'' | b'"'), inner @ .., close] if open == close && !inner.contains(open) => {
            inner
        }
        _ => text,
    }
}

/// Text that is pasted from a web page has no-break spaces.
pub(super) fn trim(text: &[u8]) -> &[u8] {
    str::from_utf8(text).map_or(syntax::trim(text), |text| text.trim().as_bytes())
}
