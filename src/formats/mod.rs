//! What others have written: the shapes of providers' messages, and the files in which apps keep or export chats.

pub mod files;
mod node;
mod reader;
mod shapes;

use self::node::Node;
use self::reader::{Reader, Wanted};
use crate::model::{Content, Message, Role};
use crate::text::Json;

impl Content {
    /// The content of a message body.
    pub fn of(body: &Json) -> Self {
        Reader::read(Node::of(body.as_str()), Wanted::Everything)
    }

    /// Its text alone, without the cost of building its calls, results and media.
    pub(crate) fn text_of(body: &Json) -> String {
        Reader::read(Node::of(body.as_str()), Wanted::Text).text
    }
}

impl Message {
    /// What the message says, read from its body, or from [`read_as`](Self::read_as) if it has that.
    pub fn content(&self) -> Content {
        Content::of(self.readable())
    }
}

/// The role that a body states or implies.
pub fn role_of(body: &Json) -> Role {
    // Most bodies begin with it, and then the rest need not be parsed.
    let leading =
        body.as_str().strip_prefix(r#"{"role":"#).and_then(|rest| rest.trim_start().strip_prefix('"'));
    match leading.and_then(|rest| rest.split_once('"')) {
        Some((role, _)) if !role.contains('\\') => reader::role_named(role),
        _ => Reader::read(Node::of(body.as_str()), Wanted::Role).role,
    }
}

#[cfg(test)]
mod tests;
