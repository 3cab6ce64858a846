//! Drops credentials from the requests and responses in traces. Message bodies are never touched.

use std::fmt;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::text::Json;

/// The name of a header or field that holds a credential ends in one of these, whatever its case, `-` and `_`.
const ANYWHERE: [&str; 11] = [
    "apikey",
    "subscriptionkey",
    "authorizationtoken",
    "authtoken",
    "accesstoken",
    "refreshtoken",
    "sessiontoken",
    "bearertoken",
    "clientsecret",
    "secretkey",
    "secretaccesskey",
];
/// These are common words, so they count only at the end of a header's name,
const IN_HEADERS: [&str; 5] = ["authorization", "cookie", "-token", "-key", "-secret"];
/// and these only as a whole name in a URL's query.
const IN_QUERIES: [&str; 3] = ["key", "token", "secret"];
/// Text without any of these has nothing to drop, and is not parsed.
const SIGNS: [&str; 11] = [
    "authorization",
    "key\"",
    "key\\",
    "key=",
    "token\"",
    "token\\",
    "token=",
    "secret",
    "headers",
    "://",
    "http/",
];

/// What the name of a field says of the text in it.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// The value itself, which may be a whole request as it is sent.
    Top,
    Headers,
    /// Names and values in turn, as in Node's `rawHeaders`.
    FlatHeaders,
    /// A URL, or the parameters of its query.
    Url,
    Elsewhere,
}

impl Place {
    fn inside(self, name: &str) -> Self {
        match name {
            "rawheaders" | "raw_headers" => Self::FlatHeaders,
            _ if matches!(self, Self::Headers | Self::FlatHeaders) || name.ends_with("headers") => {
                Self::Headers
            }
            "params" | "query" | "default_query" | "extra_query" => Self::Url,
            _ if ["url", "uri", "path", "endpoint"].iter().any(|ending| name.ends_with(ending)) => Self::Url,
            _ => Self::Elsewhere,
        }
    }
}

pub fn redact(json: &mut Json) {
    let lower = json.as_str().to_ascii_lowercase();
    let mentions = |word: &&str| memchr::memmem::find(lower.as_bytes(), word.as_bytes()).is_some();
    if SIGNS.iter().any(mentions)
        && let Some(cleaned) = cleaned(json.as_str(), Place::Top, |_| true)
    {
        *json = Json::from_valid(&cleaned);
    }
}

/// Whether `json` has a credential that is written out, and not left to a `${VAR}`.
pub fn has_literal_credential(json: &Json) -> bool {
    cleaned(json.as_str(), Place::Top, |value| !value.trim_matches('"').is_empty() && !value.contains("${"))
        .is_some()
}

pub fn names_credential(name: &str) -> bool {
    is_credential(name, Place::Elsewhere)
}

fn is_credential(name: &str, place: Place) -> bool {
    let name = name.trim().to_ascii_lowercase().replace('_', "-");
    let ends_in = |name: &str, endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
    ends_in(&name.replace('-', ""), &ANYWHERE)
        || match place {
            Place::Headers | Place::FlatHeaders => ends_in(&name, &IN_HEADERS),
            Place::Url if IN_QUERIES.contains(&&*name) => true,
            _ => ["authorization", "proxy-authorization", "http-authorization"].contains(&&*name),
        }
}

/// `None` if there is nothing to drop, so that the text stays as it is.
fn cleaned(json: &str, place: Place, is_secret: fn(&str) -> bool) -> Option<String> {
    let (members, [open, close]): (Vec<(Option<&RawValue>, &RawValue)>, _) = match json.as_bytes().first()? {
        b'{' => (serde_json::Deserializer::from_str(json).deserialize_map(Fields).ok()?, ['{', '}']),
        b'[' => {
            let items: Vec<_> = serde_json::from_str(json).ok()?;
            (items.into_iter().map(|item| (None, item)).collect(), ['[', ']'])
        }
        b'"' => {
            let is_url = ["\"http://", "\"https://"].iter().any(|scheme| json.starts_with(scheme))
                && !json.contains(' ');
            let place =
                Some(if is_url { Place::Url } else { place }).filter(|&place| place != Place::Elsewhere)?;
            let text: String = serde_json::from_str(json).ok()?;
            return cleaned_text(&text, place, is_secret).map(|kept| Json::from(kept.as_str()).to_string());
        }
        _ => return None,
    };
    let (mut kept, mut is_changed, mut follows_its_name) = (Vec::new(), false, false);
    for (index, (name, value)) in members.into_iter().enumerate() {
        let (name, value) = (name.map(RawValue::get), value.get());
        let bare_name = name.map(|name| name.trim_matches('"').to_ascii_lowercase());
        let is_named = match &bare_name {
            // An object under such a name describes a credential, as in a tool's schema, and is not one.
            Some(name) => is_credential(name, place) && value.starts_with(['"', '[']),
            None if !matches!(place, Place::Headers | Place::FlatHeaders) => false,
            None if std::mem::take(&mut follows_its_name) => true,
            None if place == Place::FlatHeaders
                && index % 2 == 0
                && is_credential(value.trim_matches('"'), place) =>
            {
                follows_its_name = true;
                continue;
            }
            None => header_name(value).is_some_and(|name| is_credential(&name, place)),
        };
        let inner_place = place.inside(&bare_name.unwrap_or_default());
        let is_dropped = is_named && is_secret(value);
        let inner = (!is_dropped).then(|| cleaned(value, inner_place, is_secret)).flatten();
        is_changed |= is_dropped || inner.is_some();
        let label = name.map(|name| format!("{name}:")).unwrap_or_default();
        kept.extend((!is_dropped).then(|| label + inner.as_deref().unwrap_or(value)));
    }
    is_changed.then(|| format!("{open}{}{close}", kept.join(",")))
}

