//! Files as people and their editors save them read like clean ones.

use serde_json::Value;
use sheafdb::{ImportEvent, ImportOptions, Store};

use super::site::{LOG, SESSION, Site, row, say, texts};

type Saver = fn(&str) -> Vec<u8>;

fn values(text: &str) -> Vec<Value> {
    serde_json::Deserializer::from_str(text).into_iter().map(Result::unwrap).collect()
}

fn utf16(text: &str, bytes_of: fn(u16) -> [u8; 2]) -> Vec<u8> {
    format!("\u{feff}{}", text.replace('\n', "\r\n")).encode_utf16().flat_map(bytes_of).collect()
}

const SAVERS: &[(&str, Saver)] = &[
    ("CRLF", |text| text.replace('\n', "\r\n").into()),
    ("CR", |text| text.replace('\n', "\r").into()),
    ("a byte-order mark", |text| format!("\u{feff}{text}").into()),
    ("blank lines", |text| format!("\n{} \n", text.replace('\n', "\n\n")).into()),
    ("spaces around lines", |text| text.replace('\n', " \t\n  ").into()),
    ("no last line break", |text| text.trim_end().into()),
    ("UTF-16 from PowerShell", |text| utf16(text, u16::to_le_bytes)),
    ("big-endian UTF-16", |text| utf16(text, u16::to_be_bytes)),
    ("jq .", |text| values(text).iter().map(|value| format!("{value:#}\n")).collect::<String>().into()),
    ("jq -cS .", |text| values(text).iter().map(|value| format!("{value}\n")).collect::<String>().into()),
    ("Python's json.dumps", |text| {
        text.replace("\":", "\": ").replace(",\"", ", \"").replace('é', "\\u00e9").into()
    }),
];

const AS_AN_ARRAY: (&str, Saver) = ("jq -s .", |text| format!("{:#}\n", Value::Array(values(text))).into());

#[test]
fn a_session_reads_the_same_however_it_was_saved_and_can_be_updated() {
    for (how, saver) in SAVERS {
        let site = Site::with_chats(&["a"]);
        let store = site.open();
        let clean = store.sessions().update("a", |session| session.title = Some("café".into())).unwrap();
        let (header, text) = (row(&store, "a"), site.read("a", SESSION));
        site.save("a", SESSION, saver(&text));
        assert_eq!((store.sessions().get("a").unwrap(), row(&store, "a")), (Some(clean), header), "{how}");
        assert_eq!(store.check().unwrap(), [], "{how}");
        store.sessions().update("a", |session| session.pinned = true).unwrap();
        assert_eq!(values(&site.read("a", SESSION)), values(&text.replacen("false", "true", 1)), "{how}");
    }
}

#[test]
fn a_log_reads_the_same_however_it_was_saved_and_can_be_appended_to() {
    for (how, saver) in SAVERS.iter().chain([&AS_AN_ARRAY]) {
        let site = Site::with_chats(&["a"]);
        let store = site.open();
        let (last, messages) = (say(&store, "a", "café"), store.messages("a"));
        let header = row(&store, "a");
        site.save("a", LOG, saver(&site.read("a", LOG)));
        assert_eq!(row(&store, "a"), header, "{how}");
        assert_eq!(messages.get(&last.id).unwrap().map(|message| message.at), Some(last.at), "{how}");
        let seqs = |page: sheafdb::Page<sheafdb::Message>| {
            Vec::from_iter(page.whole().unwrap().iter().map(|message| message.seq))
        };
        assert_eq!(
            [seqs(messages.last(2).unwrap()), seqs(messages.range(2..4).unwrap())],
            [[3, 4], [2, 3]],
            "{how}"
        );
        assert_eq!(say(&store, "a", "five").seq, 5, "{how}");
        assert_eq!(texts(&site.open(), "a"), ["one", "two", "three", "café", "five"], "{how}");
        assert_eq!((store.check().unwrap(), store.take_notices()), Default::default(), "{how}");
    }
}

#[test]
fn an_import_gives_the_same_chats_however_its_file_was_saved() {
    let clean =
        "{\"messages\":[{\"role\":\"user\",\"content\":\"café\"}]}\n{\"messages\":[{\"content\":\"two\"}]}\n";
    for (how, saver) in SAVERS.iter().chain([&AS_AN_ARRAY]) {
        let (store, mut imported) = (Store::memory(), Vec::new());
        let note = |event| match event {
            ImportEvent::Stored(chat) => imported.push(chat.id),
            skipped => panic!("{how}: {skipped:?}"),
        };
        store.import("chats", &saver(clean)[..], &ImportOptions::default(), note).unwrap();
        assert_eq!(
            Vec::from_iter(imported.iter().map(|id| texts(&store, id.as_str()))),
            [["café"], ["two"]],
            "{how}"
        );
    }
}

#[test]
fn text_in_a_legacy_encoding_is_reported_and_not_misread() {
    let site = Site::with_chats(&["a"]);
    let latin1 = |text: String| Vec::from_iter(text.chars().map(|character| character as u8));
    site.save("a", LOG, latin1(site.read("a", LOG).replace("two", "café")));
    site.save("a", SESSION, latin1(site.read("a", SESSION).replace("ada", "andré")));
    let store = site.open();
    let findings = store.check().unwrap();
    assert!(
        findings.len() == 2 && findings.iter().all(|finding| finding.damage.problem.contains("UTF-8")),
        "{findings:?}"
    );
    assert_eq!(texts(&store, "a"), ["one", "three"]);
}
