//! A caller's JSON, kept as its text.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use indexmap::IndexMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::value::RawValue;

use crate::error::{Error, Result};
use crate::limits;

/// A JSON object whose values are kept verbatim and whose keys keep their order.
pub type Object = IndexMap<String, Json>;

/// Any JSON value, verbatim: its keys, their order and its number text are never touched. Only line
/// breaks between tokens are removed, so that it fits on one line of a log.
///
/// ```
/// let json: sheafdb::Json = r#"{"z": 1.50, "a": 12345678901234567890123}"#.parse()?;
/// assert_eq!(json.as_str(), r#"{"z": 1.50, "a": 12345678901234567890123}"#);
/// # Ok::<(), sheafdb::Error>(())
/// ```
#[derive(Clone)]
pub struct Json(Box<str>);

impl Json {
    /// Serializes `value`.
    pub fn new<T: Serialize + ?Sized>(value: &T) -> Result<Self> {
        let raw = serde_json::value::to_raw_value(value);
        Self::from_raw(raw.map_err(|error| Error::Invalid(format!("the value is not JSON: {error}")))?)
            .checked()
    }

    /// The JSON text.
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Deserializes the value as a `T`.
    pub fn parse<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        serde_json::from_str(self.as_str()).map_err(|error| {
            // Tracking the path is slow, so it is done only to name the field.
            let again =
                serde_path_to_error::deserialize::<_, T>(&mut serde_json::Deserializer::from_str(&self.0));
            let problem = super::reason(&error);
            Error::Invalid(match again.err().map(|error| error.path().to_string()) {
                Some(field) if field != "." && !problem.contains(&field) => {
                    format!("field `{field}`: {problem}")
                }
                _ => problem,
            })
        })
    }

    /// The elements of an array, one at a time, so that a long one takes no more memory. Any other value has none.
    pub fn elements(&self) -> impl Iterator<Item = Self> {
        super::elements(self.as_str()).map(Self::from_valid)
    }

    /// Whether the value is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// The caller vouches that `text` is JSON on one line.
    pub(crate) fn from_valid(text: &str) -> Self {
        Self(text.into())
    }

    fn from_raw(raw: Box<RawValue>) -> Self {
        // Valid JSON has no raw line break inside a string, so each one lies between tokens.
        Self(if has_line_break(raw.get()) { raw.get().replace(['\n', '\r'], "").into() } else { raw.into() })
    }

    fn checked(self) -> Result<Self> {
        check_depth(self.as_str().as_bytes(), 0).map(|()| self)
    }
}

impl FromStr for Json {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let json: Self = serde_json::from_str(text).map_err(|error| {
            Error::Invalid(format!(
                "not JSON: {} at column {}",
                syntax_problem(&error, text.as_bytes()),
                error.column()
            ))
        })?;
        json.checked()
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::from_raw(serde_json::value::to_raw_value(&value).expect("a Value is JSON"))
    }
}

impl From<&str> for Json {
    /// Makes a JSON string. Use [`str::parse`] for text that is JSON already.
    fn from(text: &str) -> Self {
        serde_json::Value::from(text).into()
    }
}

impl Default for Json {
    /// `null`
    fn default() -> Self {
        Self::from_valid("null")
    }
}

impl Serialize for Json {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::from_str::<&RawValue>(&self.0).map_err(serde::ser::Error::custom)?.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::deserialize(deserializer).map(Self::from_raw)
    }
}

/// Two values are equal when their tokens are.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.as_str() == other.as_str() || without_spaces(self.as_str()) == without_spaces(other.as_str())
    }
}

impl Eq for Json {}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

/// What is wrong with `text`. Python writes NaN and Infinity, which the parser only calls unexpected.
pub fn syntax_problem(error: &serde_json::Error, text: &[u8]) -> String {
    let line = text.split(|&byte| byte == b'\n').nth(error.line().saturating_sub(1)).unwrap_or_default();
    let rest = line.get(error.column().saturating_sub(1)..).unwrap_or_default();
    match ["NaN", "Infinity", "undefined"].iter().find(|word| rest.starts_with(word.as_bytes())) {
        Some(word) => format!("JSON has no {word} (write null)"),
        None => super::reason(error),
    }
}

