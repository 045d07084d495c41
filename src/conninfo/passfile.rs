//! The password file: lines of `host:port:database:user:password`, of which the first match wins.

use std::ffi::CStr;
use std::fmt::Display;

use super::hosts::is_socket_path;
use super::syntax::{is_blank, split_once, take_escaped, trim_end, trim_start, unescape};
use super::text_file::{Strictness, TextFile};
use super::{Config, Host, Key, Options, Value, directories};
use crate::sys::errno::Errno;
use crate::sys::file::{Metadata, is_exposed};
use crate::sys::memory::{OutOfMemory, TryGrow};
use crate::sys::search::before_nul;
use crate::sys::{path, stdio, user};
use crate::text::message::{Text, try_format};

/// A password from the file.
#[derive(Debug)]
pub(crate) struct FilePassword {
    pub(crate) value: Value,
    line: usize,
    strictness: Strictness,
    mistake: Option<LikelyMistake>,
}

/// Why a password may not be the one that the file's author meant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
enum LikelyMistake {
    #[error("runs on past a CR. End lines with LF or CRLF.")]
    CarriageReturn,
    #[error("stops at a \":\". Write \"\\:\" to include one.")]
    CutAtColon,
    #[error("ends in a blank, which counts as part of it.")]
    TrailingBlank,
    #[error(
        "was used. Line {0} was passed over for a byte-order mark, a leading blank or the case of \
         its host name."
    )]
    SkippedLine(usize),
}

#[derive(Debug, thiserror::Error)]
#[error("The password on line {0} {1}")]
struct Hint(usize, LikelyMistake);

impl FilePassword {
    /// Looks a password up in a file that has these contents.
    #[cfg(any(test, fuzzing))]
    pub(crate) fn find_in(
        contents: &[u8],
        [host, port, dbname, user]: [&[u8]; 4],
    ) -> Result<Option<Self>, OutOfMemory> {
        LookupKey {
            host,
            port,
            dbname,
            user,
        }
        .find(&mut TextFile::with_contents(contents))
    }

    fn is_same_as(&self, other: &Self) -> bool {
        *self.value == *other.value
            && (self.line, self.strictness, self.mistake)
                == (other.line, other.strictness, other.mistake)
    }

    /// Whether only the lenient reading found it. With stock, the program would have prompted.
    pub(crate) fn is_guess(&self) -> bool {
        self.strictness == Strictness::Lenient
    }

    /// A line to add once the server has refused this password, if there is a likely cause.
    pub(crate) fn hint(&self) -> Option<impl Display + use<>> {
        self.mistake.map(|mistake| Hint(self.line, mistake))
    }
}

/// Unless a password was given, looks one up for each host.
pub(super) fn find_passwords(options: &mut Options, hosts: &mut [Host]) -> Result<(), OutOfMemory> {
    if options.non_empty(Key::Password).is_some() {
        return Ok(());
    }
    if options.non_empty(Key::PassFile).is_none()
        && let Some(path) = user::in_home(".pgpass")?
    {
        options.set(Key::PassFile, path.to_bytes())?;
    }
    let Some(path) = options.non_empty(Key::PassFile) else {
        return Ok(());
    };
    for host in hosts {
        if let Some(mut file) = open_private(path)? {
            host.password = LookupKey::new(options, host).find(&mut file)?;
        }
    }
    Ok(())
}

