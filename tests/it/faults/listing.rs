//! No intact chat vanishes from the sidebar, and no clock decides its order.

use std::fs;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::{Duration, SystemTime};

use sheafdb::{NewSession, Store, Timestamp};

use super::site::{SESSION, Site, copy_tree, files_in, listed, row, say, sidebar, texts};

#[test]
fn every_chat_is_listed_whether_the_cache_is_old_empty_garbage_or_absent() {
    let site = Site::with_chats(&["a", "b"]);
    let (cache, old) = (site.root().join(".sheaf/cache"), site.outside().join("old"));
    listed(&site.open());
    copy_tree(&cache, &old);
    let store = site.open();
    store.sessions().create(NewSession::new().id("c")).unwrap();
    store.sessions().delete("a").unwrap();
    say(&store, "b", "four");
    drop(store);
    let overwrite = |bytes: &[u8]| {
        assert!(!files_in(&cache).is_empty());
        files_in(&cache).iter().for_each(|file| fs::write(file, bytes).unwrap());
    };
    let harms: [&dyn Fn(); 5] = [
        &|| copy_tree(&old, &cache),
        &|| overwrite(b""),
        &|| overwrite(&[0xa5; 4096]),
        &|| fs::remove_dir_all(&cache).unwrap(),
        &|| fs::remove_dir_all(site.root().join(".sheaf")).unwrap(),
    ];
    for harm in harms {
        harm();
        let store = site.open();
        assert_eq!((listed(&store), row(&store, "b").message_count), (vec!["b".into(), "c".into()], 4));
    }
}

#[test]
fn litter_hides_no_chat_and_a_broken_one_is_listed_as_damaged() {
    let site = Site::with_chats(&["a", "b", "broken"]);
    for directory in [site.chat(""), site.chat("a"), site.root(), site.root().join("default")] {
        for name in [".DS_Store", "._session.json", ".session.json.swp", "session.json~", "Thumbs.db"] {
            fs::write(directory.join(name), b"\0\x05\x16\x07").unwrap();
        }
        #[cfg(unix)]
        std::os::unix::fs::symlink("nowhere", directory.join("dangling")).unwrap();
    }
    fs::create_dir(site.chat("empty")).unwrap();
    site.save("broken", SESSION, "");
    let store = site.open();
    assert_eq!(listed(&store), ["a", "b", "broken"]);
    assert_eq!(["a", "b", "broken"].map(|chat| row(&store, chat).damaged), [false, false, true]);
    assert_eq!(texts(&store, "broken"), ["one", "two", "three"]);
    assert_eq!(store.check().unwrap().len(), 1);
}

#[test]
fn a_root_with_300_newer_children_is_on_the_first_page() {
    let site = Site::with_chats(&["root"]);
    let store = site.open();
    let mut batch = store.batch();
    (0..300).for_each(|_| drop(batch.sessions().create(NewSession::for_user("ada").parent("root"))));
    batch.commit().unwrap();
    let page = store.sessions().headers().user("ada").limit(10).fetch().unwrap();
    assert_eq!(page.iter().map(|header| header.id.as_str()).collect::<Vec<_>>(), ["root"]);
}

#[test]
fn messages_keep_their_order_when_the_clock_stands_still_and_steps_back() {
    let (site, second) = (Site::with_chats(&["a"]), Arc::new(AtomicI64::default()));
    let now = second.clone();
    let clock = move || Timestamp::from_second(now.load(Ordering::Relaxed)).unwrap();
    let store = Store::options().clock(clock).open(site.root()).unwrap();
    for (text, at) in [("4", 1000), ("5", 1000), ("6", 5), ("7", 1000)] {
        second.store(at, Ordering::Relaxed);
        say(&store, "a", text);
    }
    assert_eq!(texts(&site.open(), "a")[3..], ["4", "5", "6", "7"]);
    assert_eq!(row(&store, "a").preview.as_deref(), Some("7"));
}

#[test]
fn touching_every_file_leaves_the_sidebar_alone() {
    let site = Site::with_chats(&["a", "b", "c"]);
    ["b", "c", "a"].into_iter().for_each(|chat| drop(say(&site.open(), chat, "four")));
    let before = sidebar(&site.open());
    for (index, file) in files_in(&site.root()).into_iter().enumerate() {
        let time = SystemTime::UNIX_EPOCH + Duration::from_secs(1_000_000_000 + index as u64);
        fs::File::options().write(true).open(file).unwrap().set_modified(time).unwrap();
    }
    assert_eq!(sidebar(&site.open()), before);
    assert_eq!(before.iter().map(|header| header.id.as_str()).collect::<Vec<_>>(), ["a", "c", "b"]);
}

#[test]
fn paging_through_250_equal_timestamps_repeats_and_skips_nothing() {
    let site = Site::empty();
    let store = Store::options().clock(|| Timestamp::from_second(1000).unwrap()).open(site.root()).unwrap();
    let ids: Vec<_> = (0..250).map(|index| format!("Chat {index:03}")).collect();
    let mut batch = store.batch();
    ids.iter().rev().for_each(|id| drop(batch.sessions().create(NewSession::new().id(id.as_str()))));
    batch.commit().unwrap();
    let (mut paged, mut token) = (Vec::new(), None);
    while paged.is_empty() || token.is_some() {
        let page = store.sessions().headers().limit(7).after(token).fetch().unwrap();
        paged.extend(page.iter().map(|header| header.id.to_string()));
        token = page.next;
    }
    assert_eq!(paged, ids);
}

#[test]
fn a_handle_that_slept_through_many_checkpoints_and_more_changes_than_are_remembered_lists_them_all() {
    let site = Site::with_chats(&["a", "doomed"]);
    let (sleeper, writer) = (site.open(), site.open());
    let mut changes = sleeper.subscribe().unwrap();
    writer.sessions().delete("doomed").unwrap();
    say(&writer, "a", "four");
    // With names this long, these rounds fill the ring of changed folders more than once.
    let busy = writer.namespace(&"n".repeat(64)).unwrap();
    for _ in 0..40 {
        let mut batch = busy.batch();
        for item in 0..32 {
            batch.collection::<u64>("c".repeat(64)).log(format!("{item:064}")).append(1);
        }
        batch.commit().and_then(|()| writer.checkpoint()).unwrap();
    }
    let cached = sleeper.sessions().headers().cached().fetch().unwrap();
    assert_eq!(cached.iter().map(|row| (row.id.as_str(), row.message_count)).collect::<Vec<_>>(), [("a", 4)]);
    assert_eq!(std::iter::from_fn(|| changes.recv_timeout(Duration::ZERO).unwrap()).count(), 2);
}

#[test]
fn a_chat_cannot_be_created_where_a_file_lies() {
    let site = Site::with_chats(&["a"]);
    fs::write(site.chat("b"), "a person's").unwrap();
    let refused = site.open().sessions().create(NewSession::new().id("b"));
    assert!(matches!(refused, Err(sheafdb::Error::Damaged(damage)) if damage.path.ends_with("/b")));
    assert_eq!(fs::read_to_string(site.chat("b")).unwrap(), "a person's");
}
