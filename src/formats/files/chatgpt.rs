//! The `conversations.json` of a ChatGPT export. Each chat is a tree of messages, of which it shows one branch.

use super::tree::Tree;
use super::{Chat, ChatId, Fields, Format, Import, Node, Said};
use crate::error::{Error, Result};
use crate::formats::reader::{Outcome, Reader};
use crate::text::{Json, Object};

pub struct ChatGpt;

struct Entry<'a> {
    id: &'a str,
    parent: Node<'a>,
    message: Fields<'a>,
    node: Node<'a>,
}

impl Entry<'_> {
    /// The root, and the empty system messages that ChatGPT shows nobody. They stay with the chat's own fields.
    fn is_blank(&self) -> bool {
        let is_empty = || {
            let parts = self.message.get("content").get("parts");
            parts.is_array() && parts.items().all(|part| part.json() == r#""""#)
        };
        !self.message.whole.is_object()
            || (self.message.get("author").get("role").word() == "system" && is_empty())
    }
}

impl Format for ChatGpt {
    fn name(&self) -> &'static str {
        "chatgpt"
    }

    fn recognises(&self, record: &Fields) -> bool {
        !record.has("messages")
            && (record.has("mapping") || (record.has("create_time") && record.has("update_time")))
    }

    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        if !record.get("mapping").is_object() {
            return Err(Error::Invalid("a ChatGPT chat without a `mapping` of its messages".into()));
        }
        let entry = |(id, node): (_, _)| {
            let node = Node::fields(node);
            Entry { id, parent: node.get("parent"), message: node.get("message").fields(), node: node.whole }
        };
        let entries: Vec<_> = record.get("mapping").members().map(entry).collect();
        let tree = Tree::new(entries.iter().map(|entry| (entry.id, entry.parent.word())));
        // The order of the keys means nothing.
        let mut by_time = Vec::from_iter(0..entries.len());
        by_time.sort_by_cached_key(|&place| entries[place].message.get("create_time").time());
        let order = tree.parents_first(by_time.into_iter());
        let current = entries.iter().position(|entry| entry.id == record.get("current_node").word());
        let is_shown = tree.path_to(current.or(order.last().copied()));

        let paths = import.paths();
        let said = |place: usize| {
            let Entry { id, parent, message, .. } = &entries[place];
            let mut said = Said::new(message.whole, Some(id.to_string()), message.get("create_time"));
            said.message.metadata.insert("parent".into(), parent.to_json());
            if paths.len() > 1 {
                said.files = files_of(message, &paths);
            }
            said.by(crate::formats::reader::role_named(role_of(message))).inactive(!is_shown[place])
        };
        let (blank, spoken): (Vec<_>, Vec<_>) =
            order.into_iter().partition(|&place| entries[place].is_blank());
        let blank = blank.into_iter().map(|place| (entries[place].id.into(), entries[place].node.to_json()));
        let blank = Json::new(&Object::from_iter(blank))?;
        let messages = spoken.into_iter().map(said);
        let id = ChatId::of(self.name(), record.first(&["conversation_id", "id"]), record);
        let mut chat = Chat::new(id, messages).titled(record.get("title"), record.get("create_time"));
        chat.session.archived = record.get("is_archived").is_true();
        let mut chat = chat.updated(record.get("update_time")).keeping_fields(record, &["mapping"]);
        chat.extras.fields.insert("mapping".into(), blank);
        import.add(chat)
    }

    fn is_companion(&self, name: &str) -> bool {
        [
            "chat.html",
            "user.json",
            "message_feedback.json",
            "model_comparisons.json",
            "shared_conversations.json",
        ]
        .contains(&name)
    }

    fn read_message(&self, message: &Fields, reader: &mut Reader) -> bool {
        if !message.get("author").is_object() || message.get("content").get("content_type").is_null() {
            return false;
        }
        reader.role(role_of(message));
        let content = message.get("content").fields();
        let whole = content.first(&["text", "result", "parts"]);
        let whole = whole.items().next().filter(|_| whole.items().count() == 1).unwrap_or(whole);
        match (content.get("content_type").word(), message.get("recipient").word()) {
            ("thoughts", _) => {
                reader.reasoning(Node::NULL);
                content.get("thoughts").items().for_each(|thought| reader.reasoning(thought.get("content")));
            }
            ("reasoning_recap", _) => reader.reasoning(content.get("content")),
            ("user_editable_context", _) => {
                reader.text(content.get("user_profile"));
                reader.text(content.get("user_instructions"));
            }
            (_, tool) if role_of(message) == "assistant" && !matches!(tool, "" | "all") => {
                reader.call(Node::NULL, tool, whole);
            }
            ("execution_output", _) => {
                reader.result(Outcome {
                    name: message.get("author").get("name"),
                    ..Outcome::of(Node::NULL, whole)
                });
            }
            // Other tools speak without a call, or several times for one.
            _ => {
                reader.text(content.first(&["text", "result"]));
                content.get("parts").items().for_each(|part| read_part(part, reader));
            }
        }
        true
    }
}

fn role_of<'a>(message: &Fields<'a>) -> &'a str {
    match message.get("content").get("content_type").word() {
        // Custom instructions, which the user did not say in this chat.
        "user_editable_context" | "model_editable_context" => "system",
        _ => message.get("author").get("role").word(),
    }
}

fn read_part(part: Node, reader: &mut Reader) {
    let fields = part.fields();
    reader.text(fields.get("text").or(part));
    if fields.has("asset_pointer") {
        let sort = fields.get("content_type").word().trim_end_matches("_asset_pointer");
        reader.media(sort, Node::NULL, fields.get("asset_pointer"));
    }
}

/// An export has each image and upload under a name that begins with its id.
fn files_of(message: &Fields, paths: &[String]) -> Vec<String> {
    let pointers = message.get("content").get("parts").items().map(|part| part.get("asset_pointer"));
    let uploads = message.get("metadata").get("attachments").items().map(|upload| upload.get("id"));
    let ids = pointers
        .chain(uploads)
        .filter_map(|id| id.word().rsplit('/').next())
        .filter(|id| id.starts_with("file"));
    let find = |id: &str| {
        let is_named = |name: &str| {
            name.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with(['-', '.']))
        };
        paths.iter().find(|path| path.rsplit('/').next().is_some_and(is_named)).cloned()
    };
    std::collections::BTreeSet::from_iter(ids).into_iter().filter_map(find).collect()
}