/// Why the file has given no password.
#[derive(Debug, thiserror::Error)]
enum Lack {
    #[error("does not exist.")]
    Missing,
    #[error("cannot be read: {0}.")]
    Unreadable(Errno),
    #[error("is ignored, since it is not a plain file.")]
    NotPlain,
    #[error("is ignored, since others have access to it. Set its mode to 0600.")]
    Exposed,
    #[error("has an empty password on line {0}.")]
    Empty(usize),
    #[error("has \"{1}\" on line {0}, which does not match the host \"{2}\".")]
    OtherName(usize, &'static str, Text),
    #[error("has no line for this host, port, database and user.")]
    NoLine,
}

#[derive(Debug, thiserror::Error)]
#[error("Password file \"{0}\" {1}")]
struct LackIn(Text, Lack);

impl Config {
    /// A hint for a server that wants a password, when there is none for this host.
    pub(crate) fn why_no_password(&self, host: &Host) -> Option<impl Display + use<>> {
        let path = self.options.non_empty(Key::PassFile)?;
        // Opening a pipe could block.
        let lack = match path::status(path) {
            Err(Errno(libc::ENOENT)) => Lack::Missing,
            Err(errno) => Lack::Unreadable(errno),
            Ok(file) if !file.is_regular => Lack::NotPlain,
            Ok(file) if is_exposed(file.owner, file.mode) => Lack::Exposed,
            Ok(_) => match TextFile::open(path) {
                Ok(mut file) => LookupKey::new(&self.options, host)
                    .lack_in(&mut file)
                    .ok()??,
                Err(errno) => Lack::Unreadable(errno),
            },
        };
        Some(LackIn(path.into(), lack))
    }
}

/// The new passwords that resets have found in the file, each with its host's index. They live as
/// long as the connection, because programs keep the pointer from `PQpass`.
#[derive(Default)]
pub(crate) struct ChangedPasswords(Vec<(usize, FilePassword)>);

impl ChangedPasswords {
    /// The host's latest password from the file, unless it has a source that wins.
    pub(crate) fn latest<'a>(&'a self, host: &'a Host) -> Option<&'a FilePassword> {
        let changed = self.0.iter().rfind(|(index, _)| Some(*index) == host.index);
        changed
            .map(|(_, password)| password)
            .or(host.password.as_ref())
            .filter(|_| host.password_source.is_none())
    }

    /// A host keeps its password if the file no longer gives one, because programs delete the file
    /// or drop their privileges once they have connected.
    // Not inlined, so that the rest of a reset does not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(crate) fn read_again(&mut self, config: &Config) -> Result<(), OutOfMemory> {
        let options = &config.options;
        let Some(path) = options.non_empty(Key::PassFile) else {
            return Ok(());
        };
        // Opening a pipe could block, and the first reading has given any warning.
        let is_usable = |file: Metadata| file.is_regular && !is_exposed(file.owner, file.mode);
        if options.non_empty(Key::Password).is_some() || !path::status(path).is_ok_and(is_usable) {
            return Ok(());
        }
        let Some(mut file) = open_private(path)? else {
            return Ok(());
        };
        for (index, host) in config.hosts.iter().enumerate() {
            if let Some(found) = LookupKey::new(options, host).find(&mut file)?
                && self
                    .latest(host)
                    .is_none_or(|known| !known.is_same_as(&found))
            {
                self.0.try_push((index, found))?;
            }
        }
        Ok(())
    }
}

/// Opens the file if it is a regular one that is private enough.
fn open_private(path: &CStr) -> Result<Option<TextFile>, OutOfMemory> {
    let Ok(file) = TextFile::open(path) else {
        return Ok(None);
    };
    let fault = if !file.metadata.is_regular {
        "is not a plain file"
    } else if is_exposed(file.metadata.owner, file.metadata.mode) {
        "has group or world access; permissions should be u=rw (0600) or less"
    } else {
        return Ok(Some(file));
    };
    let path = Text::from(path);
    let line = format_args!("WARNING: password file \"{path}\" {fault}\n");
    stdio::warn(&try_format(line)?);
    Ok(None)
}

/// The four fields that a line has to match.
struct LookupKey<'a> {
    host: &'a [u8],
    port: &'a [u8],
    dbname: &'a [u8],
    user: &'a [u8],
}

impl<'a> LookupKey<'a> {
    fn new(options: &'a Options, host: &'a Host) -> Self {
        Self {
            host: match host.name().to_bytes() {
                name if name == directories::sockets() => b"localhost",
                name => name,
            },
            port: host.port_text().to_bytes(),
            dbname: options.bytes(Key::DbName),
            user: options.bytes(Key::User),
        }
    }

    fn find(&self, file: &mut TextFile) -> Result<Option<FilePassword>, OutOfMemory> {
        let strict = self.first_match(file, Strictness::Strict, usize::MAX)?;
        let before_line = strict.as_ref().map_or(usize::MAX, |used| used.line);
        let lenient = self.first_match(file, Strictness::Lenient, before_line)?;
        Ok(match (strict, lenient) {
            (Some(mut used), Some(meant)) => {
                used.mistake = Some(LikelyMistake::SkippedLine(meant.line));
                Some(used)
            }
            (strict, lenient) => strict.or(lenient),
        })
    }

