//! The JSON objects that servers and issuers send. Any string in them may be a secret.

use std::cell::Cell;
use std::ffi::CStr;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use crate::conninfo::Value;
use crate::sys::memory::{OutOfMemory, TryGrow};

#[derive(Debug, thiserror::Error)]
pub enum Error {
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
    #[error(transparent)]
    Syntax(serde_json::Error),
    #[error(transparent)]
    OutOfMemory(#[from] OutOfMemory),
}

/// Keeps repeated names, so that an ambiguous field is refused and not guessed at.
pub struct Object(Vec<(Node, Node)>);

enum Node {
    Text(Value),
    Number(f64),
    Object(Object),
    Other,
}

impl Object {
    /// `depth` is how many objects and arrays may lie one inside another.
    pub fn parse(text: &str, depth: usize) -> Result<Self, Error> {
        let fault = &Cell::new(None);
        let mut input = serde_json::Deserializer::from_str(text);
        let node = Builder { depth, fault }.deserialize(&mut input);
        match node.and_then(|node| input.end().map(|()| node)) {
            Ok(Node::Object(object)) => Ok(object),
            Ok(_) => Err(Error::NotAnObject),
            Err(error) if error.is_eof() => Err(Error::CutShort),
            Err(error) => Err(fault.take().unwrap_or(Error::Syntax(error))),
        }
    }

    pub fn text(&self, name: &'static str) -> Result<Option<&CStr>, Error> {
        match self.field(name)? {
            None => Ok(None),
            Some(Node::Text(text)) => Ok(Some(text)),
            Some(_) => Err(Error::WrongType(name, "string")),
        }
    }

    pub fn required_text(&self, name: &'static str) -> Result<&CStr, Error> {
        self.text(name)?.ok_or(Error::Missing(name))
    }

    pub fn number(&self, name: &'static str) -> Result<Option<f64>, Error> {
        match self.field(name)? {
            None => Ok(None),
            Some(Node::Number(number)) => Ok(Some(*number)),
            Some(_) => Err(Error::WrongType(name, "number")),
        }
    }

    fn field(&self, name: &'static str) -> Result<Option<&Node>, Error> {
        let is_named =
            |key: &Node| matches!(key, Node::Text(key) if key.to_bytes() == name.as_bytes());
        let mut found = self.0.iter().filter(|(key, _)| is_named(key));
        match (found.next(), found.next()) {
            (first, None) => Ok(first.map(|(_, value)| value)),
            _ => Err(Error::Duplicated(name)),
        }
    }
}

#[derive(Clone, Copy)]
struct Builder<'a> {
    depth: usize,
    /// Why we stopped the parser, whose own errors can only carry text.
    fault: &'a Cell<Option<Error>>,
}

impl Builder<'_> {
    fn stop<E: de::Error>(self, fault: impl Into<Error>) -> E {
        self.fault.set(Some(fault.into()));
        E::custom("")
    }

    fn nested<E: de::Error>(self) -> Result<Self, E> {
        let depth = (self.depth.checked_sub(1)).ok_or_else(|| self.stop(Error::TooDeep))?;
        Ok(Self { depth, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Builder<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Result<Node, D::Error> {
        input.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Builder<'_> {
    type Value = Node;

    fn expecting(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str("a JSON value")
    }

    fn visit_unit<E>(self) -> Result<Node, E> {
        Ok(Node::Other)
    }

    fn visit_bool<E>(self, _: bool) -> Result<Node, E> {
        Ok(Node::Other)
    }

    fn visit_i64<E>(self, number: i64) -> Result<Node, E> {
        Ok(Node::Number(number as f64))
    }

    fn visit_u64<E>(self, number: u64) -> Result<Node, E> {
        Ok(Node::Number(number as f64))
    }

    fn visit_f64<E>(self, number: f64) -> Result<Node, E> {
        Ok(Node::Number(number))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Node, E> {
        if text.contains('\0') {
            return Err(self.stop(Error::Nul));
        }
        let text = Value::new(text.as_bytes());
        text.map(Node::Text).map_err(|error| self.stop(error))
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Node, A::Error> {
        let inner = self.nested()?;
        while items.next_element_seed(inner)?.is_some() {}
        Ok(Node::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Node, A::Error> {
        let inner = self.nested()?;
        let mut fields = Vec::new();
        while let Some(field) = entries.next_entry_seed(inner, inner)? {
            fields.try_push(field).map_err(|error| self.stop(error))?;
        }
        Ok(Node::Object(Object(fields)))
    }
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

    proptest! {
        #[test]
        fn any_text_comes_back(text in "[^\0]*") {
            let document = serde_json::json!({ "a": text }).to_string();
            let object = Object::parse(&document, 1).unwrap();
            prop_assert_eq!(object.required_text("a").unwrap().to_bytes(), text.as_bytes());
        }
    }
}
