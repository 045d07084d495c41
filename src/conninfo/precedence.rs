//! Gives each setting its value: a keyword wins over a variable, and that over the settings file.

use std::ffi::CStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::slice;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::settings::Setting;
use super::settings_file::{Entry, SettingsFile, Subject, Version};
use super::{Config, Error, Key, PasswordSource, Settings};
use crate::log;
use crate::sys::cache::Cache;
use crate::sys::environment;
use crate::text::message::try_format;

/// Hashes of the mistakes that have been logged.
static REPORTED: Cache<u64, (), 16> = Cache::new();
/// Once the file is mended, the same mistake is news again.
static IS_STALE: AtomicBool = AtomicBool::new(false);

/// Where a value came from. The greater wins.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Origin {
    Default,
    Line(usize),
    Variable,
    Keyword,
}

#[derive(Clone, Copy)]
pub(super) struct Sources<'a> {
    pub(super) file: Option<&'a SettingsFile>,
    pub(super) subject: Subject<'a>,
}

/// Takes a bad keyword or variable. If it returns `Ok`, the next source is tried.
pub(super) type OnMistake<'a> = &'a mut dyn FnMut(Error) -> Result<(), Error>;

impl Sources<'_> {
    pub(super) fn apply(
        self,
        setting: Setting,
        settings: &mut Settings,
        on_mistake: OnMistake<'_>,
    ) -> Result<Origin, Error> {
        if setting.is_variable_only() && environment::is_untrusted() {
            return Ok(Origin::Default);
        }
        let mut store = |name: &'static CStr, text: &[u8]| {
            if settings.set(setting, text)? {
                return Ok(true);
            }
            let value = text.into();
            on_mistake(Error::InvalidSetting(setting, name, value)).map(|()| false)
        };
        let options = self.subject.config.map(|config| &config.options);
        if let Some(text) = options.and_then(|options| options.get(Key::Setting(setting)))
            && store(setting.declaration().keyword, text.to_bytes())?
        {
            return Ok(Origin::Keyword);
        }
        // Deployment tools pass on a variable that is not set as an empty one.
        let name = setting.variable();
        let stored = environment::read(name, |text| (!text.is_empty()).then(|| store(name, text)));
        if stored.flatten().transpose()? == Some(true) {
            return Ok(Origin::Variable);
        }
        let applies = |entry: &&Entry| {
            let section = entry.section.as_ref();
            entry.setting == setting && section.is_none_or(|it| it.matches(self.subject))
        };
        let Some(entry) = self
            .file
            .and_then(|file| file.entries.iter().rfind(applies))
        else {
            return Ok(Origin::Default);
        };
        settings.set(setting, entry.value.to_bytes())?;
        Ok(Origin::Line(entry.line))
    }

    pub(super) fn is_disabled(self, on_mistake: OnMistake<'_>) -> Result<bool, Error> {
        let mut settings = Settings::default();
        self.apply(Setting::disable, &mut settings, on_mistake)?;
        Ok(settings.disable)
    }

    /// A library that is loaded cannot stand aside, so it does without the file's settings. It
    /// keeps the file's passwords, which its logins depend on.
    pub(super) fn unless_disabled(mut self) -> Result<Self, Error> {
        if self.file.is_some() && self.is_disabled(&mut |_| Ok(()))? {
            self.file = None;
        }
        Ok(self)
    }

    /// The file and the command compete as one setting.
    pub(super) fn password_source(self) -> Result<Option<PasswordSource>, Error> {
        let mut settings = Settings::default();
        let file = self.apply(Setting::password_file, &mut settings, &mut Err)?;
        let command = self.apply(Setting::password_command, &mut settings, &mut Err)?;
        Ok(match (settings.password_file, settings.password_command) {
            (None, None) => None,
            _ if environment::is_server() => None,
            (Some(_), Some(_)) if file == command => return Err(Error::TwoPasswordSources),
            (Some(path), Some(_)) if file > command => Some(PasswordSource::File(path)),
            (Some(path), None) => Some(PasswordSource::File(path)),
            (_, Some(command)) => Some(PasswordSource::Command(command)),
        })
    }
}

impl Config {
    // Not inlined, so that the other checks do not pay for its frame: see test_stack.py.
    #[inline(never)]
    pub(super) fn read_settings(&mut self) -> Result<(), Error> {
        let version = Version::current(|file| {
            matches!(self.sources(file).is_disabled(&mut |_| Ok(())), Ok(true))
        })?;
        let file = version.file.as_deref();
        self.settings = self.connection_settings(file.filter(|_| !version.is_bad_and_disabled))?;
        for index in 0..self.hosts.len() {
            let mut sources = self.sources(file);
            sources.subject.hosts = self.hosts.get(index).map_or(&[], slice::from_ref);
            let source = sources.password_source()?;
            if let Some(host) = self.hosts.get_mut(index) {
                host.password_source = source;
            }
        }
        for error in file.into_iter().flat_map(|file| &file.errors) {
            report_once(log::STDERR, error, "the line is ignored");
        }
        if let Some(error) = version.stale_because {
            let destination = self.settings.log.as_deref().unwrap_or(log::STDERR);
            let effect = match version.is_bad_and_disabled {
                true => "none while disable is on",
                false => "the last good version is in use",
            };
            report_once(destination, &error, effect);
            IS_STALE.store(true, Relaxed);
        } else if IS_STALE.swap(false, Relaxed) {
            REPORTED.clear();
        }
        Ok(())
    }

    fn connection_settings(&self, file: Option<&SettingsFile>) -> Result<Settings, Error> {
        let (sources, mut settings) = (self.sources(file).unless_disabled()?, Settings::default());
        let mut on_mistake = |error: Error| {
            if !error.is_about_the_log() {
                return Err(error);
            }
            // An empty keyword takes the next pair for its value, and that may be the password.
            let error = self.options.explain(error);
            report_once(log::STDERR, &error, "the value is ignored");
            Ok(())
        };
        for &setting in Setting::ALL.iter().filter(|it| it.is_per_connection()) {
            sources.apply(setting, &mut settings, &mut on_mistake)?;
        }
        Ok(settings)
    }

    fn sources<'a>(&'a self, file: Option<&'a SettingsFile>) -> Sources<'a> {
        let subject = Subject {
            program: environment::program_name(),
            config: Some(self),
            hosts: &self.hosts,
        };
        Sources { file, subject }
    }
}

#[inline(never)]
fn report_once(destination: &CStr, error: &Error, effect: &str) {
    let mut hasher = DefaultHasher::new();
    try_format(error).ok().hash(&mut hasher);
    let (reported, hash) = (REPORTED.when(true), hasher.finish());
    if reported.get(&hash).is_none() {
        reported.insert(hash, ());
        log::write(destination, "settings_error", 0, |line| {
            line.text("effect", effect.as_bytes());
            line.message("error", error);
        });
    }
}
