//! The JSON objects that servers and issuers send. Any string in them may be a secret.

use std::ffi::CStr;

// This lexer allocates nothing, so every allocation here can fail cleanly and is wiped.
use hifijson::escape::Lex as _;
use hifijson::num::LexWrite as _;
use hifijson::str::LexWrite as _;
use hifijson::token::Lex as _;
use hifijson::{Expect, Read as _, SliceLexer};
use zeroize::Zeroizing;

use crate::conninfo::Value;
use crate::sys::memory::{OutOfMemory, TryGrow};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("top-level element must be an object")]
    NotAnObject,
    #[error("JSON is too deeply nested")]
    TooDeep,
    #[error("field \"{0}\" is missing")]
    Missing(&'static str),
    #[error("field \"{0}\" is duplicated")]
    Duplicated(&'static str),
    #[error("field \"{0}\" must be a {1}")]
    WrongType(&'static str, &'static str),
    #[error("\\u0000 cannot be converted to text.")]
    Nul,
    #[error("The input string ended unexpectedly.")]
    CutShort,
    #[error("invalid JSON: {0}")]
    Syntax(hifijson::Error),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

impl From<Expect> for Error {
    fn from(expected: Expect) -> Self {
        syntax(expected)
    }
}

fn syntax(error: impl Into<hifijson::Error>) -> Error {
    Error::Syntax(error.into())
}

/// Keeps repeated names, so that an ambiguous field is refused and not guessed at.
pub(crate) struct Object(Vec<(Value, Node)>);

enum Node {
    Text(Value),
    Number(f64),
    Object(Object),
    Other,
}

impl Object {
    /// `depth` is how many objects and arrays may lie one inside another.
    pub(crate) fn parse(text: &str, depth: usize) -> Result<Self, Error> {
        let mut lexer = SliceLexer::new(text.as_bytes());
        match lexer.exactly_one(SliceLexer::ws_peek, |_, lexer| parse_value(lexer, depth)) {
            Ok(Node::Object(object)) => Ok(object),
            Ok(_) => Err(Error::NotAnObject),
            Err(Error::Syntax(_)) if lexer.as_slice().is_empty() => Err(Error::CutShort),
            Err(error) => Err(error),
        }
    }

    pub(crate) fn text(&self, name: &'static str) -> Result<Option<&CStr>, Error> {
        match self.field(name)? {
            None => Ok(None),
            Some(Node::Text(text)) => Ok(Some(text)),
            Some(_) => Err(Error::WrongType(name, "string")),
        }
    }

    pub(super) fn required_text(&self, name: &'static str) -> Result<&CStr, Error> {
        self.text(name)?.ok_or(Error::Missing(name))
    }

    pub(crate) fn number(&self, name: &'static str) -> Result<Option<f64>, Error> {
        match self.field(name)? {
            None => Ok(None),
            Some(Node::Number(number)) => Ok(Some(*number)),
            Some(_) => Err(Error::WrongType(name, "number")),
        }
    }

    fn field(&self, name: &'static str) -> Result<Option<&Node>, Error> {
        let fields = self.0.iter();
        let mut found = fields.filter(|(key, _)| key.to_bytes() == name.as_bytes());
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, value)| value)),
            _ => Err(Error::Duplicated(name)),
        }
    }
}

fn parse_value(lexer: &mut SliceLexer<'_>, depth: usize) -> Result<Node, Error> {
    let inner_depth = || depth.checked_sub(1).ok_or(Error::TooDeep);
    match lexer.ws_peek() {
        Some(b'"') => parse_string(lexer).map(Node::Text),
        Some(b'-' | b'0'..=b'9') => {
            let (number, _) = lexer.num_string().validated().map_err(syntax)?;
            Ok(Node::Number(number.parse().or(Err(Expect::Value))?))
        }
        Some(b'{') => parse_object(lexer, inner_depth()?).map(Node::Object),
        Some(b'[') => {
            let depth = inner_depth()?;
            lexer
                .discarded()
                .seq(b']', SliceLexer::ws_peek, |_, lexer| {
                    parse_value(lexer, depth).map(drop)
                })?;
            Ok(Node::Other)
        }
        Some(b't' | b'f' | b'n') if lexer.null_or_bool().is_some() => Ok(Node::Other),
        _ => Err(Expect::Value.into()),
    }
}

