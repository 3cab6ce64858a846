//! Finds its way in JSON of any shape without building it. What is absent, or of another type, reads as null.

use std::fmt;

use jiff::Timestamp;
use serde::Deserializer;
use serde::de::Visitor;

use crate::text::{self, Json};

/// No message or record has more, and a list of all could take several times the memory of the text.
const MOST_FIELDS: usize = 1024;

/// The text of a valid JSON value.
#[derive(Clone, Copy)]
pub struct Node<'a>(&'a str);

/// An object's fields, for looking up several in one pass.
pub struct Fields<'a> {
    pub whole: Node<'a>,
    members: Vec<(&'a str, Node<'a>)>,
}

impl<'a> Node<'a> {
    pub const NULL: Self = Self("null");

    pub fn of(json: &'a str) -> Self {
        Self(json)
    }

    pub fn json(self) -> &'a str {
        self.0
    }

    pub fn to_json(self) -> Json {
        Json::from_valid(self.0)
    }

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_true(self) -> bool {
        self.0 == "true"
    }

    pub fn is_object(self) -> bool {
        self.0.starts_with('{')
    }

    pub fn is_array(self) -> bool {
        self.0.starts_with('[')
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    pub fn or(self, other: Self) -> Self {
        if self.is_null() { other } else { self }
    }

    pub fn fields(self) -> Fields<'a> {
        let mut members = Vec::with_capacity(if self.is_object() { 16 } else { 0 });
        members.extend(self.members().take(MOST_FIELDS));
        Fields { whole: self, members }
    }

    pub fn members(self) -> impl Iterator<Item = (&'a str, Self)> {
        text::members(self.0).map(|(key, value)| (Self(key).word(), Self(value)))
    }

    pub fn get(self, key: &str) -> Self {
        self.members().find(|(name, _)| *name == key).map_or(Self::NULL, |(_, value)| value)
    }

    pub fn items(self) -> impl Iterator<Item = Self> {
        text::elements(self.0).map(Self)
    }

    /// A string with its escapes left as they are, for keys, kinds and other words that have none. Otherwise empty.
    pub fn word(self) -> &'a str {
        self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')).unwrap_or_default()
    }

    /// Read as bytes, since a lone surrogate escape is valid JSON but not a valid `str`.
    pub fn string(self) -> Option<String> {
        struct Lossy;
        impl Visitor<'_> for Lossy {
            type Value = String;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("a string")
            }

            fn visit_bytes<E>(self, bytes: &[u8]) -> Result<String, E> {
                Ok(String::from_utf8_lossy(bytes).into_owned())
            }
        }
        self.is_string().then(|| serde_json::Deserializer::from_str(self.0).deserialize_bytes(Lossy).ok())?
    }

    /// A string that is not empty.
    pub fn label(self) -> Option<String> {
        self.string().filter(|text| !text.is_empty())
    }

    /// A string's text, the JSON of any other value, and nothing for null.
    pub fn text(self) -> String {
        self.string().unwrap_or_else(|| if self.is_null() { String::new() } else { self.0.into() })
    }

    /// Some tools write a count as `12.0` or `"12"`.
    pub fn count(self) -> u64 {
        self.0.trim_matches('"').split('.').next().and_then(|whole| whole.parse().ok()).unwrap_or(0)
    }

    pub fn time(self) -> Option<Timestamp> {
        text::time(self.0)
    }
}

impl<'a> Fields<'a> {
    pub fn get(&self, key: &str) -> Node<'a> {
        self.iter().find(|(name, _)| *name == key).map_or(Node::NULL, |(_, value)| value)
    }

    /// The first of these that is not null.
    pub fn first(&self, keys: &[&str]) -> Node<'a> {
        keys.iter().map(|key| self.get(key)).find(|value| !value.is_null()).unwrap_or(Node::NULL)
    }

    pub fn has(&self, key: &str) -> bool {
        !self.get(key).is_null()
    }

    /// Its `type`.
    pub fn kind(&self) -> &'a str {
        self.get("type").word()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&'a str, Node<'a>)> {
        self.members.iter().copied()
    }
}
