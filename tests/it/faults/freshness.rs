//! When listings, subscribers and followers learn of a change.

use std::fs;
use std::pin::Pin;
use std::sync::{Arc, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::time::Duration;

use futures_core::Stream;
use sheafdb::{ChangeKind, Error, NewSession, SessionChange, Store, Subscription};

use super::site::{LOG, PATIENCE, Site, copy_tree, listed, row, say, sidebar};

fn watching(site: &Site) -> Store {
    Store::options().watch(true).open(site.root()).unwrap()
}

/// Waits for a change to `chat` that leaves it with this title and message count, or gone.
#[track_caller]
fn expect(changes: &mut Subscription, chat: &str, state: Option<(&str, u64)>) {
    loop {
        let SessionChange { id, header, .. } =
            changes.recv_timeout(PATIENCE).unwrap().expect("no such change came");
        let found =
            header.as_ref().map(|header| (header.title.as_deref().unwrap_or_default(), header.message_count));
        if id.as_str() == chat && found == state {
            return;
        }
    }
}

/// Lets the files grow older than a tick of their clock, so that only their stamps can tell of an edit.
fn settle() {
    std::thread::sleep(Duration::from_millis(30));
}

#[test]
fn another_handles_commit_is_listed_at_once() {
    let site = Site::with_chats(&["a", "b"]);
    let (readers, writer) = ([site.open(), watching(&site)], site.open());
    for chat in ["b", "a", "b"] {
        say(&writer, chat, "more");
        for reader in &readers {
            assert_eq!(reader.sessions().headers().limit(1).fetch().unwrap()[0].id.as_str(), chat);
        }
    }
}

#[test]
fn an_edit_while_the_store_was_closed_is_listed_at_once_even_if_it_keeps_size_and_time() {
    for open in [Site::open, watching] {
        let site = Site::with_chats(&["a", "b"]);
        settle();
        listed(&site.open());
        let session = site.chat("b").join("session.json");
        let modified = session.metadata().unwrap().modified().unwrap();
        fs::write(&session, site.read("b", "session.json").replace("ada", "bob")).unwrap();
        if cfg!(unix) {
            fs::File::options().write(true).open(session).unwrap().set_modified(modified).unwrap();
        }
        settle();
        assert_eq!(open(&site).sessions().headers().user("bob").fetch().unwrap().len(), 1);
    }
}

#[test]
fn without_a_watcher_new_and_removed_folders_and_edits_on_the_page_are_listed_at_once() {
    let site = Site::with_chats(&["a", "b"]);
    settle();
    let store = site.open();
    listed(&store);
    copy_tree(&site.chat("a"), &site.chat("c"));
    fs::remove_dir_all(site.chat("b")).unwrap();
    site.retitle("a", "edited");
    assert_eq!(listed(&store), ["a", "c"]);
    assert_eq!(row(&store, "a").title.as_deref(), Some("edited"));
}

#[test]
fn without_a_watcher_any_other_edit_is_read_at_once_and_listed_after_a_refresh() {
    let site = Site::with_chats(&["a", "b"]);
    settle();
    let store = site.open();
    let mut changes = store.subscribe().unwrap();
    site.replace("b", "session.json", "ada", "bob");
    assert_eq!(store.sessions().get("b").unwrap().unwrap().user.as_deref(), Some("bob"));
    store.refresh().unwrap();
    assert_eq!(store.sessions().headers().user("bob").fetch().unwrap().len(), 1);
    expect(&mut changes, "b", Some(("b", 3)));
}

#[test]
fn a_watcher_tells_a_subscriber_of_edits_copies_moves_and_removals() {
    let site = Site::with_chats(&["a"]);
    let store = watching(&site);
    let mut changes = store.subscribe().unwrap();
    site.retitle("a", "edited");
    expect(&mut changes, "a", Some(("edited", 3)));
    copy_tree(&site.chat("a"), &site.chat("b"));
    expect(&mut changes, "b", Some(("edited", 3)));
    fs::rename(site.chat("b"), site.chat("c")).unwrap();
    expect(&mut changes, "c", Some(("edited", 3)));
    fs::write(site.chat("c").join(LOG), "").unwrap();
    expect(&mut changes, "c", Some(("edited", 0)));
    // As a checkout of another branch does.
    fs::rename(site.root().join("default"), site.outside().join("away")).unwrap();
    expect(&mut changes, "a", None);
    copy_tree(&site.outside().join("away"), &site.root().join("default"));
    expect(&mut changes, "a", Some(("edited", 3)));
    site.retitle("a", "back");
    expect(&mut changes, "a", Some(("back", 3)));
}

#[test]
fn a_watcher_sees_an_edit_to_a_folder_that_has_only_just_arrived() {
    let site = Site::with_chats(&["a", "b"]);
    let piles = ["first", "second"];
    for (pile, n) in piles.iter().flat_map(|pile| (0..1000).map(move |n| (pile, n))) {
        fs::create_dir_all(site.outside().join(format!("{pile}/{n}"))).unwrap();
    }
    let mut changes = watching(&site).subscribe().unwrap();
    // Watches are added in turn, so the piles put off the one for the folder that comes after them.
    for pile in piles {
        fs::rename(site.outside().join(pile), site.chat("a").join(pile)).unwrap();
    }
    fs::rename(site.chat("b"), site.chat("c")).unwrap();
    expect(&mut changes, "c", Some(("b", 3)));
    site.retitle("c", "edited");
    expect(&mut changes, "c", Some(("edited", 3)));
}

#[test]
fn a_watcher_goes_on_with_a_store_that_is_put_in_place_of_its_own() {
    let move_away = |site: &Site| fs::rename(site.root(), site.outside().join("old")).unwrap();
    for take_away in [move_away, |site: &Site| fs::remove_dir_all(site.root()).unwrap()] {
        let (site, other) = (Site::with_chats(&["a"]), Site::with_chats(&["b"]));
        let store = watching(&site);
        let mut changes = store.subscribe().unwrap();
        say(&store, "a", "four");
        store.checkpoint().unwrap();
        take_away(&site);
        fs::rename(other.root(), site.root()).unwrap();
        expect(&mut changes, "b", Some(("b", 3)));
        for title in ["edited", "again"] {
            settle();
            site.retitle("b", title);
            expect(&mut changes, "b", Some((title, 3)));
        }
    }
}

#[test]
#[cfg(unix)]
fn a_watcher_sees_edits_behind_a_link_to_a_chat_or_to_all_chats() {
    for (linked, is_linked_later) in [("a", false), ("a", true), ("", false), ("", true)] {
        let site = Site::with_chats(&["a"]);
        let (link, target) =
            (site.chat(linked).components().collect::<std::path::PathBuf>(), site.outside().join("far"));
        let make_link = || std::os::unix::fs::symlink(&target, &link).unwrap();
        fs::rename(&link, &target).unwrap();
        if !is_linked_later {
            make_link();
        }
        let mut changes = watching(&site).subscribe().unwrap();
        if is_linked_later {
            make_link();
            expect(&mut changes, "a", Some(("a", 3)));
        }
        site.retitle("a", "edited");
        expect(&mut changes, "a", Some(("edited", 3)));
    }
}

#[test]
fn a_watcher_on_an_empty_store_sees_its_first_chat_arrive() {
    let (site, other) = (Site::empty(), Site::with_chats(&["a"]));
    let mut changes = watching(&site).subscribe().unwrap();
    copy_tree(&other.chat("a"), &site.chat("a"));
    expect(&mut changes, "a", Some(("a", 3)));
}

#[test]
fn a_thousand_listings_raise_no_change() {
    let site = Site::with_chats(&["a", "b"]);
    let store = watching(&site);
    let mut changes = store.subscribe().unwrap();
    let before = store.backend().changes(None, Duration::ZERO).unwrap().cursor;
    (0..1000).for_each(|_| drop((sidebar(&store), store.messages("a").last(1))));
    let events = store.backend().changes(Some(before), Duration::from_millis(100)).unwrap();
    assert_eq!((events.folders, changes.recv_timeout(Duration::ZERO).unwrap()), (Some(Vec::new()), None));
}

#[test]
fn a_subscriber_hears_what_became_of_a_session() {
    let site = Site::empty();
    let (mut changes, writer) = (site.open().subscribe().unwrap(), site.open());
    let mut next = || changes.recv_timeout(PATIENCE).unwrap().unwrap().change;
    writer.sessions().create(NewSession::new().id("a")).unwrap();
    assert_eq!(next(), ChangeKind::Added);
    say(&writer, "a", "one");
    assert_eq!(next(), ChangeKind::Updated);
    writer.sessions().delete("a").unwrap();
    assert_eq!(next(), ChangeKind::Removed);
}

#[test]
fn a_stream_wakes_its_task_for_a_change() {
    struct Bell(mpsc::Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            _ = self.0.send(());
        }
    }
    let (site, (bell, rung)) = (Site::with_chats(&["a"]), mpsc::channel());
    let (store, waker) = (site.open(), Waker::from(Arc::new(Bell(bell))));
    let mut stream = store.subscribe().unwrap().into_stream();
    let mut poll = || Pin::new(&mut stream).poll_next(&mut Context::from_waker(&waker));
    assert!(poll().is_pending());
    say(&store, "a", "four");
    rung.recv_timeout(PATIENCE).unwrap();
    assert!(matches!(poll(), Poll::Ready(Some(Ok(change))) if change.id.as_str() == "a"));
}

#[test]
fn a_follower_gets_each_message_once_from_commits_and_from_an_editor() {
    let site = Site::with_chats(&["a"]);
    let (store, writer) = (watching(&site), site.open());
    let mut follower = store.messages("a").follow(2);
    let mut next =
        || follower.wait(PATIENCE).map(|page| Vec::from_iter(page.iter().map(|message| message.seq)));
    assert_eq!(next().unwrap(), [3]);
    say(&writer, "a", "four");
    assert_eq!(next().unwrap(), [4]);
    site.save("a", LOG, site.read("a", LOG).replace("one", "edited") + "{\"seq\":5,\"body\":{}}\n");
    assert_eq!(next().unwrap(), [5]);
    writer.sessions().delete("a").unwrap();
    assert!(matches!(next(), Err(Error::NotFound { .. })));
}
