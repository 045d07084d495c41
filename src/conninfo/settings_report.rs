//! What `oxipq-run` and the wheel learn about the settings, for a program that is not running yet.

use std::fmt::Display;

use super::precedence::{Origin, Sources};
use super::settings::{Setting, Settings};
use super::settings_file::{Entry, SettingsFile, Subject};
use super::suggestion::setting_meant_by;
use super::syntax::split_once;
use super::{Error, PasswordSource};
use crate::sys::environment;
use crate::sys::memory::{OutOfMemory, try_concat};
use crate::text::message::{Text, render, try_format};

/// Our variables that are not settings, or the starts of their names.
const OTHER_VARIABLES: [&str; 6] = [
    "OXIPQ_CONFIG",
    "OXIPQ_OPENSSL_CONF",
    "OXIPQ_RUN_",
    "OXIPQ_SOCKET_DIR",
    "OXIPQ_SYSCONF_DIR",
    "OXIPQ_WHEEL_",
];

fn sources<'a>(file: Option<&'a SettingsFile>, program: Option<&'a [u8]>) -> Sources<'a> {
    let subject = Subject {
        program,
        config: None,
        hosts: &[],
    };
    Sources { file, subject }
}

/// A file that is refused says nothing here. The first connect reports it.
pub(crate) fn is_disabled(program: Option<&[u8]>) -> Result<bool, Error> {
    let file = SettingsFile::read().ok().flatten();
    sources(file.as_ref(), program).is_disabled(&mut Err)
}

/// Each line begins with a newline.
#[derive(Default)]
pub(crate) struct Report {
    /// A line for each setting, and then one for each section's line that may apply.
    pub(crate) settings: Vec<u8>,
    pub(crate) mistakes: Vec<u8>,
}

impl Report {
    pub(crate) fn new(program: Option<&[u8]>) -> Result<Self, Error> {
        let mut report = Self::default();
        let file = SettingsFile::read().or_else(|error| report.complain(error).map(|()| None))?;
        for error in file.iter().flat_map(|file| &file.errors) {
            report.complain(error)?;
        }
        report.check_variables()?;
        report.list(sources(file.as_ref(), program))?;
        Ok(report)
    }

    fn complain(&mut self, mistake: impl Display) -> Result<(), OutOfMemory> {
        render(format_args!("\nerror: {mistake}"), &mut self.mistakes)
    }

    fn check_variables(&mut self) -> Result<(), OutOfMemory> {
        environment::read_all(|variables| {
            let pairs = variables.filter_map(|variable| split_once(variable.to_bytes(), b'='));
            for (name, value) in pairs {
                let is_ours = |start: &[u8]| start.eq_ignore_ascii_case(b"OXIPQ_");
                let is_other = |other: &&str| match other.ends_with('_') {
                    true => name.starts_with(other.as_bytes()),
                    false => name == other.as_bytes(),
                };
                if !name.get(..6).is_some_and(is_ours) || OTHER_VARIABLES.iter().any(is_other) {
                    continue;
                }
                let unknown = Text::of(format_args!("unknown variable {}", Text::from(name)));
                match setting_meant_by(name) {
                    Some(setting) if setting.variable().to_bytes() == name => {
                        self.check_unit(setting, value, Text::from(name))
                    }
                    Some(meant) => {
                        let meant = Text::from(meant.variable());
                        self.complain(format_args!("{unknown} (did you mean {meant}?)"))
                    }
                    None => self.complain(unknown),
                }?;
            }
            Ok(())
        })
    }

    fn check_unit(
        &mut self,
        setting: Setting,
        text: &[u8],
        place: impl Display,
    ) -> Result<(), OutOfMemory> {
        if !setting.lacks_unit(text) {
            return Ok(());
        }
        let number = Text::from(text.trim_ascii());
        self.complain(format_args!(
            "{place}: {setting} is {number} milliseconds (write {number}s or {number}ms)"
        ))
    }

    fn list(&mut self, all: Sources<'_>) -> Result<(), Error> {
        let (enabled, mut settings) = (all.unless_disabled()?, Settings::default());
        let path = all
            .file
            .map_or_else(Text::default, |file| (&file.path).into());
        let password = all.password_source();
        let password = password.or_else(|error| self.complain(error).map(|()| None))?;
        let mut conditional = Vec::new();
        for &setting in Setting::ALL {
            let sources = if setting.is_per_connection() {
                enabled
            } else {
                all
            };
            let mut on_mistake = |error| Ok(self.complain(error)?);
            let origin = sources.apply(setting, &mut settings, &mut on_mistake)?;
            let loser = match password {
                Some(PasswordSource::File(_)) => settings.password_command.take(),
                Some(PasswordSource::Command(_)) => settings.password_file.take(),
                None => None,
            };
            let place = match origin {
                _ if loser.is_some() => "the other source of passwords wins".into(),
                Origin::Default | Origin::Keyword => "default".into(),
                Origin::Line(line) => Text::of(format_args!("{path}:{line}")),
                Origin::Variable => setting.variable().into(),
            };
            write_line(
                format_args!("{setting} = {}", settings.show(setting)),
                place,
                &mut self.settings,
            )?;

            let entries = sources.file.into_iter().flat_map(|file| &file.entries);
            for Entry {
                value,
                line,
                section,
                ..
            } in entries.filter(|it| it.setting == setting)
            {
                let place = format_args!("{path}:{line}");
                self.check_unit(setting, value.to_bytes(), place)?;
                if let Some(section) = section
                    && Origin::Line(*line) > origin
                    && (section.is_about_connections() || all.subject.program.is_none())
                {
                    let value = Text::from(&**value);
                    write_line(
                        format_args!("{section} {setting} = {value}"),
                        place,
                        &mut conditional,
                    )?;
                }
            }
        }
        self.settings = try_concat(&[&self.settings, &conditional])?;
        Ok(())
    }
}

fn write_line(
    text: impl Display,
    place: impl Display,
    out: &mut Vec<u8>,
) -> Result<(), OutOfMemory> {
    const COLUMN: usize = 39;
    let padding = COLUMN.saturating_sub(try_format(&text)?.len());
    render(format_args!("\n{text}{:padding$} # {place}", ""), out)
}
