//! Finds the settings file, which is read for each connect, and keeps its last good version.

mod section;
mod syntax;

use std::ffi::{CStr, CString};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

pub(super) use section::{Section, Subject};
pub(crate) use syntax::Mistake;

use super::settings::Setting;
use super::syntax::trim;
use super::text_file::{Strictness, TextFile};
use super::{Error, Value};
use crate::sys::errno::Errno;
use crate::sys::file::Metadata;
use crate::sys::inherited::Inherited;
use crate::sys::memory::{Arc, try_c_string, try_share};
use crate::sys::{environment, path, user};

const DEFAULT_PATH: &CStr = c"/etc/oxipq.conf";
const SIZE_LIMIT: usize = 64 * 1024;

static LAST_GOOD: Inherited<SettingsFile> = Inherited::new();
/// Having no file is a good version too, so that a bad first file breaks no running process.
static HAS_GOOD_VERSION: AtomicBool = AtomicBool::new(false);

pub(super) struct SettingsFile {
    pub(super) path: CString,
    /// The lines that are valid, in order.
    pub(super) entries: Vec<Entry>,
    /// One for each of the other lines.
    pub(super) errors: Vec<Error>,
}

pub(super) struct Entry {
    pub(super) setting: Setting,
    pub(super) value: Value,
    pub(super) line: usize,
    pub(super) section: Option<Arc<Section>>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("could not be read: {0}")]
    Unreadable(#[from] Errno),
    #[error("is not a plain file")]
    NotPlain,
    #[error("is larger than {}kB", SIZE_LIMIT / 1024)]
    TooLarge,
    #[error("can be written by its group or by everybody; permissions should be 0644 or less")]
    Writable,
    #[error("belongs to user ID {0}; it should belong to root or to this program's user")]
    Owner(libc::uid_t),
}

/// The file that counts for a connect.
pub(super) struct Version {
    pub(super) file: Option<Arc<SettingsFile>>,
    /// Why this is not the file as it is now.
    pub(super) stale_because: Option<Error>,
    /// The file is bad, but `disable` is on, which must work in an emergency.
    pub(super) is_bad_and_disabled: bool,
}

impl Version {
    pub(super) fn current(
        is_disabled: impl FnOnce(Option<&SettingsFile>) -> bool,
    ) -> Result<Self, Error> {
        let (error, is_bad_and_disabled) = match SettingsFile::read() {
            Ok(None) => return Ok(Self::good(None)),
            Ok(Some(mut file)) => match file.errors.iter().position(|it| !it.is_about_the_log()) {
                None => return Ok(Self::good(Some(try_share(file)?))),
                Some(first) => (file.errors.swap_remove(first), is_disabled(Some(&file))),
            },
            Err(error @ Error::OutOfMemory(_)) => return Err(error),
            Err(error) => (error, is_disabled(None)),
        };
        if !is_bad_and_disabled && !HAS_GOOD_VERSION.load(SeqCst) {
            return Err(error);
        }
        Ok(Self {
            file: LAST_GOOD.get(),
            stale_because: Some(error),
            is_bad_and_disabled,
        })
    }

    fn good(file: Option<Arc<SettingsFile>>) -> Self {
        LAST_GOOD.set(file.clone());
        HAS_GOOD_VERSION.store(true, SeqCst);
        Self {
            file,
            stale_because: None,
            is_bad_and_disabled: false,
        }
    }
}

impl SettingsFile {
    /// Returns `None` if the default file does not exist, or if `OXIPQ_CONFIG` is `off`.
    // Not inlined, so that the rest of a connect does not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(super) fn read() -> Result<Option<Self>, Error> {
        let chosen = environment::read(c"OXIPQ_CONFIG", |path| try_c_string(trim(path)));
        let chosen = chosen.transpose()?;
        match chosen.filter(|path| !path.is_empty() && !environment::is_untrusted()) {
            Some(path) if path.as_bytes().eq_ignore_ascii_case(b"off") => Ok(None),
            Some(path) => Self::read_at(&path).map(Some),
            None if path::exists(DEFAULT_PATH) => Self::read_at(DEFAULT_PATH).map(Some),
            None => Ok(None),
        }
    }

    #[inline(never)]
    fn read_at(path: &CStr) -> Result<Self, Error> {
        let mut text = open(path).map_err(|refusal| Error::SettingsFile(path.into(), refusal))?;
        let mut file = Self {
            path: try_c_string(path.to_bytes())?,
            entries: Vec::new(),
            errors: Vec::new(),
        };
        file.parse(text.lines(Strictness::Lenient)?)?;
        Ok(file)
    }
}

/// The file can name a command to run, so nobody else may be able to change it.
fn open(path: &CStr) -> Result<TextFile, Refusal> {
    // Opening a pipe could block.
    if !path::status(path)?.is_regular {
        return Err(Refusal::NotPlain);
    }
    let file = TextFile::open(path)?;
    match file.metadata {
        Metadata { size, .. } if size > SIZE_LIMIT => Err(Refusal::TooLarge),
        Metadata { mode, .. } if mode & 0o022 != 0 => Err(Refusal::Writable),
        Metadata { owner, .. } if ![0, user::effective_id()].contains(&owner) => {
            Err(Refusal::Owner(owner))
        }
        _ => Ok(file),
    }
}
