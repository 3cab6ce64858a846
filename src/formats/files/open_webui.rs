//! A chat of Open WebUI, bare or as it is exported. Its `history` has every branch, and `messages` repeats one.

use super::tree::Tree;
use super::{Chat, ChatId, Extras, Fields, Format, Import, Said};
use crate::error::Result;

pub struct OpenWebUi;

impl Format for OpenWebUi {
    fn name(&self) -> &'static str {
        "open-webui"
    }

    fn recognises(&self, record: &Fields) -> bool {
        record.get("history").or(record.get("chat").get("history")).get("messages").is_object()
    }

    fn read(&self, record: &Fields, import: &mut dyn Import) -> Result<()> {
        let inner = record.get("chat").or(record.whole).fields();
        let history = inner.get("history").fields();
        let mut entries: Vec<_> =
            history.get("messages").members().map(|(id, message)| (id, message.fields())).collect();
        entries.sort_by_cached_key(|(_, message)| message.get("timestamp").time());
        let tree = Tree::new(entries.iter().map(|(id, message)| (*id, message.get("parentId").word())));
        let current = entries.iter().position(|(id, _)| *id == history.get("currentId").word());
        let is_shown = tree.path_to(current.or(entries.len().checked_sub(1)));

        let mut extras = Extras::default();
        let mut messages = Vec::new();
        for place in tree.parents_first(0..entries.len()) {
            let (id, message) = &entries[place];
            let said = Said::new(message.whole, Some(id.to_string()), message.get("timestamp"));
            extras.count_usage_in(message.whole, id.to_string(), message.get("model"), said.message.at);
            messages.push(said.inactive(!is_shown[place]));
        }
        if record.has("chat") {
            let outer = record.iter().filter(|(key, _)| *key != "chat");
            let outer =
                crate::text::Object::from_iter(outer.map(|(key, value)| (key.into(), value.to_json())));
            extras.records.push(crate::text::Json::new(&outer)?);
        }
        let mut chat =
            Chat { extras, ..Chat::new(ChatId::of(self.name(), record.get("id"), record), messages) };
        chat.updated_at = record.get("updated_at").time();
        (chat.session.pinned, chat.session.archived) =
            (record.get("pinned").is_true(), record.get("archived").is_true());
        import.add(
            chat.titled(inner.get("title"), record.get("created_at"))
                .keeping_fields(&inner, &["history", "messages"]),
        )
    }
}
