//! The text of a message as a person reads it: JSON without its escapes, and terminal output without its colours.

use serde::de::IgnoredAny;

use crate::formats::files::Node;
use crate::model::{Content, Message};
use crate::text;

/// How many times over JSON may be inside a JSON string.
const DEPTH: usize = 3;

/// What is said and thought, with the tools that are called, what they return, and the names of files.
pub fn text_of(message: &Message) -> String {
    let Content { text, instructions, reasoning, media, tool_calls, tool_results, .. } = message.content();
    let calls = tool_calls.iter().flat_map(|call| [&call.name, &call.arguments]);
    let results = tool_results.iter().map(|result| &result.text);
    let names =
        media.iter().flat_map(|media| &media.name).chain(message.attachments.iter().map(|file| &file.name));
    let mut readable = String::with_capacity(text.len());
    for piece in [&text, &instructions].into_iter().chain(&reasoning).chain(calls).chain(results).chain(names)
    {
        if !piece.is_empty() && !readable.is_empty() {
            readable.push('\n');
        }
        add(&mut readable, piece, DEPTH);
    }
    readable
}

fn add(readable: &mut String, piece: &str, depth: usize) {
    if depth == 0 || !piece.contains('\\') || !is_json(piece) {
        return add_without_colours(readable, piece);
    }
    for (between, string) in text::split_strings(piece.as_bytes()) {
        let [between, string] =
            [between, string].map(|bytes| str::from_utf8(bytes).expect("it was cut at quotes"));
        readable.push_str(between);
        // Tools cut their output short, in the middle of a string too.
        let closed = || Node::of(&format!("{}\"", string.trim_end_matches('\\'))).string();
        match Node::of(string).string().or_else(closed) {
            Some(decoded) => {
                readable.push('"');
                add(readable, &decoded, depth - 1);
                readable.push('"');
            }
            None => readable.push_str(string),
        }
    }
}

/// Each line by itself, so that a sequence which never ends hides no more than that.
pub fn add_without_colours(readable: &mut String, text: &str) {
    for line in text.split_inclusive('\n') {
        match line.contains('\u{1b}') {
            true => readable.extend(anstream::adapter::strip_str(line)),
            false => readable.push_str(line),
        }
    }
}

/// Whether it begins with a JSON value, or with as much of one as there is. A path such as `C:\new` is no JSON.
fn is_json(text: &str) -> bool {
    let first = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>().next();
    text.trim_start().starts_with(['{', '[', '"'])
        && first.is_some_and(|first| first.err().is_none_or(|error| error.is_eof()))
}
