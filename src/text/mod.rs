//! JSON as text: callers' values kept verbatim, and files read as people save them.

mod frames;
mod json;
mod parts;
mod time;

use std::io::Read;

pub use frames::{Frame, FrameKind, Frames};
pub use json::{Json, Object};
pub(crate) use json::{check_depth, one_line, split_strings, without_spaces};
pub(crate) use parts::{elements, members, metadata};
use serde::de::DeserializeOwned;
pub(crate) use time::time;

use crate::error::Damage;
pub(crate) use crate::error::json_problem as reason;

/// Reads `source` as UTF-8, or as what its byte-order mark says. Invalid UTF-8 is passed on for the
/// parser to refuse, since a replacement character would be a silent change.
pub fn decoded<R: Read>(source: R) -> impl Read {
    encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(source)
}

/// The text of a whole document.
pub fn decode(bytes: &[u8]) -> Vec<u8> {
    let mut text = Vec::with_capacity(bytes.len());
    decoded(bytes).read_to_end(&mut text).expect("reading from memory cannot fail");
    text
}

pub fn has_byte_order_mark(bytes: &[u8]) -> bool {
    encoding_rs::Encoding::for_bom(bytes).is_some()
}

/// Parses the document `bytes`, which came from `path`.
pub fn parse_document<T: DeserializeOwned>(path: impl FnOnce() -> String, bytes: &[u8]) -> Result<T, Damage> {
    serde_json::from_slice(&decode(bytes)).map_err(|error| Damage::from_json(path(), &error))
}

/// Parses an object that a person wrote for a type, and refuses a field that the type does not have.
pub fn parse_strictly<T: DeserializeOwned>(json: &[u8]) -> Result<T, String> {
    let (text, mut unknown) = (decode(json), None);
    let describe = |error: serde_json::Error| format!("{} on line {}", reason(&error), error.line());
    let mut parser = serde_json::Deserializer::from_slice(&text);
    let mut note =
        |field: serde_ignored::Path| _ = unknown.get_or_insert(field.to_string().replace("?.", ""));
    let value = serde_path_to_error::deserialize(serde_ignored::Deserializer::new(&mut parser, &mut note))
        .map_err(|error| match error.path().to_string().as_str() {
            "." | "?" => describe(error.into_inner()),
            field => format!("field `{field}`: {}", describe(error.into_inner())),
        });
    match unknown {
        _ if !text.trim_ascii_start().starts_with(b"{") => Err("not a JSON object".into()),
        Some(field) => Err(format!("there is no field `{field}`; your own fields belong in `metadata`")),
        None => value.and_then(|value| parser.end().map(|()| value).map_err(describe)),
    }
}
