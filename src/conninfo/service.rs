//! Service files: `[name]` sections of `keyword=value` lines, in the user's file and the system's.

use std::ffi::{CStr, CString};
use std::fmt::Display;
use std::mem;

use super::error::Suggestion;
use super::hints::Slip;
use super::options::allowed;
use super::suggestion::meant_by;
use super::syntax::{split_once, trim};
use super::text_file::{Lines, Strictness, TextFile};
use super::{Error, Key, Options, directories, ldap};
use crate::sys::memory::{OutOfMemory, try_path};
use crate::sys::search::before_nul;
use crate::sys::{environment, path, user};
use crate::text::message::{Text, try_format};

/// libpq refuses a line of this many bytes, counting its end.
const LINE_LIMIT: usize = 1023;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Problem {
    #[error("service file \"{0}\" not found")]
    NoFile(Text),
    #[error("definition of service \"{0}\" not found")]
    Undefined(Text),
    #[error("line {1} too long in service file \"{0}\"")]
    LongLine(Text, usize),
    #[error("syntax error in service file \"{0}\", line {1}")]
    Syntax(Text, usize),
    #[error("nested service specifications not supported in service file \"{0}\", line {1}")]
    Nested(Text, usize),
}

#[derive(Debug, thiserror::Error)]
enum Hint {
    #[error("Did you mean \"{name}\", in service file \"{file}\"?")]
    NearMatch { name: Text, file: Text },
    #[error("Service file \"{0}\" was searched.")]
    Searched(Text),
    #[error("Service file \"{0}\" was looked for, and is not there.")]
    Absent(Text),
    #[error("That line runs on past a CR. End all lines alike.")]
    MixedLineEnds,
    /// The strict reading stopped at something harmless, and the lenient one at a real fault.
    #[error("Reading past that: {0}")]
    Further(Text),
}

/// Fills unset options from the service that they or the environment name. After an error,
/// `options` has the lines before it, which `PQconndefaults` shows.
pub(crate) fn apply(options: &mut Options) -> Result<(), Error> {
    environment::read(c"PGSERVICE", |name| options.fill(Key::Service, name)).transpose()?;
    let Some(name) = options.get(Key::Service) else {
        return Ok(());
    };
    let mut defined = Options::default();
    let outcome = Lookup::new(name.to_bytes())?.run(&mut defined);
    defined.override_with(mem::take(options));
    *options = defined;
    outcome
}

/// Looks a service up in a personal and a system file that have these contents.
#[cfg(any(test, fuzzing))]
pub(crate) fn read_service(name: &[u8], files: [&[u8]; 2]) -> Result<Options, Error> {
    let files = files.map(|contents| {
        Some(ServiceFile {
            path: CString::default(),
            is_absent: false,
            text: Some(TextFile::with_contents(contents)),
        })
    });
    let mut defined = Options::default();
    Lookup { name, files }.run(&mut defined).map(|()| defined)
}

struct Lookup<'a> {
    name: &'a [u8],
    files: [Option<ServiceFile>; 2],
}

impl<'a> Lookup<'a> {
    fn new(name: &'a [u8]) -> Result<Self, OutOfMemory> {
        let unread = |path, is_absent| ServiceFile {
            path,
            is_absent,
            text: None,
        };
        let optional = |path: CString| {
            let is_absent = !path::exists(&path);
            unread(path, is_absent)
        };
        let personal = match environment::read(c"PGSERVICEFILE", |path| try_path(&[path])) {
            Some(path) => Some(unread(path?, false)),
            None => user::in_home(".pg_service.conf")?.map(optional),
        };
        let under = |directory: &[u8]| try_path(&[directory, b"/pg_service.conf"]);
        let system = environment::read(c"PGSYSCONFDIR", under)
            .unwrap_or_else(|| under(directories::configuration()))?;
        Ok(Self {
            name,
            files: [personal, Some(optional(system))],
        })
    }

    fn existing_files(&mut self) -> impl Iterator<Item = &mut ServiceFile> {
        let files = self.files.iter_mut().flatten();
        files.filter(|file| !file.is_absent)
    }

    fn run(mut self, defined: &mut Options) -> Result<(), Error> {
        let strict = match self.search(Strictness::Strict, defined) {
            Err(Error::Service(
                problem @ (Problem::Undefined(_) | Problem::LongLine(..) | Problem::Syntax(..)),
            )) => problem,
            Err(Error::Service(Problem::NoFile(path))) if path.as_bytes().starts_with(b"~/") => {
                let error = Error::from(Problem::NoFile(path));
                return Err(error.with_hint(Slip::Tilde("PGSERVICEFILE".into())));
            }
            outcome => return outcome,
        };
        let mut lenient_options = Options::default();
        match self.search(Strictness::Lenient, &mut lenient_options) {
            Ok(()) => {
                *defined = lenient_options;
                Ok(())
            }
            Err(lenient) => Err(self.explain(strict.into(), lenient)?),
        }
    }

    fn search(&mut self, strictness: Strictness, defined: &mut Options) -> Result<(), Error> {
        let name = self.name;
        for file in self.existing_files() {
            let (path, lines) = file.read(strictness)?;
            let section = Section {
                name,
                path,
                strictness,
            };
            if section.read(lines, defined)? {
                return Ok(());
            }
        }
        Err(Problem::Undefined(self.name.into()).into())
    }

