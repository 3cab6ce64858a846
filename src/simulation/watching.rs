//! Watchers that the operating system lets down. The files are real, and the watches are aimed beside them.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use crate::backend::config::Config;
use crate::backend::file::FileBackend;
use crate::backend::file::disk::OsDisk;
use crate::{Layout, NewMessage, NewSession, Store};

const PATIENCE: Duration = Duration::from_secs(30);

/// A writer, and a handle on the same store that watches `watched` in its place.
fn misled(store: &Path, watched: &Path) -> (Store, Store) {
    let writer = Store::open(store).unwrap();
    writer.sessions().create(NewSession::new().id("a").title("old")).unwrap();
    let (disk, config) = (Arc::new(OsDisk::new(store.into())), Config { watch: true, ..Config::default() });
    let backend = FileBackend::open_on(disk, watched, config, Arc::new(Layout)).unwrap();
    (writer, Store::options().open_backend(Arc::new(backend)).unwrap())
}

#[test]
fn with_every_event_dropped_a_follower_still_gets_each_message_once() {
    let (store, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (writer, deaf) = misled(store.path(), elsewhere.path());
    let (mut follower, mut seqs) = (deaf.messages("a").follow(0), Vec::new());
    std::thread::scope(|scope| {
        scope.spawn(|| {
            (0..50).for_each(|_| drop(writer.messages("a").append(NewMessage::user("hi")).unwrap()))
        });
        while seqs.len() < 50 {
            let page = follower.wait(PATIENCE).unwrap();
            assert!(!page.is_empty());
            seqs.extend(page.iter().map(|message| message.seq));
        }
    });
    assert_eq!(seqs, Vec::from_iter(1..=50));
    assert!(follower.wait(Duration::ZERO).unwrap().is_empty());
}

#[test]
fn when_no_watch_can_be_had_polling_takes_over() {
    let store = tempfile::tempdir().unwrap();
    let (writer, polling) = misled(store.path(), &store.path().join("absent"));
    let mut changes = polling.subscribe().unwrap();
    let mut next = || changes.recv_timeout(PATIENCE).unwrap().unwrap().header.unwrap();
    let (session, temp) =
        (store.path().join("default/conversations/a/session.json"), store.path().join("temp"));
    std::fs::write(&temp, std::fs::read_to_string(&session).unwrap().replace("\"old\"", "\"edited\""))
        .unwrap();
    std::fs::rename(temp, session).unwrap();
    assert_eq!(next().title.as_deref(), Some("edited"));
    writer.messages("a").append(NewMessage::user("hi")).unwrap();
    assert_eq!(next().message_count, 1);
}
