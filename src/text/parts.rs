//! Walks a JSON array or object without building it, since a parsed item can take a hundred times its text.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::{Object, reason, without_spaces};
use crate::limits;

/// The text of each element of an array. Any other value has none.
pub fn elements(json: &str) -> impl Iterator<Item = &str> {
    values(json.trim_ascii_start().strip_prefix('[').unwrap_or_default())
}

/// The text of each key of an object, with its quotes, and of its value. Any other value has none.
pub fn members(json: &str) -> impl Iterator<Item = (&str, &str)> {
    let mut values = values(json.trim_ascii_start().strip_prefix('{').unwrap_or_default());
    std::iter::from_fn(move || values.next().zip(values.next()))
}

/// Values parted by commas or colons, up to the first thing that is not a value.
fn values(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_ascii_start();
        if rest.is_empty() || rest.starts_with([']', '}']) {
            return None;
        }
        let value = rest.get(..value_length(rest.as_bytes())?)?;
        rest = rest[value.len()..].trim_ascii_start().strip_prefix([',', ':']).unwrap_or_default();
        Some(value)
    })
}

/// The JSON has been validated before, and imports walk each byte several times, so this only counts brackets.
fn value_length(json: &[u8]) -> Option<usize> {
    if !matches!(json.first()?, b'"' | b'{' | b'[') {
        let is_end = |byte: &u8| matches!(byte, b',' | b']' | b'}') || byte.is_ascii_whitespace();
        return Some(json.iter().position(is_end).unwrap_or(json.len())).filter(|&length| length > 0);
    }
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match json.get(at)? {
            b'"' => at = closing_quote(json, at + 1)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
        if depth == 0 {
            return Some(at);
        }
    }
}

fn closing_quote(json: &[u8], mut at: usize) -> Option<usize> {
    loop {
        at += memchr::memchr2(b'"', b'\\', json.get(at..)?)?;
        if json[at] == b'"' {
            return Some(at);
        }
        at += 2;
    }
}

/// Deserializes a caller's metadata. If it is past the limit, it is refused before its keys are built.
pub fn metadata<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Object, D::Error> {
    let raw = Box::<RawValue>::deserialize(deserializer)?;
    if raw.get().len() > limits::VALUE_BYTES {
        let bytes = without_spaces(raw.get()).len();
        limits::check_bytes("metadata", bytes, limits::VALUE_BYTES).map_err(D::Error::custom)?;
    }
    serde_json::from_str(raw.get()).map_err(|error| D::Error::custom(reason(&error)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parts_are_found_whatever_they_hold_and_however_they_are_spaced() {
        let found: Vec<_> = elements(" [ 1 ,\"],\" ,\n[2, 3],{\"a\": null},-1e3]").collect();
        assert_eq!(found, ["1", "\"],\"", "[2, 3]", "{\"a\": null}", "-1e3"]);
        let found: Vec<_> = members(r#"{ "a:" : [1] , "\"":true }"#).collect();
        assert_eq!(found, [(r#""a:""#, "[1]"), (r#""\"""#, "true")]);
        for json in ["[]", "{ }", "7", "\"[1]\"", ""] {
            assert_eq!(elements(json).count() + members(json).count(), 0, "{json}");
        }
    }
}