    /// `None` if the file has gained a password since it was read.
    fn lack_in(&self, file: &mut TextFile) -> Result<Option<Lack>, OutOfMemory> {
        if let Some(found) = self.find(file)? {
            return Ok(found.value.is_empty().then_some(Lack::Empty(found.line)));
        }
        let names = ["localhost", "127.0.0.1", "::1"];
        let is_local =
            is_socket_path(self.host) || names.iter().any(|name| name.as_bytes() == self.host);
        for name in names.into_iter().filter(|_| is_local) {
            let host = name.as_bytes();
            if let Some(found) = (LookupKey { host, ..*self }).find(file)? {
                return Ok(Some(Lack::OtherName(found.line, name, self.host.into())));
            }
        }
        Ok(Some(Lack::NoLine))
    }

    fn first_match(
        &self,
        file: &mut TextFile,
        strictness: Strictness,
        before_line: usize,
    ) -> Result<Option<FilePassword>, OutOfMemory> {
        let mut lines = file.lines(strictness)?;
        while let Some((text, line)) = lines.next_line()?
            && line < before_line
        {
            if let Some(field) = self.after_key(text, strictness) {
                let (password, mistake) = split_password(match text {
                    [.., b'\n'] => field,
                    _ => before_next_entry(field),
                });
                return Ok(Some(FilePassword {
                    value: unescape(password, Some(b'\\'))?,
                    line,
                    strictness,
                    mistake,
                }));
            }
        }
        Ok(None)
    }

    /// What follows the four fields, if they match.
    fn after_key<'l>(&self, line: &'l [u8], strictness: Strictness) -> Option<&'l [u8]> {
        let lenient = strictness == Strictness::Lenient;
        let line = trim_end(before_nul(line), |byte| matches!(byte, b'\r' | b'\n'));
        let line = trim_start(line, |byte| lenient && is_blank(byte));
        if line.starts_with(b"#") {
            return None;
        }
        let rest = if lenient && !is_socket_path(self.host) {
            after_field(line, self.host, u8::eq_ignore_ascii_case)?
        } else {
            after_field(line, self.host, u8::eq)?
        };
        [self.port, self.dbname, self.user]
            .into_iter()
            .try_fold(rest, |rest, wanted| after_field(rest, wanted, u8::eq))
    }
}

/// The password in a line's last field, still escaped.
fn split_password(field: &[u8]) -> (&[u8], Option<LikelyMistake>) {
    match take_escaped(field, |byte| byte == b':') {
        (password, _) if password.contains(&b'\r') => {
            (password, Some(LikelyMistake::CarriageReturn))
        }
        (password, [_, ..]) => (password, Some(LikelyMistake::CutAtColon)),
        ([.., last], []) if is_blank(*last) => (field, Some(LikelyMistake::TrailingBlank)),
        _ => (field, None),
    }
}

/// Where lines end in CR alone, libpq takes the rest of the file for the first password.
fn before_next_entry(field: &[u8]) -> &[u8] {
    let is_entry = |line: &[u8]| {
        line.trim_ascii_start().starts_with(b"#") || memchr::memchr_iter(b':', line).count() >= 4
    };
    match split_once(field, b'\r') {
        Some((first, rest)) if rest.split(|&byte| byte == b'\r').any(is_entry) => first,
        _ => field,
    }
}

/// What follows the first field of `line`, if that field matches `wanted`. The line is not split at
/// colons first, so an IPv6 address needs no escapes.
fn after_field<'l>(line: &'l [u8], wanted: &[u8], same: fn(&u8, &u8) -> bool) -> Option<&'l [u8]> {
    if let Some(rest) = line.strip_prefix(b"*:") {
        return Some(rest);
    }
    let rest = wanted.iter().try_fold(line, |line, wanted| match line {
        [b'\\', byte, rest @ ..] | [byte, rest @ ..] => same(byte, wanted).then_some(rest),
        [] => None,
    });
    rest?.strip_prefix(b":")
}
