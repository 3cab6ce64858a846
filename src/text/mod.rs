//! JSON as text: callers' values kept verbatim, and files read as people save them.

mod frames;
mod json;

use std::io::Read;

pub use frames::{Frame, FrameKind, Frames};
pub use json::{Json, Object};
pub(crate) use json::{check_depth, one_line, without_spaces};
use serde::de::DeserializeOwned;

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

/// Parses the document `bytes`, which came from `path`.
pub fn parse_document<T: DeserializeOwned>(path: impl FnOnce() -> String, bytes: &[u8]) -> Result<T, Damage> {
    serde_json::from_slice(&decode(bytes)).map_err(|error| Damage::from_json(path(), &error))
}
