//! `{"messages": […]}`, as in OpenAI's fine-tuning files. The messages may have any shape.

use super::{Chat, ChatId, Fields, Format, Import, Node, Said};
use crate::error::{Error, Result};
use crate::limits;
use crate::text::{self, Json, Object};

pub struct OpenAi;

impl Format for OpenAi {
    fn name(&self) -> &'static str {
        "openai"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.has("messages") || !record.whole.get("messages").is_null()
    }

    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        let bodies = record.get("messages");
        let bodies = if bodies.is_null() { record.whole.get("messages") } else { bodies };
        if !bodies.is_array() {
            return Err(Error::Invalid(r#"not a chat: it needs a "messages" array"#.into()));
        }
        let messages = bodies.items().map(|body| Said::new(body, None, Node::NULL));
        let mut chat =
            Chat::new(ChatId::by_content(record), messages).titled(record.get("title"), Node::NULL);
        if record.iter().count() > 1 {
            chat.extras.fields = other_fields(record.whole, bodies)?;
        }
        import.add(chat)
    }
}

/// For export to give back. A `null` keeps the place of `messages`.
fn other_fields(record: Node, bodies: Node) -> Result<Object> {
    // They become one document. If they are too many for that, they are refused before they are built.
    limits::check_bytes("a document", record.json().len() - bodies.json().len(), limits::VALUE_BYTES)?;
    let mut fields = Object::new();
    for (key, value) in text::members(record.json()) {
        let key = Node::of(key).text();
        let value = if key == "messages" { Json::default() } else { Node::of(value).to_json() };
        if fields.insert(key.clone(), value).is_some() {
            return Err(Error::Invalid(format!("the key {key:?} comes twice")));
        }
    }
    Ok(fields)
}
