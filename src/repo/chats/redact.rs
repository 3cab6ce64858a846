//! Drops credentials from the requests and responses in traces. Message bodies are never touched.

use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::value::RawValue;

use crate::text::Json;

/// The name of a header or field that holds a credential ends in one of these, in any case of letters.
const ANYWHERE: [&str; 4] = ["authorization", "api-key", "api_key", "apikey"];
/// These are common words, so they count only inside a field whose name ends in `headers`.
const IN_HEADERS: [&str; 3] = ["cookie", "-token", "-key"];

pub fn redact(json: &mut Json) {
    let lower = json.as_str().to_ascii_lowercase();
    let mentions = |word: &&str| memchr::memmem::find(lower.as_bytes(), word.as_bytes()).is_some();
    if ANYWHERE.iter().chain(&["headers"]).any(mentions)
        && let Some(cleaned) = cleaned(json.as_str(), false, |_| true)
    {
        *json = Json::from_valid(&cleaned);
    }
}

/// Whether `json` has a credential that is written out, and not left to a `${VAR}`.
pub fn has_literal_credential(json: &Json) -> bool {
    cleaned(json.as_str(), false, |value| value != r#""""# && !value.contains("${")).is_some()
}

pub fn is_credential(name: &str, in_headers: bool) -> bool {
    let name = name.trim().to_ascii_lowercase();
    ANYWHERE.iter().chain(IN_HEADERS.iter().filter(|_| in_headers)).any(|ending| name.ends_with(ending))
}

/// `None` if there is nothing to drop, so that the text stays as it is.
fn cleaned(json: &str, in_headers: bool, is_secret: fn(&str) -> bool) -> Option<String> {
    let (members, [open, close]): (Vec<(Option<String>, &RawValue)>, _) = match json.as_bytes().first()? {
        b'{' => {
            let fields: IndexMap<String, _> = serde_json::from_str(json).ok()?;
            (fields.into_iter().map(|(name, value)| (Some(name), value)).collect(), ['{', '}'])
        }
        b'[' => (
            serde_json::from_str::<Vec<_>>(json).ok()?.into_iter().map(|item| (None, item)).collect(),
            ['[', ']'],
        ),
        // Headers as they are sent, one to a line.
        b'"' if in_headers => {
            let text: String = serde_json::from_str(json).ok()?;
            let is_kept = |line: &&str| {
                !line
                    .split_once(':')
                    .is_some_and(|(name, value)| is_credential(name, true) && is_secret(value))
            };
            let kept: String = text.split_inclusive('\n').filter(is_kept).collect();
            return (kept != text).then(|| Json::from(kept.as_str()).to_string());
        }
        _ => return None,
    };
    let (mut kept, mut is_changed) = (Vec::new(), false);
    for (name, value) in members {
        // An object under such a name describes a credential, as in a tool's schema, and is not one.
        let is_named = match &name {
            Some(name) => is_credential(name, in_headers) && value.get().starts_with(['"', '[']),
            None => in_headers && header_name(value.get()).is_some_and(|name| is_credential(&name, true)),
        };
        let is_dropped = is_named && is_secret(value.get());
        let opens_headers = name.as_ref().is_some_and(|name| name.to_ascii_lowercase().ends_with("headers"));
        let inner =
            (!is_dropped).then(|| cleaned(value.get(), in_headers || opens_headers, is_secret)).flatten();
        is_changed |= is_dropped || inner.is_some();
        let label = name.map(|name| format!("{}:", Json::from(name.as_str()))).unwrap_or_default();
        kept.extend((!is_dropped).then(|| label + inner.as_deref().unwrap_or(value.get())));
    }
    is_changed.then(|| format!("{open}{}{close}", kept.join(",")))
}

/// The name in `["name", "value"]` or `{"name": …, "value": …}`.
fn header_name(json: &str) -> Option<String> {
    #[derive(Deserialize)]
    struct Header {
        #[serde(alias = "key")]
        name: String,
        #[serde(rename = "value")]
        _value: serde::de::IgnoredAny,
    }
    serde_json::from_str(json).ok().map(|header: Header| header.name)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn redacted(text: &str) -> String {
        let mut json = text.parse().unwrap();
        redact(&mut json);
        json.to_string()
    }

    #[test]
    fn credentials_go_in_every_shape_that_headers_take() {
        for (text, expected) in [
            (
                r#"{"headers":{"Authorization":"Bearer s","Accept":"*/*"},"n":1.50}"#,
                r#"{"headers":{"Accept":"*/*"},"n":1.50}"#,
            ),
            (r#"{"extra_headers":[["X-Api-Key","s"],["a","b"]]}"#, r#"{"extra_headers":[["a","b"]]}"#),
            (r#"{"headers":[{"name":"Set-Cookie","value":"s"}]}"#, r#"{"headers":[]}"#),
            (r#"{"headers":"Host: a\r\nauthorization: s\r\n"}"#, r#"{"headers":"Host: a\r\n"}"#),
            (r#"[{"kwargs":{"openai_api_key":"s","model":"m"}}]"#, r#"[{"kwargs":{"model":"m"}}]"#),
        ] {
            assert_eq!(redacted(text), expected);
        }
    }

    #[test]
    fn what_only_mentions_a_credential_stays_byte_for_byte() {
        let text = r#"{ "content": "Authorization: needed", "cookie": "oat", "properties": {"api_key": {"type": "string"}} }"#;
        assert_eq!(redacted(text), text);
    }
}
