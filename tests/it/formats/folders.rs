//! Folders and zip files, and the formats that spread over several files.

use std::fs;
use std::path::Path;

use serde_json::json;
use sheafdb::*;

use super::transcripts::{claude, claude_code, codex_line, codex_says, user};
use super::{Told, chatgpt, lines, outline};

fn import_path(store: &Store, path: &Path) -> Result<Told> {
    let mut told = Told::default();
    store.import_path(path, &ImportOptions::default(), |event| told.note(event)).map(|()| told)
}

fn import_folder(store: &Store, files: &[(&str, String)]) -> Told {
    let folder = tempfile::tempdir().unwrap();
    for (name, content) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).and_then(|()| fs::write(path, content)).unwrap();
    }
    import_path(store, folder.path()).unwrap()
}

#[test]
fn a_sub_agent_becomes_a_sub_session() -> Result<()> {
    let mut line = claude("1", None, user("Count them"));
    (line["agentId"], line["isSidechain"]) = ("x".into(), true.into());
    let store = Store::memory();
    let files = [
        ("p/s1/subagents/agent-x.jsonl", lines(&[line])),
        (
            "p/s1/subagents/agent-x.meta.json",
            json!({"description": "Counting", "toolUseId": "ls"}).to_string(),
        ),
        ("p/s1.jsonl", lines(&claude_code())),
        ("p/.DS_Store", "litter".into()),
        ("p/notes.md", "text".into()),
        ("p/empty.jsonl", String::new()),
        ("p/numbers.jsonl", "{\"n\":1}\n".repeat(100)),
    ];
    let Told { chats, skipped } = import_folder(&store, &files);
    let child = store.sessions().get(&chats[1].id)?.unwrap();
    let parent = Parent { session: chats[0].id.clone(), turn: None, tool_call: Some("ls".into()) };
    assert_eq!((child.title.as_deref(), child.parent), (Some("Counting"), Some(parent)));
    let named = ["empty.jsonl: the file is empty", "notes.md", "numbers.jsonl"];
    assert!(
        skipped.len() == 3 && skipped.iter().zip(named).all(|(told, name)| told.contains(name)),
        "{skipped:?}"
    );
    Ok(())
}

#[test]
fn a_codex_thread_is_followed_through_its_files() {
    let first = [
        codex_line("session_meta", json!({"id": "t"})),
        codex_says("user", "One"),
        codex_says("user", "Dropped"),
    ];
    let base = json!({"thread_id": "t", "end_ordinal_exclusive": 2});
    let second =
        [codex_line("session_meta", json!({"id": "t", "history_base": base})), codex_says("user", "Two")];
    let files = [("01/rollout-t.jsonl", lines(&first)), ("02/rollout-t_r2.jsonl", lines(&second))];
    let store = Store::memory();
    assert_eq!(import_folder(&store, &files).skipped, [""; 0]);
    assert_eq!(outline(store.messages("codex-t").all()), ["user: One", "user: Two"]);
    assert!(import_folder(&Store::memory(), &files[1..]).skipped[0].contains("begins in the rollout t"));
}

