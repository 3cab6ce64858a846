//! Collects the content of a body, as the shapes find it.

use super::node::{Fields, Node};
use super::shapes;
use crate::model::{Content, Media, Role, Tokens, ToolCall, ToolResult};

/// How many wrappers and lists of parts are looked into.
const DEPTH: usize = 8;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Wanted {
    Role,
    Text,
    Everything,
}

pub struct Reader {
    content: Content,
    wanted: Wanted,
    depth: usize,
}

/// A result as a shape finds it.
pub struct Outcome<'a> {
    pub call_id: Node<'a>,
    pub name: Node<'a>,
    /// Text, parts, or any JSON.
    pub output: Node<'a>,
    pub is_error: bool,
}

impl<'a> Outcome<'a> {
    pub fn of(call_id: Node<'a>, output: Node<'a>) -> Self {
        Self { call_id, name: Node::NULL, output, is_error: false }
    }
}

impl Reader {
    pub fn read(body: Node, wanted: Wanted) -> Content {
        let mut reader = Self { content: Content::default(), wanted, depth: 0 };
        reader.message(body);
        reader.content
    }

    /// Reads a whole message, or the one inside a wrapper.
    pub fn message(&mut self, message: Node) {
        let message = message.fields();
        if message.iter().next().is_some() {
            self.deeper(|reader| shapes::read_message(&message, reader));
        }
    }

    /// Reads a string, a part, or a list of either. Frameworks mix the parts of several providers.
    pub fn parts(&mut self, parts: Node) {
        if self.wanted == Wanted::Role || parts.is_null() {
            return;
        }
        self.text(parts);
        self.deeper(|reader| {
            parts.items().for_each(|part| reader.parts(part));
            let part = parts.fields();
            if parts.is_object() && !shapes::read_part(&part, reader) {
                reader.parts(part.first(&["content", "text"]));
            }
        });
    }

    /// The first role that is known stands.
    pub fn role(&mut self, name: &str) {
        if self.content.role == Role::Unknown && !name.is_empty() {
            self.content.role = role_named(name);
        }
    }

    pub fn text(&mut self, text: Node) {
        if self.wanted >= Wanted::Text {
            add_line(&mut self.content.text, text.string());
        }
    }

    pub fn instructions(&mut self, text: Node) {
        if self.wants_everything() {
            add_line(&mut self.content.instructions, text.string());
        }
    }

    /// With null, it notes that there was reasoning which cannot be read.
    pub fn reasoning(&mut self, text: Node) {
        if self.wants_everything() {
            add_line(self.content.reasoning.get_or_insert_default(), text.string());
        }
    }

    /// `source` is a URL, a data URL or Base64. `media_type` counts unless a data URL has one.
    pub fn media(&mut self, media_type: &str, name: Node, source: Node) {
        /// Anything shorter is taken for an id or a path, unless it is in a data URL.
        const SHORTEST_DATA: usize = 64;
        if !self.wants_everything() {
            return;
        }
        let mut media =
            Media { media_type: media_type.replace("\\/", "/"), name: name.label(), ..Media::default() };
        let source = source.text();
        if let Some((about, data)) = source.strip_prefix("data:").and_then(|rest| rest.split_once(',')) {
            let stated = about.split(';').next().filter(|stated| !stated.is_empty());
            media.media_type = stated.map_or(media.media_type, String::from);
            media.data = Some(data.into());
        } else if source.len() >= SHORTEST_DATA && !source.contains("://") {
            media.data = Some(source);
        } else {
            media.location = Some(source).filter(|source| !source.is_empty());
        }
        if !media.media_type.contains('/') {
            let is_sort = ["image", "audio", "video"].contains(&media.media_type.as_str());
            media.media_type = format!("{}/*", if is_sort { &media.media_type } else { "*" });
        }
        self.content.media.push(media);
    }

    pub fn call(&mut self, id: Node, name: &str, arguments: Node) {
        // An object with none of the three is not a call.
        if self.wants_everything() && !(id.is_null() && name.is_empty() && arguments.is_null()) {
            self.content.tool_calls.push(ToolCall {
                id: id.text(),
                name: name.into(),
                arguments: arguments.text(),
            });
        }
    }

    pub fn calls(&self) -> &[ToolCall] {
        &self.content.tool_calls
    }

    pub fn result(&mut self, Outcome { call_id, name, output, is_error }: Outcome) {
        if !self.wants_everything() {
            return;
        }
        let mut inner = Self { content: Content::default(), ..*self };
        inner.deeper(|inner| inner.output(output));
        self.content.media.append(&mut inner.content.media);
        let text = inner.content.text;
        self.content.tool_results.push(ToolResult {
            call_id: call_id.text(),
            name: name.text(),
            text,
            is_error,
        });
    }

    /// `input` includes `cached`.
    pub fn usage(&mut self, input: u64, output: u64, cached: u64) {
        if input > 0 || output > 0 {
            self.content.usage = Some(Tokens { input, output, cached });
        }
    }

    /// Adds any value to the text, as JSON unless it is a string.
    pub fn data(&mut self, value: Node) {
        if self.wanted >= Wanted::Text {
            add_line(&mut self.content.text, Some(value.text()));
        }
    }

    pub fn wants_everything(&self) -> bool {
        self.wanted == Wanted::Everything
    }

    /// A tool may return any JSON. What is not surely a list of parts is kept as JSON, so that no field is lost.
    fn output(&mut self, output: Node) {
        let looks_like_part = |part: &Fields| {
            part.has("type") || part.has("kind") || (output.is_array() && part.iter().count() == 1)
        };
        let mut has_parts = false;
        for item in output.items().chain(output.is_object().then_some(output)) {
            let part = item.fields();
            if looks_like_part(&part) && shapes::read_part(&part, self) {
                has_parts = true;
            } else {
                self.data(item);
            }
        }
        if !has_parts {
            self.content.text = output.text();
        }
    }

    fn deeper(&mut self, read: impl FnOnce(&mut Self)) {
        if self.depth < DEPTH {
            self.depth += 1;
            read(self);
            self.depth -= 1;
        }
    }
}

/// Roles that Sheaf has no word of its own for, such as `developer`, are kept.
pub fn role_named(name: &str) -> Role {
    let is_one_of = |names: &[&str]| names.iter().any(|known| known.eq_ignore_ascii_case(name));
    match () {
        () if is_one_of(&["user", "human"]) => Role::User,
        () if is_one_of(&["assistant", "ai", "model"]) => Role::Assistant,
        () if is_one_of(&["tool"]) => Role::Tool,
        () if is_one_of(&["system"]) => Role::System,
        () => name.into(),
    }
}

fn add_line(text: &mut String, line: Option<String>) {
    match line.filter(|line| !line.is_empty()) {
        Some(line) if text.is_empty() => *text = line,
        Some(line) => text.extend(["\n", &line]),
        None => {}
    }
}
