//! Providers' messages, windows and search over them, and the exports of other apps.

mod chatgpt;
mod exports;
mod folders;
mod media;
mod others;
#[cfg(feature = "search")]
mod search;
mod shapes;
mod transcripts;
mod windows;

use serde_json::Value;
use sheafdb::*;

fn chat_of(store: &Store, bodies: impl IntoIterator<Item = impl Into<Json>>) -> Messages<'_> {
    let messages = store.messages(store.sessions().create(NewSession::new()).unwrap().id);
    messages.append_all(bodies.into_iter().map(NewMessage::new)).unwrap();
    messages
}

fn seqs(messages: &[Message]) -> Vec<u64> {
    messages.iter().map(|message| message.seq).collect()
}

fn lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// What an import has told.
#[derive(Debug, Default)]
struct Told {
    chats: Vec<ImportedChat>,
    skipped: Vec<String>,
}

impl Told {
    fn note(&mut self, event: ImportEvent) {
        match event {
            ImportEvent::Stored(chat) => self.chats.push(chat),
            ImportEvent::Skipped(damage) => self.skipped.push(damage.to_string()),
            _ => {}
        }
    }

    #[track_caller]
    fn only_chat(mut self) -> ImportedChat {
        assert!(self.chats.len() == 1 && self.skipped.is_empty(), "{self:?}");
        self.chats.remove(0)
    }
}

fn import(store: &Store, text: impl AsRef<[u8]>) -> Told {
    let mut told = Told::default();
    store.import("in", text.as_ref(), &ImportOptions::default(), |event| told.note(event)).unwrap();
    told
}

/// Each message as its role and what it has: text, `(reasoning)`, `call()` and `=result`.
fn outline(messages: Result<Page<Message>>) -> Vec<String> {
    let describe = |message: Message| {
        let Content { text, reasoning, tool_calls, tool_results, .. } = message.content();
        let calls = tool_calls.iter().map(|call| format!("{}()", call.name));
        let results = tool_results.iter().map(|result| format!("={}", result.text));
        let parts =
            reasoning.map(|text| format!("({text})")).into_iter().chain([text]).chain(calls).chain(results);
        format!("{}: {}", message.role, Vec::from_iter(parts.filter(|part| !part.is_empty())).join(" "))
    };
    messages.unwrap().whole().unwrap().into_iter().map(describe).collect()
}
