//! The `conversations.json` of a Claude.ai export.

use super::tree::Tree;
use super::{Chat, ChatId, Fields, Format, Import, Node, Said};
use crate::error::Result;
use crate::formats::reader::Reader;

pub struct ClaudeAi;

impl Format for ClaudeAi {
    fn name(&self) -> &'static str {
        "claude-ai"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.get("chat_messages").is_array()
    }

    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        let messages: Vec<_> = record.get("chat_messages").items().map(Node::fields).collect();
        let links = messages
            .iter()
            .map(|message| (message.get("uuid").word(), message.get("parent_message_uuid").word()));
        // Older exports name no parents, and have one branch.
        let has_branches = links.clone().any(|(_, parent)| !parent.is_empty());
        let current = links.clone().position(|(id, _)| id == record.get("current_leaf_message_uuid").word());
        let is_shown = Tree::new(links).path_to(current.or(messages.len().checked_sub(1)));
        let said = messages.iter().zip(is_shown).map(|(message, is_shown)| {
            Said::new(message.whole, message.get("uuid").label(), message.get("created_at"))
                .inactive(has_branches && !is_shown)
        });
        let chat = Chat::new(ChatId::of(self.name(), record.get("uuid"), record), said)
            .updated(record.get("updated_at"));
        import.add(
            chat.titled(record.get("name"), record.get("created_at"))
                .keeping_fields(record, &["chat_messages"]),
        )
    }

    fn is_companion(&self, name: &str) -> bool {
        name == "users.json"
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        let sender = message.get("sender").word();
        if !matches!(sender, "human" | "assistant") || !message.has("uuid") {
            return false;
        }
        reader.role(sender);
        // `text` repeats the blocks, where there are any.
        let blocks = message.get("content");
        reader.parts(if blocks.items().next().is_some() { blocks } else { message.get("text") });
        message.get("attachments").items().for_each(|pasted| reader.text(pasted.get("extracted_content")));
        message.get("files").items().for_each(|file| reader.media("", file.get("file_name"), Node::NULL));
        true
    }
}