fn parse_object(lexer: &mut SliceLexer<'_>, depth: usize) -> Result<Object, Error> {
    let mut fields = Vec::new();
    lexer
        .discarded()
        .seq(b'}', SliceLexer::ws_peek, |_, lexer| {
            let name = parse_string(lexer)?;
            lexer
                .expect(SliceLexer::ws_peek, b':')
                .ok_or(Expect::Colon)?;
            let value = parse_value(lexer, depth)?;
            fields.try_push((name, value)).map_err(Error::from)
        })?;
    Ok(Object(fields))
}

fn parse_string(lexer: &mut SliceLexer<'_>) -> Result<Value, Error> {
    lexer
        .expect(SliceLexer::ws_peek, b'"')
        .ok_or(Expect::String)?;
    let mut escaped: &[u8] = &[];
    lexer.str_bytes(&mut escaped).map_err(syntax)?;

    // No character is longer than its escape, so the text never grows and leaves no copy behind.
    let mut text = Zeroizing::new(Vec::new());
    text.try_reserve_exact(escaped.len())
        .map_err(OutOfMemory::from)?;
    let mut escaped = SliceLexer::new(escaped);
    while let Some(byte) = escaped.take_next() {
        if byte != b'\\' {
            text.push(byte);
            continue;
        }
        let kind = escaped.take_next().ok_or(Error::CutShort)?;
        match escaped
            .escape(kind)
            .map_err(|error| syntax(hifijson::str::Error::from(error)))?
        {
            '\0' => return Err(Error::Nul),
            character => text.extend(character.encode_utf8(&mut [0; 4]).bytes()),
        }
    }
    Ok(Value::new(&text)?)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_fields_of_the_outer_object_count() {
        let object = Object::parse(r#"{"a": {"b": "inner"}, "\u0062": "outer"}"#, 2).unwrap();
        assert_eq!(object.text("b").unwrap(), Some(c"outer"));
        assert_eq!(object.text("c").unwrap(), None);
    }

    #[test]
    fn nesting_is_bounded() {
        assert!(Object::parse(r#"{"a": [{}]}"#, 3).is_ok());
        assert!(matches!(
            Object::parse(r#"{"a": [{}]}"#, 2),
            Err(Error::TooDeep)
        ));
    }

    #[test]
    fn text_and_escapes_mix() {
        let object = Object::parse(r#"{"a": "é\/\"\n\\x"}"#, 1).unwrap();
        assert_eq!(object.text("a").unwrap(), Some(c"é/\"\n\\x"));
    }

    #[test]
    fn invalid_json_is_refused() {
        for value in [
            "01",
            "1.",
            "-",
            "nul",
            "[1,]",
            "{1: 2}",
            "1,",
            r#""\x""#,
            r#""\ud800""#,
            "\"\n\"",
        ] {
            let outcome = Object::parse(&format!(r#"{{"a": {value}}}"#), 2);
            assert!(matches!(outcome, Err(Error::Syntax(_))), "{value}");
        }
        assert!(matches!(Object::parse("{} x", 1), Err(Error::Syntax(_))));
    }

    proptest! {
        #[test]
        fn any_text_comes_back(text in "[^\0]*") {
            let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect();
            let document = format!(r#"{{"a": "{escaped}"}}"#);
            let object = Object::parse(&document, 1).unwrap();
            prop_assert_eq!(object.required_text("a").unwrap().to_bytes(), text.as_bytes());
        }
    }
}
