//! Finds the SQL whose effect `DISCARD ALL` does not undo. When in doubt, it says that one lasts.

use std::iter;

use smallvec::SmallVec;

use super::sql::{Dialect, Kind, Token, tokens};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Effect {
    /// A short `statement_timeout` may cancel the reset itself.
    Timeout,
    /// Once it has been set, it reads as an empty string and never again as NULL.
    CustomSetting,
    /// The schema stays, and `temp_buffers` can no longer be set.
    TemporarySchema,
    /// A seed, a library, a connection to another server, or code that may have made any of these.
    Other,
    /// It changes who may log in or how a session starts, ends sessions, or waits until a database is
    /// unused.
    Logins,
}

pub(crate) fn effects(text: &[u8], dialect: Dialect) -> impl Iterator<Item = Effect> {
    let mut rest =
        tokens(text, dialect).filter(|token| !matches!(token.kind, Kind::Blank | Kind::Comment));
    let mut previous: &[u8] = b";";
    iter::from_fn(move || {
        loop {
            let token = rest.next()?;
            let effect = match token.kind {
                Kind::Word | Kind::QuotedIdentifier => of_word(previous, token, rest.clone()),
                _ => None,
            };
            previous = token.text;
            if effect.is_some() {
                return effect;
            }
        }
    })
}

fn of_word<'a>(
    previous: &[u8],
    token: Token<'a>,
    mut rest: impl Iterator<Item = Token<'a>>,
) -> Option<Effect> {
    let is_first = previous == b";";
    let mut next = || rest.next().map_or(&[][..], unquoted);
    match &*folded(unquoted(token)) {
        b"set" | b"reset" => {
            let mut name = next();
            if matches!(&*folded(name), b"session" | b"local") {
                name = next();
            }
            match next() {
                b"." => Some(Effect::CustomSetting),
                value => of_setting(name, iter::once(value).chain(rest.map(|it| it.text))),
            }
        }
        // The name is known only if it is one plain literal.
        b"set_config" => match [next(), next(), next()] {
            [b"(", [b'\'', name @ .., b'\''], b","] => of_setting(name, rest.map(|it| it.text)),
            _ => Some(Effect::CustomSetting),
        },
        b"temp" | b"temporary" => matches!(
            &*folded(previous),
            b"create" | b"local" | b"global" | b"into" | b"replace"
        )
        .then_some(Effect::TemporarySchema),
        word if word.starts_with(b"pg_temp") => Some(Effect::TemporarySchema),
        word if word.starts_with(b"dblink") || word.ends_with(b"_replication_slot") => {
            Some(Effect::Other)
        }
        b"setseed" | b"pg_backup_start" | b"pg_start_backup" => Some(Effect::Other),
        b"set_user" | b"set_user_u" | b"set_session_auth" => Some(Effect::Other),
        b"pg_replication_origin_session_setup" => Some(Effect::Other),
        b"pg_terminate_backend" | b"pg_reload_conf" => Some(Effect::Logins),
        b"do" | b"load" if is_first => Some(Effect::Other),
        b"revoke" if is_first => Some(Effect::Logins),
        b"create" | b"alter" | b"drop" if is_first => matches!(
            &*folded(next()),
            b"database" | b"role" | b"user" | b"group" | b"system" | b"event" | b"owned"
        )
        .then_some(Effect::Logins),
        _ => None,
    }
}

/// `rest` has the tokens after the setting's name.
fn of_setting<'a>(name: &[u8], rest: impl Iterator<Item = &'a [u8]>) -> Option<Effect> {
    match &*folded(name) {
        // An escape may hide a dot.
        _ if name.iter().any(|byte| b".\\&'".contains(byte)) => Some(Effect::CustomSetting),
        b"seed" => Some(Effect::Other),
        b"statement_timeout" | b"transaction_timeout" => Some(Effect::Timeout),
        b"search_path" | b"schema" => rest
            .take_while(|text| !matches!(*text, b";" | b")"))
            .flat_map(|text| text.windows(7))
            .any(|part| part.eq_ignore_ascii_case(b"pg_temp"))
            .then_some(Effect::TemporarySchema),
        _ => None,
    }
}

/// The start of `word` in lower case. It is cut short so that it needs no allocation.
fn folded(word: &[u8]) -> SmallVec<[u8; 64]> {
    let mut folded = SmallVec::from_slice(word.get(..64).unwrap_or(word));
    folded.make_ascii_lowercase();
    folded
}

fn unquoted(token: Token<'_>) -> &[u8] {
    match token.text {
        [b'"', name @ .., b'"'] => name,
        text => text,
    }
}

#[cfg(test)]
mod tests {
    use super::Effect::*;
    use super::*;
    use crate::text::encoding::Encoding;

    #[test]
    fn only_what_outlasts_a_reset_is_found() {
        let dialect = Dialect {
            encoding: Encoding::UTF8,
            standard_conforming_strings: true,
        };
        for (text, expected) in [
            ("SET TIME ZONE 'UTC'; set names 'utf8'; RESET ALL", &[][..]),
            (r#"set search_path to "public"; SET LOCAL role = a"#, &[]),
            ("SELECT pg_catalog.set_config('TimeZone', $1, false)", &[]),
            ("UPDATE t SET temp = t.load, a = 'set a.b' -- setseed", &[]),
            ("INSERT INTO t SELECT ON CONFLICT (a) DO NOTHING", &[]),
            ("CREATE TABLE role (); ALTER TABLE role DROP database", &[]),
            ("SET statement_timeout = 1", &[Timeout]),
            ("set /* */ LOCAL app . tenant = 1", &[CustomSetting]),
            (r#"RESET "a.b"; SET local.a = 1"#, &[CustomSetting; 2]),
            (r#"SET U&"a\002eb" = 1"#, &[CustomSetting]),
            ("SELECT set_config('a.b', '', true)", &[CustomSetting]),
            (r#"SELECT "set_config"($1, '', true)"#, &[CustomSetting]),
            ("SELECT set_config('a' || b, '', true)", &[CustomSetting]),
            ("SELECT 1 INTO TEMP t", &[TemporarySchema]),
            ("CREATE OR REPLACE TEMPORARY VIEW v", &[TemporarySchema]),
            ("CREATE TABLE pg_temp.t ()", &[TemporarySchema]),
            ("SET search_path = 'pg_temp'", &[TemporarySchema]),
            ("SELECT SetSeed(1); SET seed = 1", &[Other; 2]),
            ("LOAD 'a'; DO $$ $$; SELECT dblink_connect('')", &[Other; 3]),
            ("ALTER ROLE a NOLOGIN; DROP DATABASE a", &[Logins; 2]),
        ] {
            let found: Vec<_> = effects(text.as_bytes(), dialect).collect();
            assert_eq!(found, expected, "{text}");
        }
    }
}