fn cleaned_text(text: &str, place: Place, is_secret: fn(&str) -> bool) -> Option<String> {
    if text.starts_with(['{', '[']) && crate::text::check_depth(text.as_bytes(), 0).is_ok() {
        return cleaned(text, if place == Place::Top { Place::Elsewhere } else { place }, is_secret);
    }
    let is_kept = |pair: &str, separator, place| {
        !pair
            .split_once(separator)
            .is_some_and(|(name, value)| is_credential(name, place) && is_secret(value))
    };
    let without_query_keys = |url: &str| {
        let Some((address, query)) = url.split_once('?') else { return url.to_owned() };
        let kept: Vec<_> = query.split('&').filter(|pair| is_kept(pair, '=', Place::Url)).collect();
        if kept.is_empty() { address.into() } else { format!("{address}?{}", kept.join("&")) }
    };
    let lines = |text: &str| {
        text.split_inclusive('\n').filter(|line| is_kept(line, ':', Place::Headers)).collect::<String>()
    };
    let kept = match place {
        Place::Headers | Place::FlatHeaders => lines(text),
        Place::Url => without_query_keys(&without_password(text, is_secret)),
        _ => {
            let is_http = |line: &str| {
                let words: Vec<_> = line.split(' ').collect();
                matches!(words[..], [version, ..] | [_, _, version] if version.starts_with("HTTP/"))
            };
            let (first, rest) = text.split_once('\n').filter(|(first, _)| is_http(first))?;
            let (head, body) =
                rest.split_at(rest.find("\r\n\r\n").or(rest.find("\n\n")).unwrap_or(rest.len()));
            let first: Vec<_> = first.split(' ').map(without_query_keys).collect();
            format!("{}\n{}{body}", first.join(" "), lines(head))
        }
    };
    (kept != text).then_some(kept)
}

fn without_password(url: &str, is_secret: fn(&str) -> bool) -> String {
    let without = || {
        let (scheme, rest) = url.split_once("://")?;
        let (login, _) = rest.split(['/', '?']).next()?.rsplit_once('@')?;
        let (user, _) = login.split_once(':').filter(|(_, password)| is_secret(password))?;
        Some(format!("{scheme}://{user}{}", &rest[login.len()..]))
    };
    without().unwrap_or_else(|| url.into())
}

/// An object's fields with their names as they are written, since a name may repeat or hold a lone surrogate.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(Option<&'de RawValue>, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut fields: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| fields.next_entry().transpose())
            .map(|field| field.map(|(name, value)| (Some(name), value)))
            .collect()
    }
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
            (
                r#"{"rawHeaders":["a","key","X-Api-Key","s","b","c"]}"#,
                r#"{"rawHeaders":["a","key","b","c"]}"#,
            ),
            (r#"{"headers":"{\"Cookie\":\"s\",\"a\":1}"}"#, r#"{"headers":"{\"a\":1}"}"#),
            (r#"{"mcp_servers":[{"authorization_token":"s"}]}"#, r#"{"mcp_servers":[{}]}"#),
            (r#"{"\ud800":1,"apiKey":"s"}"#, r#"{"\ud800":1}"#),
            (
                r#"{"api_base":"https://u:s@h","path":"/v1?key=s"}"#,
                r#"{"api_base":"https://u@h","path":"/v1"}"#,
            ),
            (r#"{"params":{"key":"s","alt":"sse"}}"#, r#"{"params":{"alt":"sse"}}"#),
            (r#"{"url":"https://u:s@h/v1?alt=sse&key=s"}"#, r#"{"url":"https://u@h/v1?alt=sse"}"#),
            (
                r#""POST /v1?key=s HTTP/1.1\r\nAuthorization: s\r\nHost: a\r\n\r\nkey: kept""#,
                r#""POST /v1 HTTP/1.1\r\nHost: a\r\n\r\nkey: kept""#,
            ),
        ] {
            assert_eq!(redacted(text), expected);
        }
    }

    #[test]
    fn what_only_mentions_a_credential_stays_byte_for_byte() {
        for text in [
            r#"{ "content": "Authorization: needed", "cookie": "oat", "properties": {"api_key": {"type": "string"}} }"#,
            r#"{"headers": ["order_key", "Cookie", {"key": "a"}], "prior_authorization": "PA-1"}"#,
            r#"{"url": "https://h/a@b?project_key=A&page_token=2"}"#,
            r#""Why does HTTP/2 drop this header?\nAuthorization: needed""#,
        ] {
            assert_eq!(redacted(text), text);
        }
    }
}