    /// libpq's own error, followed by any hint that the lenient reading gives.
    fn explain(mut self, strict: Error, lenient: Error) -> Result<Error, Error> {
        let is_undefined = matches!(lenient, Error::Service(Problem::Undefined(_)));
        let wanted = self.name;
        for file in self.existing_files().filter(|_| is_undefined) {
            let (path, lines) = file.read(Strictness::Lenient)?;
            if let Some(name) = near_match(lines, wanted)? {
                let file = path.into();
                return Ok(strict.with_hint(Hint::NearMatch { name, file }));
            }
        }
        let (lenient, hint) = match lenient {
            Error::Hinted(error, hint) => (*error, Some(hint)),
            error => (error, None),
        };
        let mut error = match try_format(&lenient)? {
            text if text == try_format(&strict)? => strict,
            text => strict.with_hint(Hint::Further(text.into())),
        };
        for file in self.files.iter().flatten().filter(|_| is_undefined) {
            error = error.with_hint(match file.is_absent {
                true => Hint::Absent((&file.path).into()),
                false => Hint::Searched((&file.path).into()),
            });
        }
        Ok(hint.into_iter().fold(error, Error::with_hint))
    }
}

struct ServiceFile {
    path: CString,
    /// A default file need not exist.
    is_absent: bool,
    /// Opened on first use and only once, since the file may be a pipe.
    text: Option<TextFile>,
}

impl ServiceFile {
    /// The file's path, and its lines from the start.
    fn read(&mut self, strictness: Strictness) -> Result<(&CStr, Lines<'_>), Error> {
        let path = self.path.as_c_str();
        let text = match &mut self.text {
            Some(text) => text,
            unopened => {
                unopened.insert(TextFile::open(path).map_err(|_| Problem::NoFile(path.into()))?)
            }
        };
        Ok((path, text.lines(strictness)?))
    }
}

/// The section to look for in one file.
struct Section<'a> {
    name: &'a [u8],
    path: &'a CStr,
    strictness: Strictness,
}

impl Section<'_> {
    /// Returns whether the file has the section. Other sections are not checked for errors.
    fn read(&self, mut lines: Lines<'_>, defined: &mut Options) -> Result<bool, Error> {
        let lenient = self.strictness == Strictness::Lenient;
        let mut inside = false;
        while let Some((line, number)) = lines.next_line()? {
            let line = before_nul(line);
            if !lenient && line.len() >= LINE_LIMIT {
                return Err(Problem::LongLine(self.path.into(), number).into());
            }
            match trim(line) {
                [] | [b'#', ..] => {}
                [b';', ..] if lenient => {}
                [b'[', ..] if inside => break,
                [b'[', heading @ ..] => {
                    inside = self.has_heading(heading);
                    // libpq would take the section to be empty, and connect to the default host.
                    if inside
                        && split_once(heading, b'\r').is_some_and(|(_, rest)| rest.contains(&b'='))
                    {
                        return Err(self.syntax_error(number, Some(Hint::MixedLineEnds)));
                    }
                }
                _ if !inside => {}
                url @ [b'l', b'd', b'a', b'p', ..] => match ldap::look_up(url, defined)? {
                    ldap::Outcome::Answered => break,
                    ldap::Outcome::Unreachable => {}
                },
                setting => self.set(setting, number, defined)?,
            }
        }
        Ok(inside)
    }

    /// The strict reading's error gets its hints from the lenient one's.
    fn syntax_error(&self, number: usize, hint: Option<impl Display>) -> Error {
        let error = Problem::Syntax(self.path.into(), number).into();
        let hint = hint.filter(|_| self.strictness == Strictness::Lenient);
        hint.into_iter().fold(error, Error::with_hint)
    }

    fn has_heading(&self, heading: &[u8]) -> bool {
        let rest = heading.strip_prefix(self.name);
        rest.is_some_and(|rest| rest.starts_with(b"]"))
    }

    /// The first value for a keyword wins. Quotes and `#` in it are ordinary characters.
    fn set(&self, line: &[u8], number: usize, defined: &mut Options) -> Result<(), Error> {
        let setting = split_once(line, b'=').and_then(|(keyword, value)| match self.strictness {
            Strictness::Strict => Some((Key::named(keyword)?, value)),
            Strictness::Lenient => Some((Key::named_in_any_case(trim(keyword))?, trim(value))),
        });
        match setting {
            None => {
                // Django's `NAME` is no general synonym, since those also end a masked password.
                let meant = split_once(line, b'=').and_then(|(keyword, _)| match trim(keyword) {
                    word if word.eq_ignore_ascii_case(b"name") => Some(Key::DbName),
                    word => meant_by(word),
                });
                Err(self.syntax_error(number, meant.map(Suggestion)))
            }
            Some((Key::Service, _)) => Err(Problem::Nested(self.path.into(), number).into()),
            Some((key, value)) => Ok(defined.fill(allowed(key)?, value)?),
        }
    }
}

/// A section's name that differs from `name` only in case or in blanks around it.
fn near_match(mut lines: Lines<'_>, name: &[u8]) -> Result<Option<Text>, OutOfMemory> {
    while let Some((line, _)) = lines.next_line()? {
        if let [b'[', rest @ ..] = trim(before_nul(line))
            && let Some((heading, _)) = split_once(rest, b']')
            && trim(heading).eq_ignore_ascii_case(trim(name))
        {
            return Ok(Some(heading.into()));
        }
    }
    Ok(None)
}
