//! Past a limit the answer is an error that names it, and nothing is written.

use sheafdb::{Error, Json, NewMessage, NewSession, Result, Store, limits};

use super::site::Site;

#[track_caller]
fn assert_refused(limit: &str, write: impl FnOnce(&Store) -> Result<()>) {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let before = site.stored_contents();
    let error = write(&store).unwrap_err();
    assert!(matches!(error, Error::TooLarge { .. }) && error.to_string().contains(limit), "{error}");
    assert!(site.stored_contents() == before);
}

fn nested(depth: usize) -> Json {
    serde_json::from_str(&format!("{{\"a\":{}{}}}", "[".repeat(depth - 1), "]".repeat(depth - 1))).unwrap()
}

#[test]
fn a_message_or_a_document_past_64_mib_is_refused() {
    let text = "x".repeat(limits::VALUE_BYTES);
    assert_refused("64 MiB", |store| store.messages("a").append(NewMessage::user(&text)).map(drop));
    assert_refused("64 MiB", |store| store.sessions().create(NewSession::new().title(text)).map(drop));
}

#[test]
fn a_commit_past_256_mib_is_refused() {
    assert_refused("256 MiB", |store| {
        let (mut batch, text) = (store.batch(), "x".repeat(100 << 10));
        batch.messages("a").append_all(vec![NewMessage::user(&text); limits::COMMIT_BYTES / text.len() + 1]);
        batch.commit()
    });
}

#[test]
fn json_may_be_nested_100_deep_and_no_deeper() {
    for depth in [limits::JSON_DEPTH + 1, 100_000] {
        assert_refused("100", |store| store.messages("a").append(NewMessage::new(nested(depth))).map(drop));
    }
    let site = Site::with_chats(&["a"]);
    site.open().messages("a").append(NewMessage::new(nested(limits::JSON_DEPTH))).unwrap();
    assert_eq!(site.open().messages("a").last(1).unwrap()[0].body, nested(limits::JSON_DEPTH));
}

#[test]
fn an_id_may_have_512_bytes_and_no_more() {
    let create =
        |store: &Store, bytes| store.sessions().create(NewSession::new().id("x".repeat(bytes))).map(drop);
    assert_refused("512 bytes", |store| create(store, limits::ID_BYTES + 1));
    let site = Site::empty();
    create(&site.open(), limits::ID_BYTES).unwrap();
    assert!(site.open().sessions().get("x".repeat(limits::ID_BYTES)).unwrap().is_some());
}