fn has_line_break(text: &str) -> bool {
    memchr::memchr2(b'\n', b'\r', text.as_bytes()).is_some()
}

/// Valid JSON without its line breaks and the indentation around them.
pub fn one_line(json: &str) -> Cow<'_, str> {
    if has_line_break(json) { json.split(['\n', '\r']).map(str::trim_ascii).collect() } else { json.into() }
}

/// Valid JSON without any space between its tokens.
pub fn without_spaces(json: &str) -> Vec<u8> {
    let (mut tokens, mut kept) = (vec![0; json.len()], 0);
    let (mut in_string, mut is_escaped) = (false, false);
    for chunk in json.as_bytes().chunks(32) {
        let is_special = |byte: &u8| matches!(byte, b'"' | b'\\');
        if in_string && !is_escaped && !chunk.iter().fold(false, |any, byte| any | is_special(byte)) {
            tokens[kept..kept + chunk.len()].copy_from_slice(chunk);
            kept += chunk.len();
            continue;
        }
        // Without branches: text with many escapes would mispredict them.
        for &byte in chunk {
            tokens[kept] = byte;
            kept += usize::from(in_string | (byte > b' '));
            in_string ^= (byte == b'"') & !is_escaped;
            is_escaped = (byte == b'\\') & !is_escaped;
        }
    }
    tokens.truncate(kept);
    tokens
}

/// Refuses valid JSON that is nested too deep. `wrappers` is how many of its outer levels are Sheaf's own.
pub fn check_depth(json: &[u8], wrappers: usize) -> Result<()> {
    let limit = limits::JSON_DEPTH + wrappers;
    if memchr::memchr2_iter(b'{', b'[', json).nth(limit).is_none() {
        return Ok(());
    }
    let mut depth = 0usize;
    for byte in split_strings(json).flat_map(|(between, _)| between) {
        match byte {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if depth > limit {
            let limit = format!("{} levels", limits::JSON_DEPTH);
            return Err(Error::TooLarge { what: "the nesting of this JSON".into(), limit });
        }
    }
    Ok(())
}

/// Splits valid JSON into pairs: what lies before the next string, and that string with its quotes.
pub fn split_strings(mut json: &[u8]) -> impl Iterator<Item = (&[u8], &[u8])> {
    std::iter::from_fn(move || {
        if json.is_empty() {
            return None;
        }
        let (between, rest) = json.split_at(memchr::memchr(b'"', json).unwrap_or(json.len()));
        let is_escaped =
            |at: usize| rest[..at].iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1;
        let close = memchr::memchr_iter(b'"', rest).skip(1).find(|&at| !is_escaped(at));
        let (string, after) = rest.split_at(close.map_or(rest.len(), |at| at + 1));
        json = after;
        Some((between, string))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_line_breaks_between_tokens_are_removed() {
        let json: Json = "{\r\n \"a\\n\": 1.0e3,\n \"b\": \"x \u{2028}\"}".parse().unwrap();
        assert_eq!(json.as_str(), "{ \"a\\n\": 1.0e3, \"b\": \"x \u{2028}\"}");
    }

    #[test]
    fn spaces_inside_strings_count_for_equality() {
        let json = |text: &str| text.parse::<Json>().unwrap();
        assert_eq!(json(r#"{ "a\\": "\" b" }"#), json(r#"{"a\\":"\" b"}"#));
        assert_ne!(json(r#"{"a\\":"\" b"}"#), json(r#"{"a\\":"\"b"}"#));
    }

    #[test]
    fn depth_counts_brackets_outside_strings_only() {
        let nested = |depth| format!("{}\"{}\"{}", "[".repeat(depth), "[".repeat(500), "]".repeat(depth));
        assert!(nested(100).parse::<Json>().is_ok());
        assert!(matches!(nested(101).parse::<Json>(), Err(Error::TooLarge { .. })));
    }
}