#[test]
fn mindconnect_brings_agents_sessions_and_messages() -> Result<()> {
    let message = |number: u64, sender: &str, kind: &str, content: &str| {
        let fields = json!({"sequenceNum": number, "senderType": sender, "type": kind, "content": content});
        fields.to_string().replacen('{', r#"{"sentAt":1700000000.123456789,"#, 1)
    };
    let session = |id: &str, parent: Option<&str>, began: u64| {
        json!({"id": id, "conversationId": format!("c-{id}"), "userId": "ada", "agentDefinitionId": "g", "title": id,
            "status": "COMPLETED", "startedAt": began, "parentSessionId": parent}).to_string()
    };
    let files = [
        (
            "ns/system/agents/g.json",
            json!({"id": "g", "name": "Guide", "systemPrompt": "Be brief", "maxIterations": 4}).to_string(),
        ),
        ("ns/users/ada/sessions/top/session.json", session("top", None, 1)),
        ("ns/sessions/sub/session.json", session("sub", Some("top"), 2)),
        ("ns/conversations/c-top/conversation.json", json!({"topic": "Trip"}).to_string()),
        ("ns/conversations/c-top/messages/0000000001_a.json", message(1, "USER", "CHAT", "Hi")),
        (
            "ns/conversations/c-top/messages/0000000004_b.json",
            message(4, "AGENT", "TOOL_CALL", r#"{"toolCalls":[{"id":"x","name":"f"}]}"#),
        ),
        ("ns/conversations/c-top/messages/0000000004_c.json", message(4, "AGENT", "TOOL_RESULT", "42")),
        ("ns/conversations/c-top/messages/0000000005_d.json", String::new()),
        ("ns/conversations/c-top/messages/0000000006_e.json.tmp", "{".into()),
        ("ns/conversations/alone/messages/0000000001_f.json", message(1, "AGENT", "CHAT", "Hello")),
    ];
    let store = Store::memory();
    let told = import_folder(&store, &files);
    assert!(
        matches!(&told.skipped[..], [one] if one.contains("0000000005_d.json: the file is empty")),
        "{told:?}"
    );
    let messages = store.messages("mindconnect-top");
    assert_eq!(outline(messages.all()), ["user: Hi", "assistant: f()", "tool: =42"]);
    assert!(
        messages.all()?[0].at.subsec_nanosecond() == 123_456_789 && messages.pending_tool_calls()?.is_empty()
    );
    let sub = store.sessions().get("mindconnect-sub")?.unwrap();
    assert_eq!(
        (sub.parent, sub.user, sub.status),
        (Some("mindconnect-top".into()), Some("ada".into()), SessionStatus::Completed)
    );
    assert_eq!(store.agents().get("g")?.unwrap().max_iterations, Some(4));
    assert_eq!(outline(store.messages("mindconnect-alone").all()), ["assistant: Hello"]);
    assert!(import_folder(&store, &files).chats.iter().map(|chat| chat.duplicate).eq([true; 3]));
    Ok(())
}

fn export_with_image() -> Vec<(&'static str, String)> {
    let image = json!({"content_type": "image_asset_pointer", "asset_pointer": "file-service://file-abc"});
    let asked = chatgpt::node(
        "q",
        "root",
        "user",
        json!({"content_type": "multimodal_text", "parts": [image, "What is it?"]}),
    );
    vec![
        ("export/conversations-000.json", json!([chatgpt::conversation("q", &[asked])]).to_string()),
        ("export/chat.html", "<html>".into()),
        ("export/file-abc-map.png", "pixels".into()),
        ("__MACOSX/export/._chat.html", "litter".into()),
    ]
}

#[track_caller]
fn assert_has_image(store: &Store, told: Told) {
    let messages = store.messages(told.only_chat().id);
    let attachment = &messages.all().unwrap()[0].attachments[0];
    assert_eq!(attachment.media_type, "image/png");
    assert_eq!(std::io::read_to_string(messages.open_attachment(attachment).unwrap()).unwrap(), "pixels");
}

#[test]
fn the_images_of_a_chatgpt_export_become_attachments() {
    let store = Store::memory();
    assert_has_image(&store, import_folder(&store, &export_with_image()));
}

#[cfg(feature = "zip")]
#[test]
fn a_zip_is_read_like_a_folder_unless_it_expands_without_bound() {
    use std::io::Write;
    let (folder, store) = (tempfile::tempdir().unwrap(), Store::memory());
    let path = folder.path().join("export");
    let mut zip = zip::ZipWriter::new(fs::File::create(&path).unwrap());
    for (name, content) in export_with_image() {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(content.as_bytes()).unwrap();
    }
    zip.finish().unwrap();
    assert_has_image(&store, import_path(&store, &path).unwrap());

    let whole = fs::read(&path).unwrap();
    // In the directory's first entry, the size of the file as it expands.
    let size_at = memchr::memmem::find(&whole, b"PK\x01\x02").unwrap() + 24;
    for (size, problem) in [(4_000_000_000u32, "100 times its own size"), (10, "conversations-000.json")] {
        fs::write(&path, [&whole[..size_at], &size.to_le_bytes(), &whole[size_at + 4..]].concat()).unwrap();
        let store = Store::memory();
        let error =
            import_path(&store, &path).map_or_else(|error| error.to_string(), |told| told.skipped.concat());
        assert!(error.contains(problem) && testing::contents(&store).unwrap().is_empty(), "{error}");
    }
    fs::write(&path, &whole[..whole.len() / 2]).unwrap();
    assert!(import_path(&store, &path).unwrap_err().to_string().contains("not a whole zip"));
}
