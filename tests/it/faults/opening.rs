//! Read-only handles, stores of another format, and `.sheaf/` coming and going.

use std::fs;

use sheafdb::{Access, Error, NewMessage, Store};

use super::site::{Site, copy_tree, listed, row, say, texts};

pub fn open_read_only(site: &Site) -> sheafdb::Result<Store> {
    Store::options().access(Access::ReadOnly).open(site.root())
}

/// Reads chat `a` in every way, and is refused every write.
pub fn use_read_only(store: &Store) {
    assert_eq!((listed(store), texts(store, "a").len()), (vec!["a".into()], 3));
    assert_eq!(store.messages("a").get("absent").unwrap(), None);
    assert_eq!(store.check().unwrap(), []);
    store.refresh().and_then(|()| store.checkpoint()).and_then(|()| store.subscribe()).unwrap();
    assert!(matches!(store.messages("a").append(NewMessage::user("four")), Err(Error::ReadOnly)));
    assert!(matches!(
        store.workspace(sheafdb::WorkspaceScope::user("ada")).write("f", &b""[..]),
        Err(Error::ReadOnly)
    ));
    assert!(matches!(store.repair(), Err(Error::ReadOnly)));
}

#[test]
fn a_read_only_handle_creates_and_changes_nothing() {
    for has_private_directory in [true, false] {
        let site = Site::with_chats(&["a"]);
        if !has_private_directory {
            fs::remove_dir_all(site.root().join(".sheaf")).unwrap();
        }
        let before = site.contents();
        use_read_only(&open_read_only(&site).unwrap());
        assert!(site.contents() == before);
        assert_eq!(site.root().join(".sheaf").exists(), has_private_directory);
    }
}

#[test]
fn only_a_handle_that_may_create_a_store_does() {
    let site = Site::empty();
    for access in [Access::ReadOnly, Access::Write] {
        assert!(matches!(Store::options().access(access).open(site.root()), Err(Error::NotFound { .. })));
    }
    assert!(!site.root().exists());
}

#[test]
fn a_read_only_handle_sees_a_writer_that_comes_later() {
    let site = Site::with_chats(&["a"]);
    fs::remove_dir_all(site.root().join(".sheaf")).unwrap();
    let reader = open_read_only(&site).unwrap();
    assert_eq!(row(&reader, "a").message_count, 3);
    say(&site.open(), "a", "four");
    assert_eq!(reader.sessions().headers().cached().fetch().unwrap()[0].message_count, 4);
}

#[test]
fn a_read_only_handle_says_when_a_store_needs_recovery() {
    let (original, copy) = (Site::with_chats(&["a"]), Site::empty());
    let writer = original.open();
    // The timer may empty the journal before the copy is made.
    let is_unrecovered = (0..20).any(|_| {
        say(&writer, "a", "more");
        copy_tree(&original.root(), &copy.root());
        matches!(open_read_only(&copy).unwrap().messages("a").all(), Err(Error::NeedsRecovery))
    });
    assert!(is_unrecovered);
    drop(copy.open());
    assert_eq!(texts(&open_read_only(&copy).unwrap(), "a"), texts(&writer, "a"));
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let site = Site::with_chats(&["a"]);
    fs::write(site.root().join("sheaf.json"), r#"{"format": 2, "more": true}"#).unwrap();
    fs::remove_dir_all(site.root().join(".sheaf")).unwrap();
    let before = site.contents();
    for access in [Access::Create, Access::Write, Access::ReadOnly] {
        let opened = Store::options().access(access).open(site.root());
        assert!(matches!(opened, Err(Error::NewerFormat { found: 2, supported: 1 })));
    }
    assert!(site.contents() == before);
}

#[cfg(unix)]
#[test]
fn open_handles_carry_on_when_the_private_directory_or_any_file_of_it_is_removed_or_emptied() {
    let site = Site::with_chats(&["a"]);
    let (first, second, private) = (site.open(), site.open(), site.root().join(".sheaf"));
    let harms: [&dyn Fn() -> std::io::Result<()>; 6] = [
        &|| fs::remove_dir_all(&private),
        &|| fs::remove_file(private.join("journal")),
        &|| fs::remove_file(private.join("state")),
        &|| fs::write(private.join("state"), ""),
        &|| fs::write(private.join("journal"), ""),
        &|| fs::remove_dir_all(private.join("locks")),
    ];
    for (round, harm) in (0..).zip(harms) {
        say(&first, "a", "before");
        // A timed checkpoint may make a file in a directory that is being removed.
        harm().or_else(|_| harm()).unwrap();
        let seqs = [&second, &site.open(), &first].map(|store| say(store, "a", "after").seq);
        assert_eq!(seqs, [5, 6, 7].map(|seq| seq + 4 * round));
        let cached = second.sessions().headers().cached().fetch().unwrap();
        assert_eq!(cached[0].message_count, seqs[2]);
        first.checkpoint().unwrap();
    }
    assert_eq!(first.check().unwrap(), []);
}

/// Windows does not let a folder be removed while a file in it is open.
#[cfg(unix)]
#[test]
fn closing_a_store_that_was_removed_does_not_make_it_again() {
    let site = Site::with_chats(&["a"]);
    let store = site.open();
    say(&store, "a", "four");
    listed(&store);
    fs::remove_dir_all(site.root()).unwrap();
    assert!(store.messages("a").append(NewMessage::user("five")).is_err());
    drop(store);
    assert!(!site.root().exists());
}
