//! The same view of a message's body, whichever provider's shape it has.

use serde::Serialize;

use super::{Role, Tokens};

/// What a message says. A body of an unknown shape has none of it.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Content {
    /// Who speaks.
    pub role: Role,
    /// Its text parts, joined by line breaks.
    pub text: String,
    /// A system prompt that is in one message with what the user says.
    pub instructions: String,
    /// The model's reasoning. It is empty where the provider gives it only encrypted.
    pub reasoning: Option<String>,
    /// Its images and files, and those in its results.
    pub media: Vec<Media>,
    /// The tools that it calls.
    pub tool_calls: Vec<ToolCall>,
    /// The results that it brings.
    pub tool_results: Vec<ToolResult>,
    /// The tokens of the request that it answers, and its own.
    pub usage: Option<Tokens>,
}

impl Content {
    /// Whether there is nothing to read or look at.
    pub fn is_empty(&self) -> bool {
        self.text.is_empty()
            && self.reasoning.is_none()
            && self.media.is_empty()
            && self.tool_calls.is_empty()
            && self.tool_results.is_empty()
    }
}

/// An image, a sound or a file in a body.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Media {
    /// Such as `image/png`; `image/*` or `*/*` if the body says no more.
    pub media_type: String,
    /// Its file name.
    pub name: Option<String>,
    /// Its URL or the provider's id for it, if its content is elsewhere.
    pub location: Option<String>,
    /// Its content as the body has it, which is nearly always Base64.
    pub data: Option<String>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// The call's id. It may be empty, and real transcripts reuse ids.
    pub id: String,
    /// The tool.
    pub name: String,
    /// Its arguments, as JSON text.
    pub arguments: String,
}

/// What a tool returned.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct ToolResult {
    /// The id of the call that it answers. It may be empty.
    pub call_id: String,
    /// The tool, where the result names it.
    pub name: String,
    /// Its text, or its JSON.
    pub text: String,
    /// Whether the tool failed, or was not allowed to run.
    pub is_error: bool,
}

/// The length of a title that is taken from a message.
pub const TITLE_CHARS: usize = 60;

/// The first `most` characters of `text` on one line, with an ellipsis if there were more.
pub fn excerpt(text: &str, most: usize) -> Option<String> {
    let words = text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars()));
    let mut kept: Vec<char> = words.skip(1).take(most + 1).collect();
    if kept.len() > most {
        kept.truncate(most - 1);
        kept.pop_if(|last| *last == ' ');
        kept.push('…');
    }
    (!kept.is_empty()).then(|| kept.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_excerpt_is_cut_between_characters() {
        assert_eq!(excerpt(" 日本語の\n テキスト", 4).unwrap(), "日本語…");
        assert_eq!(excerpt("a\t b", 3).unwrap(), "a b");
        assert_eq!(excerpt(" \n", 3), None);
    }
}
