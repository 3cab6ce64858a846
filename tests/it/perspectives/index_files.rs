//! The search index's files: stale, damaged, deleted, shared, and left without erased text.

use std::fs;
use std::path::PathBuf;

use sheafdb::{NewMessage, Store};

use crate::faults::site::{LOG, Site, files_in, say};
use crate::processes::{finish, spawn, worker};

fn found(store: &Store, query: &str) -> Vec<String> {
    let hits = store.search(query).limit(1000).fetch().unwrap().whole().unwrap();
    let mut found: Vec<_> = hits.iter().map(|hit| format!("{}#{}", hit.session, hit.message.seq)).collect();
    found.sort();
    found
}

fn index_files(site: &Site) -> Vec<(PathBuf, Vec<u8>)> {
    let read = |path: PathBuf| (path.clone(), fs::read(path).unwrap());
    files_in(&site.root().join(".sheaf/cache/derived"))
        .into_iter()
        .map(read)
        .filter(|(_, bytes)| !bytes.is_empty())
        .collect()
}

#[test]
fn an_old_index_supplies_nothing_that_is_gone() {
    let site = Site::with_chats(&["a", "b", "c", "d"]);
    assert_eq!(found(&site.open(), "two").len(), 4);
    let (old, store) = (index_files(&site), site.open());
    store.messages("a").retract(2..=2).unwrap();
    store.messages("b").purge(2..=2).unwrap();
    store.sessions().delete("c").unwrap();
    site.replace("d", LOG, "two", "zwo");
    drop(store);
    old.iter().for_each(|(path, bytes)| fs::write(path, bytes).unwrap());
    assert_eq!((found(&site.open(), "two"), found(&site.open(), "zwo")), (vec![], vec!["d#2".into()]));
}

#[test]
fn an_index_that_is_damaged_anywhere_or_deleted_is_made_again() {
    let (site, mut random) = (Site::with_chats(&["a", "b"]), fastrand::Rng::with_seed(3));
    let expected = found(&site.open(), "two");
    for round in 0..60 {
        let (path, mut bytes) = index_files(&site).remove(0);
        let at = random.usize(..bytes.len());
        match round % 3 {
            0 => bytes[at] ^= 1 << random.u8(..8),
            1 => bytes.truncate(at),
            _ => random.fill(&mut bytes[at..]),
        }
        fs::write(path, bytes).unwrap();
        assert_eq!(found(&site.open(), "two"), expected, "round {round}");
    }
    let store = site.open();
    found(&store, "two");
    fs::remove_dir_all(site.root().join(".sheaf/cache")).unwrap();
    say(&store, "a", "two again");
    assert_eq!((found(&store, "two").len(), index_files(&site).is_empty()), (3, false));
}

#[test]
fn erased_text_leaves_the_index_at_once() {
    let erasures: [fn(&Store); 2] =
        [|store| _ = store.sessions().delete("a").unwrap(), |store| store.messages("a").purge(4..).unwrap()];
    for erase in erasures {
        let site = Site::with_chats(&["a", "b"]);
        let store = site.open();
        // One part with both chats, and one with the secret alone, so that its word stands there in full.
        found(&store, "two");
        say(&store, "a", "xylophone");
        assert_eq!(found(&store, "xylophone"), ["a#4"]);
        let has_secret = |bytes: &[u8]| {
            [b"xylophone", b"enohpolyx"].iter().any(|word| memchr::memmem::find(bytes, *word).is_some())
        };
        let with_secret = index_files(&site);
        erase(&store);
        assert!(with_secret.len() >= 2 && with_secret.iter().all(|(path, _)| !path.exists()));
        assert!(found(&store, "xylophone").is_empty() && found(&store, "two").contains(&"b#2".into()));
        assert!(!site.contents().values().any(|bytes| has_secret(bytes)));
    }
}

#[test]
fn a_forgotten_memory_leaves_the_index_too() {
    use sheafdb::graph::{Audience, NewMemory};
    let site = Site::empty();
    let scout = site.open().perspective("scout").unwrap();
    let memory = scout.memories().remember(NewMemory::new("xylophone", Audience::Everyone)).unwrap();
    assert_eq!(
        (scout.search_unfiltered("xylophone").fetch().unwrap().len(), index_files(&site).len()),
        (1, 1)
    );
    scout.memories().forget(&memory.id).unwrap();
    assert!(index_files(&site).is_empty());
}

#[test]
fn writing_makes_no_index() {
    let site = Site::with_chats(&["a"]);
    assert!(!site.root().join(".sheaf/cache/derived").exists());
    found(&site.open(), "two");
    let before = index_files(&site);
    say(&site.open(), "a", "four");
    assert!(index_files(&site) == before);
}

#[test]
fn processes_that_write_erase_and_search_at_once_each_find_their_own() {
    if let Some(root) = worker() {
        let (store, own) = (Store::open(root).unwrap(), format!("p{}", std::process::id()));
        for round in 1..=20 {
            store.messages("a").append(NewMessage::user(format!("{own} says {round}"))).unwrap();
            assert_eq!(found(&store, &own).len(), round);
            let fork = store.sessions().fork("b", None).unwrap().id;
            assert!(found(&store, "three").contains(&format!("{fork}#3")));
            store.sessions().delete(&fork).unwrap();
        }
        return;
    }
    let site = Site::with_chats(&["a", "b"]);
    _ = [(); 4].map(|()| spawn(site.root())).map(finish);
    assert_eq!(found(&site.open(), "says").len(), 80);
}
