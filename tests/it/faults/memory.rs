//! What is held in memory does not follow the size of bad input or of damage. The command's tests run the same
//! under a cap.

use std::fs::OpenOptions;
use std::io::Write;

use sheafdb::{Error, ImportEvent, ImportOptions, Json, NewMessage, limits};

use super::site::{LOG, Site, say, texts};

const MIB: usize = 1 << 20;

fn add(site: &Site, file: &str, bytes: impl AsRef<[u8]>) {
    let mut file = OpenOptions::new().append(true).open(site.chat("a").join(file)).unwrap();
    file.write_all(bytes.as_ref()).unwrap();
}

/// Zeros that are longer than any line, and take no room on most file systems.
fn add_zeros(site: &Site, file: &str) {
    let file = OpenOptions::new().write(true).open(site.chat("a").join(file)).unwrap();
    file.set_len(file.metadata().unwrap().len() + 140 * MIB as u64).unwrap();
}

fn line(seq: u64, padding: usize) -> String {
    format!(r#"{{"seq":{seq},"body":{{"content":"{seq}","padding":"{}"}}}}"#, "x".repeat(padding)) + "\n"
}

#[test]
fn append_all_stops_reading_once_it_is_past_the_limit() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let message = NewMessage::user("x".repeat(MIB));
    for message in [message.clone(), message.external_id("again")] {
        let mut taken = 0;
        let messages = std::iter::repeat_n(message, 300).inspect(|_| taken += 1);
        let error = store.messages("a").append_all(messages).map(drop).unwrap_err();
        assert!(matches!(error, Error::TooLarge { .. }) && error.to_string().contains("256 MiB"), "{error}");
        assert_eq!(taken, limits::COMMIT_BYTES / MIB);
    }
    assert_eq!(texts(&store, "a"), ["one", "two", "three"]);
}

#[test]
fn a_short_chat_of_too_many_messages_does_not_take_the_others_with_it() {
    let chat = |count: usize| format!("{{\"messages\":[{}{{}}]}}\n", "{},".repeat(count - 1));
    let source = [chat(1), chat(2_500_000), chat(2)].concat();
    let mut stored = Vec::new();
    let mut skipped = Vec::new();
    let report = |event| match event {
        ImportEvent::Stored(chat) => stored.push(chat.messages),
        // The messages of the other two have no known shape.
        ImportEvent::Skipped(damage) if damage.line == Some(2) => skipped.push(damage.to_string()),
        _ => {}
    };
    Site::empty().open().import("in", source.as_bytes(), &ImportOptions::default(), report).unwrap();
    assert_eq!(stored, [1, 2]);
    assert!(
        matches!(&skipped[..], [one] if one.starts_with("in:2:") && one.contains("256 MiB")),
        "{skipped:?}"
    );
}

#[test]
fn empty_objects_are_not_tool_calls() {
    let body: Json = r#"{"role":"assistant","tool_calls":[{},{}]}"#.parse().unwrap();
    assert!(sheafdb::Content::of(&body).tool_calls.is_empty());
}

#[test]
fn long_lines_and_longer_damage_are_passed_in_both_directions() {
    let site = Site::with_chats(&["a"]);
    add(&site, LOG, line(4, 3 * MIB));
    add_zeros(&site, LOG);
    add(&site, LOG, ["\n", &line(5, 3 * MIB), &line(6, 0), &line(7, 2 * MIB)].concat());
    let store = site.open();
    let messages = store.messages("a");
    let seqs = |page: &[sheafdb::Message]| page.iter().map(|message| message.seq).collect::<Vec<_>>();
    for page in [messages.all().unwrap(), messages.last(7).unwrap()] {
        assert_eq!(seqs(&page), [1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(page.damage.iter().map(|damage| damage.line).collect::<Vec<_>>(), [Some(5)]);
    }
    for seq in 3..=7 {
        assert_eq!(seqs(&messages.range(seq..=seq).unwrap()), [seq]);
    }
    let appended = say(&store, "a", "eight");
    assert_eq!(messages.get(&appended.id).unwrap().unwrap().seq, 8);
}

#[test]
fn a_log_out_of_order_is_read_whole_past_what_is_kept_in_memory() {
    let site = Site::with_chats(&["a"]);
    add(&site, LOG, (4..=24).rev().map(|seq| line(seq, MIB)).collect::<String>());
    assert_eq!(texts(&site.open(), "a")[3..], (4..=24).map(|seq| seq.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_thousand_problems_of_a_log_are_listed_and_all_are_repaired() {
    for last_lines in [line(4, 0) + &line(5, 0), line(5, 0) + &line(4, 0)] {
        let site = Site::with_chats(&["a"]);
        add(&site, LOG, "oops\n".repeat(5000) + &last_lines);
        let store = site.open();
        let page = store.messages("a").all().unwrap();
        assert_eq!(page.len(), 5);
        assert!(page.damage.len() <= 1002 && page.damage[1000].problem.contains("not listed"));
        assert!(store.repair().unwrap().len() <= 1002);
        assert!(store.check().unwrap().is_empty() && site.has_set_aside("oops\n".repeat(5000)));
        assert_eq!(texts(&store, "a")[3..], ["4", "5"]);
    }
}

#[test]
fn a_draft_with_a_torn_tail_of_any_size_keeps_its_chunks() {
    let site = Site::with_chats(&["a"]);
    site.open().messages("a").draft("reply").push("so far").unwrap();
    add_zeros(&site, "drafts/reply.jsonl");
    assert_eq!(site.open().messages("a").draft("reply").get().unwrap().unwrap().text, "so far");
}
