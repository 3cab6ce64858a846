//! What Finder and Explorer leave in directories is no part of a store.

use std::fs;

use sheafdb::{SessionId, Store};
use walkdir::WalkDir;

use super::site::{Site, listed, texts};

const APPLE_DOUBLE: &[u8] = b"\x00\x05\x16\x07\x00\x02\x00\x00Mac OS X        ";
const THUMBNAILS: &[u8] = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1";

/// The chat `a` with the file `notes/a.md`, after a visit by both to each directory.
pub fn littered() -> Site {
    let site = Site::with_chats(&["a"]);
    site.open().workspace(&SessionId::from("a")).write("notes/a.md", &b"text"[..]).unwrap();
    let entries: Vec<_> = WalkDir::new(site.root()).min_depth(1).into_iter().map(Result::unwrap).collect();
    for entry in entries {
        let beside = |name: &str| entry.path().with_file_name(name);
        fs::write(beside(&format!("._{}", entry.file_name().display())), APPLE_DOUBLE).unwrap();
        fs::write(beside(".DS_Store"), b"\0\0\0\x01Bud1").unwrap();
        fs::write(beside("Thumbs.db"), THUMBNAILS).unwrap();
    }
    site
}

#[track_caller]
pub fn assert_has_no_litter(store: &Store) {
    let workspace = store.workspace(&SessionId::from("a"));
    assert_eq!((listed(store), texts(store, "a").len()), (vec!["a".into()], 3));
    assert_eq!((workspace.list("").fetch().unwrap().len(), workspace.total_size().unwrap()), (1, 4));
    assert_eq!(store.check().unwrap(), []);
}

#[test]
fn litter_is_not_listed_counted_checked_or_forked() {
    let site = littered();
    let store = site.open();
    assert_has_no_litter(&store);
    let fork = store.sessions().fork("a", None).unwrap().id;
    assert!(!site.chat(fork.as_str()).join("._messages.jsonl").exists());
    assert_eq!(store.workspace(&SessionId::from("a")).delete("notes").unwrap(), 1);
    assert!(!site.chat("a").join("workspace/notes").exists());
    assert!(store.sessions().delete("a").unwrap() && !site.chat("a").exists());
}

#[test]
fn a_file_that_a_user_stores_under_such_a_name_is_kept() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    let workspace = store.workspace(&SessionId::from("a"));
    for (name, content) in [(".DS_Store", &b"mine"[..]), ("._notes", APPLE_DOUBLE), ("Thumbs.db", THUMBNAILS)]
    {
        workspace.write(name, content).unwrap();
        assert_eq!(workspace.read(name).unwrap().as_deref(), Some(content));
    }
    assert_eq!(workspace.list("").fetch().unwrap().len(), 3);
}
