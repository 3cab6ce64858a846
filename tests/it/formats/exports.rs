//! Sheaf's own export.

use sheafdb::testing::{Throwaway, contents, deterministic};
use sheafdb::*;

use super::import;

fn chats(store: &Store) -> Vec<(String, Vec<u8>)> {
    contents(store)
        .unwrap()
        .into_iter()
        .filter(|(path, _)| path.starts_with("default/conversations/"))
        .collect()
}

/// The frozen store, with files that are large, binary and empty.
fn exported() -> (Throwaway, String) {
    let store = Throwaway::on_disk(deterministic())
        .with_fixture(concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/format-1"));
    let workspace = store.workspace(&SessionId::from("trip"));
    let binary = Vec::from_iter((0..9_000_000u32).map(|number| (number % 251 + 11) as u8));
    for (name, content) in
        [("big.bin", &binary[..]), ("empty", b""), ("odd.jsonl", b" {\"a\":1}\r\n{}\n{\"b\": 1.50}")]
    {
        workspace.write(name, content).unwrap();
    }
    let mut out = Vec::new();
    for header in
        store.conversations().headers().fetch().unwrap().iter().filter(|header| header.parent.is_none())
    {
        store.export(&header.id, ExportFormat::Sheaf, &mut out).unwrap();
    }
    (store, String::from_utf8(out).unwrap())
}

#[test]
fn every_byte_of_every_chat_comes_back() -> Result<()> {
    let (original, text) = exported();
    for store in [Throwaway::on_disk(deterministic()), Throwaway::in_memory(deterministic())] {
        assert_eq!(import(&store, text.replace('\n', "\r\n")).skipped, [""; 0]);
        assert!(chats(&store) == chats(&original) && store.check()?.is_empty());
        assert!(import(&store, &text).chats.iter().all(|chat| chat.duplicate));
        store.messages("trip").append(NewMessage::user("More"))?;
        assert!(import(&store, &text).skipped[0].contains("with another messages.jsonl"));
    }
    Ok(())
}

#[test]
fn a_chat_with_a_line_missing_or_a_path_that_leaves_it_is_refused_whole() {
    let chat = |id: &str, file: &str| {
        format!(
            "{{\"sheaf\":1,\"chat\":\"{id}\"}}\n{{\"file\":\"{file}\"}}\n{{\"line\":{{}}}}\n{{\"end\":2}}\n"
        )
    };
    let good = chat("b", "session.json");
    for bad in [
        chat("a", "../b/session.json"),
        chat("a", "notes.txt"),
        chat("a", "session.json").replace("{\"line\":{}}\n", ""),
        chat("a", "session.json").replace("{\"end\":2}\n", ""),
        chat("a", "session.json").replace("\"sheaf\":1", "\"sheaf\":2"),
    ] {
        let store = Store::memory();
        let told = import(&store, format!("{bad}{good}"));
        assert_eq!((told.skipped.len(), told.chats.len(), chats(&store).len()), (1, 1, 1), "{bad}");
    }
}
